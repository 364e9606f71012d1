"""Works out what is in stock, by combining the catalogue's stock with later stock feeds."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from understudy_models.catalog import buckets
from understudy_models.catalog.buckets import ReadBucket
from understudy_models.table_lines import Pause, no_pause

TOTAL = ""  # The warehouse name of a count that covers all warehouses.


class Level(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One item's stock. A field is None if the source has no value for it."""

    in_stock: bool | None = None
    oversold: bool | None = None  # Can be sold at zero stock: untracked or on back-order.
    warehouses: dict[str, float] = {}
    # Warehouse name, or TOTAL -> when the source says that stock was counted, in epoch seconds.
    dated: dict[str, int] = {}
    # The time of this level in microseconds. Of two levels for one item, the later one wins.
    stamp: int = 0

    @property
    def sellable(self) -> bool:
        return bool(self.oversold) or self.in_stock is not False

    def says_the_same(self, other: "Level") -> bool:
        return replace(self, dated=other.dated, stamp=other.stamp) == other

    def after(self, stated: "Level") -> "Level":
        """Returns this stock level updated by the `stated` one. A warehouse's count replaces only
        that warehouse's count, while a total overrules them all. A count dated before the current
        one is ignored.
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
        """Returns the variant's stock: the catalogue's or the stock feed's, whichever is newer."""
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
    """An entry of the catalogue's index: the product, and perhaps the variant, that an id names."""

    product: str  # The id under which the product is recommended.
    variant: str = ""  # Empty if the id names the whole product.
    # The product's variants. Filled only in the entry for the id in `product`.
    variants: list[Variant] = []


class Index:
    """Finds products and their variants by any id, without loading the catalogue."""

    def __init__(self, read: ReadBucket, pause: Pause = no_pause) -> None:
        self._read, self._pause = read, pause

    def named(self, ids: Iterable[str]) -> dict[str, Named]:
        return dict(buckets.look_up(self._read, ids, Named, self._pause))

    def find(self, ids: Iterable[str]) -> tuple[dict[str, Named], dict[str, list[Variant]]]:
        """Returns the product or variant that each known id names, and those products' variants."""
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
