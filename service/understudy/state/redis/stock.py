"""What stock feeds have said, item by item. It lies beside the catalogue and has no versions.

Copies merge: for each item the later stamp counts. So whatever Redis has lost, any copy can put
back, and none can take it back in time.
"""

import secrets
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec
from redis import Redis
from redis.client import Pipeline

from understudy.state.redis import keys, stock_index
from understudy.state.redis.versions import SERVED, Corrupt, Version
from understudy_models.catalog import buckets
from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.stock import Index, Level, is_on_sale
from understudy_models.table_lines import Pause, no_pause

STOCK = "stock"  # In `keys.HEADS`, the kind of a token that changes with every write.
_LEVEL = msgspec.msgpack.Decoder(Level)


class Keys:
    def __init__(self, store: str) -> None:
        start = f"{keys.HEADS.rpartition(':')[0]}:{keys.head(STOCK, store)}"
        self.buckets = f"{start}:buckets"
        self.checksums = f"{start}:checksums"  # By bucket, so that a server knows which to fetch.
        self.undo = f"{start}:undo"
        self.stamp = f"{start}:stamp"  # The last one given out.
        self.count = f"{start}:on-sale"


@dataclass(frozen=True)
class Stock:
    """One store's levels. It never changes, and shares unchanged buckets with its successor."""

    buckets: Mapping[int, bytes] = field(default_factory=dict)

    def differences(self, older: "Stock", pause: Pause = no_pause) -> Iterator[tuple[str, Level]]:
        for number, bucket in self.buckets.items():
            if bucket != (before := older.buckets.get(number)):
                old = buckets.unpack(before)
                for item_id, level in buckets.unpack(bucket).items():
                    if level != old.get(item_id):
                        yield item_id, _LEVEL.decode(level)
                    pause()


NO_STOCK = Stock()


def merged(ours: bytes | None, theirs: bytes | None, pause: Pause = no_pause) -> bytes:
    """`theirs` itself, unless it is damaged or `ours` has something later."""
    if ours == theirs:
        return theirs or b""
    try:
        entries = buckets.unpack(theirs)
    except ValueError:
        return ours or buckets.pack({})
    later = {}
    for item_id, level in buckets.unpack(ours).items():
        other = entries.get(item_id)
        if level != other and (other is None or _order(level) > _order(other)):
            later[item_id] = level
        pause()
    return buckets.pack(entries | later) if later else theirs or ours or b""


def _order(level: msgspec.Raw) -> tuple[int, bytes]:
    return _LEVEL.decode(level).stamp, bytes(level)


def token(redis: Redis, store: str) -> str:
    found = cast(bytes | None, redis.hget(keys.HEADS, keys.head(STOCK, store)))
    return (found or b"").decode(errors="replace")


def read_bucket(redis: Redis, store: str, number: int) -> bytes | None:
    return cast(bytes | None, redis.hget(Keys(store).buckets, str(number)))


def read(redis: Redis, store: str) -> Stock:
    """A damaged bucket reads as empty, so that it does not stop the feed that would mend it."""
    found = cast(dict[bytes, bytes], redis.hgetall(Keys(store).buckets))
    return Stock({int(number): merged(None, bucket) for number, bucket in found.items()})


def write(transaction: Pipeline, store: str, changed: Mapping[int, bytes]) -> str:
    """In a transaction that watches `Keys.checksums`. Returns the new token."""
    place, new_token = Keys(store), secrets.token_hex(8)
    transaction.hset(place.buckets, mapping={str(n): bucket for n, bucket in changed.items()})
    sums = {str(n): f"{zlib.crc32(bucket):x}-{len(bucket):x}" for n, bucket in changed.items()}
    transaction.hset(place.checksums, mapping={**sums})  # type: ignore[dict-item]
    transaction.hset(keys.HEADS, keys.head(STOCK, store), new_token)
    return new_token


def put_back(redis: Redis, store: str, stock: Stock, pause: Pause = no_pause) -> bool:
    """Merges a copy into Redis. Returns whether Redis lacked any of it."""

    def merge(transaction: Pipeline) -> Any:
        changed = {}
        for number, ours in stock.buckets.items():
            theirs = read_bucket(transaction, store, number)
            if (bucket := merged(ours, theirs, pause)) != theirs:
                changed[number] = bucket
        transaction.multi()
        if changed:
            write(transaction, store, changed)
            transaction.delete(Keys(store).undo)  # It lacks the later feeds too.
        return bool(changed)

    return bool(redis.transaction(merge, Keys(store).checksums, value_from_callable=True))


def restocked(
    assortment: Assortment,
    index: Index,
    stock: Stock,
    since: Stock = NO_STOCK,
    pause: Pause = no_pause,
) -> Assortment:
    """`assortment` already holds what `since` says."""
    # More stock of what is on sale changes nothing, and is most of what feeds say.
    is_shown, served_as = assortment.is_on_sale, assortment.served_as
    changed = [
        item_id
        for item_id, level in stock.differences(since, pause)
        if not (level.in_stock and is_shown(served_as.get(item_id, item_id)))
    ]
    if not changed:
        return assortment
    _, products = index.find(changed)
    variant_ids = (variant.id for variants in products.values() for variant in variants)
    fed = dict(buckets.look_up(stock.buckets.get, variant_ids, Level, pause))
    on_sale = {}
    for product_id, variants in products.items():
        on_sale[product_id] = is_on_sale(variants, fed)
        pause()
    return assortment.restocked(on_sale, pause)


def in_force(redis: Redis, store: str, version: Version) -> Assortment:
    """What servers make of this catalogue."""
    try:
        assortment = Assortment.decode(version.part(SERVED))
    except (ValueError, KeyError, TypeError) as error:
        raise Corrupt(f"version {version.manifest.id} cannot be read: {error!r}") from None
    return restocked(assortment, stock_index.index_of(version), read(redis, store))
