"""The products and variants in the rows of a catalogue or stock feed, without their stock."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import compress, repeat

from msgspec.structs import replace

from understudy_models.catalog.items import VARIANT_PREFIX, Item
from understudy_models.catalog.reading import cells
from understudy_models.catalog.reading.cells import ProductStatus
from understudy_models.catalog.reading.formats import AVAILABLE, PUBLISHING, WITHDRAWING
from understudy_models.catalog.reading.prices import prices_of
from understudy_models.catalog.reading.rows import CatalogRows
from understudy_models.tables.formats import header_key
from understudy_models.tables.ids import clean_id
from understudy_models.tables.questions import Answer

Names = tuple[list[str], list[list[str]]]  # For each row: its id, and its aliases.


def products_in(rows: CatalogRows) -> tuple[dict[str, Item], list[str]]:
    """The items by id, and each row's item id, which is blank for a row that is skipped."""
    if rows.format.is_plain:
        _separate_variant_ids(rows)
    listed = _items(rows)
    _rename_shared_skus(listed, rows)
    if rows.format.is_plain and rows["other_id"] != rows["product_id"]:
        _split_variants(listed, rows["other_id"])
    row_ids = [item.id for item in listed]
    # Do not report the last row for lacking an id, since it may be a totals row.
    rows.report(row_ids[:-1], {""}, "the product has no id")
    repeats = len(set(row_ids)) < len(row_ids)
    if repeats:
        row_ids = _winning_row_ids(listed, rows)
    for item, price in zip(listed, prices_of(rows, row_ids), strict=True):
        item.price = price
    items = (
        _merged(compress(listed, row_ids)) if repeats else dict(zip(row_ids, listed, strict=True))
    )
    items.pop("", None)
    if "variants" in rows:
        _adopt_variants(items, rows)
    return items, row_ids


def _separate_variant_ids(rows: CatalogRows) -> None:
    """Prefixes variants' ids if their numbers overlap products', so variant 3 is not product 3."""
    own, above = ("product_id", "parent_id") if "parent_id" in rows else ("other_id", "product_id")
    if "variant_id" in rows:
        own = "variant_id"
    elif not (own in rows and _numbers_overlap(rows[own], rows[above])):
        return
    elif own == "product_id" or "other_id" not in rows.inputs.catalog_columns:
        variant, product = rows.headers[own], rows.headers[above]
        by_product = f"product_id={product}" if own == "product_id" else "other_id="
        rows.ask(
            product,
            f"some numbers are a variant's in {variant!r} and another product's in {product!r}. "
            "Which of the two do orders and stock feeds hold?",
            (),
            "they hold the variant",
            Answer("they hold the variant", "catalog_column", f"variant_id={variant}"),
            Answer("they hold the product", "catalog_column", by_product),
        )
    else:
        return
    variants, parents = rows[own], rows[above]
    # Both id columns are equal, so this is a feed that lists only variants and needs no prefix.
    if above == "product_id" and variants == parents:
        return
    pairs = zip(variants, parents, strict=True)
    rows.columns["product_id"] = [VARIANT_PREFIX + v if v and p else v or p for v, p in pairs]
    rows.columns["parent_id"] = parents
    if rows["other_id"] == variants:
        del rows.columns["other_id"]


def _numbers_overlap(ids: list[str], parents: list[str]) -> bool:
    """Whether some number is both a variant's id and a different product's id. Returns False if
    parents and variants are rows of one table, numbered in one sequence.
    """
    pairs = list(zip(ids, parents, strict=True))
    tops = {own for own, parent in pairs if parent in ("", "0")}
    below = {own for own, parent in pairs if parent not in ("", "0", own)}
    is_tree = bool(tops) and tops.isdisjoint(below) and set(parents) <= {"", "0", *ids}
    return not is_tree and any(map(str.isdecimal, below.intersection(parents) | (below & tops)))


def _items(rows: CatalogRows) -> list[Item]:
    """One item for each row. Items share lists and dicts, so never change those in place."""
    known = rows.format
    names = list(map(clean_id, rows["title"])) if "title" in rows else rows["title"]
    titles = list(map(" ".join, map(str.split, names)))
    if known.html:
        titles = [cells.text_in(known, title) for title in titles]
    ids, aliases = _listing_names(rows, names, titles) if known.listings else _names(rows, names)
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
            rows.read(partial(cells.categories_in, known), "category", "other_category"),
            repeat(None),
            repeat(None),
            _published(rows),
            rows.checked_times(rows["added_at"]),
            repeat({}),
            titles,
            rows.read(partial(cells.brand_in, known), "brand", "attributes"),
            repeat(None),
            (status.allows_sale for status in rows.statuses("listed", rows.cells.status)),
            repeat({}),
        )
    )


