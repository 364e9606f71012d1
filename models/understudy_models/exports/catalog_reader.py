"""Reads a catalogue file, full or partial, into items."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from understudy_models.catalog import Catalog, CatalogFile, Item
from understudy_models.errors import UserError
from understudy_models.exports import dates
from understudy_models.exports.engine import duck_engine
from understudy_models.exports.file_tables import Table, open_tables
from understudy_models.exports.formats import WORDS, Format, Schema
from understudy_models.exports.ids import NULLS, ROUNDED, clean_id, safe_to_show
from understudy_models.exports.inputs import Inputs
from understudy_models.exports.read_summary import Account

Cells = dict[str, str]  # by role

_HINT = "Name the column with --catalog-column product_id=HEADER."
_IDS = ("product_id", "parent_id", "other_id", "served")
_OPTIONS = ("option1", "option2", "option3")


def current_catalog(inputs: Inputs, live: Catalog | None) -> Catalog | None:
    """The catalogue that a run over orders goes by."""
    if inputs.catalog is None:
        if inputs.serve_column and inputs.serve_column != (live and live.serve_column):
            raise UserError("--serve-column names a column of the catalogue: pass --catalog too")
        return live
    file = read_catalog(inputs, live)
    return live.refreshed(file) if live else Catalog.of(file)


def note_catalog(
    account: Account, inputs: Inputs, used: Catalog | None, live: Catalog | None
) -> None:
    if used is None:
        return
    account.served_ids = used.served_ids
    if inputs.catalog and used is live:
        account.catalog_note = (
            f"{inputs.catalog} was NOT used: `catalog update` has loaded all of "
            f"{used.source.files[0]} since it was last modified. To use it all the same, run "
            f"`understudy catalog update {inputs.catalog} --full`."
        )
    elif inputs.catalog:
        account.catalog = used.source


def read_catalog(inputs: Inputs, live: Catalog | None = None) -> CatalogFile:
    """The live catalogue's served column stays in force unless another is named."""
    assert inputs.catalog
    schema = Schema("catalog", ("product_id",), _HINT, inputs.catalog_columns)
    schema.check_roles("--catalog-column")
    if not inputs.catalog.is_file():
        raise UserError(f"the catalogue {inputs.catalog} is not a file")
    table, *more = open_tables([inputs.catalog], schema, inputs.encoding)
    if not Schema("orders", ("order_id", "ordered_at"), "").match(table.layout.header).lacking:
        raise UserError(f"{table.name} holds orders, not a catalogue")
    serve_column = inputs.serve_column or (live.serve_column if live else "")
    serving = Schema(schema.kind, schema.essential, "", {**schema.chosen, "served": serve_column})
    tables = [Table(t.sheet, t.header_line, serving.match(t.layout.header)) for t in (table, *more)]
    layout = tables[0].layout
    if inputs.serve_column and layout.lacking:
        raise UserError(f"--serve-column: {table.name} has no column named {serve_column!r}")

    items: dict[str, Item] = {}
    added: dict[str, tuple[str, str]] = {}
    for table in tables:
        no_id = ""
        for line, cells in _products(table):
            if no_id:  # Only the last row may lack one, being the totals.
                raise UserError(f"{no_id}: the product has no id")
            where = f"{table.name} line {line}"
            try:
                item = _item(cells, layout.format)
            except ValueError as error:
                raise UserError(f"{where}: {error}") from None
            if not item.id or _is_totals(cells):
                no_id = "" if item.id else where
                continue
            _add(items, item, live)
            date = clean_id(cells.get("added_at", ""))
            if date.lower() not in WORDS["missing"] and not date.startswith("0000-"):
                added[item.id] = date, where
    if not items:
        raise UserError(f"{table.name} holds no products")
    for product_id, moment in _moments(added, inputs).items():
        items[product_id].added_at = moment
    source = tables[0].source([str(inputs.catalog)])
    return CatalogFile(items, source, serve_column, inputs.catalog.stat().st_mtime)


def _is_totals(cells: Cells) -> bool:
    label, count = cells["product_id"], cells.get("stock")
    return label.lower() in WORDS["totals"] and {*cells.values()} <= {"", label, count}


def _add(items: dict[str, Item], item: Item, live: Catalog | None) -> None:
    """Of two products that share a SKU, the published one keeps it, else the one that has it."""
    other = items.get(item.id)
    if other and other.parent and item.parent and other.parent != item.parent:
        owner = live.items.get(item.id, other) if live else other
        item, items[other.id] = sorted(
            (item, other), key=lambda i: (i.published is not False, i.parent == owner.parent)
        )
        item.id = item.id_under_parent
    items[item.id] = items[item.id].combined(item) if item.id in items else item


