"""A new count overrules earlier feeds, also in a catalogue that was loaded into an emptied Redis.

Its job could not tell it from the old file, so it ranked it below every feed. A server can tell.
"""

from msgspec.structs import replace

from understudy.state.redis import stock_index
from understudy.state.redis.stock import NO_STOCK, Stock
from understudy.state.redis.versions import Release
from understudy_models.catalog import buckets
from understudy_models.catalog.stock import Level
from understudy_models.table_lines import Pause


def recounted(old: Release, new: Release, stock: Stock, pause: Pause) -> Stock:
    """The new catalogue's levels, for the items whose earlier feeds it overrules."""
    if not (loaded_at := _loaded_unaware(old, new)) or not _is_new_count(old, new):
        return NO_STOCK
    stamp = int(loaded_at * 1e6)
    fed = {i: level for i, level in stock.differences(NO_STOCK, pause) if level.stamp < stamp}
    _, products = stock_index.index_of(new.version, pause).find(fed)
    levels = {}
    for variant in (variant for variants in products.values() for variant in variants):
        if variant.id in fed and variant.listed.in_stock is not None:
            counted = Level(warehouses=fed[variant.id].warehouses).after(variant.listed)
            levels[variant.id] = replace(counted, oversold=None, stamp=stamp)
        pause()
    grouped = buckets.by_bucket(levels, pause)
    return Stock({n: buckets.pack({i: levels[i] for i in ids}) for n, ids in grouped.items()})


def _loaded_unaware(old: Release, new: Release) -> float | None:
    """When `new`, or the catalogue that it descends from, was loaded in place of a lost `old`."""
    loaded_at = new.head.founded if new.head.follows else new.head.at
    return loaded_at if loaded_at > old.head.at else None


def _is_new_count(old: Release, new: Release) -> bool:
    was, now = old.version.manifest.about, new.version.manifest.about
    if not was.get("file_digest") or now.get("file_digest") in was["known_files"]:
        return False  # Format 1 kept no digests, so there it may be the same file.
    return now.get("last_count") not in (None, "", was.get("last_count"))
