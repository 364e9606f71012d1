"""Opens a catalogue or stock feed, and gives its products' cells, a column for each role."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, compress, repeat
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

from understudy_models.catalog.reading.formats import (
    FORMATS,
    CatalogFormat,
    positions_in,
    warehouse_columns,
)
from understudy_models.catalog.reading.merchant_xml import is_xml, xml_sheet
from understudy_models.errors import UserError
from understudy_models.orders.formats import holds_orders
from understudy_models.tables.file_tables import Table, open_tables
from understudy_models.tables.formats import WORDS, Schema, header_key
from understudy_models.tables.ids import id_reader
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.read_summary import FilesRead

T = TypeVar("T")

WAREHOUSE = "stock in "  # With a warehouse's name, the role of its own column.
IDS = {"product_id", "parent_id", "other_id", "served"}
_HINT = "Name the column with --catalog-column product_id=HEADER."
_INCIDENTAL = (
    "title", "brand", "price", "sale_price", "sale_from", "sale_until", "warehouse", "counted_at",
    "counted_time", "oversell", "listed", "reserved", "bin", "deleted", "withdrawn", "product_kind",
)  # fmt: skip
_FOOTER = re.compile("|".join([*map(re.escape, WORDS["totals"]), r"\W+"]), re.IGNORECASE)
# Beside 9,50 a point stands between thousands: 1.299 is not a little over one.
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]{1,2}[^0-9]*$")
_THOUSANDS_POINT = re.compile(r"(?<=[0-9])[.](?=[0-9]{3}(?![0-9]))")


@dataclass
class CatalogRows:
    format: CatalogFormat
    source: FilesRead  # Its `columns` are the headers of these.
    header: list[str]
    columns: dict[str, list[str]]  # By role.
    sheets: list[str]  # Of each row, as are its lines.
    lines: list[int]

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> list[str]:
        """Blank if the file has no such column."""
        return self.columns.get(role) or [""] * len(self)

    @property
    def warehouses(self) -> list[str]:
        """The roles of those that have a column of their own."""
        return [role for role in self.columns if role.startswith(WAREHOUSE)]

    @property
    def unused(self) -> list[str]:
        return [name for name in self.header if name and name not in self.source.columns.values()]

    def header_of(self, role: str) -> str:
        """As a `header_key`; blank if the file has no such column."""
        return header_key(self.source.columns.get(role, ""))

    def where(self, row: int) -> str:
        return f"{self.sheets[row]} {self.lines[row]}"

    def read(self, meaning: Callable[..., T], *roles: str) -> list[T]:
        """For each row, from its cells. Rows that say the same share the result."""
        found: list[T] = []
        try:
            found.extend(map(cache(meaning), *(self[role] for role in roles)))
        except ValueError as error:
            raise UserError(f"{self.where(len(found))}: {error}") from None
        return found

    def keep(self, wanted: Iterable[object]) -> None:
        if not all(mask := list(wanted)):
            self.columns = {role: list(compress(c, mask)) for role, c in self.columns.items()}
            self.sheets = list(compress(self.sheets, mask))
            self.lines = list(compress(self.lines, mask))

    def recast(self, role: str, as_role: str | None) -> None:
        column, header = self.columns.pop(role), self.source.columns.pop(role)
        if as_role:
            self.columns[as_role], self.source.columns[as_role] = column, header


def read_rows(inputs: Inputs, serve_column: str) -> CatalogRows:
    assert inputs.catalog
    name, chosen = inputs.shown(inputs.catalog), dict(inputs.catalog_columns)
    several = chosen.pop("stock").split("+") if "+" in chosen.get("stock", "") else []
    tables = _tables(inputs, Schema(FORMATS, ("product_id",), _HINT, chosen, _INCIDENTAL))
    serving = Schema(FORMATS, (), "", chosen | {"served": serve_column})
    rows = CatalogRows(
        FORMATS[-1], FilesRead([name], tables[0].source([]).format, {}), [], {}, [], []
    )
    for table in tables:
        layout = serving.match(table.layout.header)
        if inputs.serve_column and layout.lacking:
            raise UserError(f"--serve-column: {name} has no column named {serve_column!r}")
        positions, warehouses = positions_in(layout), warehouse_columns(layout, several)
        if len(warehouses) < len(several):
            raise UserError(f"--catalog-column: {name} lacks one of {', '.join(several)}")
        if warehouses:
            positions.pop("stock", None)
            positions = {r: at for r, at in positions.items() if at not in warehouses.values()}
            positions |= {WAREHOUSE + warehouse: at for warehouse, at in warehouses.items()}
        rows.format, rows.header = layout.format, list(map(str.strip, layout.header))
        rows.source.columns.update({role: rows.header[at] for role, at in positions.items()})
        place = table.name.replace(str(inputs.catalog), name)
        _add(rows, table, positions, place + (" item" if table.sheet.kind == "xml" else " line"))
    _keep_products(rows)
    _put_in_plain_words(rows)
    return rows


def _tables(inputs: Inputs, schema: Schema[CatalogFormat]) -> list[Table[CatalogFormat]]:
    assert inputs.catalog
    schema.check_roles("--catalog-column")
    name, path = inputs.shown(inputs.catalog), Path(inputs.catalog)
    if not path.is_file():
        raise UserError(f"the catalogue {name} is not a file")
    if is_xml(path):
        sheet = xml_sheet(path)
        layout = schema.match(next(sheet.rows())[1])
        if layout.lacking:
            raise UserError(f"{name} has no element {' and none '.join(layout.lacking)}. {_HINT}")
        return [Table(sheet, 0, layout)]
    tables = open_tables([path], schema, inputs.encoding)
    if holds_orders(tables[0].layout.header):
        raise UserError(f"{name} holds orders, not a catalogue")
    return tables


def _add(
    rows: CatalogRows, table: Table[CatalogFormat], positions: dict[str, int], place: str
) -> None:
    header, earlier = table.layout.header, len(rows)
    wanted = list(set(positions.values()))
    pick = itemgetter(*wanted, 0)  # Never just one, so that it gives tuples.
    picked: list[Sequence[str]] = []
    for line, row in table.rows():
        if not row:
            raise UserError(f"{place} {line}: its cells do not line up with the header")
        if row != header:
            picked.append(pick(row))
            rows.lines.append(line)
    rows.sheets += repeat(place, len(picked))
    for role, at in positions.items():
        cells = map(itemgetter(wanted.index(at)), picked)
        rows.columns.setdefault(role, [""] * earlier).extend(map(str.strip, cells))
    for column in rows.columns.values():  # A workbook's sheets may name different warehouses.
        column += [""] * (len(rows) - len(column))


def _keep_products(rows: CatalogRows) -> None:
    rows.keep(map(any, zip(*rows.columns.values(), strict=True)))
    if "row_kind" in rows:
        rows.keep(kind.lower() != "media" for kind in rows["row_kind"])
    labels = [
        own or parent for own, parent in zip(rows["product_id"], rows["parent_id"], strict=True)
    ]
    labelled = compress(range(len(rows)), map(_FOOTER.fullmatch, labels))
    if footers := {row for row in labelled if _is_footer(rows, row, labels[row])}:
        rows.keep(row not in footers for row in range(len(rows)))
    if rows.format.variants_follow:
        parents = accumulate(rows["parent_id"], lambda above, own: own or above, initial="")
        rows.columns["parent_id"] = list(parents)[1:]
    if rows.format.first_row_only:
        _fill_later_rows(rows)
    if "store_view" in rows:  # Such a row holds only what differs there, as a translated name.
        views = list(zip(rows["product_id"], rows["store_view"], strict=True))
        defaults = {product_id for product_id, view in views if not view}
        rows.keep(not view or product_id not in defaults for product_id, view in views)


def _is_footer(rows: CatalogRows, row: int, label: str) -> bool:
    """Totals, or a line of dashes or the like."""
    rest = {column[row] for column in rows.columns.values()} - {"", label}
    if label.lower() in WORDS["totals"]:
        return not any(re.search(r"[^\W\d]", cell) for cell in rest)
    return not rest


def _fill_later_rows(rows: CatalogRows) -> None:
    """From their product's first row. Those that only add an image go."""
    first_rows: dict[str, int] = {}
    firsts, wanted = [], []
    cells = (rows[role] for role in ("product_id", "parent_id", "option1", "stock"))
    for row, (own_id, parent, option, stock) in enumerate(zip(*cells, strict=True)):
        firsts.append(first := first_rows.setdefault(parent or own_id, row))
        wanted.append(first == row or own_id not in ("", parent) or option or stock)
    for role in rows.columns.keys() & rows.format.first_row_only:
        column = rows[role]
        rows.columns[role] = [cell or column[n] for cell, n in zip(column, firsts, strict=True)]
    rows.keep(wanted)


def _put_in_plain_words(rows: CatalogRows) -> None:
    cleaned: dict[str, list[str]] = {}  # By header, since one column may play several roles.
    for role in rows.columns.keys() & IDS:
        if (header := rows.source.columns[role]) not in cleaned:
            cleaned[header] = list(map(id_reader(rows[role]), rows[role]))
        rows.columns[role] = cleaned[header]
    amounts = rows.columns.keys() & {"price", "sale_price", "stock"}
    if any(any(map(_DECIMAL_COMMA.search, set(rows[role]))) for role in amounts):
        for role in amounts:
            rows.columns[role] = rows.read(partial(_THOUSANDS_POINT.sub, ""), role)
    for role in rows.columns.keys() & rows.format.values.keys():
        rows.columns[role] = rows.read(rows.format.meaning_in(role), role)
