"""What stock feeds have said, item by item. It lies beside the catalogue and has no versions."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from redis import Redis
from redis.client import Pipeline

from understudy.state.redis import catalog_parts, heads
from understudy.state.redis.heads import STOCK, Place
from understudy.state.redis.keys import StockKeys
from understudy.state.redis.versions import Version
from understudy.state.tables import Table
from understudy_models.catalog import buckets
from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.stock import Index, Level, is_on_sale
from understudy_models.table_lines import Pause, no_pause

Stock = Table[Level]  # By item.
NO_STOCK = Table(Level)


def checksums(redis: Redis, store: str) -> dict[int, bytes]:
    """Of each bucket that exists."""
    found = cast(dict[bytes, bytes], redis.hgetall(StockKeys(store).checksums))
    return {int(number): checksum for number, checksum in found.items()}


def read(redis: Redis, store: str, numbers: Iterable[int] | None = None) -> Stock:
    """Those buckets, or all. A damaged one is left out, so a feed or a gateway can replace it."""
    key, found = StockKeys(store).buckets, {}
    for number in checksums(redis, store) if numbers is None else numbers:
        with suppress(ValueError):
            if buckets.unpack(bucket := cast(bytes, redis.hget(key, str(number)))):
                found[number] = bucket
    return Table(Level, found)


def write(transaction: Pipeline, store: str, new: Stock, old: Stock) -> str:
    """Writes the buckets that differ from `old`, and returns the new token."""
    place = StockKeys(store)
    for number, bucket in new.buckets_changed_since(old).items():
        transaction.hset(place.buckets, str(number), bucket)
        transaction.hset(place.checksums, str(number), f"{zlib.crc32(bucket):x}-{len(bucket):x}")
    return heads.write_token(transaction, Place(STOCK, store))


def restocked(
    assortment: Assortment,
    index: Index,
    stock: Stock,
    since: Stock = NO_STOCK,
    pause: Pause = no_pause,
) -> Assortment:
    """The assortment with `stock` applied, given that `since` has been applied already."""
    # More stock of what is on sale changes nothing, and is most of what feeds say.
    is_shown, served_as = assortment.is_on_sale, assortment.served_as
    changed = [
        item_id
        for item_id, level in stock.changes_since(since, pause)
        if not (level.in_stock and is_shown(served_as.get(item_id, item_id)))
    ]
    if not changed:
        return assortment
    _, products = index.find(changed)
    levels = stock.get((variant.id for some in products.values() for variant in some), pause)
    on_sale = {}
    for product_id, variants in products.items():
        on_sale[product_id] = is_on_sale(variants, levels)
        pause()
    return assortment.restocked(on_sale, pause)


def in_force(redis: Redis, store: str, version: Version) -> Assortment:
    """What servers make of this catalogue."""
    listed = catalog_parts.assortment_of(version)
    return restocked(listed, catalog_parts.index_of(version), read(redis, store))
