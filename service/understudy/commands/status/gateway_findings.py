"""Detects problems in a gateway's own state for `understudy status`, such as a lost Redis
connection.
"""

from collections.abc import Iterator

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
    command,
)
from understudy.commands.status.gateways import GatewayView
from understudy.commands.status.stored import RedisView
from understudy.commands.status.traffic_findings import of_traffic
from understudy.state.redis.versions import LISTS

# A gateway that has not finished polling Redis for this long is stuck. A healthy poll can take a
# few seconds, if it reloads very many erasure records.
_STUCK_SECONDS = 8
_TELL_OF_REPLACEMENT_SECONDS = 60
# For each `what` label of the `understudy_problem` metric: what the problem means, what is served
# meanwhile, and what the operator should do.
_PROBLEMS = {
    "redis": (
        "cannot reach Redis, so new blocks and lists do not reach it",
        LAST_GOOD,
        BRING_REDIS_BACK,
    ),
    "no_floor": (
        "has never read the blocks and erasures, from Redis or from a copy, and is not ready",
        "empty widgets",
        "bring Redis back, or start it with a copy of another gateway's --state-dir",
    ),
    "redis_too_old": ("uses a Redis that cannot store events", WITHOUT_NEW_EVENTS, UPGRADE_REDIS),
    "redis_emptied": (
        "holds lists, stock or blocks that Redis has lost, and has not put them back",
        LAST_GOOD,
        RESTORE,
    ),
    "redis_refilled": (
        "has just put back lists, stock or blocks that Redis had lost",
        "everything as usual, but for any shoppers' events that were lost too",
        "find out why Redis restarted or failed over, and check its persistence",
    ),
    "release": ("cannot read a version in Redis", LAST_GOOD, RESTORE),
    "redis_lacks_commands": (
        "uses a Redis that lacks commands, which its problem_started log line names",
        "what Redis holds now",
        ENABLE_COMMANDS,
    ),
    "newer_format": ("cannot read what a newer release has stored in Redis", LAST_GOOD, UPGRADE),
    "other_deployment": (
        "has a copy from another deployment than the one in Redis, and puts nothing back",
        "what Redis holds, less what the gateway's own blocks and erasures forbid",
        "check its --redis-url; if Redis is right, delete its state folder and restart it; if "
        f"Redis lost this shop's data: {RESTORE} --approve",
    ),
    "state_folder": (
        "cannot use its state folder, so a restart could lose lists and blocks",
        AS_USUAL,
        "check that the disk of --state-dir answers, has room and may be written",
    ),
    "config": (
        "cannot read its --config file",
        "everything as usual, with the file's earlier blocks and switch",
        "correct the file; the gateway's problem_started log line names the fault",
    ),
    "events": (
        "cannot read shoppers' events from Redis",
        WITHOUT_NEW_EVENTS,
        "let its Redis user read them; the gateway's problem_started log line has Redis's error",
    ),
    "user_key": (
        "has another --user-key than Redis, so events are refused",
        "answers that ignore new events; in a store with a forgotten shopper, only guests' answers",
        "give every command the same --user-key",
    ),
}


def of_gateway(gateway: GatewayView, redis: RedisView) -> Iterator[Finding]:
    if gateway.error:
        problem = f"A gateway does not answer: {gateway.error}"
        yield Finding("gateway_unreachable", problem, "unknown", "check that it runs, and the URL")
        return
    this = f"The gateway at {gateway.url}"
    yield from _of_workers(gateway, this)
    yield from of_traffic(gateway, this)
    # Skip a gateway's problem if the findings about Redis already report it.
    told = {
        "redis": redis.error,
        "redis_too_old": redis.too_old,
        "redis_lacks_commands": redis.lacks_commands,
        "newer_format": redis.newer_format,
        "release": redis.damage,
        "redis_emptied": any(
            name in gateway.stores_with_list and not store.live[LISTS]
            for name, store in redis.stores.items()
        ),
    }
    for what in (what for what in gateway.problems if not told.get(what)):
        unknown = (f"reports the problem {what!r}", "unknown", "read its log")
        meaning, serving, step = _PROBLEMS.get(what, unknown)
        yield Finding(f"gateway_{what}", f"{this} {meaning}.", serving, step)
    should_have_a_list = redis.error or any(store.list_as_of for store in redis.stores.values())
    if should_have_a_list and not (gateway.stores_with_list or "no_floor" in gateway.problems):
        serving = "new arrivals, the curated picks, or empty widgets"
        yield Finding("gateway_no_list", f"{this} holds no list.", serving, "check its --redis-url")
    for name in gateway.switched_off:
        store = redis.stores.get(name)
        if redis.error or (store and not store.switched_off):
            step = "clear `switched_off` in its settings; if it is not set there: "
            problem = f"{this} has the model switched off in store {name!r}."
            yield Finding("switched_off", problem, FALLBACK, step + command("switch on", name))
    for name in gateway.stale if redis.error else ():
        problem = f"{this} holds a stale list for store {name!r}."
        yield Finding("stale_list", problem, "that list", "refresh once Redis is back")


def _of_workers(gateway: GatewayView, this: str) -> Iterator[Finding]:
    if gateway.poll_age_seconds > _STUCK_SECONDS:
        yield Finding(
            "poll_stuck",
            f"{this} has not finished a poll of Redis for {gateway.poll_age_seconds:,.0f} s, so "
            "new blocks and lists do not reach it.",
            LAST_GOOD,
            "look for internal_error in its log, and restart it",
        )
    ago = gateway.worker_replaced_seconds_ago
    if ago is not None and ago < _TELL_OF_REPLACEMENT_SECONDS:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in gateway.replaced.items())
        yield Finding(
            "worker_replaced",
            f"{this} replaced a worker {ago:.0f} s ago ({causes} since it started).",
            "everything as usual, but calls that were on that worker failed",
            "read its log, and check its memory and thread limits",
        )
