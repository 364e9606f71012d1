"""Turns the readings of Redis and the gateways into findings: problem, effect and next step."""

from collections.abc import Iterator, Sequence

from understudy.commands.status.advice import (
    AS_USUAL,
    BRING_REDIS_BACK,
    ENABLE_COMMANDS,
    FALLBACK,
    LAST_GOOD,
    RESTORE,
    UPGRADE,
    UPGRADE_REDIS,
    WITHOUT_NEW_EVENTS,
    Finding,
    Undo,
    command,
    who,
)
from understudy.commands.status.gateway_findings import of_gateway
from understudy.commands.status.gateways import GatewayView
from understudy.commands.status.stored import RedisView, StoreView
from understudy.state.redis.versions import CATALOG, LISTS

_CLOCKS_AGREE_WITHIN = 600


def findings(
    redis: RedisView, gateways: Sequence[GatewayView], stale_after: float
) -> list[Finding]:
    found = [finding for gateway in gateways for finding in of_gateway(gateway, redis)]
    found += _of_redis(redis)
    for name, store in redis.stores.items():
        holders = [gateway for gateway in gateways if name in gateway.stores_with_list]
        # If a gateway holds this store's bestseller list, that gateway's --stale-after-days decides
        # whether the list is stale.
        too_old = (store.list_age_seconds or 0) > stale_after
        stale = any(name in gateway.stale for gateway in holders) if holders else too_old
        found += _of_store(name, store, in_gateway=bool(holders), stale=stale)
    return found


def undoable(name: str, store: StoreView) -> Iterator[Undo]:
    if off := store.switched_off:
        yield Undo(f"the switch, {who(off)}", command("switch on", name, off))
    if store.rollout and store.rollout.what != "off":
        what = f"rollout stage {store.rollout.what}, {who(store.rollout)}"
        yield Undo(what, command("rollout off", name))
    for kind, group in ((LISTS, "bestsellers"), (CATALOG, "catalog")):
        if previous := store.previous[kind]:
            yield Undo(f"{kind} {store.live[kind]}", command(f"{group} rollback {previous}", name))
    for block in store.blocked:
        unblock = command("unblock", name, block, block.what)
        yield Undo(f"the block of {block.what!r}, {who(block)}", unblock)


def _of_redis(redis: RedisView) -> Iterator[Finding]:
    this = f"Redis at {redis.url}"
    if redis.error:
        serving = "lists and blocks from each gateway's last good copy"
        problem = f"{this} cannot be used: {redis.error}"
        yield Finding("redis_unreachable", problem, serving, BRING_REDIS_BACK)
    if redis.too_old:
        problem = f"{this} is older than 6.2, so it cannot store shoppers' events."
        yield Finding("redis_too_old", problem, WITHOUT_NEW_EVENTS, UPGRADE_REDIS)
    if redis.lacks_commands:
        problem = f"{this} cannot be used fully: {redis.lacks_commands}."
        yield Finding("redis_lacks_commands", problem, "what it holds now", ENABLE_COMMANDS)
    if redis.newer_format:
        yield Finding("newer_format", f"In {this}, {redis.newer_format}.", LAST_GOOD, UPGRADE)
    if redis.refuses_writes:
        yield Finding(
            "redis_refuses_writes",
            f"{this} refuses writes, so blocks, releases and events fail: {redis.refuses_writes}",
            "what it holds now",
            "repair Redis; until then, set `blocked` and `switched_off` in the --config file",
        )
    elif redis.too_full_for_events:
        problem = f"{this} is nearly full. It refuses events, to keep room for blocks and releases."
        yield Finding("redis_nearly_full", problem, WITHOUT_NEW_EVENTS, "raise its maxmemory")
    if abs(ahead := redis.clock_ahead_seconds) > _CLOCKS_AGREE_WITHIN:
        yield Finding(
            "clocks_differ",
            f"The clock of {this} is {abs(ahead):,.0f} s {'ahead of' if ahead > 0 else 'behind'} "
            "this machine's.",
            f"{AS_USUAL}, but events expire, and lists go stale, by the wrong clock",
            "set the clock that is wrong",
        )
    if redis.damage:
        problem = f"Redis holds a damaged version: {redis.damage}"
        yield Finding("damaged_version", problem, LAST_GOOD, RESTORE)


def _of_store(name: str, store: StoreView, *, in_gateway: bool, stale: bool) -> Iterator[Finding]:
    refresh = command("bestsellers refresh ORDERS", name)
    if not store.live[LISTS] and in_gateway:
        problem = f"Redis was emptied: it has no list for store {name!r}, and a gateway has one."
        yield Finding("redis_emptied", problem, LAST_GOOD, RESTORE)
    elif not store.live[LISTS]:
        yield Finding(
            "no_list",
            f"Redis has no list for store {name!r}: none was published, or Redis was emptied.",
            "a gateway's last good copy if it has one; else the next fallback, or empty widgets",
            f"{refresh}  # but if it was emptied: {RESTORE}",
        )
    elif store.list_unusable:
        yield Finding(
            "unusable_list",
            f"All of the list of store {name!r} is blocked, off sale or not in its catalogue.",
            "the next fallback, or empty widgets",
            f"{refresh} --catalog FILE --dry-run",
        )
    elif stale:
        problem = f"The list of store {name!r} is stale: its week ended {store.list_as_of}."
        yield Finding("stale_list", problem, "that list, titled without a claim about now", refresh)
    if refusal := store.refusal:
        problem = f"The latest refresh of store {name!r} was refused, {who(refusal)}"
        serving = "the list from before it" if store.live[LISTS] else "the next fallback"
        yield Finding("refresh_refused", problem, serving, f"{refresh} --dry-run")
    for job in store.failed_jobs:
        problem = f"The latest {job.what} job of store {name!r} failed, {who(job)}"
        yield Finding(
            "job_failed", problem, "what was live before it", "fix the cause and run it again"
        )
    if off := store.switched_off:
        problem = f"The model is switched off in store {name!r}, {who(off)}"
        yield Finding("switched_off", problem, FALLBACK, command("switch on", name, off))
    if store.rolled_back and store.rollout:
        problem = f"Store {name!r}, at {store.rollout.at}: {store.rollout.note}"
        show, dismiss = command("rollout show", name), command("rollout off", name)
        yield Finding("rolled_back", problem, "the current model", f"{show}  # then: {dismiss}")
