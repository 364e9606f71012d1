"""`understudy promote`, `unpromote` and `promotions`."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from understudy.commands.common import inputs, options
from understudy.commands.common.options import group_of
from understudy.commands.common.terminal import say
from understudy.commands.controls.cli import point_out_unknown_store
from understudy.core.placements import PLACEMENTS
from understudy_models.errors import UserError
from understudy_models.tables.inputs import Inputs

if TYPE_CHECKING:
    from understudy.state.records.kinds import Promotion

_place = group_of(options.redis_url, options.store, options.as_json)
_target = group_of(
    click.argument("product_id", metavar="[ID]", default=""),
    click.option("--brand", default="", help="In place of ID: this brand's best-ranked product."),
    click.option(
        "--category", default="", help="In place of ID: this category's best-ranked product."
    ),
    click.option("--placement", type=click.Choice([*PLACEMENTS]), help="[default: all]"),
    click.option("--reason", default="", help="A note for the history."),
)


@click.command()
@_target
@click.option("--position", type=click.IntRange(1, 100), required=True, help="1 is the first.")
@click.option("--from", "starts", metavar="WHEN", help="The start: a date (its 00:00) or a time.")
@click.option("--until", "ends", metavar="WHEN", help="The end: a date (its 00:00) or a time.")
@inputs.timezone
@group_of(inputs.dry_run, _place)
def promote(
    redis_url: str, as_json: bool, dry_run: bool, timezone: str, reason: str, **given: Any
) -> None:
    """Pin a product to a position, marked as promoted, in requests that set allow_promoted."""
    from understudy.commands.promotions import preview as promoting
    from understudy.state.records import records
    from understudy.state.records.kinds import Promotion
    from understudy.state.redis.connection import connected
    from understudy.state.replica.follower import Follower

    _check_target(given)
    moment = Inputs(timezone=timezone).moment
    given |= {end: moment(given[end]) if given[end] else None for end in ("starts", "ends")}
    given["placement"] = given["placement"] or ""
    promotion = Promotion(**given, note=reason)
    if promotion.ends is not None and promotion.ends <= max(promotion.starts or 0, time.time()):
        raise UserError("--until must be in the future, and after --from")
    with connected(redis_url) as redis:
        (follower := Follower(lambda: redis, None)).poll()
        shop = follower.snapshot.shop(promotion.store)
        point_out_unknown_store(redis, promotion.store)
        if not dry_run:
            records.add(redis, promotion, action=f"promote {_in_words(promotion)}")
    items, remarks = promoting.preview(shop, promotion), list(promoting.remarks(shop, promotion))
    if as_json:
        outcome = {"published": not dry_run, "preview": items, "remarks": remarks}
        options.print_json(_plain(promotion) | outcome)
        return
    say([f"{'Would promote' if dry_run else 'Promoted'} {_in_words(promotion)}", *remarks])
    say(["Among the bestsellers, it would look like this:"] * bool(items))
    for position, item in enumerate(items, 1):
        say([f"{position:>4}  {item['product_id']}{'  (promoted)' if item['promoted'] else ''}"])


@click.command()
@group_of(_target, _place)
def unpromote(
    redis_url: str, store: str, as_json: bool, reason: str, placement: str | None, **target: str
) -> None:
    """Withdraw a promotion from one placement, or from all of them."""
    from msgspec.structs import replace

    from understudy.state.records import records
    from understudy.state.records.kinds import Promotion
    from understudy.state.redis.connection import connected

    _check_target(target)
    with connected(redis_url) as redis:
        found = [
            promotion
            for promotion in records.read_decisions(redis).in_force(Promotion, store)
            if not promotion.withdrawn
            and placement in (None, promotion.placement)
            and all(getattr(promotion, name) == value for name, value in target.items())
        ]
        if not found:
            raise UserError(f"store {store!r} has no such promotion: see `understudy promotions`")
        for promotion in found:
            withdrawn = replace(promotion, withdrawn=True, note=reason)
            records.add(redis, withdrawn, action=f"unpromote {_in_words(promotion)}")
    if as_json:
        options.print_json({"withdrawn": [*map(_plain, found)]})
    else:
        say(f"Withdrew {_in_words(promotion)}" for promotion in found)


@click.command()
@_place
def promotions(redis_url: str, store: str, as_json: bool) -> None:
    """List the promotions that run now or later. `bestsellers history` has every change."""
    from understudy.state.records import records
    from understudy.state.records.kinds import Promotion
    from understudy.state.redis.connection import connected

    with connected(redis_url) as redis:
        found = records.read_decisions(redis).in_force(Promotion, store)
    coming = [p for p in found if not p.withdrawn and (p.ends is None or p.ends > time.time())]
    if as_json:
        options.print_json({"promotions": [*map(_plain, coming)]})
    else:
        say([f"{_in_words(p)}, by {p.by}" for p in coming] or [f"Store {store!r} has none."])


def _check_target(given: dict[str, str]) -> None:
    named = [given[name] for name in ("product_id", "brand", "category") if given[name]]
    if len(named) != 1:
        raise click.UsageError("give exactly one of ID, --brand and --category")
    if not named[0].isprintable() or len(named[0].encode()) > 256:
        raise click.UsageError(
            "an id, brand or category is at most 256 bytes, with no control characters"
        )


def _plain(promotion: "Promotion") -> dict[str, Any]:
    names = ("store", "product_id", "brand", "category", "position", "placement")
    dates = {"from": promotion.starts, "until": promotion.ends}
    return {name: getattr(promotion, name) for name in names} | {
        name: at and datetime.fromtimestamp(at, UTC).isoformat() for name, at in dates.items()
    }


def _in_words(promotion: "Promotion") -> str:
    from understudy.commands.promotions.preview import target_of

    plain = _plain(promotion)
    dates = "".join(f" {end} {plain[end]}" for end in ("from", "until") if plain[end])
    where = promotion.placement or "every placement"
    return f"{target_of(promotion)} at position {promotion.position} of {where}{dates}"


COMMANDS: list[click.Command] = [promote, unpromote, promotions]
