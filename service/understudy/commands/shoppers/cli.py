"""`understudy shopper` and `understudy forget`."""

from collections.abc import Iterator
from dataclasses import asdict

import click

from understudy.commands.common import options
from understudy.commands.common.terminal import say
from understudy.commands.controls.cli import chosen_stores, point_out_unknown_store, store_scope
from understudy_models.recommender.bucket import ModelRoot

_MODELS_NOT_READ = "No model was looked at; give --models DIR for that."


def _user_id(_context: click.Context, _argument: click.Parameter, user_id: str) -> str:
    if not user_id.strip():
        raise click.BadParameter("it is empty")
    try:
        user_id.encode()
    except UnicodeError:
        raise click.BadParameter("it is not UTF-8") from None
    return user_id


_about_one_shopper = options.group_of(
    click.argument("user_id", metavar="USER", callback=_user_id),
    options.setting(
        "--models",
        type=options.ModelFolder(exists=True),
        help="The model folder, to list the versions that hold the shopper's purchases.",
    ),
    options.user_key,
    options.as_json,
)


@click.command()
@_about_one_shopper
@options.redis_url
@options.store
def shopper(
    user_id: str, models: ModelRoot | None, user_key: str, as_json: bool, redis_url: str, store: str
) -> None:
    """Show the data that is stored about a shopper."""
    from understudy.commands.shoppers import in_models
    from understudy.shoppers.erasure import ShopperRecords
    from understudy.state.redis.connection import connected
    from understudy_models.pseudonyms import Pseudonyms

    pseudonyms = Pseudonyms(user_key)
    learned = in_models.purchases(models, store, user_id, pseudonyms) if models else None
    with connected(redis_url) as redis:
        records = ShopperRecords(redis, store, user_id, pseudonyms)
        events, forgotten = records.events(), records.is_forgotten()
        point_out_unknown_store(redis, store)
    if as_json:
        listed = [asdict(event) | {"at": event.at.isoformat()} for event in events]
        options.print_json({"forgotten": forgotten, "events": listed, "models": learned})
        return
    if forgotten:
        say(["This shopper has been forgotten."])
    say([f"Events held in store {store!r}: {len(events) or 'none'}."])
    say(
        f"  {event.at:%Y-%m-%d %H:%M:%S} UTC  {event.type:<8}  {event.product_id}"
        + ("" if event.signed_in else "  (before signing in)")
        for event in events
    )
    if not learned:
        say([_MODELS_NOT_READ if learned is None else "No model version holds their purchases."])
    for version, products in (learned or {}).items():
        say([f"Purchases held in {version}: {', '.join(products)}"])


@click.command()
@_about_one_shopper
@store_scope
def forget(
    user_id: str,
    models: ModelRoot | None,
    user_key: str,
    as_json: bool,
    redis_url: str,
    store: str,
    all_stores: bool,
) -> None:
    """Remove a shopper's events, and treat them as a guest from now on. This is permanent."""
    from understudy.commands.shoppers import in_models
    from understudy.shoppers.erasure import ShopperRecords
    from understudy.state.redis.connection import connected
    from understudy_models.pseudonyms import Pseudonyms

    scope, where = chosen_stores(store, all_stores)
    pseudonyms = Pseudonyms(user_key)
    learned = in_models.purchases(models, scope, user_id, pseudonyms) if models else None
    versions = None if learned is None else list(learned)
    with connected(redis_url) as redis:
        records = ShopperRecords(redis, scope, user_id, pseudonyms)
        already, removed = records.is_forgotten(), records.forget()
        point_out_unknown_store(redis, scope)
    if as_json:
        options.print_json(
            {"events_removed": removed, "model_versions": versions, "already_forgotten": already}
        )
        return
    say(_what_was_held(removed, versions, already))
    say([f"In {where}, no model is told of this shopper again."])


def _what_was_held(removed: int, versions: list[str] | None, already: bool) -> Iterator[str]:
    if already:
        yield "This shopper was already forgotten."
    elif not removed and versions == []:
        yield "Nothing was held of this shopper. Are the id and the store right?"
        return
    yield f"Removed {removed} events." if removed else "No events were held of this shopper."
    if versions is None:
        yield _MODELS_NOT_READ
    elif versions:
        yield (
            f"Their purchases are in {', '.join(versions)}, unused from now on. "
            "The next `model train --redis-url` removes them."
        )


COMMANDS: list[click.Command] = [shopper, forget]
