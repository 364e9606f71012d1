"""One row of a catalogue (`Item`), and the contents of one catalogue file (`CatalogFile`)."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from understudy_models.catalog.stock import NOT_STATED, Level
from understudy_models.tables.questions import Question
from understudy_models.tables.read_summary import FilesRead

# Put before a variant's id if the shop numbers variants and products separately, so that variant 3
# is not mistaken for product 3.
VARIANT_PREFIX = "variant:"
_FACTS = (
    "parent", "served", "categories", "published", "added_at", "title", "brand", "price", "listed",
)  # fmt: skip


class Item(msgspec.Struct, array_like=True, gc=False):
    """A product or a variant. A field is empty or None if the source has no value for it.

    Fields are stored by position, so add new ones at the end.
    """

    id: str
    parent: str = ""
    aliases: list[str] = []
    # The id to use in recommendations, from the column that `--serve-column` names.
    served: str = ""
    categories: list[str] = []
    in_stock: bool | None = None
    oversold: bool | None = None
    published: bool | None = None
    added_at: int | None = None
    stated_at: dict[str, float] = {}  # Only `understudy.older_formats` uses this.
    title: str = ""
    brand: str = ""
    price: float | None = None
    listed: bool | None = None  # Whether the item has its own page. A variant can sell without one.
    warehouses: dict[str, float] = {}
    stock_stamp: int = 0
    unpublished_stamp: int = 0  # When an export first showed the item as unpublished.

    @property
    def id_under_parent(self) -> str:
        """The id that a variant gets when a variant of another product has the same SKU."""
        return f"{self.parent}/{self.id}"

    @property
    def possible_ids(self) -> list[str]:
        """The ids that a catalogue may have for this row, the most exact first."""
        if self.parent:
            return [self.id_under_parent, VARIANT_PREFIX + self.id, self.id]
        return [
            *(f"{self.id}/{alias}" for alias in self.aliases),
            VARIANT_PREFIX + self.id,
            self.id,
        ]

    @property
    def level(self) -> Level:
        undated = NOT_STATED.dated
        return Level(self.in_stock, self.oversold, self.warehouses, undated, self.stock_stamp)

    def with_level(self, level: Level, stamp: int) -> Self:
        return replace(
            self,
            in_stock=level.in_stock,
            oversold=level.oversold,
            warehouses=level.warehouses,
            stock_stamp=stamp,
        )

    @property
    def stated(self) -> dict[str, Any]:
        """The item's fields that have a value, by name, except the id and the stock fields."""
        return {name: v for name in (*_FACTS, "aliases") if (v := getattr(self, name)) or v == 0}


@dataclasses.dataclass(frozen=True)
class CatalogFile:
    items: dict[str, Item]  # Products and variants by id. Their stock is in `levels`.
    levels: dict[str, Level]  # Item id -> stock level, for items whose stock the file gives.
    # Item id -> units in stock. Used only to notice that a file repeats an earlier file's counts.
    quantities: dict[str, float]
    source: FilesRead
    serve_column: str
    describes_products: bool  # If false, the file cannot add products.
    changes_products: bool  # If false, the file changes only stock, and no other product data.
    # True if only id and name columns were recognized, so an unrecognized column may hold the
    # stock.
    may_be_a_feed: bool
    notes: list[str]
    # Questions about unclear input that the user has not answered, so an answer was assumed.
    questions: list[Question] = dataclasses.field(default_factory=list)

    @cached_property
    def stock_digest(self) -> str:
        """A hash of the file's quantities, or "" if it has none."""
        return _digest(_in_order(self.quantities)) if self.quantities else ""

    @cached_property
    def digest(self) -> str:
        tables = _in_order(self.items), _in_order(self.levels)
        return _digest([self.serve_column, self.stock_digest, tables])


def _in_order(table: Mapping[str, object]) -> tuple[list[str], list[object]]:
    ids = sorted(table)
    return ids, list(map(table.__getitem__, ids))


def _digest(content: Iterable[object]) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(content)).hexdigest()
