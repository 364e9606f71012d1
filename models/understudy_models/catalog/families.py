"""Groups a catalogue's items into products. A family is a product's own row and its variants."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import accumulate

from msgspec.structs import replace

from understudy_models.catalog.assortment import EVERY_CATEGORY, Assortment, Product
from understudy_models.catalog.items import Item
from understudy_models.catalog.stock import Named, Variant, is_on_sale
from understudy_models.table_lines import Pause, no_pause

# How many on-sale products a ranked list, such as a category's new arrivals, keeps. This is enough
# for a request for 100 products with 1,000 exclusions, even after many have sold out.
LIST_DEPTH = 3000


class Families:
    def __init__(self, items: Mapping[str, Item], pause: Pause = no_pause) -> None:
        self._items, self._pause = items, pause
        pairs = [(alias, item.id) for item in items.values() for alias in item.aliases]
        uses = Counter(alias for alias, _ in pairs)
        # An alias that two items share, such as a name, is ambiguous and is dropped.
        self._aliases = {alias: item_id for alias, item_id in pairs if uses[alias] == 1}
        # Root id -> the items of that product. The root is the topmost parent, and may have no row.
        self.members: dict[str, list[Item]] = {}
        self._under_parents = {item.id: self._root(item) for item in items.values() if item.parent}
        for item_id, item in items.items():
            root = self._under_parents[item_id] if item.parent else item_id
            self.members.setdefault(root, []).append(item)
            pause()

    @cached_property
    def _renamed(self) -> dict[str, str]:
        """Maps a top-level product's id to the id that recommendations return, where the two
        differ. The returned id is the `--serve-column` cell of the parent's row, or else of the
        first variant's.
        """
        if not any(item.served for item in self._items.values()):
            return {}
        served = ((root, _whole(root, family).served) for root, family in self.members.items())
        return {root: to for root, to in served if to not in ("", root)}

    @cached_property
    def owners(self) -> dict[str, str]:
        """Maps each alias and `--serve-column` id to the id of the item or parent product that it
        names. An id that is already an item's own is left out.
        """
        owners = {served: root for root, served in self._renamed.items()} | self._aliases
        return {i: o for i, o in owners.items() if i not in self._items and i not in self.members}

    @cached_property
    def _products(self) -> tuple[dict[str, Product], dict[str, Named]]:
        """Returns the products and their index entries, both keyed by the id that is
        recommended.
        """
        products: dict[str, Product] = {}
        entries: dict[str, Named] = {}
        renamed = self._renamed
        for root, family in self.members.items():
            served, whole = renamed.get(root, root), _whole(root, family)
            paths, variants = tuple(whole.categories), self._variants(root, family)
            # Two products have the same `--serve-column` id, so merge them.
            if renamed and served in products:
                paths += products[served].categories
                variants = entries[served].variants + variants
            entries[served] = Named(served, "", variants)
            products[served] = Product(
                served,
                _with_ancestors(paths),
                is_on_sale(variants),
                whole.title,
                whole.brand,
                whole.price or 0,
                whole.added_at or 0,
            )
            self._pause()
        return products, entries

    @property
    def products(self) -> dict[str, Product]:
        """The products, keyed by the id that recommendations return."""
        return self._products[0]

    def variants(self) -> dict[str, list[Variant]]:
        """Returns each product's variants, keyed by the id that recommendations return."""
        return {served: entry.variants for served, entry in self._products[1].items()}

    def served_as(self) -> dict[str, str]:
        """Maps variant ids, parent ids and aliases to the id that recommendations return."""
        return {i: to for i, to in self._other_ids.items() if i not in self.products}

    def by_product(self) -> dict[str, list[Item]]:
        """The items of each product, by served id. Parents and aliases are resolved, so that a
        family read alone gives the same product as it does within the whole catalogue.
        """

        def settled(item: Item, root: str) -> Item:
            if not (item.parent or item.aliases):
                return item
            aliases = [alias for alias in item.aliases if self.owners.get(alias) == item.id]
            return replace(item, parent="" if item.id == root else root, aliases=aliases)

        items: dict[str, list[Item]] = defaultdict(list)
        for root, family in self.members.items():
            items[self._renamed.get(root, root)] += (settled(item, root) for item in family)
        return items

    def assortment(self) -> Assortment:
        products = self.products
        assortment = Assortment.of(products.values(), self.served_as())
        now = time.time()
        arrived = sorted(i for i, product in products.items() if 0 < product.added_at < now)
        arrived.sort(key=lambda i: products[i].added_at, reverse=True)
        assortment.new_arrivals.update(by_category(arrived, assortment))
        return assortment

    def index(self) -> dict[str, Named]:
        entries = dict(self._products[1])
        for name, served in self._other_ids.items():
            owner = self.owners.get(name, name)
            variant = "" if owner in self.members else owner
            if variant or name != served:
                also_served = entries.get(name)
                entries[name] = Named(served, variant, also_served.variants if also_served else [])
        return entries

    @cached_property
    def _other_ids(self) -> dict[str, str]:
        """Maps each variant id, parent id and alias to the id under which its product is
        recommended.
        """
        renamed = self._renamed
        ids = renamed | {i: renamed.get(root, root) for i, root in self._under_parents.items()}
        return ids | {name: ids.get(owner, owner) for name, owner in self.owners.items()}

    def _variants(self, root: str, family: list[Item]) -> list[Variant]:
        head = family[0] if family[0].id == root else self._items.get(root) or Item(root)
        shown = head.published is not False and head.listed is not False
        if len(family) == 1 and family[0] is head:
            return [Variant(root, shown, head.level)]
        variants = []
        for item in family:
            if item is not head:
                level = item.level
                if level.in_stock is None:
                    level = replace(head.level, oversold=item.oversold or head.oversold)
                variants.append(Variant(item.id, shown and item.published is not False, level))
        return variants

    def _root(self, item: Item) -> str:
        chain = [item.id]
        above: Item | None = item
        while above and (parent := above.parent):
            if parent.startswith("id:") and parent not in self._items:  # WooCommerce: `id:42`.
                parent = self._aliases.get(parent[3:], parent[3:])
            if parent in chain:  # The parents form a cycle: its smallest id is the root.
                return min(chain[chain.index(parent) :])
            chain.append(parent)
            above = self._items.get(parent)
        return chain[-1]


