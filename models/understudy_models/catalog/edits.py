"""Changes to single products, stored apart from the catalogue so that it need not be rewritten."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from understudy_models.catalog import buckets
from understudy_models.catalog.buckets import ReadBucket
from understudy_models.catalog.families import Families
from understudy_models.catalog.items import CatalogFile, Item
from understudy_models.catalog.stock import Index, Level, Named, Variant
from understudy_models.table_lines import Pause, no_pause

ADDED = "id"  # An edit that sets the `id` field is one that adds a new item to the catalogue.
_NOTHING: Mapping[str, Any] = {}


class ProductChange(NamedTuple):
    """A change to one product, from a row of an update file or from an UpdateProducts call."""

    item: Item  # Holds the id, aliases and parent, and the `added_at` to use if the item is new.
    ids: Sequence[str]  # The ids that the catalogue may have for the item, the most exact first.
    fields: Mapping[str, Any]  # New values for fields of `Item`. Empty in a stock feed.
    level: Level | None = None
    may_add: bool = False  # Whether to add the item if the catalogue lacks it.


def changes_in(file: CatalogFile, dropped: Container[str]) -> list[ProductChange]:
    """One change for each item in the file. A product that the shop has deleted is added again only
    if its row says `published`, because warehouses go on reporting such products.
    """
    return [
        ProductChange(
            item,
            item.possible_ids,
            item.stated if file.changes_products else _NOTHING,
            file.levels.get(item.id),
            may_add=file.describes_products and bool(item.published or item.id not in dropped),
        )
        for item in file.items.values()
    ]


class Stated(msgspec.Struct, array_like=True, frozen=True, gc=False):
    stamp: int  # When the value was set, in microseconds since the epoch.
    value: Any


class Edit(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The combined changes to one item, except those to its stock."""

    stamp: int = 0  # When the item was last edited, in microseconds since the epoch.
    # Name of a field of `Item` -> its new value, with the time of the change.
    fields: dict[str, Stated] = {}
    related: list[str] = []  # Ids of the parents and variants that edits have linked to this item.

    def combined(self, other: "Edit") -> "Edit":
        """Merges two edits, keeping the later value of each field."""
        fields = sorted([*self.fields.items(), *other.fields.items()], key=lambda f: f[1].stamp)
        related = list(dict.fromkeys([*self.related, *other.related]))
        return Edit(max(self.stamp + 1, other.stamp), dict(fields), related)


def edited(
    items: Mapping[str, Item],
    edits: Mapping[str, Edit],
    after: int,
    until: float = math.inf,
    pause: Pause = no_pause,
) -> dict[str, Item]:
    """The items with the edits applied that were made after `after` and up to `until`."""
    result = dict(items)
    for item_id in sorted(edits):
        fields = edits[item_id].fields
        values = {name: s.value for name, s in fields.items() if after < s.stamp <= until}
        item = items.get(item_id) or Item(item_id)
        if "published" in values and fields["published"].stamp <= item.unpublished_stamp:
            del values["published"]
        if item_id in items or ADDED in values:
            result[item_id] = replace(item, **values)
        pause()
    return result


def item_named(change: ProductChange, items: Mapping[str, Item], families: Families) -> str:
    """The id of the item or parent that a change refers to, or the change's own id if none."""
    owners = (i if i in items else families.owners.get(i) for i in change.ids)
    return next(filter(None, owners), change.item.id)


def values_by_item(
    changes: Sequence[ProductChange], items: Mapping[str, Item], families: Families
) -> dict[str, dict[str, Any]]:
    """The new values of each item's fields. A change to a parent can apply to its variants too."""
    named = [(item_named(change, items, families), change) for change in changes]
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    # Apply changes to parent products first, so that a variant's own change overrides them.
    for item_id, change in sorted(named, key=lambda pair: pair[0] not in families.members):
        fields, family = dict(change.fields), families.members.get(item_id, [])
        if parent := fields.get("parent"):
            fields["parent"] = parent = families.owners.get(parent, parent)
        if item_id in items:
            if "aliases" in fields:
                fields["aliases"] = [*dict.fromkeys([*items[item_id].aliases, *fields["aliases"]])]
            for variant in family if "categories" in fields else ():
                if variant.categories:  # A product is in the categories of all its variants.
                    values[variant.id]["categories"] = fields["categories"]
            values[item_id] |= fields
        elif family:
            for variant in family:
                values[variant.id] |= fields
        elif change.may_add or item_id in values:
            is_new_product = parent not in items and parent not in families.members
            arrival = {"added_at": change.item.added_at} if is_new_product else {}
            values[item_id] |= arrival | fields | {ADDED: item_id}
    return values


@dataclass(frozen=True)
class Listing:
    """Finds products by any id, with the edits applied, without loading the catalogue."""

    index: Index
    read_families: ReadBucket  # Reads one bucket of the table that `Catalog.packed_families` wrote.
    # The catalogue's export time. Edits made up to then are ignored, since the catalogue is newer.
    as_of: int
    read_edits: ReadBucket | None = None  # None if there are no edits.
    pause: Pause = no_pause

    def items(self, ids: Iterable[str]) -> dict[str, Item]:
        """Returns the items with these ids, together with their parents and all variants, by id."""
        families: dict[str, list[Item]] = {}
        edits: dict[str, Edit] = {}
        wanted, seen = set(ids), set[str]()
        while wanted:
            served = {named.product for named in self.index.named(wanted).values()}
            for product, family in self._look_up(self.read_families, served, list[Item]):
                families[product] = family
                wanted.update(filter(None, (i for item in family for i in (item.id, item.parent))))
            found = dict(self._look_up(self.read_edits, wanted - seen, Edit))
            edits |= found
            seen |= wanted
            wanted = {i for edit in found.values() for i in edit.related} - seen
        # Sort for a repeatable result: a product with no row of its own takes its title and brand
        # from its first variant.
        listed = {item.id: item for product in sorted(families) for item in families[product]}
        return edited(listed, edits, self.as_of, pause=self.pause)

    def find(self, ids: Iterable[str]) -> tuple[dict[str, Named], dict[str, list[Variant]]]:
        """Returns the product or variant that each known id names, and those products' variants."""
        if self.read_edits is None:
            return self.index.find(ids)
        entries = Families(self.items(ids := list(ids)), self.pause).index()
        named = {i: entries[i] for i in ids if i in entries}
        return named, {n.product: entries[n.product].variants for n in named.values()}

    def dropped(self, ids: Iterable[str]) -> set[str]:
        """The ids that an earlier catalogue had and this one does not."""
        found = self._look_up(self.read_families, ids, list[Item])
        return {item_id for item_id, family in found if not family}

    def _look_up(
        self, read: ReadBucket | None, ids: Iterable[str], kind: type[Any]
    ) -> Iterable[tuple[str, Any]]:
        return buckets.look_up(read, ids, kind, self.pause) if read else ()
