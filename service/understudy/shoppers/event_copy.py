"""A gateway's copy, in memory, of the events that Redis holds."""

from collections.abc import Callable, Collection

from redis import Redis

from understudy.shoppers import streams
from understudy.shoppers.entries import KINDS, LIFETIMES, SHARED_SPACE, Stream
from understudy.shoppers.streams import START, milliseconds
from understudy.shoppers.trails import Trails

_SHARED_SPACE_PART = 1 / 16
# Old events are dropped after every 1,000 entries read, so that the memory limit also holds while a
# long stream is loading.
_EXPIRE_EVERY = 1000
_CLOCK_MARGIN_MS = 60_000


class EventCopy:
    """An in-memory copy of the events in Redis. One thread updates it; any thread may read it."""

    def __init__(self, most_bytes: int, now: Callable[[], int]) -> None:
        """`now` is Redis's clock, in milliseconds."""
        self._most_bytes, self._now = most_bytes, now
        self._spaces = {SHARED_SPACE: {kind: Trails() for kind in KINDS}}
        # The id of the last entry read from each Redis stream.
        self._cursors: dict[Stream, bytes] = {}
        self._first_read_at: dict[Stream, int] = {}
        self.entries_read = 0

    def tables(self, store: str) -> dict[str, Trails]:
        """Returns the store's tables of recent activity: one for browsing and one for buying."""
        return self._spaces.get(store) or self._spaces[SHARED_SPACE]

    def is_ahead_of(self, redis: Redis) -> bool:
        """Whether Redis has lost the latest entry that was read of any stream.

        A wipe, a failover and a restored backup all do that. Expiry and erasure do not count.
        """
        now = self._now()
        unexpired = {
            stream: streams.id_before(cursor)
            for stream, cursor in self._cursors.items()
            if milliseconds(cursor) > now - LIFETIMES[stream.kind] * 1000 + _CLOCK_MARGIN_MS
        }
        found = streams.read_page(redis, unexpired, 1)
        return len(found) < len(unexpired) or not all(
            row.id == self._cursors[stream] or (row.entry and row.entry.erased)
            for stream, (row,) in found.items()
        )

    def update(self, redis: Redis, spaces: Collection[str]) -> None:
        for space in spaces:
            if space not in self._spaces:
                shared = self._spaces[SHARED_SPACE]
                self._spaces[space] = {kind: shared[kind].split_off(space) for kind in KINDS}
        self._note_trimming(redis)
        cursors = {s: self._cursors.get(s, START) for s in streams.streams_of(spaces)}
        for stream, entry_id, entry in streams.read(redis, cursors):
            at = milliseconds(entry_id)
            self._cursors[stream] = entry_id
            self._first_read_at.setdefault(stream, at)
            if entry:
                self.tables(entry.store)[stream.kind].apply(entry, at)
            self.entries_read += 1
            if self.entries_read % _EXPIRE_EVERY == 0:
                self.expire()

    def expire(self) -> None:
        """Drops expired activity, and the longest-idle shoppers while memory is over the limit.

        Each table is guaranteed an equal share of the memory, and may use what others leave.
        """
        now, left = self._now(), float(self._most_bytes)
        tables = [
            (table, kind, left * _SHARED_SPACE_PART if space == SHARED_SPACE else left)
            for space, by_kind in self._spaces.items()
            for kind, table in by_kind.items()
        ]
        tables.sort(key=lambda row: min(row[0].size, row[2]))
        for done, (table, kind, most) in enumerate(tables):
            table.expire(now - LIFETIMES[kind] * 1000, min(most, left / (len(tables) - done)))
            left -= table.size

    def _note_trimming(self, redis: Redis) -> None:
        """Notes the period that Redis has trimmed from each stream, so its events are
        not served."""
        own_streams = (Stream(kind, space) for space in self._spaces for kind in KINDS)
        from_start = {stream: START for stream in own_streams if stream in self._cursors}
        for stream, (oldest,) in streams.read_page(redis, from_start, 1).items():
            table = self._spaces[stream.space][stream.kind]
            table.trimmed = range(self._first_read_at[stream], milliseconds(oldest.id))