def _published(rows: CatalogRows) -> list[bool | None]:
    """Whether each row is published. Any column can forbid the sale, and None means that no column
    says. A row is not published merely because it is not deleted.
    """
    published: list[bool | None] = [None] * len(rows)
    for role in rows.columns_of(*PUBLISHING):
        for row, status in enumerate(rows.statuses(role, rows.cells.status)):
            if status is not ProductStatus.UNSTATED and published[row] is not False:
                published[row] = status.allows_sale
    for role in rows.columns_of(*WITHDRAWING):
        for row, status in enumerate(rows.statuses(role, rows.cells.mark)):
            if status.allows_sale is False:
                published[row] = False
    if rows.columns_of(*AVAILABLE):
        for role in AVAILABLE:
            rows.checked_times(rows[role])  # Reports the dates that are not understood.
        current = rows.are_current(*(rows[role] for role in AVAILABLE))
        return [said if now else False for said, now in zip(published, current, strict=True)]
    return published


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
        # Order lines identify a product that has no SKU by its name, so keep the name as an alias.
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


def _rename_shared_skus(items: list[Item], rows: CatalogRows) -> None:
    """Renames, in place, variants of different products that share a SKU.

    The published variant keeps the SKU, or else the one whose parent has the smallest id.
    """
    owners: dict[str, tuple[bool, str]] = {}
    variants = [item for item in items if item.parent]
    for item in variants:
        claim = item.published is False, item.parent
        owners[item.id] = min(owners.get(item.id, claim), claim)
    for item in variants:
        if owners[item.id][1] != item.parent:
            item.id = item.id_under_parent
    parents = {item.parent for item in variants}
    own_parents = [
        item
        for item, own_id, parent in zip(items, rows["product_id"], rows["parent_id"], strict=True)
        if own_id == parent and parent in parents
    ]
    # Where products have no rows of their own, a row that is its own parent is just a variant.
    if rows.format.no_parent_rows or not parents <= {item.id for item in items}:
        for item in own_parents:
            item.parent, item.aliases = item.id, [*item.aliases, item.id]
            item.id = item.id_under_parent
    elif rows.format.is_plain and "variant_id" not in rows.inputs.catalog_columns:
        wanted = {item.parent for item in variants if item.published}
        if hiding := [i.id for i in own_parents if i.published is False and i.id in wanted]:
            rows.ask(
                rows.headers["parent_id"],
                f"{hiding[0]!r} is its own parent and is not published, but has a variant that is.",
                (),
                "that row is the whole product",
                Answer(
                    "that row is one variant",
                    "catalog_column",
                    f"variant_id={rows.headers['product_id']}",
                ),
                Answer("that row is the whole product", "catalog_column", "variant_id="),
            )


def _split_variants(items: list[Item], other_ids: list[str]) -> None:
    """Turns rows with one product id and different SKUs into variants, in place, so that a stock
    feed for one SKU does not change the whole product.
    """
    pairs = {(item.id, other) for item, other in zip(items, other_ids, strict=True) if other}
    variants = Counter(item_id for item_id, _ in pairs)
    for item, other in zip(items, other_ids, strict=True):
        if other and variants[item.id] > 1 and not item.parent:
            item.parent, item.id = item.id, f"{item.id}/{other}"


def _winning_row_ids(listed: list[Item], rows: CatalogRows) -> list[str]:
    """Each row's id, or blank if another row for the same id overrules it.

    Where rows disagree on publishing, the latest wins if they are dated versions of one record.
    Otherwise the unpublished row is taken for a draft copy, and the published row wins.
    """
    disputed = {i.id for i in listed if i.published is False}
    disputed &= {i.id for i in listed if i.published is not False}
    are_versions = rows.format.is_plain and "id" not in map(header_key, rows.unused)
    dates = [
        at if i.id in disputed else "" for i, at in zip(listed, rows["counted_at"], strict=True)
    ]
    times = rows.checked_times(dates) if are_versions else [None] * len(listed)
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
    """Merges rows that have the same id. Categories and aliases add up; later fields win."""
    items: dict[str, Item] = {}
    for item in listed:
        if (other := items.setdefault(item.id, item)) != item:
            lists = {
                name: list(dict.fromkeys([*getattr(other, name), *getattr(item, name)]))
                for name in ("categories", "aliases")
            }
            items[item.id] = replace(other, **item.stated | lists)
    return items


def _adopt_variants(items: dict[str, Item], rows: CatalogRows) -> None:
    for parent_id, cell in zip(rows["product_id"], rows["variants"], strict=True):
        if cell and (parent := items.get(parent_id)):
            skus = [sku for sku in cells.variants_in(cell) if sku != parent_id]
            for sku in filter(items.__contains__, skus):
                items[sku].parent = items[sku].parent or parent_id
            parent.aliases = [*parent.aliases, *(sku for sku in skus if sku not in items)]
