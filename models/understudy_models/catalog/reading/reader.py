"""Reads a catalogue, whole or in part, or a stock feed."""

from collections.abc import Iterator
from dataclasses import replace

from understudy_models.catalog.items import CatalogFile
from understudy_models.catalog.reading.cells import ProductStatus
from understudy_models.catalog.reading.formats import (
    AVAILABLE,
    COUNTING,
    IDS,
    PUBLISHING,
    WITHDRAWING,
    WORDS,
)
from understudy_models.catalog.reading.mapping import read_rows
from understudy_models.catalog.reading.prices import price_in
from understudy_models.catalog.reading.products import products_in
from understudy_models.catalog.reading.rows import WAREHOUSE, CatalogRows
from understudy_models.catalog.reading.shapes import keep_products
from understudy_models.catalog.reading.stock_counts import stock_in
from understudy_models.catalog.table import Catalog
from understudy_models.errors import UserError
from understudy_models.tables.cells import is_marked
from understudy_models.tables.formats import header_key, role_of
from understudy_models.tables.ids import safe_to_show
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import Answer, OpenQuestions, Question, settle
from understudy_models.tables.read_summary import FilesRead, ReadSummary

_CATEGORIES = ("category", "other_category")
_PRICES = ("price", "sale_price")
_NAMING = IDS | {
    "title", "option1", "option2", "option3", "warehouse", "bin", "counted_at", "counted_time",
}  # fmt: skip
_OF_STOCK = {ProductStatus.IN_STOCK, ProductStatus.BACK_ORDER, ProductStatus.SOLD_OUT}


def catalog_questions(inputs: Inputs) -> list[Question]:
    """Returns the questions about the catalogue file that the user must answer before
    publishing.
    """
    try:
        return read_catalog(replace(inputs, assume=True)).questions if inputs.catalog else []
    except OpenQuestions as stopped:
        return stopped.questions


def current_catalog(inputs: Inputs, live: Catalog | None) -> Catalog | None:
    """The catalogue to match orders against: the given file if it is new, else the live one."""
    file = catalog_file(inputs, live)
    return Catalog.refreshed(file, live) if file else live


def catalog_file(inputs: Inputs, live: Catalog | None) -> CatalogFile | None:
    if inputs.catalog:
        return read_catalog(inputs, live.serve_column if live else "")
    if inputs.serve_column and inputs.serve_column != (live and live.serve_column):
        raise UserError("--serve-column names a column of the catalogue: pass --catalog too")
    return None


def note_catalog(
    summary: ReadSummary, file: CatalogFile | None, used: Catalog | None, live: Catalog | None
) -> None:
    summary.served_ids = used.served_ids if used else ""
    if file:
        summary.catalog, summary.catalog_note = file.source, "; ".join(file.notes)
        summary.questions = [*file.questions, *summary.questions]
    if file and used is live:
        summary.catalog_note = (
            f"{file.source.files[0]} says what it did when it was last loaded, so the live "
            "catalogue and stock stay as they are."
        )


def read_catalog(inputs: Inputs, live_serve_column: str = "", *, whole: bool = True) -> CatalogFile:
    """Reads `inputs.catalog`. With `whole=False` the file is an update rather than a full
    catalogue, so it may be a log of stock counts or have no rows.
    """
    serve_column = inputs.serve_column or live_serve_column
    rows = read_rows(inputs, serve_column, whole=whole)
    lines = len(rows) + len(rows.unreadable)
    keep_products(rows)
    _settle_shared_names(rows, whole)
    counts_stock = bool(rows.warehouses or rows.columns_of(*COUNTING, "oversell", "tracker"))
    describes = _describes_products(rows, counts_stock, whole)
    changes = describes or bool(rows.columns_of(*_PRICES)) or not counts_stock
    if not (changes or whole):
        if "added_at" in rows and "counted_at" not in rows:
            # In a log of stock counts, a row's creation date is the time of the count.
            rows.recast("added_at", "counted_at")
        for role in rows.columns_of(*_CATEGORIES, *WITHDRAWING):
            rows.recast(role, None)

    items, row_ids = products_in(rows)
    stock = stock_in(rows, row_ids, is_feed=not changes)
    if 100 * len(rows.unreadable) > inputs.max_unreadable * lines:
        raise UserError(
            f"{_unreadable_in_words(rows)}. That is more than --max-unreadable "
            f"({inputs.max_unreadable:g}%) of its {lines:,} rows."
        )
    if not items and (whole or changes):
        raise UserError(f"{rows.name} holds no products")
    settle(rows.questions, assume=inputs.assume)
    return CatalogFile(
        items,
        stock.levels,
        stock.totals,
        _source(rows),
        serve_column,
        describes_products=describes,
        changes_products=changes,
        may_be_a_feed=bool(rows.unused) and rows.columns.keys() <= _NAMING,
        notes=list(_notes(rows)),
        questions=rows.questions,
    )


