"""`understudy bestsellers`: publish the week's lists, show them, and roll them back."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from understudy.commands.common import options
from understudy.commands.common.inputs import approve, dry_run, keep_rollback, order_inputs
from understudy.commands.common.read_summary import print_summary
from understudy.commands.common.terminal import say
from understudy_models.errors import UserError

if TYPE_CHECKING:
    from understudy.commands.bestsellers.refresh import Outcome
    from understudy.state.redis.history import HistoryEntry

_SHOWN = 10
_VERBS = ("enter", "leave", "move within")


@click.group()
def bestsellers() -> None:
    """Rank the week's sales and publish the lists."""


@bestsellers.command()
@order_inputs
@click.option(
    "--as-of",
    default="now",
    metavar="WHEN",
    help="The week's end: now, a date (its 00:00), a time, or latest (after the last order).",
)
@options.setting(
    "--engine",
    type=click.Choice(["duckdb", "spark"]),
    default="duckdb",
    help="The SQL engine that reads the orders.",
)
@options.setting("--spark-master", default="local[*]", help="The master URL, for --engine spark.")
@keep_rollback
@options.group_of(dry_run, approve, options.redis_url, options.store, options.as_json)
def refresh(as_json: bool, **settings: Any) -> None:
    """Rank the 7 days before --as-of, count what is bought together, and publish.

    ORDERS are files, folders, `-` for standard input, or addresses that start with postgresql://,
    mysql://, sqlite:/// or s3://.
    """
    from understudy.commands.bestsellers.refresh import run

    outcome = run(**settings)
    print_summary(outcome.account)
    if as_json:
        options.print_json(outcome.report())
    elif outcome.product_ids or outcome.version:
        say(_outcome_in_words(outcome, dry_run=settings["dry_run"]))
    if outcome.refusal:
        raise UserError(outcome.refusal)


@bestsellers.command()
@click.option("--category", default="", help="Show the list of this category.")
@click.option(
    "--count", type=click.IntRange(1), help="Products to show.  [default: 10; all with --json]"
)
@options.group_of(options.redis_url, options.store, options.as_json)
def show(category: str, count: int | None, redis_url: str, store: str, as_json: bool) -> None:
    """Print the live list as it is served: without what is blocked or not on sale."""
    from understudy.commands.bestsellers import releases
    from understudy.state.redis import versions
    from understudy.state.redis.connection import connected

    with connected(redis_url) as redis:
        version = versions.live(redis, versions.LISTS, store)
        if not version or not (lists := releases.lists_of(version)):
            raise UserError(f"store {store!r} has no lists: run `understudy bestsellers refresh`")
        assortment = releases.live_assortment(redis, store)
        product_ids = releases.served(redis, store, lists, assortment, category)
    manifest = version.manifest
    report = {
        "version": manifest.id,
        "as_of": manifest.about.get("as_of") or _utc(lists.as_of),
        "input": manifest.about.get("input"),
        "product_ids": product_ids[:count],
        "categories": sorted(filter(None, lists.bestsellers)),
    }
    if as_json:
        options.print_json(report)
        return
    say(["Version {version}: the week before {as_of}, from {input}".format_map(report)])
    say(_ranks(product_ids, count or _SHOWN))


@bestsellers.command()
@options.group_of(options.redis_url, options.store, options.as_json)
def history(redis_url: str, store: str, as_json: bool) -> None:
    """Print who changed what in the store, newest first."""
    import msgspec

    from understudy.state.redis import versions
    from understudy.state.redis.connection import connected
    from understudy.state.redis.history import entries

    with connected(redis_url) as redis:
        found = entries(redis, store)
        live = {kind: versions.live_id(redis, kind, store) for kind in versions.VERSIONS_KEPT}
        kept = {kind: versions.kept_ids(redis, kind, store) for kind in versions.VERSIONS_KEPT}
    if as_json:
        dated = [msgspec.to_builtins(entry) | {"at": _utc(entry.at)} for entry in found]
        options.print_json({"live": live, "kept": kept, "entries": dated})
    else:
        say([_entry_in_words(entry, live) for entry in found] or ["Nothing has happened yet."])


@bestsellers.command()
@click.argument("version", required=False)
@options.group_of(options.redis_url, options.store, options.as_json)
def rollback(version: str | None, redis_url: str, store: str, as_json: bool) -> None:
    """Make the previous lists, or VERSION, live. Stock stays as it is."""
    from understudy.state.redis.connection import connected
    from understudy.state.redis.versions import LISTS, roll_back

    with connected(redis_url) as redis:
        manifest = roll_back(redis, LISTS, store, version).manifest
    if as_json:
        options.print_json({"version": manifest.id, **manifest.about})
    else:
        say([f"Live again: {LISTS} {manifest.id}, from {manifest.about.get('input')}"])


def _outcome_in_words(outcome: "Outcome", *, dry_run: bool) -> Iterator[str]:
    categories = f", {outcome.categories:,} categories" if outcome.categories else ""
    yield f"The week before {outcome.as_of}: {outcome.orders:,} orders{categories}"
    yield from _ranks(
        [f"{p}  ({n:,} buyer{'s' * (n != 1)})" for p, n in outcome.buyers.items()], _SHOWN
    )
    yield f"Bought together: lists for {outcome.bought_together:,} products"
    if dry_run:
        for verb, moves in zip(_VERBS, vars(outcome.changes).values(), strict=True):
            listed = [f"{m['product_id']} ({m['from'] or '-'} > {m['to'] or '-'})" for m in moves]
            yield f"Would {verb} the first 20: {', '.join(listed) or 'none'}"
        yield "Dry run: nothing was changed."
    elif outcome.version:
        yield from (f"Approved although {finding}" for finding in outcome.findings)
        if not outcome.compared:
            yield "Nothing was live to compare with."
        yield f"Published version {outcome.version}"


def _ranks(product_ids: list[str], count: int) -> Iterator[str]:
    yield from (f"{rank:>4}  {product}" for rank, product in enumerate(product_ids[:count], 1))
    if len(product_ids) > count:
        yield f"      and {len(product_ids) - count:,} more"


def _entry_in_words(entry: "HistoryEntry", live: dict[str, str | None]) -> str:
    details, about = entry.details, entry.details.get("about", {})
    words = [
        _utc(entry.at),
        entry.by,
        entry.action,
        details.get("kind"),
        details.get("version"),
        "(live)" if details.get("version", "") in live.values() else "",
        about.get("input") and f"from {about['input']}",
        about.get("as_of") and f"as of {about['as_of']}",
        about.get("approved") and f"approved although {'; '.join(about['approved'])}",
        " ".join(details.get("ids", [])),
        "" if entry.store else "(all stores)",
        details.get("note"),
    ]
    return "  ".join(str(word) for word in words if word)


def _utc(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


COMMANDS: list[click.Command] = [bestsellers]
