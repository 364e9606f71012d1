"""The full product table, and how a file changes it."""

import zlib
from collections.abc import Iterator
from itertools import chain, filterfalse
from typing import Self

import msgspec
from msgspec.structs import replace

from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.families import Families
from understudy_models.catalog.items import CatalogFile, Item
from understudy_models.catalog.stock import NOT_STATED, Level
from understudy_models.errors import UserError
from understudy_models.tables.read_summary import FilesRead

_DROPPED_KEPT = 100_000


class Catalog(msgspec.Struct, frozen=True):
    """Where a method takes a `stamp`, that is when the file's stock counts as having been counted.
    It overrules only what feeds and partial files have said before then."""

    items: dict[str, Item]
    serve_column: str
    source: FilesRead  # The last full file.
    dropped: list[str] = []  # What full files no longer hold, latest last.
    # Digests, by which a file is known when it comes again.
    last_full: str = ""
    last_refreshed: str = ""
    last_count: str = ""
    stock_only: bool = False  # Made from a file of ids and stock.
    restocked: set[str] = set()  # The items whose stock comes from a partial file.

    @classmethod
    def of(cls, file: CatalogFile, live: "Catalog | None" = None, stamp: int = 0) -> Self:
        """Replaces all, but for stock of which the file says nothing, or nothing new."""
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
            if live and old and (not counted or live._was_restocked_after(stamp, old)):
                oversold = old.oversold if level.oversold is None else level.oversold
                level, at = Level(old.in_stock, oversold, old.warehouses), old.stock_stamp
            items[item_id] = item.with_level(level, at)
        new = cls(items, file.serve_column, file.source, [], file.digest, "", file.stock_digest)
        new = replace(new, stock_only=not file.changes_products)
        if live is None:
            return new
        gone = list(filterfalse(items.__contains__, chain(live.dropped, live._ids())))
        dropped = dict.fromkeys(filterfalse(set(new._ids() if gone else ()).__contains__, gone))
        return replace(
            new,
            dropped=list(dropped)[-_DROPPED_KEPT:],
            last_refreshed=live.last_refreshed,
            last_count=file.stock_digest or live.last_count,
            restocked={i for i in live.restocked & items.keys() if items[i].stock_stamp != stamp},
        )

    @property
    def served_ids(self) -> str:
        """Where they come from, in words."""
        columns = self.source.columns
        roles = ["served"] if "served" in columns else ["parent_id", "product_id"]
        return ", else ".join(dict.fromkeys(repr(columns[r]) for r in roles if r in columns))

    def is_new_count(self, file: CatalogFile) -> bool:
        return file.stock_digest not in ("", self.last_count)

    def repeats_count(self, file: CatalogFile) -> bool:
        """Whether a partial file is the last catalogue again. A feed may return to those counts."""
        return file.describes_products and bool(file.stock_digest) and not self.is_new_count(file)

    @classmethod
    def refreshed(cls, file: CatalogFile, live: "Catalog | None", stamp: int = 0) -> "Catalog":
        """A file that was loaded before undoes none of the updates since."""
        if live and file.digest in (live.last_full, live.last_refreshed):
            return live
        return replace(cls.of(file, live, stamp), last_refreshed=file.digest)

    def patched(self, file: CatalogFile, stamp: int = 0, *, is_export: bool = False) -> Self:
        """A row may name a product by any of its ids. Naming a parent speaks for its variants.

        Itself if the file changes no more than stock, which is then for a feed to apply. The stock
        of an export, which lists about every product, is a new count and is applied here.
        """
        items, families = dict(self.items), Families(_related(self.items))

        def owner(name: str) -> str | None:
            return name if name in self.items else families.owners.get(name)

        named = [
            (next(filter(None, map(owner, new.possible_ids)), new.id), new)
            for new in file.items.values()
        ]
        dropped = set(self.dropped)
        for item_id, new in sorted(named, key=lambda pair: pair[0] in self.items):
            if item_id in items:
                items[item_id] = items[item_id].updated(new)
            elif item_id in families.members:
                items |= {v.id: items[v.id].updated(new) for v in families.members[item_id]}
            # A warehouse goes on counting what the shop has deleted.
            elif file.describes_products and (new.published or item_id not in dropped):
                items[item_id] = new
        counted, restocked = not self.repeats_count(file), set(self.restocked)
        is_new_count = is_export and self.is_new_count(file)
        if items == self.items and not is_new_count:
            return self
        # Parents first.
        for item_id, new in sorted(named, key=lambda pair: pair[0] not in families.members):
            if (stated := file.levels.get(new.id)) and (counted or item_id not in self.items):
                family = [variant.id for variant in families.members.get(item_id, ())]
                for each in filter(items.__contains__, {item_id, *family}):
                    if not self._was_restocked_after(stamp, items[each]):
                        items[each] = _restocked(items[each], stated, stamp)
                        restocked.add(each)
        if is_new_count:
            return replace(self, items=items, last_count=file.stock_digest)
        return replace(self, items=items, restocked=restocked)

    def _was_restocked_after(self, stamp: int, item: Item) -> bool:
        return item.stock_stamp > stamp and item.id in self.restocked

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


def _related(items: dict[str, Item]) -> dict[str, Item]:
    """Without those that have no other id, no parent and no variants, which are often most."""
    related = {i: item for i, item in items.items() if item.parent or item.aliases or item.served}
    parents = {item.parent.removeprefix("id:") for item in related.values()}
    parents |= {item.parent for item in related.values()}
    return related | {i: items[i] for i in parents if i in items}


def _restocked(item: Item, stated: Level, stamp: int) -> Item:
    stamp = item.stock_stamp if stated.in_stock is None else stamp
    return item.with_level(item.level.after(stated), stamp)
