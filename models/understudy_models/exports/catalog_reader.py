"""Reads a catalogue, whole or in part, or a stock feed."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from understudy_models.catalog import Catalog
from understudy_models.catalog_items import CatalogFile, Item
from understudy_models.errors import UserError
from understudy_models.exports import dates
from understudy_models.exports.catalog_cells import (
    Cells,
    Count,
    count_of,
    item_of,
    price_in,
    variants_in,
)
from understudy_models.exports.catalog_rows import Rows, read_rows
from understudy_models.exports.formats import WORDS
from understudy_models.exports.ids import clean_id, safe_to_show
from understudy_models.exports.inputs import DAY, Inputs
from understudy_models.exports.read_summary import ReadSummary
from understudy_models.stock import TOTAL, Level

_DESCRIBING = {
    "category", "other_category", "published", "visible", "listed", "orderable", "variants",
}  # fmt: skip
_CHANGING = {"price", "sale_price"}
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
    """Unless it is to be the `whole` catalogue, a feed may have no rows: nothing has changed."""
    serve_column = inputs.serve_column or live_serve_column
    rows = read_rows(inputs, serve_column)
    roles = rows.source.columns.keys()
    counts_stock = bool(rows.warehouses or roles & _COUNTING)
    describes = bool(
        roles & _DESCRIBING
        or ("parent_id" in roles and not rows.format.handle_on_every_row)
        or ("title" in roles and (roles & _CHANGING or not counts_stock))
    )
    changes = describes or bool(roles & _CHANGING) or not counts_stock
    if not changes and "added_at" in roles and "counted_at" not in roles:  # A log's rows.
        rows.source.columns["counted_at"] = rows.source.columns.pop("added_at")
        for cells in rows.cells:
            cells["counted_at"] = cells.pop("added_at")

    read = list(_read(rows, inputs))
    if not read and (whole or changes):
        raise UserError(f"{rows.source.files[0]} holds no products")
    _tell_apart([item for item, _ in read])
    items: dict[str, Item] = {}
    counts: dict[str, list[Count]] = defaultdict(list)
    for item, count in read:
        if (other := items.get(item.id)) is None or (item.published and other.published is False):
            items[item.id] = item
            counts.pop(item.id, None)
        elif other.published and item.published is False:
            continue  # A draft copy.
        else:
            categories = list(dict.fromkeys([*other.categories, *item.categories]))
            items[item.id] = replace(other.updated(item), categories=categories)
        if count.quantities or count.oversold is not None:
            counts[item.id].append(count)
    if "variants" in roles:
        _adopt_variants(items, rows)
    levels, quantities = _levels(counts, inputs, rows, all_times=not changes)
    notes = list(_notes(rows, counts))
    return CatalogFile(
        items, levels, quantities, rows.source, serve_column, describes, changes, notes
    )


def _read(rows: Rows, inputs: Inputs) -> Iterator[tuple[Item, Count]]:
    added = _times(rows, inputs, "added_at")
    sale_times = _sale_times(rows, inputs)
    # A store view's row holds only what differs there, such as a translated name.
    defaults = {cells["product_id"] for cells in rows.cells if cells.get("store_view") == ""}
    for row, cells in enumerate(rows.cells):
        if _is_footer(cells) or (cells.get("store_view") and cells["product_id"] in defaults):
            continue
        try:
            item, count = item_of(cells, rows.format), count_of(cells, rows.format, rows.warehouses)
        except ValueError as error:
            raise UserError(f"{rows.where(row)}: {error}") from None
        if not item.id:
            if row + 1 < len(rows.cells):  # The last row may lack one, being the totals.
                raise UserError(f"{rows.where(row)}: the product has no id")
            continue
        item.added_at = added.get(cells.get("added_at", ""))
        if "sale_price" in cells and (sale_price := price_in(cells["sale_price"])):
            start, end = (sale_times.get(cell, default) for cell, default in _sale_period(cells))
            if start is not None and end is not None and start <= time.time() < end + DAY:
                item.price = min(sale_price, item.price or sale_price)
        yield item, count


def _is_footer(cells: Cells) -> bool:
    """Totals, or a line of dashes or the like."""
    label = cells["product_id"]
    if label.lower() in WORDS["totals"]:
        return not any(re.search(r"[^\W\d]", cell) for cell in {*cells.values()} - {label})
    return bool(label) and not re.search(r"\w", label) and {*cells.values()} <= {"", label}


def _tell_apart(items: list[Item]) -> None:
    """In place. Of products that share a SKU, the published one keeps it, else the first by id."""
    owners: dict[str, tuple[bool, str]] = {}
    variants = [item for item in items if item.parent]
    for item in variants:
        claim = item.published is False, item.parent
        owners[item.id] = min(owners.get(item.id, claim), claim)
    for item in variants:
        if owners[item.id][1] != item.parent:
            item.id = item.id_under_parent


def _adopt_variants(items: dict[str, Item], rows: Rows) -> None:
    for cells in rows.cells:
        for sku in variants_in(cells["variants"]):
            if not (parent := items.get(cells["product_id"])) or sku == parent.id:
                continue
            if sku in items:
                items[sku].parent = items[sku].parent or parent.id
            else:
                parent.aliases.append(sku)


def _levels(
    counts: Mapping[str, list[Count]], inputs: Inputs, rows: Rows, *, all_times: bool
) -> tuple[dict[str, Level], dict[str, float]]:
    """Of dated rows for one item and warehouse, the latest counts. Undated ones add up."""
    times: dict[str, int] = {}
    if "counted_at" in rows.source.columns:
        if any(map(_disagree, counts.values())):
            times = _times(rows, inputs, "counted_at")
        elif all_times or any(map(_repeats, counts.values())):  # They can do without.
            with suppress(UserError):
                times = _times(rows, inputs, "counted_at")
    levels, totals, soon = {}, {}, time.time() + DAY
    for item_id, stated in counts.items():
        quantities: dict[str, float] = {}
        dated, oversold = {}, None
        for count in sorted(stated, key=lambda c: times.get(c.when, 0)) if times else stated:
            at = times.get(count.when)
            for place, n in count.quantities.items():
                quantities[place] = n if at else n + quantities.get(place, 0)
                if at and at < soon:
                    dated[place] = at
            if count.oversold is not None:
                oversold = count.oversold or (bool(oversold) and not at)
        in_stock = None
        if quantities:
            totals[item_id] = total = sum(quantities.values())
            in_stock = total > 0
        warehouses = {} if TOTAL in quantities else quantities
        levels[item_id] = Level(in_stock, oversold, warehouses, dated)
    return levels, totals


def _repeats(counts: list[Count]) -> bool:
    if len(counts) == 1:
        return False
    places = [place for count in counts for place in count.quantities]
    return len(set(places)) < len(places)


def _disagree(counts: list[Count]) -> bool:
    return _repeats(counts) and len({n > 0 for c in counts for n in c.quantities.values()}) > 1


def _times(rows: Rows, inputs: Inputs, role: str) -> dict[str, int]:
    """By cell."""
    if role not in rows.source.columns:
        return {}
    first_rows = {cells[role]: row for row, cells in reversed(list(enumerate(rows.cells)))}
    cleaned = {cell: clean_id(cell) for cell in first_rows if _is_date(cell)}
    times, read = {}, dates.read_times(cleaned.values(), inputs, rows.source.files[0])
    for cell in sorted(cleaned, key=first_rows.__getitem__):
        if (moment := read[cleaned[cell]]) is None:
            where = rows.where(first_rows[cell])
            raise UserError(f"{where}: {safe_to_show(cell)!r} is not understood as a date")
        times[cell] = moment
    return times


def _is_date(cell: str) -> bool:
    return clean_id(cell).lower() not in WORDS["missing"] and not cell.startswith("0000-")


def _sale_period(cells: Cells) -> list[tuple[str, float]]:
    """Its start and its end, each with what it means to have none."""
    start, _, end = cells.get("sale_period", "").partition("/")
    return [(cells.get("sale_from", start), 0), (cells.get("sale_until", end), float("inf"))]


def _sale_times(rows: Rows, inputs: Inputs) -> Mapping[str, float | None]:
    """None where a date is unclear: the regular price then stands."""
    offers = (cells for cells in rows.cells if cells.get("sale_price"))
    stated = {cell for cells in offers for cell, _ in _sale_period(cells) if _is_date(cell)}
    try:
        return dates.read_times(stated, inputs, rows.source.files[0])
    except UserError:
        return dict.fromkeys(stated)


def _notes(rows: Rows, counts: Mapping[str, list[Count]]) -> Iterator[str]:
    if not (rows.warehouses or rows.source.columns.keys() & {"in_stock", "stock"}):
        yield "no column says what is in stock (name one with --catalog-column stock=HEADER)"
    if rows.unused:
        more = f" and {len(rows.unused) - 12} more" if rows.unused[12:] else ""
        yield f"columns not used: {', '.join(rows.unused[:12])}{more}"
    prices = {cells.get("price", "") for cells in rows.cells}
    if odd := sorted(p for p in prices if clean_id(p).strip("0.,") and not price_in(p)):
        yield f"{len(odd):,} values are not prices, such as {safe_to_show(odd[0])!r}"
    if "counted_at" not in rows.source.columns and (n := sum(map(_repeats, counts.values()))):
        yield (
            f"{n:,} ids have several rows, which were added up; if the file is a log, name its "
            "time with --catalog-column counted_at=HEADER"
        )