def _products(table: Table) -> Iterator[tuple[int, Cells]]:
    layout = table.layout
    readers = {role: table.id_reader(role) for role in _IDS if role in layout.positions}
    first_rows: dict[str, Cells] = {}
    for line, row in table.rows():
        if not row:
            raise UserError(f"{table.name} line {line}: its cells do not line up with the header")
        cells = {role: row[at].strip() for role, at in layout.positions.items()}
        if row == layout.header or not any(cells.values()):
            continue
        for role, read in readers.items():
            cells[role] = read(cells[role])
        if layout.format.first_row_only:
            first = first_rows.setdefault(cells.get("parent_id") or cells["product_id"], cells)
            own_sku = cells["product_id"] not in ("", cells.get("parent_id"))
            if not (first is cells or own_sku or cells.get("option1") or cells.get("stock")):
                continue  # A further image.
            cells |= {r: cells[r] or first[r] for r in layout.format.first_row_only if r in cells}
        yield line, cells


def _item(cells: Cells, known: Format) -> Item:
    parent, other_id = cells.get("parent_id", ""), cells.get("other_id", "")
    # Where a product has no SKU, orders have this name in its place.
    options = " / ".join(filter(None, map(cells.get, _OPTIONS)))
    name = clean_id(cells.get("title", ""))
    name += f" - {options}" if name and options not in ("", "Default Title") else ""
    product_id = cells["product_id"] or other_id or (parent and f"{parent}/{options}".rstrip("/"))
    if "+" in product_id and re.match(ROUNDED, product_id):
        raise ValueError(f"a spreadsheet has rounded the id to {product_id}")
    in_stock = _flag(cells.get("in_stock", cells.get("stock", "")))
    oversold = None
    if cells.get("tracker") == "" or cells.get("oversell", "").lower() in ("continue", "true"):
        oversold = True
    elif cells.get("oversell") or ("in_stock" in cells and in_stock is False):
        oversold = False
    by_name = known.ordered_by_name or not cells["product_id"]
    shown = [_flag(cells.get(role, "")) for role in ("published", "visible")]
    if known.unpublished and cells.get("published") == known.unpublished:
        shown = [False]
    return Item(
        id=product_id,
        parent="" if parent in ("0", product_id) else parent,
        aliases=sorted({other_id, name if by_name else ""} - {"", product_id}),
        served=cells.get("served", ""),
        categories=[
            path
            for role in ("category", "other_category")
            for path in _categories(cells.get(role, ""), known.category_separator)
        ],
        in_stock=in_stock,
        oversold=oversold,
        published=None if shown == [None, None] else False not in shown,
    )


@lru_cache(maxsize=4096)
def _flag(cell: str) -> bool | None:
    """A yes, a no or a number in stock. Guessing here could put a sold-out product on a page."""
    word = "" if cell in NULLS else unicodedata.normalize("NFKC", cell).lower().removeprefix("'")
    if not word or word in WORDS["yes"] or word in WORDS["no"]:
        return word in WORDS["yes"] if word else None
    if number := re.fullmatch(r"[-+]?([0-9][0-9,.\s]*)(e[-+]?[0-9]+)?", word):
        return not word.startswith("-") and bool(re.search("[1-9]", number[1]))
    raise ValueError(
        f"{safe_to_show(cell)!r} is neither yes, no nor a number; if that is the wrong column, "
        "name the right one with --catalog-column stock=HEADER (or in_stock, published, visible)"
    )


@lru_cache(maxsize=65_536)
def _categories(cell: str, separator: str) -> list[str]:
    paths = [p.replace("\\,", ",") for p in re.split(separator, cell)] if separator else [cell]
    return [re.sub(r"\s*>\s*", " > ", clean_id(path)) for path in paths if clean_id(path)]


def _moments(added: dict[str, tuple[str, str]], inputs: Inputs) -> dict[str, int]:
    cells = list(dict.fromkeys(cell for cell, _ in added.values()))
    if not cells:
        return {}
    numeric = [(cell, 1) for cell in cells if re.match(dates.NUMERIC_DATE, cell)]
    order = inputs.date_order or (
        dates.shared_order({str(inputs.catalog): numeric}) if numeric else None
    )
    with duck_engine() as engine:
        engine.load("added", ["cell"], ([cell] for cell in cells))
        seconds = dates.Spelling(inputs.zone.key, order).seconds("cell", cells)
        moments = dict(engine.rows(f"SELECT cell, {seconds} FROM added"))
    for cell, where in added.values():
        if moments[cell] is None:
            raise UserError(f"{where}: {safe_to_show(cell)!r} is not understood as a date")
    return {product_id: moments[cell] for product_id, (cell, _) in added.items()}
