"""Works out what a set of product changes, or undoing them, would do. Nothing is written here."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec
from msgspec import structs
from redis import Redis

from understudy.state.products.drafts import TableDraft
from understudy.state.redis.heads import EDITS, STOCK, Place
from understudy.state.tables import pruned
from understudy_models.catalog import buckets
from understudy_models.catalog.edits import Edit, Listing, ProductChange, Stated, values_by_item
from understudy_models.catalog.families import Families
from understudy_models.catalog.items import Item
from understudy_models.catalog.stock import Level, Named, Variant, is_on_sale
from understudy_models.errors import UserError

# The most edited catalogue items in one store. Each hash bucket of the edit table is allowed an
# equal share.
MOST_EDITS = 1_000_000
# Given a variant and its stored level, returns its new level, or None for no change.
StockRule = Callable[[Variant, Level | None], Level | None]


class TooManyEdits(UserError):
    pass


class ChangeUndo(msgspec.Struct):
    """The values that one file replaced, kept so that the file can be undone."""

    input: str
    stamp: int
    levels: dict[str, Level]  # Stock before the file, by variant.
    written: dict[str, Level] = {}  # Stock that the file wrote, by variant.
    fields: dict[str, dict[str, Stated | None]] = {}  # Earlier edits, by item and field.
    catalog: str = ""  # The id of the catalogue version that was live.


@dataclass
class ChangeResult:
    input: str
    products: int = 0
    on_sale: int = 0
    added: list[str] = field(default_factory=list)
    put_on_sale: list[str] = field(default_factory=list)
    taken_off_sale: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    changed: int = 0  # How many catalogue items change.
    stock_only: bool = True
    version: str | None = None  # None unless a change was written.


class ChangePlan:
    """The stock and edit entries that one change would write, and its effect on what is on sale.

    With `restating`, even a value that equals the stored one is written, with a new timestamp. The
    value then wins over an older export for another day, and over a different value that Redis has
    just lost and a gateway may restore.
    """

    def __init__(
        self, redis: Redis, store: str, listing: Listing, undo: ChangeUndo, *, restating: bool
    ) -> None:
        self.stock = TableDraft[Level](redis, Place(STOCK, store))
        self.edits = TableDraft[Edit](redis, Place(EDITS, store))
        self.edits.prune = partial(_within_limit, listing.as_of)
        self.undo, self.result = undo, ChangeResult(undo.input)
        self.more_products = 0
        self._stamp, self._restating = undo.stamp, restating
        self._before = replace(
            listing, read_edits=self.edits.stored if self.edits.checksums else None
        )

    def change(self, changes: Sequence[ProductChange], *, absent_sold_out: bool = False) -> None:
        self._edit([change for change in changes if change.fields])
        ids = [i for change in changes for i in _names(change)]
        if absent_sold_out:
            stored = map(self.edits.stored, self.edits.checksums)
            ids = [*self._before.index.ids(), *(i for b in stored for i in buckets.unpack(b))]
        named, products = self._after.find([*ids, *self.edits.entries])
        stated = self._levels_by_variant(changes, named, products)
        places = {p: 0.0 for change in changes if change.level for p in change.level.warehouses}

        def rule(variant: Variant, known: Level | None) -> Level | None:
            level = stated.get(variant.id)
            if absent_sold_out and level and level.warehouses:
                level = structs.replace(level, warehouses=places | level.warehouses)
            elif absent_sold_out and variant.id not in stated:
                level = Level(in_stock=False, warehouses=places)
            return level and variant.after_feed(known, level)

        self._restock(products, rule)

    def take_back(self, undo: ChangeUndo) -> None:
        """Plans to undo a file. Values that have changed again since the file are left alone.

        The earlier values get new timestamps, because servers ignore entries older than theirs.
        """
        for item_id, edit in self.edits.get(undo.fields).items():
            was = undo.fields[item_id]
            fields = {
                n: was.get(n, s) if s.stamp == undo.stamp else s for n, s in edit.fields.items()
            }
            kept = {name: stated for name, stated in fields.items() if stated}
            self.edits.entries[item_id] = Edit(max(self._stamp, edit.stamp + 1), kept, edit.related)

        def rule(variant: Variant, known: Level | None) -> Level | None:
            written = undo.written.get(variant.id, known)
            is_changed = _differ(variant.level(known), variant.level(written))
            counted_since = variant.listed.stamp >= undo.stamp
            return None if is_changed or counted_since else undo.levels.get(variant.id)

        self._restock(self._after.find([*undo.levels, *undo.fields])[1], rule)

    @property
    def _after(self) -> Listing:
        if not self.edits.entries:
            return self._before
        return replace(self._before, read_edits=self.edits.drafted)

    def _edit(self, changes: Sequence[ProductChange]) -> None:
        items = self._before.items(i for change in changes for i in _names(change))
        new: dict[str, Edit] = {}
        for item_id, values in values_by_item(changes, items, Families(items)).items():
            old = items.get(item_id)
            differing = {n: v for n, v in values.items() if not old or getattr(old, n) != v}
            if differing:
                self.undo.fields[item_id] = dict.fromkeys(differing)
            if written := values if self._restating else differing:
                stated = {name: Stated(self._stamp, value) for name, value in written.items()}
                related = _other_ids(structs.replace(Item(item_id), **written))
                links = {name: Edit(self._stamp, {}, [item_id]) for name in related}
                for name, edit in (links | {item_id: Edit(self._stamp, stated, related)}).items():
                    new[name] = new[name].combined(edit) if name in new else edit
        stored = self.edits.get(new)
        self.edits.entries = {i: stored.get(i, Edit()).combined(edit) for i, edit in new.items()}
        for item_id in self.undo.fields.keys() & stored.keys():
            was = self.undo.fields[item_id]
            was |= {name: stored[item_id].fields.get(name) for name in was}

    def _levels_by_variant(
        self,
        changes: Sequence[ProductChange],
        named: Mapping[str, Named],
        products: Mapping[str, list[Variant]],
    ) -> dict[str, Level | None]:
        rows: list[tuple[Named, Level | None]] = []
        for change in changes:
            name, item = next(filter(named.__contains__, _names(change)), None), change.item
            # An unknown variant's row applies to its parent only if the parent has no variants.
            if name and (name != item.parent or _stands_alone(products[named[name].product], name)):
                rows.append((named[name], change.level))
            else:
                self.result.unknown.append(item.id)
        self.result.unknown.sort()
        stated: dict[str, Level | None] = {}
        # The last row for an item counts: put variants after parents, and rows in stock last.
        rows.sort(key=lambda row: (bool(row[0].variant), bool(row[1] and row[1].in_stock)))
        for target, level in rows:
            whole = (variant.id for variant in products[target.product])
            for variant_id in [target.variant] if target.variant else whole:
                stated[variant_id] = level or stated.get(variant_id)
        return stated

    def _restock(self, products: Mapping[str, list[Variant]], rule: StockRule) -> None:
        before = products
        if self.edits.entries:  # An item may have moved from one product to another.
            before = self._before.find([*products, *self.edits.entries])[1]
            products = {**self._after.find(before)[1], **products}
        known = self.stock.get({v.id for v in _variants([*before.values(), *products.values()])})
        for variant in _variants(products.values()):
            if new := rule(variant, old := known.get(variant.id)):
                stamp = max(self._stamp, variant.listed.stamp + 1, old.stamp + 1 if old else 0)
                new = structs.replace(new, stamp=stamp)
                in_force = old if old and old.stamp > variant.listed.stamp else None
                if self._restating or not (in_force and in_force.says_the_same(new)):
                    self.stock.entries[variant.id] = new
                if _differ(was := variant.level(old), variant.level(new)):
                    self.undo.levels[variant.id] = in_force or Level(warehouses=was.warehouses)
                    self.undo.written[variant.id] = new
        levels, result = known | self.stock.entries, self.result
        was_on_sale = {i for i, variants in before.items() if is_on_sale(variants, known)}
        on_sale = {i for i, variants in products.items() if is_on_sale(variants, levels)}
        result.put_on_sale = sorted(on_sale - was_on_sale)
        result.taken_off_sale = sorted(was_on_sale - on_sale)
        result.added = sorted(products.keys() - before.keys())
        result.changed = len(self.undo.levels.keys() | self.undo.fields.keys())
        result.stock_only = not self.undo.fields
        self.more_products = len(products) - len(before)


def _within_limit(as_of: int, bucket: bytes) -> bytes:
    """Drops a bucket's edits that are older than the catalogue. Raises if too many remain."""
    bucket = pruned(bucket, Edit(as_of))
    if len(buckets.unpack(bucket)) > MOST_EDITS / buckets.BUCKETS:
        raise TooManyEdits(
            f"about {MOST_EDITS:,} items have been changed since the catalogue was loaded, which "
            "is the limit. Load a whole catalogue: it replaces the changes that are over a day old"
        )
    return bucket


def _names(change: ProductChange) -> Sequence[str]:
    item = change.item
    if not (item.parent or item.aliases):
        return change.ids
    return [*change.ids, *item.aliases, *filter(None, [item.parent])]


def _other_ids(item: Item) -> list[str]:
    # WooCommerce writes a parent as `id:123`.
    parents = (item.parent, item.parent.removeprefix("id:"))
    return [i for i in dict.fromkeys((*parents, item.served, *item.aliases)) if i]


def _variants(families: Collection[list[Variant]]) -> Iterable[Variant]:
    return (variant for family in families for variant in family)


def _stands_alone(variants: list[Variant], product_id: str) -> bool:
    return [variant.id for variant in variants] == [product_id]


def _differ(old: Level, new: Level) -> bool:
    return old.sellable != new.sellable or old.warehouses != new.warehouses
