"""The products and variants in the rows of a catalogue or stock feed, without their stock."""

import html
import re
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import compress, repeat

from msgspec.structs import replace

from understudy_models.catalog.items import Item
from understudy_models.catalog.reading import cells
from understudy_models.catalog.reading.dates import sales_under_way, times_in
from understudy_models.catalog.reading.rows import CatalogRows
from understudy_models.errors import UserError
from understudy_models.tables.formats import header_key
from understudy_models.tables.ids import ROUNDED, clean_id
from understudy_models.tables.inputs import Inputs

Names = tuple[list[str], list[list[str]]]  # For each row: its id, and its aliases.
_PUBLISHING = "deleted", "withdrawn", "published", "visible", "orderable"


def products_in(rows: CatalogRows, inputs: Inputs) -> tuple[dict[str, Item], list[str]]:
    """The items by id, and the id that each row speaks for: none if it is to be passed over."""
    listed = _items(rows, inputs)
    _tell_apart(listed, rows)
    if rows.format.variants_share_an_id and rows["other_id"] != rows["product_id"]:
        _split_variants(listed, rows["other_id"])
    row_ids = [item.id for item in listed]
    if "" in row_ids[:-1]:  # The last row may lack one, being the totals.
        raise UserError(f"{rows.where(row_ids.index(''))}: the product has no id")
    items = dict(zip(row_ids, listed, strict=True))
    if len(items) < len(listed):
        row_ids = _that_count(listed, rows, inputs)
        items = _merged(compress(listed, row_ids))
    items.pop("", None)
    if "variants" in rows:
        _adopt_variants(items, rows)
    return items, row_ids


def _items(rows: CatalogRows, inputs: Inputs) -> list[Item]:
    """One for each row. They share their lists and dicts, so none is ever changed in place."""
    names = list(map(clean_id, rows["title"])) if "title" in rows else rows["title"]
    titles = list(map(" ".join, map(str.split, names)))
    if rows.format.listings:
        titles = list(map(html.unescape, titles))
    ids, aliases = (
        _listing_names(rows, names, titles) if rows.format.listings else _names(rows, names)
    )
    for row, item_id in enumerate(ids):
        if "+" in item_id and re.match(ROUNDED, item_id):
            raise UserError(f"{rows.where(row)}: a spreadsheet has rounded the id to {item_id}")
    parents = rows["parent_id"]
    if "parent_id" in rows:
        parents = ["" if p in ("0", own) else p for p, own in zip(parents, ids, strict=True)]
    return list(
        map(  # In the order of `Item`'s fields.
            Item,
            ids,
            parents,
            aliases,
            rows["served"],
            rows.read(partial(cells.categories_in, rows.format), "category", "other_category"),
            repeat(None),
            repeat(None),
            rows.read(cells.published_in, *_PUBLISHING),
            times_in(rows, rows["added_at"], inputs),
            repeat({}),
            titles,
            rows.read(cells.brand_in, "brand", "attributes"),
            _prices(rows, inputs),
            rows.read(cells.flag_in, "listed"),
            repeat({}),
        )
    )


def _names(rows: CatalogRows, names: list[str]) -> Names:
    none: list[str] = []
    ids, aliases, by_name = [], [], rows.format.ordered_by_name
    options = rows.read(lambda *o: " / ".join(filter(None, o)), "option1", "option2", "option3")
    kinds = rows.read(str.lower, "row_kind")
    columns = rows["product_id"], rows["other_id"], rows["parent_id"], names, options, kinds
    for own_id, other_id, parent, name, option, kind in zip(*columns, strict=True):
        if kind == "product":
            own_id, other_id = parent, own_id
        elif name and option not in ("", "Default Title"):
            name += f" - {option}"
        item_id = own_id or other_id or (f"{parent}/{option}" if option or kind else parent)
        ids.append(item_id if parent or own_id or other_id else "")
        # Where a product has no SKU, orders have its name in its place.
        name = name if by_name or not own_id else ""
        if name or other_id not in ("", item_id):
            aliases.append(sorted({other_id, name} - {"", item_id}))
        else:
            aliases.append(none)
    return ids, aliases


