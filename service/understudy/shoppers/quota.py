"""Limits the Redis memory that events take. Each store gets an equal share, so a busy store cannot
push out another's events."""

import time
from collections.abc import Callable, Collection
from typing import Any

from redis import Redis
from redis.exceptions import ResponseError

from understudy.shoppers.entries import BROWSING, BUYING, DAY, LIFETIMES, SHARED_SPACE, Stream
from understudy.shoppers.streams import streams_of, written_spaces
from understudy.state.redis import keys

MOST_BYTES = 256 * 2**20
# The most entries in one Redis stream, however small: a new server must read them all.
MOST_ENTRIES = 500_000
MOST_MARKS = 200_000
MARK_BYTES = 130  # Redis memory for one mark, the hash by which a repeated event is recognized.
MARK_LIFETIME = DAY
CLICKED = f"{keys.SEEN_EVENTS}:clicked"

_PART_OF_MAXMEMORY = 1 / 4
# Events are refused above this fraction of Redis's `maxmemory`. The rest is kept for operators'
# changes, such as blocking a product.
_TOO_FULL = 0.8
_SHARED_SPACE_PART = _CLICKS_PART = 1 / 16
_STREAM_PARTS, _MARKS_PART = {BROWSING: 0.45, BUYING: 0.35}, 0.2
# The assumed size of a stream entry, if Redis will not report a key's memory use.
_USUAL_ENTRY_BYTES = 100
_CHECK_SECONDS, _CHECK_SECONDS_WHILE_FULL = 5, 0.5


class RedisFull(Exception):
    pass


def marks_key(space: str) -> str:
    return f"{keys.SEEN_EVENTS}:v2:{keys.escape(space)}"


class Quota:
    """Limits the Redis memory that events use. Only the thread that writes events may call it.

    All times come from Redis's clock, so that a gateway's wrong clock cannot delete events.
    """

    def __init__(
        self,
        on_crowded_out: Callable[[Stream, int], None] = lambda stream, entries: None,
        elapsed: Callable[[], float] = time.monotonic,
    ) -> None:
        self._on_crowded_out, self._elapsed = on_crowded_out, elapsed
        self._next_check = self._clock_offset = 0.0
        self._budget: float = MOST_BYTES
        self._stores = 1
        self._written = 0
        self._is_full = False

    def enforce(self, redis: Redis, spaces: Callable[[], Collection[str]]) -> None:
        """Trims event data that is over its memory limit. Call this method before each write."""
        smallest_part = min(self._bytes_for(SHARED_SPACE), self._bytes_for("any store"))
        if self._elapsed() >= self._next_check or self._written > smallest_part / 8:
            self._check(redis, spaces())
        if self._is_full:
            raise RedisFull(
                f"Redis has used over {_TOO_FULL:.0%} of its maxmemory, and the rest is kept for "
                "blocks and releases; raise maxmemory"
            )

    def now(self) -> float:
        return self._elapsed() + self._clock_offset

    def count_written(self, size: int) -> None:
        self._written += size

    def most_marks(self, space: str) -> int:
        return min(MOST_MARKS, int(self._bytes_for(space) * _MARKS_PART / MARK_BYTES))

    @property
    def most_clicks(self) -> int:
        return int(self._budget * _CLICKS_PART / MARK_BYTES)

    def _bytes_for(self, space: str) -> float:
        if space == SHARED_SPACE:
            return self._budget * _SHARED_SPACE_PART
        return self._budget * (1 - _SHARED_SPACE_PART - _CLICKS_PART) / self._stores

    def _check(self, redis: Redis, spaces: Collection[str]) -> None:
        seconds, microseconds = redis.time()
        self._clock_offset = seconds + microseconds / 1e6 - self._elapsed()
        written, memory = written_spaces(redis), info(redis, "memory")
        limit = memory.get("maxmemory", 0)
        self._budget = min(MOST_BYTES, limit * _PART_OF_MAXMEMORY or MOST_BYTES)
        self._stores = max(len({*written, *spaces} - {SHARED_SPACE}), 1)
        self._is_full = is_too_full(memory)
        self._drop_expired(redis, written)
        self._drop_excess(redis, written)
        pause = _CHECK_SECONDS_WHILE_FULL if self._is_full else _CHECK_SECONDS
        self._next_check, self._written = self._elapsed() + pause, 0

    def _drop_expired(self, redis: Redis, spaces: Collection[str]) -> None:
        with redis.pipeline(transaction=False) as pipeline:
            for stream in streams_of(spaces):
                oldest = int((self.now() - LIFETIMES[stream.kind]) * 1000)
                pipeline.xtrim(stream.key, minid=oldest, approximate=False)
            for space in spaces:
                pipeline.zremrangebyscore(marks_key(space), 0, self.now() - MARK_LIFETIME)
                pipeline.zremrangebyrank(marks_key(space), 0, -self.most_marks(space) - 1)
            pipeline.execute()

    def _drop_excess(self, redis: Redis, spaces: Collection[str]) -> None:
        allowed = {
            Stream(kind, space): self._bytes_for(space) * part
            for space in spaces
            for kind, part in _STREAM_PARTS.items()
        }
        with redis.pipeline(transaction=False) as pipeline:
            for stream in allowed:
                pipeline.xlen(stream.key)
                pipeline.execute_command("MEMORY USAGE", stream.key, "SAMPLES", 0)  # type: ignore[no-untyped-call]
            replies = iter(pipeline.execute(raise_on_error=False))
        for stream, most_bytes in allowed.items():
            length, size = next(replies), next(replies)
            if isinstance(length, Exception):
                raise length
            if not isinstance(size, int):
                size = length * _USUAL_ENTRY_BYTES
            keep = min(MOST_ENTRIES, int(length * most_bytes / size)) if size else length
            if keep < length:
                dropped = redis.xtrim(stream.key, maxlen=keep, approximate=False)
                self._on_crowded_out(stream, dropped)


def is_too_full(memory: dict[str, Any]) -> bool:
    """Whether events are refused, given Redis's `info` on memory."""
    refuses_writes = memory.get("maxmemory_policy") == "noeviction"
    return bool(refuses_writes and 0 < memory["maxmemory"] * _TOO_FULL < memory["used_memory"])


def info(redis: Redis, section: str) -> dict[str, Any]:
    """A section of Redis's INFO. Empty if this Redis, or its ACL, does not allow the command."""
    try:
        if hasattr(redis, "get_node_from_key"):  # A Cluster, where one node has all of our keys.
            node = redis.get_node_from_key(keys.HEADS)
            return redis.info(section, target_nodes=node)
        return redis.info(section)
    except ResponseError:
        return {}
