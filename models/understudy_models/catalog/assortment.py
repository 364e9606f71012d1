"""The in-memory catalogue that servers use: which products are on sale, the id under which each is
recommended, and each product's categories, title, brand and price.
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, compress, filterfalse
from operator import gt
from typing import Any, Self

import msgspec

from understudy_models.catalog.product_facts import Facts, Rows
from understudy_models.errors import UserError
from understudy_models.table_lines import (
    ENTRIES_PER_LINE,
    Encoded,
    Line,
    Pause,
    decode_lines,
    encode_lines,
    encode_tables,
    no_pause,
    shared,
)

EVERY_CATEGORY = ""
FORMAT = 2
# A product just added by a machine whose clock runs this far ahead still counts as a new arrival.
_CLOCK_SLACK_SECONDS = 60


class NewerAssortment(UserError):
    """The catalogue is in a format that only a later release can read."""


class Product(msgspec.Struct, gc=False):
    id: str  # The "served id": the id that recommendations return for this product.
    categories: tuple[str, ...] = ()  # Including the parent categories.
    on_sale: bool = True
    title: str = ""
    brand: str = ""
    price: float = 0  # `price` and `added_at` are 0 if unknown.
    added_at: float = 0


@dataclass(frozen=True)
class Assortment:
    # Titles, brands, prices and so on. Copies that differ only in stock share this object.
    facts: Facts
    # Key in `facts.category_keys` -> categories. Products in the same categories share one entry.
    category_sets: dict[str, tuple[str, ...]]
    # Any other id of a product (a variant's, its parent's) -> the id that is served for it.
    served_as: dict[str, str]
    # Category name, or EVERY_CATEGORY -> its product ids, newest first, whether on sale or not.
    new_arrivals: dict[str, list[str]]
    sale_flags: bytes  # One byte for each row of `facts`: 1 if that product is on sale.

    @classmethod
    def of(
        cls,
        products: Iterable[Product],
        served_as: dict[str, str] | None = None,
        new_arrivals: dict[str, list[str]] | None = None,
    ) -> Self:
        listed, facts = list(products), Facts()
        keys = {c: str(n) for n, c in enumerate(dict.fromkeys(p.categories for p in listed))}
        facts.extend(_rows(listed, [keys[p.categories] for p in listed]))
        sets = {key: categories for categories, key in keys.items()}
        flags = bytes(p.on_sale for p in listed)
        return cls(facts, sets, served_as or {}, new_arrivals or {}, flags)

    def served_id(self, product_id: str) -> str:
        return self.served_as.get(product_id, product_id)

    def knows(self, product_id: str) -> bool:
        """Whether the catalogue has this id, even as a variant's or an alias.

        The `…_of` methods, `is_on_sale` and `added_at` take only served ids.
        """
        return product_id in self.facts.row_of or product_id in self.served_as

    def unknown(self, ids: Iterable[str]) -> set[str]:
        no_rows = filterfalse(self.facts.row_of.__contains__, ids)
        return set(filterfalse(self.served_as.__contains__, no_rows))

    def is_on_sale(self, product_id: str) -> bool:
        row = self.facts.row_of.get(product_id)
        return row is not None and self.sale_flags[row] == 1

    def categories_of(self, product_id: str) -> tuple[str, ...]:
        row = self.facts.row_of.get(product_id)
        return () if row is None else self.category_sets[self.facts.category_keys[row]]

    def leaf_categories_of(self, product_id: str) -> tuple[str, ...]:
        """The product's most specific categories: "Home > Mugs", but not also "Home"."""
        return leaves(self.categories_of(product_id))

    def title_of(self, product_id: str) -> str:
        row = self.facts.row_of.get(product_id)
        return "" if row is None else self.facts.titles[row]

    def brand_of(self, product_id: str) -> str:
        row = self.facts.row_of.get(product_id)
        return "" if row is None else self.facts.brands[row]

    def price_of(self, product_id: str) -> float:
        """The price, or NaN if it is unknown, so that every price filter rejects the product."""
        row = self.facts.row_of.get(product_id)
        return math.nan if row is None else self.facts.prices[row] or math.nan

    def added_at(self, product_id: str) -> float:
        """Returns when the product was added, in seconds since the epoch, or NaN if unknown."""
        row = self.facts.row_of.get(product_id)
        return math.nan if row is None else self.facts.added[row] or math.nan

    @property
    def products(self) -> int:
        return len(self.facts.row_of)

    @cached_property
    def categories(self) -> frozenset[str]:
        return frozenset(chain.from_iterable(self.category_sets.values()))

    @cached_property
    def brands(self) -> frozenset[str]:
        """All brand names, casefolded."""
        return frozenset(brand.casefold() for brand in self.facts.brands.distinct if brand)

    @property
    def on_sale(self) -> Collection[str]:
        return _OnSale(self)

    def on_sale_but_not_in(self, other: "Assortment") -> list[str]:
        count = min(self.products, other.products)
        if self.facts.ids[:count] != other.facts.ids[:count]:
            return list(filterfalse(set(other.on_sale).__contains__, self.on_sale))
        # Both catalogues list their products in the same order, as is usual after an update, so
        # compare the on-sale flags by position rather than looking up each id.
        theirs = other.sale_flags.ljust(self.products, b"\0")
        return list(compress(self.facts.ids, map(gt, self.sale_flags, theirs)))

    def off_sale(self) -> list[str]:
        return [i for i, flag in zip(self.facts.ids, self.sale_flags, strict=True) if not flag]

    def restocked(self, on_sale: Mapping[str, bool], pause: Pause = no_pause) -> Self:
        """A copy with these products put on or off sale, or `self` if nothing changes.

        The copy shares everything but `sale_flags`.
        """
        flags = bytearray(self.sale_flags)
        for product_id, flag in on_sale.items():
            flags[self.facts.row_of[product_id]] = flag
            pause()
        if flags == self.sale_flags:
            return self
        restocked = copy(self)  # Keeps the cached `categories` and `brands`.
        vars(restocked)["sale_flags"] = bytes(flags)
        return restocked

    def with_products(self, products: Collection[Product], served_as: Mapping[str, str]) -> Self:
        """A copy with these products added or updated, which shares all unchanged data.

        Stock is not changed, so a new product starts off sale. An id that `served_as` maps to
        itself stops being an alias of another product.
        """
        keys, sets = {}, {}
        for product in products:
            row = self.facts.row_of.get(product.id)
            if row is not None and self.categories_of(product.id) == product.categories:
                keys[product.id] = self.facts.category_keys[row]
            else:
                keys[product.id] = key = repr(product.categories)
                sets[key] = product.categories
        facts = self.facts.changed(_rows(products, [keys[p.id] for p in products]))
        renamed = {i: to for i, to in served_as.items() if self.served_id(i) != to}
        if facts is self.facts and not renamed:
            return self
        new = copy(self)
        fields = vars(new)
        fields["facts"] = facts
        fields["sale_flags"] = self.sale_flags.ljust(len(facts.row_of), b"\0")
        if facts.brands is not self.facts.brands:
            fields.pop("brands", None)
        if sets.keys() - self.category_sets.keys():
            fields["category_sets"] = self.category_sets | sets
            fields.pop("categories", None)
        if renamed:
            fields["served_as"] = self.served_as | renamed
            for product_id in (i for i, to in renamed.items() if i == to):
                del new.served_as[product_id]
        if facts.added is not self.facts.added or sets:
            fields["new_arrivals"] = new._arrivals_with(products)
        return new

    def _arrivals_with(self, products: Collection[Product]) -> dict[str, list[str]]:
        """The new-arrival lists with these products added. A product may stay listed under a
        category that it has left, because the request's category filter removes it.
        """
        entering, soon = defaultdict(list), time.time() + _CLOCK_SLACK_SECONDS
        for product in products:
            if 0 < product.added_at < soon:
                for category in (EVERY_CATEGORY, *product.categories):
                    entering[category].append(product.id)
        lists, row_of, added = dict(self.new_arrivals), self.facts.row_of, self.facts.added
        for category, ids in entering.items():
            listed = {*lists.get(category, ()), *ids}
            lists[category] = sorted(listed, key=lambda i: (-added[row_of[i]], i))
        return lists

    def large_tables(self) -> list[dict[str, Any]]:
        return [self.facts.row_of, self.served_as, self.new_arrivals]

    def encode(self) -> bytes:
        tables = ("category_sets", "served_as", "new_arrivals")
        return (
            encode_lines([("format", {"version": FORMAT})])
            + encode_lines(self._product_lines())
            + encode_tables({name: getattr(self, name) for name in tables})
        )

    def _product_lines(self) -> Iterator[Line]:
        for number, rows in enumerate(self.facts.in_parts()):
            flags = self.sale_flags[number * ENTRIES_PER_LINE : (number + 1) * ENTRIES_PER_LINE]
            yield "products", {"rows": rows, "on_sale": list(flags)}

    @classmethod
    def decode(cls, content: Encoded, pause: Pause = no_pause) -> Self:
        facts, flags = Facts(), bytearray()
        tables: dict[str, dict[str, Any]] = {}
        for name, part in decode_lines(content, pause):
            if name == "format" and part["version"] != FORMAT:
                raise NewerAssortment("the catalogue was written by a newer Understudy")
            if name == "products":
                facts.extend(msgspec.convert(part["rows"], Rows))
                flags.extend(part["on_sale"])
                continue
            tables.setdefault(name, {}).update(shared(part))
        sets = tables["category_sets"]
        if len(flags) != len(facts.row_of) or set(facts.category_keys.distinct) - sets.keys():
            raise ValueError("the catalogue's tables do not agree")
        for key, categories in sets.items():
            sets[key] = tuple(categories)
            pause()
        return cls(facts, sets, tables["served_as"], tables["new_arrivals"], bytes(flags))


def _rows(products: Collection[Product], category_keys: list[str]) -> Rows:
    return Rows(
        [p.id for p in products],
        category_keys,
        [p.title for p in products],
        [p.brand for p in products],
        [p.price for p in products],
        [p.added_at for p in products],
    )


@dataclass(frozen=True)
class _OnSale(Collection[str]):
    assortment: Assortment

    def __contains__(self, product_id: object) -> bool:
        return isinstance(product_id, str) and self.assortment.is_on_sale(product_id)

    def __iter__(self) -> Iterator[str]:
        return compress(self.assortment.facts.row_of, self.assortment.sale_flags)

    def __len__(self) -> int:
        return self.assortment.sale_flags.count(1)


@lru_cache(maxsize=65_536)
def leaves(categories: tuple[str, ...]) -> tuple[str, ...]:
    parents = {category.rpartition(" > ")[0] for category in categories}
    return tuple(category for category in categories if category not in parents)