def _listing_names(rows: CatalogRows, names: list[str], titles: list[str]) -> Names:
    ids, aliases = [], []
    columns = rows["product_id"], rows["other_id"], names, titles
    for own_id, other_id, name, title in zip(*columns, strict=True):
        skus = [] if own_id == name else map(clean_id, f"{own_id},{other_id}".split(","))
        item_id, *others = [*filter(None, skus), title]
        ids.append(item_id)
        aliases.append(sorted({*others, name} - {"", item_id}))
    return ids, aliases


def _prices(rows: CatalogRows, inputs: Inputs) -> list[float | None]:
    prices = rows.read(cells.price_in, "price")
    if "sale_price" in rows:
        sales = zip(
            rows.read(cells.price_in, "sale_price"), sales_under_way(rows, inputs), strict=True
        )
        for row, (sale_price, under_way) in enumerate(sales):
            if sale_price and under_way:
                prices[row] = min(sale_price, prices[row] or sale_price)
    return prices


def _tell_apart(items: list[Item], rows: CatalogRows) -> None:
    """In place. Of products that share a SKU, the published one keeps it, else the first by id."""
    owners: dict[str, tuple[bool, str]] = {}
    variants = [item for item in items if item.parent]
    for item in variants:
        claim = item.published is False, item.parent
        owners[item.id] = min(owners.get(item.id, claim), claim)
    for item in variants:
        if owners[item.id][1] != item.parent:
            item.id = item.id_under_parent
    if rows.format.no_parent_rows:  # So a row under its own id is one variant among the others.
        parents = {item.parent for item in variants}
        for item, own_id, parent in zip(items, rows["product_id"], rows["parent_id"], strict=True):
            if own_id == parent and parent in parents:
                item.parent, item.aliases = parent, [*item.aliases, own_id]
                item.id = item.id_under_parent


def _split_variants(items: list[Item], other_ids: list[str]) -> None:
    """In place, so that a feed for one SKU does not speak for the whole product."""
    pairs = {(item.id, other) for item, other in zip(items, other_ids, strict=True) if other}
    variants = Counter(item_id for item_id, _ in pairs)
    for item, other in zip(items, other_ids, strict=True):
        if other and variants[item.id] > 1 and not item.parent:
            item.parent, item.id = item.id, f"{item.id}/{other}"


def _that_count(listed: list[Item], rows: CatalogRows, inputs: Inputs) -> list[str]:
    """Each row's id, or blank. Where rows disagree on publishing, the latest counts if they are
    versions of one record. Otherwise one is a draft copy, and the published one counts."""
    disputed = {i.id for i in listed if i.published is False}
    disputed &= {i.id for i in listed if i.published is not False}
    are_versions = rows.format.variants_share_an_id and "id" not in map(header_key, rows.unused)
    dates = [
        at if i.id in disputed else "" for i, at in zip(listed, rows["counted_at"], strict=True)
    ]
    times = times_in(rows, dates, inputs) if are_versions else [None] * len(listed)
    ranks = [(at or 0, bool(item.published)) for item, at in zip(listed, times, strict=True)]
    best: dict[str, tuple[int, bool]] = {}
    for item, rank in zip(listed, ranks, strict=True):
        if item.id in disputed:
            best[item.id] = max(best.get(item.id, rank), rank)

    def is_overruled(item: Item, rank: tuple[int, bool]) -> bool:
        top = best.get(item.id, rank)
        return rank[0] < top[0] or (item.published is False and top[1])

    return ["" if is_overruled(i, rank) else i.id for i, rank in zip(listed, ranks, strict=True)]


def _merged(listed: Iterable[Item]) -> dict[str, Item]:
    """Rows for one id add to each other."""
    items: dict[str, Item] = {}
    for item in listed:
        if (other := items.setdefault(item.id, item)) != item:
            categories = list(dict.fromkeys([*other.categories, *item.categories]))
            items[item.id] = replace(other.updated(item), categories=categories)
    return items


def _adopt_variants(items: dict[str, Item], rows: CatalogRows) -> None:
    for parent_id, cell in zip(rows["product_id"], rows["variants"], strict=True):
        if cell and (parent := items.get(parent_id)):
            skus = [sku for sku in cells.variants_in(cell) if sku != parent_id]
            for sku in filter(items.__contains__, skus):
                items[sku].parent = items[sku].parent or parent_id
            parent.aliases = [*parent.aliases, *(sku for sku in skus if sku not in items)]
