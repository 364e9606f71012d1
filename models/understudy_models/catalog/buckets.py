"""A large table in hashed buckets, so that reading or changing a few entries costs little."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from understudy_models.table_lines import Pause, no_pause

BUCKETS = 256  # Do not change this number: stored tables depend on it.
ReadBucket = Callable[[int], bytes | None]
T = TypeVar("T")

_ENTRIES = msgspec.msgpack.Decoder(dict[str, msgspec.Raw])


def by_bucket(keys: Iterable[str], pause: Pause = no_pause) -> dict[int, list[str]]:
    grouped = defaultdict(list)
    for key in keys:
        grouped[_bucket_of(key)].append(key)
        pause()
    return grouped


def pack(entries: Mapping[str, Any]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(entries), level=1)


def pack_all(entries: Mapping[str, Any]) -> dict[int, bytes]:
    grouped: list[dict[str, Any]] = [{} for _ in range(BUCKETS)]
    # Encode the values in their original order, which reads memory sequentially and is far faster
    # than encoding them bucket by bucket.
    values = map(msgspec.Raw, map(msgspec.msgpack.Encoder().encode, entries.values()))
    for key, value in zip(entries, values, strict=True):
        grouped[_bucket_of(key)][key] = value
    return {number: pack(some) for number, some in enumerate(grouped) if some}


def unpack(bucket: bytes | None) -> dict[str, msgspec.Raw]:
    """A bucket's entries, with the values left encoded because most are never needed.

    Raises ValueError if the bucket is damaged.
    """
    try:
        return _ENTRIES.decode(zlib.decompress(bucket)) if bucket else {}
    except zlib.error as error:
        raise ValueError(error) from None


def look_up(
    read: ReadBucket, keys: Iterable[str], kind: type[T], pause: Pause = no_pause
) -> Iterator[tuple[str, T]]:
    """Yields each of `keys` that exists, with its value. Each bucket is read once."""
    decode = msgspec.msgpack.Decoder(kind).decode
    for number, wanted in by_bucket(keys, pause).items():
        entries = unpack(read(number))
        for key in wanted:
            if key in entries:
                yield key, decode(entries[key])
            pause()


def _bucket_of(key: str) -> int:
    return zlib.crc32(key.encode()) % BUCKETS
