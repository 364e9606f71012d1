"""Keeps a snapshot in step with Redis, off the request path. Nothing bad replaces a good copy."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from redis import Redis

from understudy.store import keys, records, versions
from understudy.store.configured import NO_CONFIGURED_FLOOR, ConfiguredFloor
from understudy.store.connection import REDIS_ERRORS
from understudy.store.history import ALL_STORES
from understudy.store.ledger import Ledger
from understudy.store.lists import Lists
from understudy.store.record_format import encode, to_row
from understudy.store.record_kinds import Record
from understudy.store.snapshot import Snapshot, build_shop
from understudy.store.state_folder import StateFolder
from understudy.store.versions import CATALOG, LISTS, SERVED, Corrupt, Version
from understudy_models.assortment import Assortment
from understudy_models.errors import UserError

POLL_SECONDS = 0.25
_RETRY_CORRUPT_SECONDS = 5
# Keys of `Follower.problems`.
PROBLEMS = ("redis", "redis_emptied", "release", "state_folder", "config")
REDIS, REDIS_EMPTIED, RELEASE, STATE_FOLDER, CONFIG = PROBLEMS


@dataclass(frozen=True)
class _Held:
    version: Version
    content: Any  # Lists or Assortment


class Follower:
    def __init__(
        self,
        redis: Callable[[], Redis],
        folder: StateFolder | None,
        configured: Callable[[], ConfiguredFloor] = lambda: NO_CONFIGURED_FLOOR,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._redis, self._folder, self._read_configured, self._now = redis, folder, configured, now
        self._configured = self._last_read = configured()
        self._records_token: bytes | None = None
        self._records_lost = False
        self._corrupt: dict[str, tuple[float, str]] = {}  # by version id: when found, and what
        saved_records, saved, damaged = folder.load() if folder else ([], [], [])
        self.ledger, self._records = Ledger(saved_records), saved_records
        self._knows_floor = bool(saved_records or saved)
        self._held = {(v.manifest.kind, v.manifest.store): _decode(v) for v in saved}
        self.problems = {STATE_FOLDER: "; ".join(damaged)} if damaged else {}
        self.snapshot = self._build()

    def poll(self) -> None:
        problems = {}
        try:
            # Lifting takes two readings, since a file that is being saved is briefly empty.
            read = self._read_configured()
            self._configured, self._last_read = read | self._last_read, read
        except UserError as error:
            problems[CONFIG] = str(error)
        try:
            redis = self._redis()
            heads = self._read_heads_and_records(redis)
            self._take_versions(redis, heads)
            if self._records_lost or self._held.keys() - heads.keys():
                problems[REDIS_EMPTIED] = "Redis has lost data; `understudy restore` puts it back"
        except REDIS_ERRORS as error:
            self._records_token = None
            problems[REDIS] = str(error)
        if self._corrupt:
            problems[RELEASE] = "; ".join(what for _, what in self._corrupt.values())
        # Saved before it is served, so that a restart never forgets a block that was in force.
        if self._folder:
            try:
                self._merge(self._folder.records_from_others())
                self._folder.save(self._records, (held.version for held in self._held.values()))
            except OSError as error:
                problems[STATE_FOLDER] = str(error)
        if self._built_from != self._inputs():
            self.snapshot = self._build()
        self.problems = problems

    def _read_heads_and_records(self, redis: Redis) -> dict[tuple[str, str], str]:
        stored = cast(dict[bytes, bytes], redis.hgetall(keys.HEADS))
        token = stored.pop(keys.RECORDS_HEAD.encode(), b"")
        if token != self._records_token:
            found = list(records.read(redis))
            self._merge(found)
            self._records_token, self._records_lost = (
                token,
                set(map(encode, found)) != set(map(encode, self._records)),
            )
            self._knows_floor = True
        return {
            keys.parse_head(field.decode(errors="replace")): version_id.decode(errors="replace")
            for field, version_id in stored.items()
        }

    def _take_versions(self, redis: Redis, heads: dict[tuple[str, str], str]) -> None:
        self._corrupt = {
            version_id: (found, what)
            for version_id, (found, what) in self._corrupt.items()
            if version_id in heads.values() and self._now() - found < _RETRY_CORRUPT_SECONDS
        }
        held_ids = self._held_ids()
        for (kind, store), version_id in sorted(heads.items()):  # CATALOG sorts before LISTS.
            # Lists hold products that are out of stock, so they wait for their catalogue.
            unfiltered = (CATALOG, store) in heads and (CATALOG, store) not in self._held
            wanted = kind == CATALOG or (kind == LISTS and not unfiltered)
            if wanted and version_id not in (held_ids.get((kind, store)), *self._corrupt):
                try:
                    self._held[kind, store] = _decode(
                        versions.fetch(redis, kind, store, version_id)
                    )
                except Corrupt as error:
                    self._corrupt[version_id] = (self._now(), f"store {store!r}: {error}")

    def _merge(self, more: list[Record]) -> None:
        if self.ledger.merge(more):
            self._records = sorted(self.ledger, key=encode)

    def _held_ids(self) -> dict[tuple[str, str], str]:
        return {place: held.version.manifest.id for place, held in self._held.items()}

    def _inputs(self) -> object:
        return self._knows_floor, self._configured, self._records, self._held_ids()

    def _build(self) -> Snapshot:
        self._built_from: object = self._inputs()
        content = {place: held.content for place, held in self._held.items()}
        stores = {ALL_STORES, *(s for _, s in content), *(r.store for r in self._records)}
        shops = {
            store: build_shop(
                store,
                content.get((LISTS, store)),
                content.get((CATALOG, store)),
                self.ledger,
                self._configured,
            )
            for store in stores
        }
        return Snapshot(shops, list(map(to_row, self.ledger.decisions())), self._knows_floor)


def _decode(version: Version) -> _Held:
    decode = Lists.decode if version.manifest.kind == LISTS else Assortment.decode
    try:
        return _Held(version, decode(version.part(SERVED)))
    except (ValueError, KeyError, TypeError) as error:
        raise Corrupt(f"version {version.manifest.id} cannot be read: {error!r}") from None
