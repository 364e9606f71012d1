"""Reads and writes each store's stock and edit tables. Unlike catalogues, they have no versions."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, cast

from redis import Redis
from redis.client import Pipeline

from understudy.state.redis import heads
from understudy.state.redis.heads import EDITS, STOCK, Place
from understudy.state.redis.keys import TableKeys
from understudy.state.tables import StateTable
from understudy_models.catalog import buckets
from understudy_models.catalog.edits import Edit
from understudy_models.catalog.stock import Level


class ProductTables(NamedTuple):
    stock: StateTable[Level]
    edits: StateTable[Edit]


NO_CHANGES = ProductTables(StateTable(Level), StateTable(Edit))
# An empty table of each kind.
EMPTY: dict[str, StateTable[Any]] = {STOCK: NO_CHANGES.stock, EDITS: NO_CHANGES.edits}


def checksums(redis: Redis, place: Place) -> dict[int, bytes]:
    """The checksum of each stored bucket, by bucket number."""
    found = cast(dict[bytes, bytes], redis.hgetall(TableKeys(*place).checksums))
    return {int(number): checksum for number, checksum in found.items()}


def read(redis: Redis, place: Place, numbers: Iterable[int] | None = None) -> StateTable[Any]:
    """Reads a stock or edit table: the given buckets, or all. Damaged buckets count as missing."""
    key, found = TableKeys(*place).buckets, {}
    for number in checksums(redis, place) if numbers is None else numbers:
        with suppress(ValueError):
            if buckets.unpack(bucket := cast(bytes, redis.hget(key, str(number)))):
                found[number] = bucket
    return StateTable(EMPTY[place.kind].entry_type, found)


def read_both(redis: Redis, store: str) -> ProductTables:
    return ProductTables(read(redis, Place(STOCK, store)), read(redis, Place(EDITS, store)))


def write(transaction: Pipeline, place: Place, changed: dict[int, bytes]) -> str:
    """Writes a table's changed buckets to Redis, and returns the table's new version token."""
    key = TableKeys(*place)
    for number, bucket in changed.items():
        transaction.hset(key.buckets, str(number), bucket)
        transaction.hset(key.checksums, str(number), f"{zlib.crc32(bucket):x}-{len(bucket):x}")
    return heads.write_token(transaction, place)
