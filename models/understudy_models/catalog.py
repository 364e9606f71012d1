"""The full product table: how a file changes it, and what servers are told of it."""

import dataclasses
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, Self

import msgspec
from msgspec.structs import asdict, replace

from understudy_models.assortment import EVERY_CATEGORY, Assortment, Product
from understudy_models.errors import UserError
from understudy_models.exports.read_summary import Source

# Products on sale in a list: a request for 100 with 1,000 exclusions, and room for stock-outs.
LIST_DEPTH = 3000
_DROPPED_KEPT = 100_000
_STATING_ROLES = {
    "in_stock",
    "stock",
    "tracker",
    "oversell",
    "published",
    "visible",
    "category",
    "other_category",
    "added_at",
}


class Item(msgspec.Struct, array_like=True, gc=False):
    """A product or a variant. What is empty or None was not stated."""

    id: str
    parent: str = ""
    aliases: list[str] = []
    served: str = ""  # Its cell in the served column.
    categories: list[str] = []
    in_stock: bool | None = None
    oversold: bool | None = None  # Untracked, or sold on when the count reaches zero.
    published: bool | None = None
    added_at: int | None = None
    stated_at: dict[str, float] = {}  # When a partial file last stated each field; "id": added it.

    @property
    def id_under_parent(self) -> str:
        """For the second of two products that share a SKU."""
        return f"{self.parent}/{self.id}"

    def stated(self) -> dict[str, Any]:
        stated = {k: v for k, v in asdict(self).items() if v or v == 0}
        stated.pop("id", None)
        stated.pop("stated_at", None)
        return stated

    def updated(self, newer: "Item", now: float | None = None) -> Self:
        stated = newer.stated()
        if now is not None:
            stated["stated_at"] = self.stated_at | dict.fromkeys(stated, now)
        if newer.aliases:
            stated["aliases"] = list(dict.fromkeys([*self.aliases, *newer.aliases]))
        return replace(self, **stated)

    def combined(self, other: "Item") -> "Item":
        """A second row of one file: another category, another warehouse, or a draft copy."""
        if {self.published, other.published} == {True, False}:
            return self if self.published else other
        return replace(
            self.updated(other),
            categories=[*self.categories, *other.categories],
            in_stock=self.in_stock or (self.in_stock if other.in_stock is None else other.in_stock),
        )


@dataclasses.dataclass(frozen=True)
class CatalogFile:
    items: dict[str, Item]
    source: Source
    serve_column: str
    modified_at: float


