"""Pending changes to a store's stock table or edit table, before they are written to Redis."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Generic

from redis import Redis

from understudy.state.redis import product_tables
from understudy.state.redis.heads import Place
from understudy.state.tables import E, StateTable
from understudy_models.catalog import buckets


class TableDraft(Generic[E]):
    """Pending changes to one table. Each bucket (group of entries) is fetched when first needed."""

    def __init__(self, redis: Redis, place: Place) -> None:
        self.place, self._redis = place, redis
        self.checksums = product_tables.checksums(redis, place)
        # The entries to write. Add them all before calling `drafted`.
        self.entries: dict[str, E] = {}
        self.prune: Callable[[bytes], bytes] = lambda bucket: bucket
        self._entry_type: type[E] = product_tables.EMPTY[place.kind].entry_type
        self._stored: dict[int, bytes] = {}
        self._drafted: dict[int, bytes] = {}

    def stored(self, number: int) -> bytes:
        if number in self.checksums and number not in self._stored:
            found = product_tables.read(self._redis, self.place, [number])
            self._stored[number] = found.buckets.get(number, b"")
        return self._stored.get(number, b"")

    def get(self, keys: Iterable[str]) -> dict[str, E]:
        """The entries for `keys` as Redis has them, without the pending changes."""
        return dict(buckets.look_up(self.stored, keys, self._entry_type))

    def drafted(self, number: int) -> bytes:
        """The bucket with the pending changes applied."""
        if number in self._keys and number not in self._drafted:
            table = StateTable(self._entry_type, {number: self.stored(number)})
            table = table.updated({key: self.entries[key] for key in self._keys[number]})
            self._drafted[number] = self.prune(table.buckets[number])
        return self._drafted.get(number) or self.stored(number)

    def changed_buckets(self) -> dict[int, bytes]:
        return {number: self.drafted(number) for number in self._keys}

    def catch_up(self, combine: Callable[[E, E], E]) -> None:
        """Merges in other writers' changes, using `combine(theirs, ours)` if both changed a key."""
        before, self.checksums = self.checksums, product_tables.checksums(self._redis, self.place)
        for number, keys in self._keys.items():
            if before.get(number) != self.checksums.get(number):
                old = StateTable(self._entry_type, {number: self._stored.pop(number, b"")}).get(
                    keys
                )
                self._drafted.pop(number, None)
                for key, theirs in self.get(keys).items():
                    if theirs != old.get(key):
                        self.entries[key] = combine(theirs, self.entries[key])

    @cached_property
    def _keys(self) -> dict[int, list[str]]:
        return buckets.by_bucket(self.entries)
