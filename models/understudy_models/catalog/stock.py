"""What is in stock, given what the catalogue says and what feeds have said."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from understudy_models.catalog import buckets
from understudy_models.catalog.buckets import ReadBucket
from understudy_models.table_lines import Pause, no_pause

TOTAL = ""  # The warehouse name of a count that covers all warehouses.


class Level(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One item's stock. None means that the source did not say."""

    in_stock: bool | None = None
    oversold: bool | None = None  # Can be sold at zero stock: untracked or on back-order.
    warehouses: dict[str, float] = {}
    dated: dict[str, int] = {}  # By warehouse, or TOTAL: the count's own time, from its row.
    stamp: int = 0  # Microseconds. Of two levels for one item, the later stamp wins.

    @property
    def sellable(self) -> bool:
        return bool(self.oversold) or self.in_stock is not False

    def says_the_same(self, other: "Level") -> bool:
        return replace(self, dated=other.dated, stamp=other.stamp) == other

    def after(self, stated: "Level") -> "Level":
        """The level after applying a row. A warehouse's count replaces only that warehouse's count,
        while a total overrules them all. A row dated before the current count is ignored.
        """
        counts, dated = stated.warehouses, self.dated
        if stated.dated:
            late = {place for place, at in stated.dated.items() if at < dated.get(place, 0)}
            counts = {place: n for place, n in counts.items() if place not in late}
            if late and not counts:
                return self
            dated = dated | {place: at for place, at in stated.dated.items() if place not in late}
        in_stock, warehouses = self.in_stock, self.warehouses | counts
        if counts:
            in_stock = sum(warehouses.values()) > 0
        elif stated.in_stock is not None:
            in_stock, warehouses = stated.in_stock, warehouses if stated.in_stock else {}
        oversold = self.oversold if stated.oversold is None else stated.oversold
        return Level(in_stock, oversold, warehouses, dated, stated.stamp)


NOT_STATED = Level()


class Variant(msgspec.Struct, array_like=True, gc=False):
    """What a shopper can put in a cart. A product without variants is its own single variant."""

    id: str
    published: bool
    listed: Level  # The stock according to the catalogue.

    def level(self, feed: Level | None) -> Level:
        """The later of the catalogue's level and the one that feeds have stated."""
        if feed is None:
            return self.listed
        if feed.stamp > self.listed.stamp:
            in_stock = self.listed.in_stock if feed.in_stock is None else feed.in_stock
            oversold = self.listed.oversold if feed.oversold is None else feed.oversold
            return Level(in_stock, oversold, feed.warehouses)
        return Level(warehouses=feed.warehouses).after(self.listed)

    def after_feed(self, before: Level | None, stated: Level) -> Level:
        """The level to store after a feed's row. Fields that no feed has given stay None."""
        if before is None or before.stamp <= self.listed.stamp:
            before = Level(warehouses=self.level(before).warehouses)
        return before.after(stated)


def is_on_sale(variants: Iterable[Variant], feeds: Mapping[str, Level] | None = None) -> bool:
    for variant in variants:
        level = variant.level(feeds.get(variant.id)) if feeds else variant.listed
        if variant.published and level.sellable:
            return True
    return False


class Named(msgspec.Struct, array_like=True, gc=False):
    """What an id stands for, in a catalogue's index."""

    product: str  # The served id.
    variant: str = ""  # Empty if the id names the whole product.
    variants: list[Variant] = []  # Filled only in the entry of a served id.


class Index:
    """Finds products and their variants by any id, without loading the catalogue."""

    def __init__(self, read: ReadBucket, pause: Pause = no_pause) -> None:
        self._read, self._pause = read, pause

    def named(self, ids: Iterable[str]) -> dict[str, Named]:
        return dict(buckets.look_up(self._read, ids, Named, self._pause))

    def find(self, ids: Iterable[str]) -> tuple[dict[str, Named], dict[str, list[Variant]]]:
        """What each known id stands for, and the variants of those products."""
        named = self.named(ids)
        products, further = {}, set()
        for entry in named.values():
            if head := named.get(entry.product):
                products[entry.product] = head.variants
            else:
                further.add(entry.product)
            self._pause()
        for product, head in buckets.look_up(self._read, further, Named, self._pause):
            products[product] = head.variants
        return named, products

    def ids(self) -> list[str]:
        return [i for number in range(buckets.BUCKETS) for i in buckets.unpack(self._read(number))]

    @staticmethod
    def pack(entries: Mapping[str, Named]) -> dict[int, bytes]:
        return buckets.pack_all(entries)
