"""Key-value tables that are merged by one rule: for each key, the later entry wins.

Records, stock, edits and the ids of live versions are all kept in such tables. Entries are grouped
in compressed buckets, so a change rewrites one bucket, however large the table is.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from understudy_models.catalog import buckets
from understudy_models.table_lines import Pause, no_pause


class Stamped(Protocol):
    @property
    def stamp(self) -> float:
        """When the entry was written, by Redis's clock."""


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A record as Redis has it, or the id of a live version."""

    stamp: float
    value: bytes


E = TypeVar("E", bound=Stamped)
# A special key. Its entry's stamp is the time up to which the bucket's entries have been pruned.
_HORIZON = ""


@dataclass(frozen=True)
class StateTable(Generic[E]):
    """An immutable key-value table. An updated table shares unchanged buckets with the original."""

    entry_type: type[E]
    buckets: Mapping[int, bytes] = field(default_factory=dict)

    def get(self, keys: Iterable[str], pause: Pause = no_pause) -> dict[str, E]:
        """The entries of those keys that are in the table."""
        return dict(buckets.look_up(self.buckets.get, keys, self.entry_type, pause))

    def entries(self) -> dict[str, E]:
        return dict(self.changes_since(StateTable(self.entry_type)))

    def updated(self, entries: Mapping[str, E]) -> "StateTable[E]":
        """A table with these entries added or replaced, whatever their stamps."""
        changed = {
            number: _packed(self.buckets.get(number), {key: entries[key] for key in keys})
            for number, keys in buckets.by_bucket(entries).items()
        }
        return StateTable(self.entry_type, {**self.buckets, **changed})

    def merged(self, other: "StateTable[E]", pause: Pause = no_pause) -> "StateTable[E]":
        """Merges two tables, keeping the later entry for each key. `other` wins a tie, so the
        result equals `other` unless this table has a later entry.
        """
        merged = dict(other.buckets)
        for number, ours in self.buckets.items():
            if ours != (theirs := merged.get(number)):
                merged[number] = self._merged_bucket(ours, theirs, pause) if theirs else ours
        return other if merged == other.buckets else StateTable(self.entry_type, merged)

    def changes_since(
        self, older: "StateTable[E]", pause: Pause = no_pause
    ) -> Iterator[tuple[str, E]]:
        """The entries that are new or different compared with `older`."""
        decode = msgspec.msgpack.Decoder(self.entry_type).decode
        for number, bucket in self.buckets_changed_since(older).items():
            before = buckets.unpack(older.buckets.get(number))
            for key, entry in buckets.unpack(bucket).items():
                if entry != before.get(key):
                    yield key, decode(entry)
                pause()

    def buckets_changed_since(self, older: "StateTable[E]") -> dict[int, bytes]:
        return {n: bucket for n, bucket in self.buckets.items() if bucket != older.buckets.get(n)}

    def _merged_bucket(self, ours: bytes, theirs: bytes, pause: Pause) -> bytes:
        decode = msgspec.msgpack.Decoder(self.entry_type).decode
        rivals, later = buckets.unpack(theirs), {}
        for key, entry in buckets.unpack(ours).items():
            rival = rivals.get(key, rivals.get(_HORIZON))
            if rival is None or (entry != rival and decode(entry).stamp > decode(rival).stamp):
                later[key] = entry
            pause()
        return _packed(theirs, later) if later else theirs


def pruned(bucket: bytes, horizon: Stamped) -> bytes:
    """Drops a bucket's entries up to `horizon`'s timestamp, and stores that timestamp in the bucket
    so that a merge cannot bring them back.
    """
    decode, entries = msgspec.msgpack.Decoder(type(horizon)).decode, buckets.unpack(bucket)
    if _HORIZON in entries and decode(entries[_HORIZON]).stamp >= horizon.stamp:
        return bucket
    kept = {key: entry for key, entry in entries.items() if decode(entry).stamp > horizon.stamp}
    return _packed(None, {**kept, _HORIZON: horizon})


def _packed(bucket: bytes | None, entries: Mapping[str, Any]) -> bytes:
    """Adds entries to a bucket. Keys are sorted, so that equal entries give equal bytes."""
    every = {**buckets.unpack(bucket), **entries}
    return buckets.pack({key: every[key] for key in sorted(every)})
