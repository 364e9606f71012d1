"""Headers that mean different things in different files. Their cells or neighbours tell which."""

from collections.abc import Mapping
from dataclasses import replace

from understudy_models.catalog.reading.cells import STOCK_WORDS, is_marked, may_be_quantity
from understudy_models.catalog.reading.formats import WORDS
from understudy_models.catalog.reading.rows import IDS, CatalogRows
from understudy_models.tables.formats import header_key

NAMING = IDS | {
    "title", "option1", "option2", "option3", "warehouse", "bin", "counted_at", "counted_time",
}  # fmt: skip
_KINDS = WORDS["simple_kinds"] | WORDS["composite_kinds"]


def settle_roles(rows: CatalogRows, chosen: Mapping[str, str], *, whole: bool) -> None:
    """What the user chose stands."""
    if "stock" not in chosen and not rows.format.warehouses_after:
        _drop_false_warehouses(rows)
    if "category" not in chosen and rows.header_of("category") == "producttype":
        _kind_or_category(rows)
    if "product_kind" in rows and "stock" in rows:
        composite = rows.read(lambda k: header_key(k) in WORDS["composite_kinds"], "product_kind")
        rows.columns["stock"] = [
            "" if c else n for c, n in zip(composite, rows["stock"], strict=True)
        ]
    if (
        "reserved" in rows.columns.keys() - chosen
        and rows.header_of("stock") not in WORDS["on_hand"]
    ):
        rows.recast("reserved", None)  # Other quantities may be net of it already.
    if "sold_out" in rows:
        _turn_round(rows)
    if "visible" in rows.columns.keys() - chosen and "in_stock" not in rows:
        _stock_or_publication(rows, whole)


def _said(rows: CatalogRows, role: str) -> set[str]:
    return set(map(header_key, set(rows[role]))) - {""}


def _kind_or_category(rows: CatalogRows) -> None:
    if "product_kind" in rows or ((said := _said(rows, "category")) and said <= _KINDS):
        rows.recast("category", "product_kind")


def _turn_round(rows: CatalogRows) -> None:
    if "in_stock" in rows:
        rows.recast("sold_out", None)
    else:
        rows.columns["sold_out"] = rows.read(lambda c: c and str(not is_marked(c)), "sold_out")
        _take_as_in_stock(rows, "sold_out")


def _stock_or_publication(rows: CatalogRows, whole: bool) -> None:
    """A status of "in stock" publishes nothing, and nor does a warehouse's 1 or "active"."""
    only_counts = rows.columns.keys() - NAMING <= {"stock", "reserved", "visible"}
    of_a_feed = "warehouse" in rows or ("stock" in rows and not whole)
    loose = only_counts and of_a_feed and rows.header_of("visible") == "status"
    said = _said(rows, "visible")
    if said and said <= STOCK_WORDS | (WORDS["stock_status"] if loose else set()):
        _take_as_in_stock(rows, "visible")


def _take_as_in_stock(rows: CatalogRows, role: str) -> None:
    rows.recast(role, "in_stock")
    rows.format = replace(rows.format, flag_needs_quantity=True)


def _drop_false_warehouses(rows: CatalogRows) -> None:
    """Headers such as `available_colors` and `warehouse_city` only look like a warehouse's."""
    roles = rows.warehouses
    real = [role for role in roles if any(map(may_be_quantity, filter(None, rows[role])))]
    if any(any(rows[role]) for role in roles if role not in real):
        for role in roles:
            if len(real) < 2 or role not in real:
                rows.recast(role, None)
