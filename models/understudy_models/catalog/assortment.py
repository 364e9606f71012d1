"""The catalogue as servers need it: what may be shown, under which id, and what it is."""

import math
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


class NewerAssortment(UserError):
    """It is in a format that only a later release can read."""


class Product(msgspec.Struct, gc=False):
    id: str  # As it is served.
    categories: tuple[str, ...] = ()  # With their ancestors.
    on_sale: bool = True
    title: str = ""
    brand: str = ""
    price: float = 0  # 0 if unknown, as is `added_at`.
    added_at: float = 0


@dataclass(frozen=True)
class Assortment:
    facts: Facts  # Shared by assortments that differ only in stock.
    category_sets: dict[str, tuple[str, ...]]  # By the keys in `facts`; products share them.
    # Any other id of a product (a variant's, its parent's) -> the id that is served for it.
    served_as: dict[str, str]
    # Category, or EVERY_CATEGORY -> served ids, newest first, whether on sale or not.
    new_arrivals: dict[str, list[str]]
    sale_flags: bytes  # By row of `facts`: 1 if on sale.

    @classmethod
    def of(
        cls,
        products: Iterable[Product],
        served_as: dict[str, str] | None = None,
        new_arrivals: dict[str, list[str]] | None = None,
    ) -> Self:
        listed, facts = list(products), Facts()
        keys = {c: str(n) for n, c in enumerate(dict.fromkeys(p.categories for p in listed))}
        facts.extend(
            Rows(
                [p.id for p in listed],
                [keys[p.categories] for p in listed],
                [p.title for p in listed],
                [p.brand for p in listed],
                [p.price for p in listed],
                [p.added_at for p in listed],
            )
        )
        sets = {key: categories for categories, key in keys.items()}
        flags = bytes(p.on_sale for p in listed)
        return cls(facts, sets, served_as or {}, new_arrivals or {}, flags)

    def served_id(self, product_id: str) -> str:
        return self.served_as.get(product_id, product_id)

    def knows(self, product_id: str) -> bool:
        """By any of its ids. The methods below take served ids."""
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
        """Without those that it is in only by way of a more specific one."""
        return leaves(self.categories_of(product_id))

    def title_of(self, product_id: str) -> str:
        row = self.facts.row_of.get(product_id)
        return "" if row is None else self.facts.titles[row]

    def brand_of(self, product_id: str) -> str:
        row = self.facts.row_of.get(product_id)
        return "" if row is None else self.facts.brands[row]

    def price_of(self, product_id: str) -> float:
        """NaN if unknown, so that it passes no comparison."""
        row = self.facts.row_of.get(product_id)
        return math.nan if row is None else self.facts.prices[row] or math.nan

    def added_at(self, product_id: str) -> float:
        """In seconds since the epoch; NaN if unknown."""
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
        """Casefolded."""
        return frozenset(brand.casefold() for brand in self.facts.brands.distinct if brand)

    @property
    def on_sale(self) -> Collection[str]:
        return _OnSale(self)

    def on_sale_but_not_in(self, other: "Assortment") -> list[str]:
        count = min(self.products, other.products)
        if self.facts.ids[:count] != other.facts.ids[:count]:
            return list(filterfalse(set(other.on_sale).__contains__, self.on_sale))
        # After most updates the rows line up, which saves looking up each id.
        theirs = other.sale_flags.ljust(self.products, b"\0")
        return list(compress(self.facts.ids, map(gt, self.sale_flags, theirs)))

    def off_sale(self) -> list[str]:
        return [i for i, flag in zip(self.facts.ids, self.sale_flags, strict=True) if not flag]

    def restocked(self, on_sale: Mapping[str, bool], pause: Pause = no_pause) -> Self:
        """Itself if nothing changes; else a copy that shares all but a byte for each product."""
        flags = bytearray(self.sale_flags)
        for product_id, flag in on_sale.items():
            flags[self.facts.row_of[product_id]] = flag
            pause()
        if flags == self.sale_flags:
            return self
        restocked = copy(self)  # With `categories` and `brands`, if they have been worked out.
        vars(restocked)["sale_flags"] = bytes(flags)
        return restocked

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
