"""From what was seen to what is failing, what is served instead, and what to do."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from understudy.jobs.status.gateways import GatewayView
from understudy.jobs.status.stored import Decision, RedisView, StoreView
from understudy.outcomes import BESTSELLER, CURATED, CURRENT, NEW_ARRIVALS, NOTHING, UNHEALTHY
from understudy.store.versions import CATALOG, LISTS

_WORTH_TELLING = 0.05  # Of the widgets in view; the odd timeout is normal.
_FEWEST = 2
_RESTORE = "understudy restore STATE_DIR"
_SOURCES = {
    BESTSELLER: "the bestsellers",
    NEW_ARRIVALS: "new arrivals",
    CURATED: "the curated picks",
    NOTHING: "empty widgets",
}
_FALLBACK = "the bestsellers or, without them, the next fallback"
_LAST_GOOD = "the gateway's last good copy"
_CHECK_MODEL = "check the model server; the gateway's model_call_failed log lines say how it fails"
_REASONS = {
    "timeout": ("the model is too slow", "add model replicas, or raise --model-timeout-ms"),
    "rate_limited": ("the model limits its rate", "raise its quota, or add replicas"),
    "empty_output": ("the model returns empty lists", "understudy model history DIR"),
    "rejected": (
        "too few of the model's products are on sale and allowed",
        "check that the model and the catalogue use the same product ids",
    ),
    "overloaded": ("too many requests wait for the model", "add gateway and model replicas"),
    "no_time": ("callers' deadlines leave no time to ask", "lengthen the storefront's deadline"),
}
# By `understudy_problem`: what it means, what is served, and what to do.
_PROBLEMS = {
    "redis": (
        "cannot reach Redis, so new blocks and lists do not reach it",
        _LAST_GOOD,
        "bring Redis back; until then, set `blocked` and `switched_off` in the --config file",
    ),
    "redis_emptied": ("holds lists or blocks that Redis has lost", _LAST_GOOD, _RESTORE),
    "release": ("cannot read a version in Redis", _LAST_GOOD, _RESTORE),
    "state_folder": (
        "cannot write its state folder, so a restart could lose lists and blocks",
        "everything as usual",
        "free the disk of --state-dir, or mend its permissions",
    ),
    "config": (
        "cannot read its --config file",
        "everything as usual, with the file's earlier blocks and switch",
        "mend the file; the gateway's problem_started log line names the fault",
    ),
    "user_key": (
        "has another --user-key than Redis, so events are refused",
        "answers that ignore new events; in a store with a forgotten shopper, only guests' answers",
        "give every command the same --user-key",
    ),
}


@dataclass(frozen=True)
class Finding:
    code: str
    problem: str
    serving: str
    next: str


@dataclass(frozen=True)
class Undo:
    what: str
    command: str


def findings(
    redis: RedisView, gateways: Sequence[GatewayView], stale_after: float
) -> list[Finding]:
    found = [finding for gateway in gateways for finding in _of_gateway(gateway, redis)]
    if redis.error:
        problem = f"Redis at {redis.url} cannot be used: {redis.error}"
        serving = "lists and blocks from each gateway's last good copy"
        found.append(Finding("redis_unreachable", problem, serving, _PROBLEMS["redis"][2]))
    if redis.damage:
        problem = f"Redis holds a damaged version: {redis.damage}"
        found.append(Finding("damaged_version", problem, _LAST_GOOD, _RESTORE))
    for name, store in redis.stores.items():
        holders = [gateway for gateway in gateways if name in gateway.stores_with_list]
        # A gateway's own age limit is the one that counts.
        too_old = (store.list_age_seconds or 0) > stale_after
        stale = any(name in gateway.stale for gateway in holders) if holders else too_old
        found += _of_store(name, store, held=bool(holders), stale=stale)
    return found


def undoable(name: str, store: StoreView) -> Iterator[Undo]:
    if off := store.switched_off:
        yield Undo(f"the switch, {_who(off)}", _command("switch on", name, off))
    if store.rollout and store.rollout.what != "off":
        what = f"rollout stage {store.rollout.what}, {_who(store.rollout)}"
        yield Undo(what, _command("rollout off", name))
    for kind, group in ((LISTS, "bestsellers"), (CATALOG, "catalog")):
        if previous := store.previous[kind]:
            yield Undo(f"{kind} {store.live[kind]}", _command(f"{group} rollback {previous}", name))
    for block in store.blocked:
        command = _command("unblock", name, block, block.what)
        yield Undo(f"the block of {block.what!r}, {_who(block)}", command)


def _of_store(name: str, store: StoreView, *, held: bool, stale: bool) -> Iterator[Finding]:
    refresh = _command("bestsellers refresh ORDERS", name)
    if not store.live[LISTS] and held:
        problem = f"Redis was emptied: it has no list for store {name!r}, and a gateway has one."
        yield Finding("redis_emptied", problem, _LAST_GOOD, _RESTORE)
    elif not store.live[LISTS]:
        yield Finding(
            "no_list",
            f"Redis has no list for store {name!r}: none was published, or Redis was emptied.",
            "a gateway's last good copy if it has one; else the next fallback, or empty widgets",
            f"{refresh}  # but if it was emptied: {_RESTORE}",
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
        problem = f"The latest refresh of store {name!r} was refused, {_who(refusal)}"
        serving = "the list from before it" if store.live[LISTS] else "the next fallback"
        yield Finding("refresh_refused", problem, serving, f"{refresh} --dry-run")
    if off := store.switched_off:
        problem = f"The model is switched off in store {name!r}, {_who(off)}"
        yield Finding("switched_off", problem, _FALLBACK, _command("switch on", name, off))
    if store.rolled_back and store.rollout:
        problem = f"Store {name!r}, at {store.rollout.at}: {store.rollout.note}"
        show, dismiss = _command("rollout show", name), _command("rollout off", name)
        yield Finding("rolled_back", problem, "the current model", f"{show}  # then: {dismiss}")


def _of_gateway(gateway: GatewayView, redis: RedisView) -> Iterator[Finding]:
    if gateway.error:
        problem = f"A gateway does not answer: {gateway.error}"
        yield Finding("gateway_unreachable", problem, "unknown", "check that it runs, and the URL")
        return
    this = f"The gateway at {gateway.url}"
    yield from _of_traffic(gateway, this)
    # These are told once, from Redis's side, when that shows them too.
    told = {
        "redis": redis.error,
        "release": redis.damage,
        "redis_emptied": any(not store.live[LISTS] for store in redis.stores.values()),
    }
    for what in (what for what in gateway.problems if not told.get(what)):
        unknown = (f"reports the problem {what!r}", "unknown", "read its log")
        meaning, serving, step = _PROBLEMS.get(what, unknown)
        yield Finding(f"gateway_{what}", f"{this} {meaning}.", serving, step)
    if not gateway.stores_with_list and (
        redis.error or any(s.list_as_of for s in redis.stores.values())
    ):
        serving = "new arrivals, the curated picks, or empty widgets"
        yield Finding("gateway_no_list", f"{this} holds no list.", serving, "check its --redis-url")
    for name in gateway.switched_off:
        store = redis.stores.get(name)
        if redis.error or (store and not store.switched_off):
            step = "clear `switched_off` in its settings; if it is not set there: "
            problem = f"{this} has the model switched off in store {name!r}."
            yield Finding("switched_off", problem, _FALLBACK, step + _command("switch on", name))
    for name in gateway.stale if redis.error else ():
        problem = f"{this} holds a stale list for store {name!r}."
        yield Finding("stale_list", problem, "that list", "refresh once Redis is back")


def _of_traffic(gateway: GatewayView, this: str) -> Iterator[Finding]:
    unhealthy = {reason: n for reason, n in gateway.reasons.items() if reason in UNHEALTHY}
    failed = sum(unhealthy.values())
    needed = failed + gateway.outcomes.get("personal", 0) + gateway.outcomes.get("cold_start", 0)
    if failed >= max(_FEWEST, _WORTH_TELLING * needed):
        commonest = next(iter(unhealthy))
        meaning, step = _REASONS.get(commonest, ("calls to the model fail", _CHECK_MODEL))
        problem = f"{this} fell back for {failed:,} of {needed:,} widgets: {meaning} ({commonest})."
        sources = gateway.stand_ins[commonest]
        yield Finding(
            "model_failing", problem, ", ".join(_SOURCES.get(s, s) for s in sources), step
        )
    elif CURRENT in gateway.open_breakers:
        problem = f"{this} has its breaker open: its latest calls to the model failed."
        yield Finding("model_failing", problem, _FALLBACK, _CHECK_MODEL)
    empty, widgets = gateway.sources.get(NOTHING, 0), sum(gateway.sources.values())
    if empty >= max(_FEWEST, _WORTH_TELLING * widgets):
        problem = f"{this} had nothing to show for {empty:,} of {widgets:,} widgets."
        step = "check the requests' store and category against `understudy bestsellers show --json`"
        yield Finding("empty_widgets", problem, _SOURCES[NOTHING], step)


def _who(decision: Decision) -> str:
    return f"by {decision.by} at {decision.at}" + (f": {decision.note}" if decision.note else "")


def _command(words: str, store: str, undone: Decision | None = None, argument: str = "") -> str:
    scope = [] if store == "default" else [f"--store={store}"]
    if undone and undone.all_stores:
        scope = ["--all-stores"]
    arguments = ["--", argument] if argument.startswith("-") else filter(None, [argument])
    return shlex.join(["understudy", *words.split(), *scope, *arguments])
