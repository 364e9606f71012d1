"""`understudy forget`."""

import click

from understudy.cli import options
from understudy.cli.controls import chosen_stores, point_out_unknown_store, store_scope


@click.command()
@click.argument("user_id", metavar="USER")
@store_scope
@options.user_key
def forget(user_id: str, redis_url: str, store: str, all_stores: bool, user_key: str) -> None:
    """Remove a shopper's events, and treat them as a guest from now on. This is permanent."""
    from understudy.jobs import erasure
    from understudy.store.connection import connected
    from understudy_models.pseudonyms import Pseudonyms

    if not user_id:
        raise click.BadParameter("it is empty", param_hint="USER")
    scope, where = chosen_stores(store, all_stores)
    with connected(redis_url) as redis:
        removed = erasure.forget(redis, scope, user_id, Pseudonyms(user_key))
        point_out_unknown_store(redis, scope)
    click.echo(f"Removed {removed} events. In {where}, no model is told of this shopper again.")


COMMANDS: list[click.Command] = [forget]
