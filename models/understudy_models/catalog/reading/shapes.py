"""Normalizes each platform's catalogue export to one row for each product or variant."""

import re
from itertools import accumulate, compress

from understudy_models.catalog.reading.formats import IDS, WORDS
from understudy_models.catalog.reading.rows import CatalogRows
from understudy_models.errors import UserError
from understudy_models.tables import formats
from understudy_models.tables.formats import header_key
from understudy_models.tables.ids import ROUNDED, id_reader, is_binary

_TOTALS = formats.WORDS["totals"]
_FOOTER = re.compile("|".join([*map(re.escape, _TOTALS), r"\W+"]), re.IGNORECASE)


def keep_products(rows: CatalogRows) -> None:
    """Reduces `rows`, in place, to one row for each product or variant."""
    if rows.unreadable and not rows.format.is_plain and rows.columns_of("parent_id", "row_kind"):
        (sheet, line), reason = next(iter(rows.unreadable.items()))
        raise UserError(f"{sheet} {line}: {reason}, and its variants may depend on that row")
    rows.keep(map(any, zip(*rows.columns.values(), strict=True)))
    if "row_kind" in rows:
        rows.keep(header_key(kind) not in WORDS["other_rows"] for kind in rows["row_kind"])
    labels = [own or up for own, up in zip(rows["product_id"], rows["parent_id"], strict=True)]
    labelled = compress(range(len(rows)), map(_FOOTER.fullmatch, labels))
    if footers := {row for row in labelled if _is_footer(rows, row, labels[row])}:
        rows.keep(row not in footers for row in range(len(rows)))
    if "variant_sku" in rows and "row_kind" in rows:
        _attach_variant_rows(rows)
    if rows.format.variants_follow:
        parents = accumulate(rows["parent_id"], lambda above, own: own or above, initial="")
        rows.columns["parent_id"] = list(parents)[1:]
    if rows.format.first_row_only:
        _fill_later_rows(rows)
    # Magento adds a row for each store view, which only overrides fields such as a translated name.
    # Keep just the product's default row.
    if "store_view" in rows:
        views = list(zip(rows["product_id"], rows["store_view"], strict=True))
        defaults = {product_id for product_id, view in views if not view}
        rows.keep(not view or product_id not in defaults for product_id, view in views)
    _clean_ids(rows)


def _is_footer(rows: CatalogRows, row: int, label: str) -> bool:
    """Whether the row is a totals row or a separator, such as a line of dashes."""
    rest = {column[row] for column in rows.columns.values()} - {"", label}
    if label.lower() in _TOTALS:
        return not any(re.search(r"[^\W\d]", cell) for cell in rest)
    return not rest


def _attach_variant_rows(rows: CatalogRows) -> None:
    """Links BigCommerce's variant rows to the product row above, and to its stock tracking."""
    roles = "product_id", "other_id", "parent_id", "tracker", "stock"
    ids, others, parents, trackers, stocks = (list(rows[role]) for role in roles)
    parent = tracker = ""
    for row, (kind, sku) in enumerate(zip(rows["row_kind"], rows["variant_sku"], strict=True)):
        if header_key(kind) == "product":
            parent, tracker = ids[row] or others[row], trackers[row]
        else:  # Variants' numbers overlap products' numbers, so a variant goes by its SKU.
            ids[row], others[row], parents[row], trackers[row] = sku, "", parent, tracker
            if header_key(tracker) in WORDS["tracked_by_product"]:
                stocks[row] = ""
    changed = zip(roles, (ids, others, parents, trackers, stocks), strict=True)
    rows.columns |= {r: cells for r, cells in changed if r in rows or r == "parent_id"}
    del rows.columns["row_kind"]


def _fill_later_rows(rows: CatalogRows) -> None:
    """Fills blank cells from the product's first row, and drops rows that only add an image."""
    first_rows: dict[str, int] = {}
    firsts, wanted = [], []
    cells = (rows[role] for role in ("product_id", "parent_id", "option1", "stock"))
    for row, (own_id, parent, option, stock) in enumerate(zip(*cells, strict=True)):
        firsts.append(first := first_rows.setdefault(parent or own_id, row))
        wanted.append(first == row or own_id not in ("", parent) or option or stock)
    for role in rows.columns_of(*rows.format.first_row_only):
        column = rows[role]
        rows.columns[role] = [cell or column[n] for cell, n in zip(column, firsts, strict=True)]
    rows.keep(wanted)


def _clean_ids(rows: CatalogRows) -> None:
    for role in rows.columns.keys() & IDS:
        rows.columns[role] = list(map(id_reader(rows[role]), rows[role]))
    for role in rows.columns.keys() & IDS - {"other_id", "variant_sku"}:
        if any("\\" in cell and is_binary(cell) for cell in rows[role]):
            raise UserError(
                f"{rows.name}: the {role} is binary. Spell it as the storefront does, with "
                "--catalog-query and a function such as BIN_TO_UUID or HEX."
            )
        if rounded := {cell for cell in rows[role] if "+" in cell and re.match(ROUNDED, cell)}:
            rows.report(rows[role], rounded, "a spreadsheet has rounded the id to {}")
            rows.keep(cell not in rounded for cell in rows[role])
