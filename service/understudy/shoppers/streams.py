"""Where shoppers' events are in Redis, and how they are read back."""

import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple, cast

import msgspec
from redis import Redis

from understudy.state.redis import keys
from understudy.state.snapshot import Snapshot, is_real

TYPES = ("view", "cart_add", "purchase", "click", "cart_remove")
VIEW, CART_ADD, PURCHASE, CLICK, CART_REMOVE = TYPES

DAY = 86400
# Purchases have their own stream, so that a flood of views cannot push them out before training.
BROWSING, BUYING = KINDS = (keys.VIEWS, keys.PURCHASES)
LIFETIMES = {BROWSING: 2 * DAY, BUYING: 14 * DAY}
# A caller can invent any number of stores, so those with nothing published share one space.
SHARED_SPACE = ""
SPACES = f"{keys.VIEWS}:spaces"  # A set: every space that has been written to.
START = b"0-0"
_PAGE = 250


class StreamEntry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One call's events of one kind. People are pseudonyms.

    With both a shopper and a visitor, it also hands the shopper what that visitor has done as a
    guest since anyone last signed in there.
    """

    store: str
    shopper: int | None
    visitor: int | None
    events: list[tuple[str, str]]  # Type and product, oldest first.
    erased: bool = False  # Tells followers to drop what they hold of this shopper.


class _Format1Entry(msgspec.Struct, array_like=True):
    store: str
    shopper: int
    product_id: str


class Stream(NamedTuple):
    kind: str
    space: str | None  # None for format 1's streams, which all stores shared. They are only read.

    @property
    def key(self) -> str:
        return self.kind if self.space is None else f"{self.kind}:v2:{keys.escape(self.space)}"


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(StreamEntry).decode


def space_of(store: str, snapshot: Snapshot) -> str:
    return store if is_real(store, snapshot.shop(store)) else SHARED_SPACE


def written_spaces(redis: Redis) -> set[str]:
    return {space.decode(errors="replace") for space in cast(set[bytes], redis.smembers(SPACES))}


def list_spaces(redis: Redis, spaces: Collection[str]) -> None:
    redis.sadd(SPACES, *spaces)
    redis.expire(SPACES, LIFETIMES[BUYING])


def streams_of(spaces: Collection[str]) -> list[Stream]:
    return [Stream(kind, space) for space in (None, *sorted(spaces)) for kind in KINDS]


def milliseconds(entry_id: bytes) -> int:
    """When Redis stored the entry, by its own clock."""
    return int(entry_id.partition(b"-")[0])


def last_id_at(millisecond: int) -> bytes:
    """The cursor from which reading starts with the next millisecond."""
    return b"%d-%d" % (millisecond, 2**64 - 1)


def read(
    redis: Redis, cursors: Mapping[Stream, bytes]
) -> Iterator[tuple[Stream, bytes, StreamEntry | None]]:
    """What follows each cursor, with its id. A damaged entry is None, and hides no later one."""
    streams = {stream.key.encode(): stream for stream in cursors}
    unfinished: dict[Any, Any] = {key: cursors[stream] for key, stream in streams.items()}
    while unfinished:
        pages = cast(list[Any], redis.xread(unfinished, count=_PAGE))
        for key, page in pages:
            stream = streams[key]
            for entry_id, fields in page:
                yield stream, entry_id, _entry(stream, fields)
        unfinished = {key: page[-1][0] for key, page in pages if len(page) == _PAGE}
        time.sleep(0)  # Hands the interpreter to threads that are answering requests.


def _entry(stream: Stream, fields: dict[bytes, bytes]) -> StreamEntry | None:
    try:
        if stream.space is not None:
            return _decode(fields[b"e"])
        old = msgspec.json.decode(fields[b"e"], type=_Format1Entry)
    except (KeyError, ValueError):
        return None
    event_type = PURCHASE if stream.kind == BUYING else VIEW
    return StreamEntry(old.store, old.shopper, None, [(event_type, old.product_id)])
