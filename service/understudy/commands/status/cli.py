"""`understudy status`: what is failing, what is served instead, and what to do."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from understudy.commands.common import options
from understudy.commands.common.listening import Number, stale_after_days
from understudy.commands.common.options import setting
from understudy.commands.common.terminal import say

if TYPE_CHECKING:
    from understudy.commands.status.advice import Finding, Undo
    from understudy.commands.status.gateways import GatewayView
    from understudy.commands.status.stored import StoreView

_SOMETHING_FOUND, _NOTHING_SEEN = 3, 4  # Exit statuses. Every command uses 1 and 2 for errors.
_UNDOS_SHOWN = 12


@click.command()
@options.redis_url
@setting("--store", help="Check only this store in Redis.  [default: every store]")
@setting(
    "--metrics-url",
    "metrics_urls",
    multiple=True,
    help="A gateway's http://HOST:PORT/metrics, to see the model and the answers; repeatable.",
)
@click.option(
    "--seconds",
    type=Number(0, 600),
    default=2,
    show_default=True,
    help="How long to watch each gateway's traffic.",
)
@stale_after_days
@options.as_json
@click.pass_context
def status(
    context: click.Context,
    redis_url: str,
    store: str | None,
    metrics_urls: tuple[str, ...],
    seconds: float,
    stale_after_days: float,
    as_json: bool,
) -> None:
    """Say what is failing, what is served instead, and what can be undone.

    Exits with 0 if it found nothing wrong, 3 if it did, and 4 if it could reach nothing at all.
    """
    from understudy.commands.status.findings import findings, undoable
    from understudy.commands.status.gateways import look_at_gateways
    from understudy.commands.status.stored import look_at_redis

    gateways = look_at_gateways(metrics_urls, lambda: time.sleep(seconds))
    expected = {name for gateway in gateways for name in gateway.stores_with_list}
    redis = look_at_redis(redis_url, expected, store, time.time())
    found = findings(redis, gateways, stale_after_days * 86400)
    undos = {name: list(undoable(name, view)) for name, view in redis.stores.items()}
    if as_json:
        options.print_json(
            {
                "ok": not found,
                "findings": list(map(asdict, found)),
                "undo": {name: list(map(asdict, steps)) for name, steps in undos.items()},
                "redis": asdict(redis),
                "gateways": list(map(asdict, gateways)),
            }
        )
    else:
        say(_findings(found, saw_gateway=bool(gateways)))
        for gateway in (gateway for gateway in gateways if not gateway.error):
            say(_traffic(gateway, seconds))
        for name, view in redis.stores.items():
            say(_store(name, view, undos[name]))
        flagged = (
            context.get_parameter_source("redis_url") is click.core.ParameterSource.COMMANDLINE
        )
        if flagged and (found or any(undos.values())):
            say(["", "Give these commands the same --redis-url."])
    if redis.error and all(gateway.error for gateway in gateways):
        context.exit(_NOTHING_SEEN)
    context.exit(_SOMETHING_FOUND if found else 0)


def _findings(found: Sequence["Finding"], *, saw_gateway: bool) -> Iterator[str]:
    if found:
        yield f"{len(found)} {'things need' if found[1:] else 'thing needs'} attention."
    else:
        yield "Nothing is failing." if saw_gateway else "Nothing is wrong in Redis."
    if not saw_gateway:
        yield "The gateway and the model were not checked: add --metrics-url."
    for finding in found:
        yield from ("", finding.problem, f"  Serving: {finding.serving}", f"  Next: {finding.next}")


def _traffic(gateway: "GatewayView", seconds: float) -> Iterator[str]:
    yield from ("", f"Gateway at {gateway.url}, over {seconds:g} s")
    yield f"  Served: {_counts(gateway.sources) or 'no requests came, so the model was not tried'}"
    if gateway.reasons:
        yield f"  Fell back for: {_counts(gateway.reasons)}"
    if gateway.open_breakers:
        yield f"  Breaker open for: {', '.join(gateway.open_breakers)}"


def _store(name: str, view: "StoreView", undos: Sequence["Undo"]) -> Iterator[str]:
    week = f"the week before {view.list_as_of}" if view.list_as_of else "none"
    yield from ("", f"Store {name!r}", f"  List: {week}. Blocked products: {len(view.blocked):,}.")
    for undo in undos[:_UNDOS_SHOWN]:
        yield from (f"  To undo {undo.what}", f"    {undo.command}")
    if undos[_UNDOS_SHOWN:]:
        yield f"  {len(undos) - _UNDOS_SHOWN:,} more can be undone: --json lists them."
    if view.recent_changes:
        yield "  Latest changes:"
        yield from (
            f"    {change.at}  {change.by}  {change.what}" for change in view.recent_changes
        )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


COMMANDS: list[click.Command] = [status]
