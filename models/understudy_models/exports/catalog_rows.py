"""Opens a catalogue or stock feed, and gives the cells of each row by role."""

from collections.abc import Iterator
from dataclasses import dataclass

from understudy_models.errors import UserError
from understudy_models.exports.catalog_cells import STOCK_WORDS, WAREHOUSE, Cells
from understudy_models.exports.catalog_formats import (
    FORMATS,
    CatalogFormat,
    positions_in,
    warehouse_columns,
)
from understudy_models.exports.catalog_xml import is_xml, xml_sheet
from understudy_models.exports.file_tables import Table, open_tables
from understudy_models.exports.formats import Schema, header_key
from understudy_models.exports.ids import id_reader
from understudy_models.exports.inputs import Inputs
from understudy_models.exports.order_formats import holds_orders
from understudy_models.exports.read_summary import FilesRead

_HINT = "Name the column with --catalog-column product_id=HEADER."
_IDS = ("product_id", "parent_id", "other_id", "served")


@dataclass(frozen=True)
class Rows:
    format: CatalogFormat
    source: FilesRead
    unused: list[str]  # Headers.
    warehouses: list[str]  # Those that have a column of their own.
    cells: list[Cells]
    places: list[tuple[str, int]]  # Of each row.

    def where(self, row: int) -> str:
        return "{} {}".format(*self.places[row])


def read_rows(inputs: Inputs, serve_column: str) -> Rows:
    assert inputs.catalog
    name, chosen = inputs.shown(inputs.catalog), dict(inputs.catalog_columns)
    several = chosen.pop("stock").split("+") if "+" in chosen.get("stock", "") else []
    tables = _tables(inputs, Schema(FORMATS, ("product_id",), _HINT, chosen))
    serving = Schema(FORMATS, (), "", chosen | {"served": serve_column})
    cells: list[Cells] = []
    places: list[tuple[str, int]] = []
    for table in tables:
        layout = serving.match(table.layout.header)
        if inputs.serve_column and layout.lacking:
            raise UserError(f"--serve-column: {name} has no column named {serve_column!r}")
        positions, warehouses = positions_in(layout, chosen), warehouse_columns(layout, several)
        if len(warehouses) < len(several):
            raise UserError(f"--catalog-column: {name} lacks one of {', '.join(several)}")
        if warehouses:
            positions.pop("stock", None)
            positions = {
                role: at for role, at in positions.items() if at not in warehouses.values()
            }
            positions |= {WAREHOUSE + warehouse: at for warehouse, at in warehouses.items()}
        place = table.name.replace(str(inputs.catalog), name)
        place += " item" if table.sheet.kind == "xml" else " line"
        for line, row in _product_rows(table, positions, place):
            cells.append(row)
            places.append((place, line))
    _read_values(cells, positions, layout.format)
    names = {role: layout.header[at].strip() for role, at in positions.items()}
    unused = [header for header in map(str.strip, layout.header) if header not in names.values()]
    source = FilesRead([name], tables[0].source([]).format, names)
    return Rows(layout.format, source, list(filter(None, unused)), list(warehouses), cells, places)


def _tables(inputs: Inputs, schema: Schema[CatalogFormat]) -> list[Table[CatalogFormat]]:
    assert inputs.catalog
    schema.check_roles("--catalog-column")
    name = inputs.shown(inputs.catalog)
    if not inputs.catalog.is_file():
        raise UserError(f"the catalogue {name} is not a file")
    if is_xml(inputs.catalog):
        sheet = xml_sheet(inputs.catalog)
        layout = schema.match(next(sheet.rows())[1])
        if layout.lacking:
            raise UserError(f"{name} has no element {' and none '.join(layout.lacking)}. {_HINT}")
        return [Table(sheet, 0, layout)]
    tables = open_tables([inputs.catalog], schema, inputs.encoding)
    if holds_orders(tables[0].layout.header):
        raise UserError(f"{name} holds orders, not a catalogue")
    return tables


def _product_rows(
    table: Table[CatalogFormat], positions: dict[str, int], place: str
) -> Iterator[tuple[int, Cells]]:
    header, inherited = table.layout.header, table.layout.format.first_row_only
    first_rows: dict[str, Cells] = {}
    for line, row in table.rows():
        if not row:
            raise UserError(f"{place} {line}: its cells do not line up with the header")
        cells = {role: row[at].strip() for role, at in positions.items()}
        if row == header or not any(cells.values()) or cells.get("row_kind", "").lower() == "media":
            continue
        if inherited:
            first = first_rows.setdefault(cells.get("parent_id") or cells["product_id"], cells)
            own_sku = cells["product_id"] not in ("", cells.get("parent_id"))
            if not (first is cells or own_sku or cells.get("option1") or cells.get("stock")):
                continue  # A further image.
            cells |= {role: cells[role] or first[role] for role in inherited if role in cells}
        yield line, cells


def _read_values(rows: list[Cells], positions: dict[str, int], known: CatalogFormat) -> None:
    """In place: cleans ids, and puts plain words for the format's own."""
    cleaned: dict[int, list[str]] = {}  # By column, since one may play several roles.
    for role in positions.keys() & _IDS:
        if (at := positions[role]) not in cleaned:
            column = [cells[role] for cells in rows]
            cleaned[at] = list(map(id_reader(column), column))
        for cells, cell in zip(rows, cleaned[at], strict=True):
            cells[role] = cell
    for role in positions.keys() & known.values.keys():
        meanings = known.values[role]
        for cells in rows:
            cells[role] = meanings.get(cells[role].lower().removesuffix(".0"), cells[role])
    if "visible" in positions and "in_stock" not in positions:
        said = {header_key(cell) for cell in {cells["visible"] for cells in rows}} - {""}
        if said and said <= STOCK_WORDS:  # A status of "in stock" publishes nothing.
            positions["in_stock"] = positions.pop("visible")
            for cells in rows:
                cells["in_stock"] = cells.pop("visible")