def _settle_shared_names(rows: CatalogRows, whole: bool) -> None:
    """Decides the role of headers with two meanings, such as `product_type` and `status`.

    A role that the settings give is never changed.
    """
    chosen = rows.inputs.catalog_columns
    if "category" not in chosen and rows.header_of("category") == "producttype":
        kinds = set(map(header_key, set(rows["category"]))) - {""}
        if "product_kind" in rows or (kinds and kinds <= WORDS["kinds"] | WORDS["composite_kinds"]):
            rows.recast("category", "product_kind")
    if "product_kind" in rows and "stock" in rows:  # A bundle has no quantity of its own.
        rows.columns["stock"] = rows.read(
            lambda kind, stock: "" if header_key(kind) in WORDS["composite_kinds"] else stock,
            "product_kind",
            "stock",
        )
    if "reserved" in rows.columns.keys() - chosen:
        _settle_reserved(rows)
    if "sold_out" in rows:
        rows.format = replace(rows.format, flag_needs_quantity="in_stock" not in rows)
    # A status column is about stock, not publishing, if it holds only words such as "in stock", or
    # if the file is a stock feed.
    if (
        rows.columns_of("visible") == ["visible"]
        and "visible" not in chosen
        and "in_stock" not in rows
    ):
        only_counts = rows.columns.keys() - _NAMING <= {"stock", "reserved", "visible"}
        of_a_feed = "warehouse" in rows or ("stock" in rows and not whole)
        said = {rows.cells.word("", cell) for cell in set(rows["visible"]) if cell}
        is_feeds_status = only_counts and of_a_feed and rows.header_of("visible") == "status"
        if said and (said <= _OF_STOCK or is_feeds_status):
            rows.recast("visible", "in_stock")
            rows.format = replace(rows.format, flag_needs_quantity=True)


def _settle_reserved(rows: CatalogRows) -> None:
    """Decides whether reserved units are subtracted from the stock column. They are for "on hand"
    stock, but not for "available" stock. For any other header, the user may be asked.
    """
    stock, header = rows.header_of("stock"), rows.headers["reserved"]
    if stock in WORDS["on_hand"]:
        return
    pairs = set(zip(rows["stock"], rows["reserved"], strict=True))
    counts = [[rows.cells.quantity(cell) or 0 for cell in pair] for pair in pairs]
    if stock not in WORDS["available"] and any(0 < n <= held for n, held in counts):
        rows.ask(
            header,
            f"must {header!r} be subtracted from {rows.headers['stock']!r}?",
            rows["reserved"],
            "it has been already",
            Answer("it must", "catalog_column", f"reserved={header}"),
            Answer("it has been already", "catalog_ignore", header),
        )
    rows.recast("reserved", None)


def _describes_products(rows: CatalogRows, counts_stock: bool, whole: bool) -> bool:
    """Whether the file is a catalogue rather than a stock feed. Titles, parents or categories alone
    do not prove that, since stock feeds can have them too.
    """
    may_be_a_feed = counts_stock and not whole
    by_warehouse = may_be_a_feed and (rows.warehouses or "warehouse" in rows)
    return bool(
        rows.columns_of(*PUBLISHING, *AVAILABLE, "listed", "variants")
        or (rows.columns_of(*_CATEGORIES) and not by_warehouse)
        or ("parent_id" in rows and not (may_be_a_feed or rows.format.handle_on_every_row))
        or ("title" in rows and (rows.columns_of(*_PRICES) or not counts_stock))
    )


def _source(rows: CatalogRows) -> FilesRead:
    """The summary of the file, with its columns written as --catalog-column takes them."""
    columns: dict[str, str] = {}
    for key, header in rows.headers.items():
        role = "stock" if key.startswith(WAREHOUSE) else role_of(key)
        columns[role] = f"{columns[role]}+{header}" if role in columns else header
    return FilesRead([rows.name], rows.format.name + rows.encoding_note, columns, rows.unused)


def _unreadable_in_words(rows: CatalogRows) -> str:
    first = sorted(rows.unreadable.items())[:5]
    lines = "; ".join(f"{sheet} {line}: {reason}" for (sheet, line), reason in first)
    return f"{len(rows.unreadable):,} unreadable: {lines}"


def _notes(rows: CatalogRows) -> Iterator[str]:
    if not (rows.warehouses or rows.columns_of(*COUNTING)):
        yield "no column says what is in stock (name one with --catalog-column stock=HEADER)"
    if unused := rows.unused:
        more = f" and {len(unused) - 12} more" if unused[12:] else ""
        yield f"columns not used: {', '.join(unused[:12])}{more}"
    if odd := sorted(p for p in set(rows["price"]) if is_marked(p) and not price_in(rows, p)):
        yield f"{len(odd):,} values are not prices, such as {safe_to_show(odd[0])!r}"
    if rows.unreadable:
        yield _unreadable_in_words(rows)
