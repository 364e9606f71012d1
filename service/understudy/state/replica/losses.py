"""Data that a server's copy has and Redis has lost, and how it is written back."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from redis import Redis
from redis.client import Pipeline

from understudy.state.records import records
from understudy.state.records.encoding import decoded
from understudy.state.records.kinds import Erasure
from understudy.state.redis import deployment, heads, history, keys, product_tables, versions
from understudy.state.redis.heads import EDITS, RECORDS, STOCK, Heads, Place
from understudy.state.redis.history import ALL_STORES
from understudy.state.replica.copy import Copy, Tables
from understudy.state.replica.mirror import Reading
from understudy.state.tables import Entry

# Deletes the events of these pseudonyms in this store.
RemoveEvents = Callable[[Redis, str, Collection[int]], object]


@dataclass(frozen=True)
class Losses:
    copy: Copy
    reading: Reading  # The state of Redis that the server's copy was compared with.
    tables: Tables  # The tables in which Redis lacks something, as they should be.

    def lost_records(self) -> dict[str, Entry]:
        in_redis = self.reading.copy.table(Place(RECORDS))
        return dict(self.tables.get(Place(RECORDS), in_redis).changes_since(in_redis))

    def put_back(self, redis: Redis, remove_events: RemoveEvents) -> bool:
        """Writes the lost data to Redis. Returns False, writing nothing, if the affected tables
        have changed since they were read.

        All is written in one transaction, so no job or new server sees a list without its blocks.
        """
        lost_records = self.lost_records()

        def attempt(transaction: Pipeline) -> Any:
            if not self._still_applies_to(found := heads.read(transaction)):
                return False
            kept = {
                p: versions.kept_ids(transaction, *p) for p in self.tables if p in self.copy.heads
            }
            deployment.start_writing(transaction, found, self.copy.deployment)
            for place, table in self.tables.items():
                if place.kind == RECORDS:
                    records.write(transaction, found, lost_records)
                    _note(transaction, ALL_STORES, f"lost records: {len(lost_records):,}")
                elif place.kind in (STOCK, EDITS):
                    lost = table.buckets_changed_since(self.reading.copy.table(place))
                    product_tables.write(transaction, place, lost)
                    # Redis has lost the undo entries of the latest files, so delete the older
                    # entries: an undo would otherwise revert the wrong file.
                    transaction.delete(keys.TableKeys(*place).undo)
                    _note(transaction, place.store, f"lost {place.kind}")
                else:
                    head = self.copy.heads[place]
                    version = self.copy.versions[head.version]
                    versions.write(transaction, version, head.at, kept[place], "restore")
            return True

        if not redis.transaction(attempt, keys.HEADS, value_from_callable=True):
            return False
        # A Redis backup from before an erasure also brings back the erased shopper's events.
        for store, pseudonyms in _forgotten(lost_records.values()).items():
            remove_events(redis, store, pseudonyms)
        return True

    def _still_applies_to(self, found: Heads) -> bool:
        before = self.reading.heads
        return (
            found.deployment == before.deployment
            and bool(found.fields) == bool(before.fields)
            and all(found.token(place) == before.token(place) for place in self.tables)
        )


def _note(transaction: Pipeline, store: str, what: str) -> None:
    history.note(transaction, store, "restore", ids=[], note=what)


def _forgotten(entries: Iterable[Entry]) -> dict[str, set[int]]:
    by_store = defaultdict(set)
    for record in decoded(entries):
        if isinstance(record, Erasure):
            by_store[record.store].add(record.pseudonym)
    return by_store
