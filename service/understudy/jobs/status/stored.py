"""What Redis holds for each store."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from redis import Redis
from redis.exceptions import AuthenticationError, ResponseError

from understudy.jobs.releases import served_by
from understudy.store import history, records, rollouts, versions
from understudy.store.connection import REDIS_ERRORS, connect
from understudy.store.follower import REDIS, RELEASE, Follower
from understudy.store.history import ALL_STORES
from understudy.store.snapshot import Snapshot
from understudy.store.versions import CATALOG, LISTS
from understudy.urls import without_secrets
from understudy_models.assortment import EVERY_CATEGORY

_TIMEOUT = 2
_CHANGES_SHOWN = 5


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
    list_unusable: bool  # None of it may be served.
    live: dict[str, str | None]  # Version ids, by kind.
    previous: dict[str, str | None]  # Where a rollback would lead.
    refusal: Decision | None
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


def look_at_redis(url: str, expected: set[str], only: str | None, now: float) -> RedisView:
    """`expected` stores are looked for even if Redis knows nothing of them."""
    shown = without_secrets(url)
    try:
        with connect(url, _TIMEOUT) as redis:
            redis.ping()
            follower = Follower(lambda: redis, None)
            follower.poll()
            if REDIS in follower.problems:
                return RedisView(shown, follower.problems[REDIS])
            known = (_stores_in_use(follower.snapshot) | expected) - {ALL_STORES} or {"default"}
            names = [only] if only else sorted(known)
            stores = {name: _store(redis, follower.snapshot, name, now) for name in names}
            return RedisView(shown, None, follower.problems.get(RELEASE), stores)
    except (AuthenticationError, ResponseError):  # A server's own words can quote the password.
        return RedisView(shown, "it refuses this user, password or command")
    except REDIS_ERRORS as error:
        return RedisView(shown, str(error))


def _stores_in_use(snapshot: Snapshot) -> set[str]:
    """Not a mistyped name, once what was done under it has been undone."""
    standing = {(records.BLOCK, records.ON), (records.SWITCH, records.OFF)}
    return {name for name, shop in snapshot.shops.items() if shop.lists or shop.assortment} | {
        r.store
        for r in snapshot.records
        if r.kind == records.REFRESH or (r.kind, r.value) in standing
    }


def _store(redis: Redis, snapshot: Snapshot, store: str, now: float) -> StoreView:
    def decided(kind: str, *values: str) -> list[Decision]:
        return [
            Decision(r.subject or r.value, _utc(r.at), r.by, r.note, r.store == ALL_STORES)
            for r in records.in_force(snapshot.records, kind, store).values()
            if not values or r.value in values
        ]

    shop = snapshot.shop(store)
    has_list = bool(shop.lists and shop.lists.bestsellers.get(EVERY_CATEGORY))
    return StoreView(
        list_as_of=_utc(shop.lists.as_of) if shop.lists else None,
        list_age_seconds=max(0, round(now - shop.lists.as_of)) if shop.lists else None,
        list_unusable=has_list and not served_by(shop),
        live={kind: versions.live_id(redis, kind, store) for kind in (LISTS, CATALOG)},
        previous={kind: _previous(redis, kind, store) for kind in (LISTS, CATALOG)},
        refusal=next(iter(decided(records.REFRESH, records.REFUSED)), None),
        switched_off=next(iter(decided(records.SWITCH, records.OFF)), None),
        blocked=decided(records.BLOCK, records.ON)[::-1],
        rollout=next(iter(decided(records.ROLLOUT)), None),
        rolled_back=shop.rollout.note.startswith(rollouts.AUTOMATIC),
        recent_changes=list(map(_change, history.entries(redis, store)[:_CHANGES_SHOWN])),
    )


def _previous(redis: Redis, kind: str, store: str) -> str | None:
    kept = versions.kept_ids(redis, kind, store)
    try:
        live = versions.live(redis, kind, store)
    except versions.Corrupt:  # It cannot say what came before it, so offer the newest other one.
        return next(
            (other for other in kept if other != versions.live_id(redis, kind, store)), None
        )
    return live.manifest.previous if live and live.manifest.previous in kept else None


def _change(entry: history.Entry) -> Decision:
    details = entry.details
    ids = details.get("ids", [])
    words = [entry.action, details.get("kind"), *ids[:3], ids[3:] and "..."]
    what = " ".join(word for word in words if word)
    return Decision(what, _utc(entry.at), entry.by, details.get("note", ""), not entry.store)


def _utc(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")
