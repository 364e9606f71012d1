"""Finding and reading the streams that hold shoppers' events."""

import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple, cast

from redis import Redis

from understudy.older_formats.events import OLDER_STREAMS
from understudy.shoppers.entries import BUYING, KINDS, LIFETIMES, SHARED_SPACE, Stream, StreamEntry
from understudy.state.redis import keys
from understudy.state.snapshot import Snapshot, is_real

START = b"0-0"
# The key of a Redis set that names every pair of event streams ("space") written so far.
_SPACES = f"{keys.VIEWS}:spaces"
_PAGE = 250
_LAST_SEQUENCE = 2**64 - 1


class Row(NamedTuple):
    stream: Stream
    id: bytes  # Redis's `MILLISECONDS-SEQUENCE`.
    entry: StreamEntry | None  # None if the entry is damaged.


def space_of(store: str, snapshot: Snapshot) -> str:
    return store if is_real(store, snapshot.shop(store)) else SHARED_SPACE


def written_spaces(redis: Redis) -> set[str]:
    return {space.decode(errors="replace") for space in cast(set[bytes], redis.smembers(_SPACES))}


def list_spaces(redis: Redis, spaces: Collection[str]) -> None:
    redis.sadd(_SPACES, *spaces)
    redis.expire(_SPACES, LIFETIMES[BUYING])


def streams_of(spaces: Collection[str]) -> list[Stream]:
    return [*OLDER_STREAMS, *(Stream(kind, space) for space in sorted(spaces) for kind in KINDS)]


def milliseconds(entry_id: bytes) -> int:
    """When Redis stored the entry, by its own clock."""
    return int(entry_id.partition(b"-")[0])


def last_id_at(millisecond: int) -> bytes:
    """Returns the last possible stream id in this millisecond, to read what comes after it."""
    return b"%d-%d" % (millisecond, _LAST_SEQUENCE)


def id_before(entry_id: bytes) -> bytes:
    """Returns the stream id just before `entry_id`, so that a read starts with that entry."""
    millisecond, sequence = map(int, entry_id.split(b"-"))
    return b"%d-%d" % (millisecond, sequence - 1) if sequence else last_id_at(millisecond - 1)


def read(redis: Redis, cursors: Mapping[Stream, bytes]) -> Iterator[Row]:
    """Every entry after each stream's cursor."""
    while cursors:
        pages = read_page(redis, cursors, _PAGE)
        for page in pages.values():
            yield from page
        cursors = {stream: page[-1].id for stream, page in pages.items() if len(page) == _PAGE}
        time.sleep(0)  # Releases the GIL to threads that are answering requests.


def read_page(redis: Redis, cursors: Mapping[Stream, bytes], size: int) -> dict[Stream, list[Row]]:
    """At most `size` entries after each cursor. A stream that has none is left out."""
    if not cursors:
        return {}
    by_key = {stream.key.encode(): stream for stream in cursors}
    asked: dict[Any, Any] = {key: cursors[stream] for key, stream in by_key.items()}
    return {
        by_key[key]: [_row(by_key[key], entry_id, fields) for entry_id, fields in page]
        for key, page in cast(list[Any], redis.xread(asked, count=size))
    }


def _row(stream: Stream, entry_id: bytes, fields: dict[bytes, bytes]) -> Row:
    try:
        return Row(stream, entry_id, stream.decode(fields[b"e"]))
    except (KeyError, ValueError):
        return Row(stream, entry_id, None)
