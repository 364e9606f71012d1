"""Opens a catalogue or stock feed, and finds each column's role, such as `price` or `stock`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from understudy_models.catalog.reading import formats
from understudy_models.catalog.reading.cells import CellReader
from understudy_models.catalog.reading.formats import WORDS, CatalogFormat
from understudy_models.catalog.reading.rows import WAREHOUSE, CatalogRows
from understudy_models.catalog.reading.undeclared import ask_about_columns
from understudy_models.errors import UserError
from understudy_models.tables.cells import NumberStyle
from understudy_models.tables.duck import Nested
from understudy_models.tables.file_tables import Table, open_tables
from understudy_models.tables.formats import Layout, header_key, named_columns, words_in
from understudy_models.tables.ids import clean_id
from understudy_models.tables.inputs import Inputs

_NUMBERS = ("price", "sale_price", "stock", "reserved", "discount_amount", "discount_percent")


def read_rows(inputs: Inputs, serve_column: str, *, whole: bool) -> CatalogRows:
    """Reads the catalogue file's columns, keyed by role (such as `price`). `whole` means a full
    catalogue, which must have every column that the settings name.
    """
    assert inputs.catalog
    name = inputs.shown(inputs.catalog)
    tables = open_tables([Path(inputs.catalog)], formats.header_schema(inputs), inputs.encoding)
    header = list(dict.fromkeys(title for table in tables for title in table.layout.header))
    keys = set(map(header_key, header))
    if keys & WORDS["order_headers"] - set(map(header_key, inputs.catalog_ignore)):
        raise UserError(f"{name} holds orders, not a catalogue")
    if inputs.serve_column and header_key(serve_column) not in keys:
        raise UserError(f"--serve-column: {name} has no column named {serve_column!r}")
    chosen = {"served": serve_column} if header_key(serve_column) in keys - {""} else {}
    for role, titles in inputs.catalog_columns.items():
        missing = [t for t in titles.split("+") if header_key(t) not in keys]
        if not (titles and missing) or header_key(titles) in keys:
            chosen[role] = titles
        elif whole:
            raise UserError(f"{name} has no column {missing[0]!r}, which --catalog-column names")
        elif missing != titles.split("+"):
            chosen[role] = titles
    statuses = named_columns([*inputs.on_sale_status, *inputs.off_sale_status])
    layout = formats.layout_of(header, chosen, inputs.catalog_ignore, statuses)
    if layout.lacking:
        raise UserError(f"{name} has no column {' and none '.join(layout.lacking)}")

    coded = {table.layout.header[at] for table in tables for at in table.harmless_codes()}
    suspect = [
        at
        for at in layout.harmless
        if header[at] in coded or WORDS["release_words"].intersection(words_in(header[at]))
    ]
    wanted = {*_roles(layout, chosen).values(), *layout.undeclared, *layout.outranked, *suspect}
    cells, places, ragged = _cells(tables, {header[at] for at in wanted}, inputs)
    empty = [title for title, column in cells.items() if not any(map(clean_id, column))]
    # If a column is entirely empty, match the headers again, so that a filled one can replace it.
    if layout.format.is_plain and places and empty:
        filled = formats.layout_of(header, chosen, [*inputs.catalog_ignore, *empty], statuses)
        layout = replace(filled, positions=layout.positions | filled.positions)
    titles_by_role = {role: header[at] for role, at in _roles(layout, chosen).items()}
    columns = {role: cells[title] for role, title in titles_by_role.items()}
    numbers = {cell for role in _NUMBERS for cell in columns.get(role, ())}
    style = NumberStyle.of(numbers, semicolons=tables[0].sheet.delimiter == ";")
    rows = CatalogRows(
        name,
        inputs,
        layout.format,
        CellReader(layout.format, style, inputs),
        {role: title.strip() for role, title in titles_by_role.items()},
        columns,
        places,
        unreadable=dict.fromkeys(ragged, "its cells do not line up with the header"),
        encoding_note=tables[0].encoding_note,
    )
    rows.unused = [title for title in layout.unused if title not in rows.headers.values()]
    unclear = sorted({*layout.undeclared, *suspect})
    undeclared = [at for at in unclear if header[at].strip() in rows.unused]
    ask_about_columns(rows, layout, {at: cells[header[at]] for at in undeclared}, whole=whole)
    return rows


def _roles(layout: Layout[CatalogFormat], chosen: Mapping[str, str]) -> dict[str, int]:
    """Maps each role, such as `price`, to a column index. Each warehouse column gets
    its own role.
    """
    header, known = layout.header, layout.format
    roles = {r: at for r, at in layout.positions.items() if not isinstance(header[at], Nested)}
    keys, last = list(map(header_key, header)), header_key(known.warehouses_after)
    warehouses: Sequence[int] = ()
    if "+" in chosen.get("stock", "") and chosen["stock"] not in header:
        warehouses = [roles.pop(key) for key in layout.columns_of("stock")]
    elif last and last in keys and "stock" not in {*roles, *chosen}:
        warehouses = [at for at in range(keys.index(last) + 1, len(keys)) if keys[at]]
        warehouses = [at for at in warehouses if at not in layout.ignored]
    roles = {role: at for role, at in roles.items() if at not in warehouses}
    for at in warehouses:  # `stock_north` is the warehouse that another feed calls `north`.
        words = re.findall(r"[^\W_]+", header[at].casefold()) if known.is_plain else []
        place = "".join(word for word in words if word not in {"on", *WORDS["stock_words"]})
        roles[WAREHOUSE + (header_key(place) or keys[at])] = at
    return roles


def _cells(
    tables: list[Table[CatalogFormat]], titles: set[str], inputs: Inputs
) -> tuple[dict[str, list[str]], list[tuple[str, int]], list[tuple[str, int]]]:
    """Returns the cells of the columns in `titles`, the (sheet, line) of each row, and the (sheet,
    line) of each malformed row.
    """
    columns: dict[str, list[str]] = {title: [] for title in titles}
    places, ragged = [], []
    for table in tables:
        header, path = list(table.layout.header), table.sheet.path
        sheet = table.name.replace(str(path), inputs.shown(path))
        sheet += " item" if table.sheet.kind == "xml" else " line"
        present = [title for title in titles if title in header]
        # The extra index 0 makes `itemgetter` return a tuple even for one column.
        pick = itemgetter(*map(header.index, present), 0)
        picked = []
        for line, row in table.rows():
            if not row:
                ragged.append((sheet, line))
            elif row != header:
                picked.append(pick(row))
                places.append((sheet, line))
        for at, title in enumerate(present):
            columns[title].extend(map(str.strip, map(itemgetter(at), picked)))
        # Pad the columns that this sheet lacks, since sheets may list different warehouses.
        for column in columns.values():
            column += [""] * (len(places) - len(column))
    return columns, places, ragged
