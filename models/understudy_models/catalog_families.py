"""Rolls a catalogue's items up into products, for servers and for stock feeds."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import accumulate

from msgspec.structs import replace

from understudy_models.assortment import EVERY_CATEGORY, Assortment, Product
from understudy_models.catalog_items import Item
from understudy_models.stock import Named, Variant

# Products on sale in a list: a request for 100 with 1,000 exclusions, and room for stock-outs.
LIST_DEPTH = 3000


class Families:
    def __init__(self, items: Mapping[str, Item]) -> None:
        self._items = items
        pairs = [(alias, item.id) for item in items.values() for alias in item.aliases]
        uses = Counter(alias for alias, _ in pairs)
        # One that two items share, such as a name, stands for neither.
        self._aliases = {alias: item_id for alias, item_id in pairs if uses[alias] == 1}
        # By the id of their topmost parent, which need not have a row of its own.
        self.members: dict[str, list[Item]] = {}
        for item in items.values():
            self.members.setdefault(self._root(item) if item.parent else item.id, []).append(item)

    @cached_property
    def served(self) -> dict[str, str]:
        """By root: the served column's cell on the parent's row, else on the first variant's."""
        return {
            root: _first(root, family, "served") or root for root, family in self.members.items()
        }

    @cached_property
    def owners(self) -> dict[str, str]:
        """Served ids and aliases -> an item or a root. An item's own id always stands for it."""
        owners = {served: root for root, served in self.served.items() if served != root}
        owners |= self._aliases
        return {i: o for i, o in owners.items() if i not in self._items and i not in self.members}

    @cached_property
    def variants(self) -> dict[str, list[Variant]]:
        """By served id."""
        found: dict[str, list[Variant]] = {}
        for root, family in self.members.items():
            head = self._items.get(root) or Item(root)
            shown = head.published is not False and head.listed is not False
            variants = found.setdefault(self.served[root], [])
            for item in [member for member in family if member is not head] or [head]:
                level = item.level
                if level.in_stock is None:
                    level = replace(head.level, oversold=item.oversold or head.oversold)
                variants.append(Variant(item.id, shown and item.published is not False, level))
        return found

    def assortment(self) -> Assortment:
        products: dict[str, Product] = {}
        for root, family in self.members.items():
            served = self.served[root]
            paths = [path for item in family for path in item.categories]
            paths += products[served].categories if served in products else ()
            products[served] = Product(
                served,
                _with_ancestors(frozenset(paths)),
                any(v.published and v.listed.sellable for v in self.variants[served]),
                _first(root, family, "title"),
                _first(root, family, "brand"),
                _least(root, family, "price"),
                _least(root, family, "added_at"),
            )
        # A served id stands for itself, whatever else it may be.
        served_as = {i: to for i, to in self._served_ids.items() if i not in products}
        assortment = Assortment.of(products.values(), served_as)
        now = time.time()
        arrived = sorted(i for i, product in products.items() if 0 < product.added_at < now)
        arrived.sort(key=lambda i: products[i].added_at, reverse=True)
        assortment.new_arrivals.update(by_category(arrived, assortment))
        return assortment

    def index(self) -> dict[str, Named]:
        entries = {i: Named(i, "", variants) for i, variants in self.variants.items()}
        for name, served in self._served_ids.items():
            owner = self.owners.get(name, name)
            variant = "" if owner in self.members else owner
            if variant or name != served:
                entries[name] = Named(served, variant, self.variants.get(name, []))
        return entries

    @cached_property
    def _served_ids(self) -> dict[str, str]:
        """By every id that there is."""
        ids = dict(self.served)
        for root, family in self.members.items():
            for item in family:
                ids[item.id] = self.served[root]
        return ids | {name: ids[owner] for name, owner in self.owners.items()}

    def _root(self, item: Item) -> str:
        chain = [item.id]
        above: Item | None = item
        while above and (parent := above.parent):
            if parent.startswith("id:") and parent not in self._items:  # WooCommerce's way.
                parent = self._aliases.get(parent[3:], parent[3:])
            if parent in chain:  # A loop has no top: its members agree on one.
                return min(chain[chain.index(parent) :])
            chain.append(parent)
            above = self._items.get(parent)
        return chain[-1]


def by_category(ranking: Iterable[str], assortment: Assortment) -> dict[str, list[str]]:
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


def _first(root: str, family: list[Item], field: str) -> str:
    """The parent's, else the first variant's that has one."""
    found = ""
    for item in family:
        if (text := getattr(item, field)) and (item.id == root or not found):
            found = text
    return found


def _least(root: str, family: list[Item], field: str) -> float:
    """The parent's, else the least of the published variants'; 0 if none is stated."""
    if len(family) == 1:
        return float(getattr(family[0], field) or 0)
    stated = [
        (item.id != root, item.published is False, value)
        for item in family
        if (value := getattr(item, field))
    ]
    return float(min(stated)[2]) if stated else 0


@lru_cache(maxsize=65_536)
def _with_ancestors(paths: frozenset[str]) -> tuple[str, ...]:
    steps = (accumulate(path.split(" > "), "{} > {}".format) for path in paths)
    return tuple(sorted({category for step in steps for category in step} - {EVERY_CATEGORY}))