def by_category(ranking: Iterable[str], assortment: Assortment) -> dict[str, list[str]]:
    """Splits a ranking by category. Products that are off sale keep their places, in case they come
    back, but do not count towards LIST_DEPTH.
    """
    lists: dict[str, list[str]] = defaultdict(list)
    depths: dict[str, int] = defaultdict(int)
    for product_id in ranking:
        on_sale = assortment.is_on_sale(product_id)
        for category in (EVERY_CATEGORY, *assortment.categories_of(product_id)):
            if depths[category] < LIST_DEPTH:
                lists[category].append(product_id)
                depths[category] += on_sale
    return dict(lists)


def _whole(root: str, family: list[Item]) -> Item:
    """Merges a family into one item. What the parent's row lacks comes from the variants: the first
    title and brand, the lowest price and the earliest date.
    """
    if len(family) == 1:
        return family[0]
    ordered = sorted(family, key=lambda item: item.id != root)
    head = ordered[0] if ordered[0].id == root else Item(root)
    prices = [(item.published is False, item.price) for item in family if item.price]
    return Item(
        root,
        served=next((item.served for item in ordered if item.served), ""),
        categories=list(dict.fromkeys(path for item in family for path in item.categories)),
        added_at=head.added_at or min((i.added_at for i in family if i.added_at), default=None),
        title=next((item.title for item in ordered if item.title), ""),
        brand=next((item.brand for item in ordered if item.brand), ""),
        price=head.price or (min(prices)[1] if prices else None),
    )


@lru_cache(maxsize=65_536)
def _with_ancestors(paths: tuple[str, ...]) -> tuple[str, ...]:
    steps = (accumulate(path.split(" > "), "{} > {}".format) for path in paths)
    return tuple(sorted({category for step in steps for category in step} - {EVERY_CATEGORY}))
