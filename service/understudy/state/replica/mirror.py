"""Reads what Redis holds now, fetching only what has changed since the last reading."""

from dataclasses import dataclass
from typing import Any

from redis import Redis

from understudy.state.records import records
from understudy.state.redis import heads, keys, product_tables
from understudy.state.redis.heads import EDITS, RECORDS, STOCK, Heads, Place
from understudy.state.redis.history import ALL_STORES
from understudy.state.replica.copy import Copy, table_of
from understudy.state.tables import Entry, StateTable


@dataclass(frozen=True)
class Reading:
    heads: Heads
    # Redis's tables, without the large list and catalogue archives, which are fetched on demand.
    copy: Copy

    @property
    def is_empty(self) -> bool:
        return not self.heads.fields


class Mirror:
    def __init__(self, *, with_erasures: bool = True) -> None:
        self._with_erasures = with_erasures
        self._last = Reading(Heads({}), Copy())
        self._record_count = 0
        # The last seen checksum of each bucket of the stock and edit tables.
        self._checksums: dict[Place, dict[int, bytes]] = {}
        self._only = ALL_STORES

    def read(self, redis: Redis, only: str = ALL_STORES) -> Reading:
        """Returns the same object while Redis is unchanged. `only` limits it to one store."""
        found, count = heads.read(redis), redis.hlen(keys.RECORDS)
        if (found, count, only) == (self._last.heads, self._record_count, self._only):
            return self._last
        tables: dict[Place, StateTable[Any]] = {Place(RECORDS): self._records(redis, found, count)}
        checksums = {}
        for place in found.places:
            if place.kind == RECORDS or only not in (ALL_STORES, place.store):
                continue
            if place.kind in (STOCK, EDITS):
                tables[place], checksums[place] = self._buckets(redis, found, place)
            elif head := found.live(place):
                tables[place] = table_of(head)
        if heads.read(redis).deployment != found.deployment:
            return self.read(redis, only)  # Redis was swapped for another in mid-read.
        self._last = Reading(found, Copy(tables, deployment=found.deployment))
        self._record_count, self._checksums, self._only = count, checksums, only
        return self._last

    def _records(self, redis: Redis, found: Heads, count: int) -> StateTable[Entry]:
        """Reads the records: all of them at first and after data loss, otherwise only
        the changes."""
        place = Place(RECORDS)
        before, now = self._last.heads.token(place), found.token(place)
        if before and before == now and count == self._record_count:
            return self._last.copy.table(place)
        if before and before != now and count >= self._record_count:
            changed = records.changed_between(redis, before, now)
            if changed is not None:
                return self._last.copy.table(place).updated(changed)
        return StateTable(Entry).updated(records.scan(redis, with_erasures=self._with_erasures))

    def _buckets(
        self, redis: Redis, found: Heads, place: Place
    ) -> tuple[StateTable[Any], dict[int, bytes]]:
        known, before = self._last.copy.table(place), self._checksums.get(place, {})
        if before and found.token(place) == self._last.heads.token(place):
            return known, before
        now = product_tables.checksums(redis, place)
        same = {n: bucket for n, bucket in known.buckets.items() if now.get(n) == before[n]}
        changed = product_tables.read(redis, place, now.keys() - same.keys())
        return StateTable(known.entry_type, {**same, **changed.buckets}), now
