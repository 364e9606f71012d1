"""Reads a catalogue, whole or in part, or a stock feed."""

from collections.abc import Iterator

from understudy_models.catalog.items import CatalogFile
from understudy_models.catalog.reading.cells import price_in
from understudy_models.catalog.reading.products import products_in
from understudy_models.catalog.reading.roles import NAMING, settle_roles
from understudy_models.catalog.reading.rows import CatalogRows, read_rows
from understudy_models.catalog.reading.stock_counts import stock_in
from understudy_models.catalog.table import Catalog
from understudy_models.errors import UserError
from understudy_models.tables.ids import clean_id, safe_to_show
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.read_summary import ReadSummary

_PUBLISHING = {"published", "visible", "listed", "orderable", "variants"}
_CATEGORIES = {"category", "other_category"}
_WITHDRAWING = {"deleted", "withdrawn"}
_PRICES = {"price", "sale_price"}
_COUNTING = {"in_stock", "stock", "oversell", "tracker"}


def current_catalog(inputs: Inputs, live: Catalog | None) -> Catalog | None:
    """The catalogue that a run over orders goes by."""
    file = catalog_file(inputs, live)
    return Catalog.refreshed(file, live) if file else live


def catalog_file(inputs: Inputs, live: Catalog | None) -> CatalogFile | None:
    if inputs.catalog:
        return read_catalog(inputs, live.serve_column if live else "")
    if inputs.serve_column and inputs.serve_column != (live and live.serve_column):
        raise UserError("--serve-column names a column of the catalogue: pass --catalog too")
    return None


def note_catalog(
    summary: ReadSummary, inputs: Inputs, used: Catalog | None, live: Catalog | None
) -> None:
    if used is None:
        return
    summary.served_ids = used.served_ids
    if inputs.catalog and used is live:
        summary.catalog_note = (
            f"{inputs.shown(inputs.catalog)} says what it did when it was last loaded, so the live "
            "catalogue and stock stay as they are."
        )
    elif inputs.catalog:
        summary.catalog = used.source


def read_catalog(inputs: Inputs, live_serve_column: str = "", *, whole: bool = True) -> CatalogFile:
    """Unless it is to be the `whole` catalogue, it may be a log, or a feed with no rows."""
    serve_column = inputs.serve_column or live_serve_column
    rows = read_rows(inputs, serve_column)
    settle_roles(rows, inputs.catalog_columns, whole=whole)
    roles = rows.source.columns.keys()
    counts_stock = bool(rows.warehouses or roles & _COUNTING)
    describes = _describes_products(rows, counts_stock, whole)
    changes = describes or bool(roles & _PRICES) or not counts_stock
    if not (changes or whole):
        if "added_at" in roles and "counted_at" not in roles:
            rows.recast("added_at", "counted_at")  # When a log's row was added.
        for role in roles & (_CATEGORIES | _WITHDRAWING):
            rows.recast(role, None)

    items, row_ids = products_in(rows, inputs)
    if not items and (whole or changes):
        raise UserError(f"{rows.source.files[0]} holds no products")
    stock = stock_in(rows, row_ids, inputs, is_feed=not changes)
    return CatalogFile(
        items,
        stock.levels,
        stock.totals,
        rows.source,
        serve_column,
        describes_products=describes,
        changes_products=changes,
        may_be_a_feed=bool(rows.unused) and roles <= NAMING,
        notes=[*_notes(rows), *stock.notes],
    )


def _describes_products(rows: CatalogRows, counts_stock: bool, whole: bool) -> bool:
    """A feed, too, may give names and parents, and a warehouse its own categories."""
    roles = rows.columns.keys()
    may_be_a_feed = counts_stock and not whole
    by_warehouse = may_be_a_feed and (rows.warehouses or "warehouse" in roles)
    return bool(
        roles & _PUBLISHING
        or (roles & _CATEGORIES and not by_warehouse)
        or ("parent_id" in roles and not (may_be_a_feed or rows.format.handle_on_every_row))
        or ("title" in roles and (roles & _PRICES or not counts_stock))
    )


def _notes(rows: CatalogRows) -> Iterator[str]:
    if not (rows.warehouses or "in_stock" in rows or "stock" in rows):
        yield "no column says what is in stock (name one with --catalog-column stock=HEADER)"
    if unused := rows.unused:
        more = f" and {len(unused) - 12} more" if unused[12:] else ""
        yield f"columns not used: {', '.join(unused[:12])}{more}"
    if odd := sorted(p for p in set(rows["price"]) if clean_id(p).strip("0.,") and not price_in(p)):
        yield f"{len(odd):,} values are not prices, such as {safe_to_show(odd[0])!r}"
