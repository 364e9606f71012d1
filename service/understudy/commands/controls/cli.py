"""The operator's controls: `block`, `unblock`, `switch` and `restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from understudy.commands.common import options
from understudy.commands.common.options import group_of
from understudy.commands.common.terminal import printable
from understudy_models.errors import UserError

if TYPE_CHECKING:
    from redis import Redis

store_scope = group_of(
    options.redis_url,
    options.store,
    click.option("--all-stores", is_flag=True, help="Every store, future ones included."),
)
_reason = click.option("--reason", default="", help="A note for the history.")
_ids = click.argument("product_ids", metavar="ID...", nargs=-1, required=True)


@click.command()
@_ids
@store_scope
@_reason
@options.as_json
def block(**given: Any) -> None:
    """Block products, so that no widget shows them. It takes effect within 2 s."""
    _set_blocked(True, **given)


@click.command()
@_ids
@store_scope
@_reason
@options.as_json
def unblock(**given: Any) -> None:
    """Allow blocked products to be shown again."""
    _set_blocked(False, **given)


@click.command()
@click.argument("position", type=click.Choice(["off", "on"]))
@store_scope
@_reason
def switch(position: str, redis_url: str, store: str, all_stores: bool, reason: str) -> None:
    """Switch the model off, so that everyone gets the fallback, or on again."""
    from understudy.state.records import records
    from understudy.state.records.kinds import Switch
    from understudy.state.redis.connection import connected

    scope, where = chosen_stores(store, all_stores)
    with connected(redis_url) as redis:
        decided = Switch(store=scope, off=position == "off", note=reason)
        records.add(redis, decided, action=f"switch {position}")
        point_out_unknown_store(redis, scope)
    click.echo(f"The model is switched {position} in {where}.")


@click.command("restore")
@click.argument("state_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--approve", is_flag=True, help="Merge the folder even if it is another deployment's."
)
@options.redis_url
def restore_redis(state_dir: Path, approve: bool, redis_url: str) -> None:
    """Refill a wiped Redis, for every store, from a gateway's state folder."""
    from understudy.commands.controls import restore
    from understudy.state.redis.connection import connected

    with connected(redis_url) as redis:
        done, problems = restore.restore(redis, state_dir, approve=approve)
    for line in done:
        click.echo(printable(line))
    if problems:
        raise UserError("not restored: " + "; ".join(problems))


def _set_blocked(
    blocked: bool,
    product_ids: tuple[str, ...],
    redis_url: str,
    store: str,
    all_stores: bool,
    reason: str,
    as_json: bool,
) -> None:
    from understudy.commands.controls import blocking
    from understudy.state.redis.connection import connected

    if not all(product_id and product_id.isprintable() for product_id in product_ids):
        raise click.BadParameter("an id is empty or holds control characters", param_hint="ID")
    scope, where = chosen_stores(store, all_stores)
    with connected(redis_url) as redis:
        remarks = blocking.set_blocked(redis, scope, product_ids, blocked, reason)
    if as_json:
        options.print_json({"product_ids": product_ids, "blocked": blocked, "remarks": remarks})
        return
    headline = f"{'Blocked' if blocked else 'Unblocked'} in {where}: {', '.join(product_ids)}"
    for line in (headline, *remarks):
        click.echo(printable(line))


def point_out_unknown_store(redis: "Redis", store: str) -> None:
    from understudy.state.redis import versions

    if store and not versions.live_id(redis, versions.LISTS, store):
        click.echo(f"Note: Redis has no lists for store {store!r}. Is --store right?", err=True)


def chosen_stores(store: str, all_stores: bool) -> tuple[str, str]:
    from understudy.state.redis.history import ALL_STORES

    return (ALL_STORES, "every store") if all_stores else (store, f"store {store!r}")


COMMANDS: list[click.Command] = [block, unblock, switch, restore_redis]
