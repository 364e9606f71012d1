"""Reads what Redis holds for each store, and Redis's own health, for `status`."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from redis import Redis
from redis.exceptions import AuthenticationError, NoPermissionError, ResponseError

from understudy.commands.bestsellers.releases import served_by
from understudy.core.defaults import DEFAULT_STORE
from understudy.core.urls import without_secrets
from understudy.shoppers import quota as shopper_room
from understudy.state.records import rollouts
from understudy.state.records.kinds import CANARY, Block, Record, Refresh, RolloutStage, Switch
from understudy.state.redis import history, keys, versions
from understudy.state.redis.clock import redis_time
from understudy.state.redis.connection import REDIS_ERRORS, connect
from understudy.state.redis.heads import NewerFormat
from understudy.state.redis.history import ALL_STORES
from understudy.state.redis.versions import CATALOG, LISTS
from understudy.state.replica.follower import (
    NEWER_FORMAT,
    REDIS,
    REDIS_LACKS_COMMANDS,
    REDIS_TOO_OLD,
    RELEASE,
    Follower,
)
from understudy_models.catalog.assortment import EVERY_CATEGORY

_TIMEOUT = 2
_CHANGES_SHOWN = 5
# Timestamps are capped here, since a wrong clock can write one that `datetime` cannot hold.
_YEAR_9999 = 253_370_764_800


@dataclass(frozen=True)
class Decision:
    what: str
    at: str
    by: str
    note: str = ""
    all_stores: bool = False


@dataclass(frozen=True)
class StoreView:
    list_as_of: str | None
    list_age_seconds: float | None
    list_unusable: bool  # Whether every bestseller is blocked or off sale.
    live: dict[str, str | None]  # The ids of the live lists and the live catalogue.
    # The ids of the lists and catalogue that a rollback would restore.
    previous: dict[str, str | None]
    refusal: Decision | None
    failed_jobs: list[Decision]
    switched_off: Decision | None
    blocked: list[Decision]
    rollout: Decision | None
    rolled_back: bool
    recent_changes: list[Decision]


@dataclass(frozen=True)
class RedisView:
    url: str
    error: str | None = None
    damage: str | None = None
    stores: dict[str, StoreView] = field(default_factory=dict)
    too_old: bool = False
    lacks_commands: str | None = None
    newer_format: str | None = None
    refuses_writes: str | None = None
    too_full_for_events: bool = False
    clock_ahead_seconds: int = 0


def look_at_redis(url: str, expected: set[str], only: str | None, now: float) -> RedisView:
    """Reads Redis's state. The `expected` stores are reported even if Redis lacks them."""
    shown = without_secrets(url)
    try:
        with connect(url, _TIMEOUT) as redis:
            redis.ping()
            follower = Follower(lambda: redis, None, for_command=True)
            follower.poll(only or ALL_STORES)
            if REDIS in follower.problems:
                return RedisView(shown, follower.problems[REDIS])
            known = (_stores_in_use(follower) | expected) - {ALL_STORES} or {DEFAULT_STORE}
            names = [only] if only else sorted(known)
            stores = {name: _store(redis, follower, name, now) for name in names}
            return RedisView(
                shown,
                damage=follower.problems.get(RELEASE),
                stores=stores,
                too_old=REDIS_TOO_OLD in follower.problems,
                lacks_commands=follower.problems.get(REDIS_LACKS_COMMANDS),
                newer_format=follower.problems.get(NEWER_FORMAT),
                refuses_writes=_why_writes_fail(redis),
                too_full_for_events=shopper_room.is_too_full(shopper_room.info(redis, "memory")),
                clock_ahead_seconds=_clock_ahead(redis),
            )
    except NewerFormat as error:
        return RedisView(shown, newer_format=str(error))
    except (AuthenticationError, ResponseError):  # Redis's error can quote the password.
        return RedisView(shown, "it refuses this user, password or command")
    except REDIS_ERRORS as error:
        return RedisView(shown, str(error))


