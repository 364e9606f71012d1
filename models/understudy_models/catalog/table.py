"""The full product table, and how a file changes it."""

import math
import zlib
from collections.abc import Iterator, Mapping
from itertools import chain, filterfalse
from typing import Self

import msgspec
from msgspec.structs import replace

from understudy_models.catalog import buckets
from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.edits import Edit, changes_in, edited, item_named, values_by_item
from understudy_models.catalog.families import Families
from understudy_models.catalog.items import CatalogFile, Item
from understudy_models.catalog.stock import NOT_STATED, Level
from understudy_models.errors import UserError
from understudy_models.tables.read_summary import FilesRead

EXPORT_AGE_HOURS = 24  # Exports do not say when they were taken, so each is assumed to be this old.
EXPORT_AGE = EXPORT_AGE_HOURS * 3600 * 10**6
_DROPPED_KEPT = 100_000


class Catalog(msgspec.Struct, frozen=True):
    """A store's catalogue. Where a method takes a `stamp`, that is the file's assumed export time.
    The file overrules only those stock feeds, partial files and API calls that came earlier.
    """

    items: dict[str, Item]
    serve_column: str
    source: FilesRead  # A description of the last full catalogue file that was loaded.
    dropped: list[str] = []  # Ids that earlier full files had and the last one lacks, latest last.
    # Digests of earlier files, to recognize one that is loaded again.
    last_full: str = ""
    last_refreshed: str = ""
    last_count: str = ""
    # True if the catalogue was built from a file that holds only ids and stock.
    stock_only: bool = False
    # The last export's assumed time, in microseconds. Product edits made before then are ignored.
    as_of: int = 0

    @classmethod
    def of(cls, file: CatalogFile, live: "Catalog | None" = None, stamp: int = 0) -> Self:
        """Builds a catalogue from a full export. Stock is kept from the `live` catalogue if the
        file has no quantities, or the same quantities as the previous file.
        """
        if file.serve_column and "served" not in file.source.columns:
            raise UserError(
                f"{file.source.files[0]} has no column {file.serve_column!r}, whose ids the store "
                "serves: name another with --serve-column"
            )
        items = {}
        counted = live is None or live.is_new_count(file)
        for item_id, item in file.items.items():
            level = file.levels.get(item_id, NOT_STATED)
            at = stamp if counted and level.in_stock is not None else 0
            old = live.items.get(item_id) if live else None
            if old and not counted:
                oversold = old.oversold if level.oversold is None else level.oversold
                level, at = Level(old.in_stock, oversold, old.warehouses), old.stock_stamp
            items[item_id] = _dated(item.with_level(level, at), old, stamp)
        new = cls(items, file.serve_column, file.source, [], file.digest, "", file.stock_digest)
        new = replace(new, stock_only=not file.changes_products, as_of=stamp)
        if live is None:
            return new
        gone = list(filterfalse(items.__contains__, chain(live.dropped, live._ids())))
        dropped = dict.fromkeys(filterfalse(set(new._ids() if gone else ()).__contains__, gone))
        return replace(
            new,
            dropped=list(dropped)[-_DROPPED_KEPT:],
            last_refreshed=live.last_refreshed,
            last_count=file.stock_digest or live.last_count,
            as_of=live.as_of if file.digest == live.last_full else stamp,
        )

    @property
    def served_ids(self) -> str:
        """Names the catalogue columns from which recommended product ids are taken,
        for messages.
        """
        columns = self.source.columns
        roles = ["served"] if "served" in columns else ["parent_id", "product_id"]
        return ", else ".join(dict.fromkeys(repr(columns[r]) for r in roles if r in columns))

    def is_new_count(self, file: CatalogFile) -> bool:
        return file.stock_digest not in ("", self.last_count)

    def repeats_count(self, file: CatalogFile) -> bool:
        """Whether a partial file is a catalogue with the same quantities as last time.

        A stock feed never counts as a repeat, since stock can really return to earlier counts.
        """
        return file.describes_products and bool(file.stock_digest) and not self.is_new_count(file)

    @classmethod
    def refreshed(cls, file: CatalogFile, live: "Catalog | None", stamp: int = 0) -> "Catalog":
        """Like `of`, but a file that was loaded before returns `live`, so later updates stay."""
        if live and file.digest in (live.last_full, live.last_refreshed):
            return live
        return replace(cls.of(file, live, stamp), last_refreshed=file.digest)

    def with_edits(self, edits: Mapping[str, Edit], until: float = math.inf) -> Self:
        return replace(self, items=edited(self.items, edits, self.as_of, until)) if edits else self

    def patched(self, file: CatalogFile, stamp: int = 0) -> Self:
        """Applies an export without dropping absent products. Returns `self` if nothing changes."""
        items, families = dict(self.items), Families(self.items)
        changes = changes_in(file, set(self.dropped))
        for item_id, values in values_by_item(changes, self.items, families).items():
            items[item_id] = replace(items.get(item_id) or Item(item_id), **values)
        if items == self.items and not self.is_new_count(file):
            return self
        counted = not self.repeats_count(file)
        named = [(item_named(c, self.items, families), c.level) for c in changes]
        # Apply parents' stock first, so that a variant's own row overrides it.
        for item_id, level in sorted(named, key=lambda pair: pair[0] not in families.members):
            if level and (counted or item_id not in self.items):
                family = [variant.id for variant in families.members.get(item_id, ())]
                for each in filter(items.__contains__, {item_id, *family}):
                    items[each] = _restocked(items[each], level, stamp)
        items = {i: _dated(item, self.items.get(i), stamp) for i, item in items.items()}
        count = file.stock_digest or self.last_count
        return replace(self, items=items, last_count=count, as_of=stamp)

    def packed_families(self, families: Families) -> dict[int, bytes]:
        """Packs a lookup table from product id to its items. Removed ids map to an empty list."""
        return buckets.pack_all({i: [] for i in self.dropped} | families.by_product())

    def assortment(self) -> Assortment:
        return Families(self.items).assortment()

    def encode(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), level=1)

    @classmethod
    def decode(cls, content: bytes) -> Self:
        return msgspec.msgpack.decode(zlib.decompress(content), type=cls)

    def _ids(self) -> Iterator[str]:
        yield from self.items
        for item in self.items.values():
            if item.parent or item.served or item.aliases:
                yield from filter(None, (item.parent, item.served, *item.aliases))


def _dated(item: Item, old: Item | None, stamp: int) -> Item:
    """Stamps an item that this export newly takes off sale with the present time, so that the
    export overrules even recent updates. Hiding a product wrongly does less harm than offering one
    that cannot be bought.
    """
    if old is None:
        return item
    now = stamp + EXPORT_AGE
    if item.in_stock is False and not item.oversold:
        since = now if old.level.sellable else old.stock_stamp
        item = replace(item, stock_stamp=max(item.stock_stamp, since))
    if item.published is False:
        since = old.unpublished_stamp if old.published is False else now
        item = replace(item, unpublished_stamp=since)
    return item


def _restocked(item: Item, stated: Level, stamp: int) -> Item:
    stamp = item.stock_stamp if stated.in_stock is None else stamp
    return item.with_level(item.level.after(stated), stamp)
