"""The catalogue as servers need it: what may be shown, under which id, in which categories."""

import io
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import msgspec

EVERY_CATEGORY = ""
_ENTRIES_PER_LINE = 2048


@dataclass(frozen=True)
class Assortment:
    # Served id -> key of `category_sets`. Products share sets, which keeps large catalogues small.
    on_sale: dict[str, str]
    category_sets: dict[str, list[str]]
    # Any other id of a product (a variant's, its parent's) -> the id that is served for it.
    served_as: dict[str, str]
    # Category, or EVERY_CATEGORY -> served ids, newest first.
    new_arrivals: dict[str, list[str]]

    def categories_of(self, product_id: str) -> tuple[str, ...]:
        return tuple(self.category_sets[self.on_sale[product_id]])

    def served_id(self, product_id: str) -> str:
        return self.served_as.get(product_id, product_id)

    def knows(self, product_id: str) -> bool:
        return product_id in self.on_sale or product_id in self.served_as

    def off_sale(self) -> list[str]:
        """Served ids. Each is in `served_as` as itself, which none on sale is."""
        return [i for i, served in self.served_as.items() if i == served]

    @property
    def products(self) -> int:
        return len(self.on_sale) + len(self.off_sale())

    def encode(self) -> bytes:
        return encode_tables(vars(self))

    @classmethod
    def decode(cls, content: bytes) -> Self:
        return cls(**decode_tables(content))


def encode_tables(tables: Mapping[str, Mapping[str, Any]]) -> bytes:
    """Named mappings as short JSON lines of `[name, some entries]`."""
    lines = ((name, part) for name, table in tables.items() for part in _parts(table))
    return msgspec.json.Encoder().encode_lines(lines)


def decode_tables(content: bytes) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for line in io.BytesIO(content):
        name, part = msgspec.json.decode(line, type=tuple[str, dict[str, Any]])
        if isinstance(next(iter(part.values()), None), str):  # Many entries share each value.
            part = dict(zip(part, map(sys.intern, part.values()), strict=True))
        tables.setdefault(name, {}).update(part)
        time.sleep(0.0005)  # Hands the interpreter to threads that are answering requests.
    return tables


def _parts(table: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    holds_lists = isinstance(next(iter(table.values()), None), list)
    size = 8 if holds_lists else _ENTRIES_PER_LINE
    entries = iter(table.items())
    for _ in range(0, len(table) or 1, size):
        yield dict(islice(entries, size))