def _why_writes_fail(redis: Redis) -> str | None:
    try:
        redis.set(keys.NOTHING, "", xx=True)  # Writes nothing, since the key does not exist.
    except NoPermissionError:
        pass  # This Redis user is read-only, but other users may be able to write.
    except ResponseError as error:
        return str(error)
    return None


def _clock_ahead(redis: Redis) -> int:
    try:
        return round(redis_time(redis) - time.time())
    except ResponseError:
        return 0


def _stores_in_use(follower: Follower) -> set[str]:
    """Returns the stores that have lists, a catalogue, a refresh attempt, a blocked product or the
    model switched off. A store that exists only through a mistyped and then undone command is left
    out.
    """
    shops = follower.snapshot.shops
    published = {name for name, shop in shops.items() if shop.lists or shop.assortment}
    return published | {r.store for r in follower.ledger.decisions() if _stands(r)}


def _stands(record: Record) -> bool:
    match record:
        case Refresh() | Block(lifted=False) | Switch(off=True):
            return True
    return False


def _store(redis: Redis, follower: Follower, store: str, now: float) -> StoreView:
    shop, ledger = follower.snapshot.shop(store), follower.ledger
    refresh, switch = ledger.latest(Refresh, store), ledger.latest(Switch, store)
    blocks = [block for block in ledger.in_force(Block, store) if not block.lifted]
    rollout = ledger.latest(RolloutStage, store)
    has_list = bool(shop.lists and shop.lists.bestsellers.get(EVERY_CATEGORY))
    return StoreView(
        list_as_of=_utc(shop.lists.as_of) if shop.lists else None,
        list_age_seconds=max(0, round(now - shop.lists.as_of)) if shop.lists else None,
        list_unusable=has_list and not served_by(shop),
        live={kind: versions.live_id(redis, kind, store) for kind in (LISTS, CATALOG)},
        previous={kind: _previous(redis, kind, store) for kind in (LISTS, CATALOG)},
        refusal=_decision("refused", refresh) if refresh and refresh.refused else None,
        failed_jobs=[_decision(run.job, run) for run in shop.job_runs if run.failed],
        switched_off=_decision("off", switch) if switch and switch.off else None,
        blocked=[_decision(block.product_id, block) for block in reversed(blocks)],
        rollout=_decision(_stage(rollout), rollout) if rollout else None,
        rolled_back=shop.rollout.note.startswith(rollouts.AUTOMATIC),
        recent_changes=list(map(_change, history.entries(redis, store)[:_CHANGES_SHOWN])),
    )


def _decision(what: str, record: Record) -> Decision:
    return Decision(what, _utc(record.at), record.by, record.note, record.store == ALL_STORES)


def _stage(rollout: RolloutStage) -> str:
    return f"{CANARY} {rollout.percent:g}" if rollout.stage == CANARY else rollout.stage


def _previous(redis: Redis, kind: str, store: str) -> str | None:
    kept = versions.kept_ids(redis, kind, store)
    try:
        live = versions.live(redis, kind, store)
    except (versions.Corrupt, NewerFormat):
        # An unreadable live version cannot name its predecessor, so offer the newest other one.
        return next(
            (other for other in kept if other != versions.live_id(redis, kind, store)), None
        )
    return live.manifest.previous if live and live.manifest.previous in kept else None


def _change(entry: history.HistoryEntry) -> Decision:
    details = entry.details
    ids = details.get("ids", [])
    words = [entry.action, details.get("kind"), *ids[:3], ids[3:] and "..."]
    what = " ".join(word for word in words if word)
    return Decision(what, _utc(entry.at), entry.by, details.get("note", ""), not entry.store)


def _utc(moment: float) -> str:
    return datetime.fromtimestamp(min(max(moment, 0), _YEAR_9999), UTC).isoformat(
        timespec="seconds"
    )