class Catalog(msgspec.Struct, frozen=True):
    items: dict[str, Item]
    serve_column: str
    source: Source  # The last full file.
    updated_at: float = 0  # When `catalog update` last replaced all of it.
    dropped: list[str] = []  # What full files no longer hold, latest last.

    @classmethod
    def of(cls, file: CatalogFile, live: "Catalog | None" = None) -> Self:
        if file.serve_column and "served" not in file.source.columns:
            raise UserError(
                f"{file.source.files[0]} has no column {file.serve_column!r}, whose ids the store "
                "serves: name another with --serve-column"
            )
        new = cls(file.items, file.serve_column, file.source)
        if live is None:
            return new
        held = new._ids()
        dropped = [i for i in [*live.dropped, *live._ids()] if i not in held]
        return replace(new, dropped=list(dict.fromkeys(dropped))[-_DROPPED_KEPT:])

    @property
    def served_ids(self) -> str:
        """Where they come from, in words."""
        columns = self.source.columns
        roles = ["served"] if "served" in columns else ["parent_id", "product_id"]
        return ", else ".join(dict.fromkeys(repr(columns[r]) for r in roles if r in columns))

    def refreshed(self, file: CatalogFile) -> Self:
        """Replaced by the file, except for what updates have said since the file was written."""
        if self.updated_at > file.modified_at and self.serve_column == file.serve_column:
            return self
        items = dict(file.items)
        for live in self.items.values():
            since = {k: at for k, at in live.stated_at.items() if at > file.modified_at}
            if since and live.id in items:
                said = {k: getattr(live, k) for k in since.keys() - {"served"}}
                items[live.id] = replace(items[live.id], stated_at=since, **said)
            elif "id" in since:
                items[live.id] = live
        return self.of(dataclasses.replace(file, items=items), self)

    def patched(self, file: CatalogFile, now: float) -> Self:
        """A row may name a product by any of its ids. Naming a parent speaks for its variants."""
        if file.serve_column != self.serve_column:
            raise UserError("changing --serve-column takes the whole catalogue: pass --full")
        items, families, owners = dict(self.items), self._families(), self._aliases_in_force()
        if self.serve_column:
            owners = {_served(root, family): root for root, family in families.items()} | owners

        def owner(name: str) -> str | None:
            return name if name in items else owners.get(name)

        named = [
            (owner(new.id_under_parent) or owner(new.id) or new.id, new)
            for new in file.items.values()
        ]
        known = [(items.get(i), new) for i, new in named if i in items or i in families]
        moved = any(old and new.parent not in ("", old.parent) for old, new in known)
        if known and not moved and _STATING_ROLES.isdisjoint(file.source.columns):
            raise UserError(
                f"{file.source.files[0]} would change nothing: no column was recognized as stock, "
                "published or category. Name one, as in --catalog-column stock=HEADER."
            )
        for product_id, new in named:
            stock = Item("", in_stock=new.in_stock, oversold=new.oversold)
            for variant in families.get(product_id, ()):
                items[variant.id] = items[variant.id].updated(
                    stock if product_id in items else new, now
                )
        dropped = set(self.dropped)
        for product_id, new in named:
            if product_id in items:
                items[product_id] = items[product_id].updated(new, now)
            # A warehouse goes on counting what the shop has deleted.
            elif product_id not in families and (new.published or product_id not in dropped):
                items[product_id] = Item(product_id, stated_at={"id": now}).updated(new, now)
        return replace(self, items=items)

    def assortment(self) -> Assortment:
        products: dict[str, Product] = {}
        served_as: dict[str, str] = {}
        for root, family in self._families().items():
            served = _served(root, family)
            head = next((item for item in family if item.id == root), None) or Item(root)
            variants = [item for item in family if item.id != root]
            served_as |= dict.fromkeys([root, *(variant.id for variant in variants)], served)
            moments = [item.added_at for item in family if item.added_at is not None]
            products[served] = Product(
                served,
                tuple(_with_ancestors(path for item in family for path in item.categories)),
                _can_be_bought(head, variants) or (served in products and products[served].on_sale),
                added_at=head.added_at or min(moments, default=0),
            )
        for alias, owner in self._aliases_in_force().items():
            served_as.setdefault(alias, served_as.get(owner, owner))
        # A served id stands for itself, whatever else it may be.
        served_as = {name: served for name, served in served_as.items() if name not in products}
        assortment = Assortment.of(products.values(), served_as)
        now = time.time()
        arrived = sorted(i for i, p in products.items() if 0 < p.added_at < now and p.on_sale)
        arrived.sort(key=assortment.added_at, reverse=True)
        assortment.new_arrivals.update(self.lists(arrived, assortment))
        return assortment

    def lists(self, ranking: Iterable[str], assortment: Assortment) -> dict[str, list[str]]:
        """The ranking for each category. What is not on sale keeps its place, for its return."""
        lists: dict[str, list[str]] = defaultdict(list)
        depths: dict[str, int] = defaultdict(int)
        for product_id in ranking:
            on_sale = assortment.is_on_sale(product_id)
            for category in (EVERY_CATEGORY, *assortment.categories_of(product_id)):
                if depths[category] < LIST_DEPTH:
                    lists[category].append(product_id)
                    depths[category] += on_sale
        return dict(lists)

    def encode(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), level=1)

    @classmethod
    def decode(cls, content: bytes) -> Self:
        return msgspec.msgpack.decode(zlib.decompress(content), type=cls)

    def _ids(self) -> dict[str, None]:
        names = ((item.id, item.parent, item.served, *item.aliases) for item in self.items.values())
        return {name: None for some in names for name in some if name}

    def _aliases_in_force(self) -> dict[str, str]:
        """An alias that is also an item's or a parent's id stands for that one."""
        aliases = self._aliases()
        parents = {item.parent for item in self.items.values()} if aliases else ()
        return {a: i for a, i in aliases.items() if a not in parents and a not in self.items}

    def _aliases(self) -> dict[str, str]:
        """One that two items share, such as a name, stands for neither."""
        pairs = [(alias, item.id) for item in self.items.values() for alias in item.aliases]
        uses = Counter(alias for alias, _ in pairs)
        return {alias: product_id for alias, product_id in pairs if uses[alias] == 1}

    def _families(self) -> dict[str, list[Item]]:
        """Items by the id of their topmost parent, which need not have a row of its own."""
        aliases = self._aliases()
        families = defaultdict(list)
        for item in self.items.values():
            chain = [item.id]
            above: Item | None = item
            while above and (parent := above.parent):
                if parent.startswith("id:") and parent not in self.items:  # WooCommerce's way.
                    parent = aliases.get(parent[3:], parent[3:])
                if parent in chain:  # A loop has no top: its members agree on one.
                    chain.append(min(chain[chain.index(parent) :]))
                    break
                chain.append(parent)
                above = self.items.get(parent)
            families[chain[-1]].append(item)
        return families


def _served(root: str, family: list[Item]) -> str:
    """The served column's cell on the parent's row, else on the first variant's."""
    served = ""
    for item in family:
        if item.served and (item.id == root or not served):
            served = item.served
    return served or root


def _can_be_bought(head: Item, variants: list[Item]) -> bool:
    for variant in variants or [head]:
        in_stock = head.in_stock if variant.in_stock is None else variant.in_stock
        if (variant.oversold or in_stock is not False) and variant.published is not False:
            return head.published is not False
    return False


def _with_ancestors(paths: Iterable[str]) -> list[str]:
    steps = (accumulate(path.split(" > "), "{} > {}".format) for path in paths)
    return sorted({category for step in steps for category in step} - {EVERY_CATEGORY})
