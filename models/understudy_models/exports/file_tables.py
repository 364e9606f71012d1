"""Finds the files of an export, and in each the header and the rows under it."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path, PurePath
from typing import Generic

from understudy_models.errors import UserError
from understudy_models.exports.duck import Nested
from understudy_models.exports.formats import AnyFormat, Layout, Schema, header_key
from understudy_models.exports.ids import ZERO_DECIMALS, clean_id, went_through_numbers
from understudy_models.exports.read_summary import Source
from understudy_models.exports.sheets import Row, Sheet, as_text, sheets

_SUFFIXES = re.compile(r".*\.(csv|tsv|txt|jsonl|ndjson|json|parquet|xlsx|xls|ods)(\.gz)?", re.I)
_TITLE_ROWS = 50
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Table(Generic[AnyFormat]):
    sheet: Sheet
    header_line: int
    layout: Layout[AnyFormat]

    @property
    def name(self) -> str:
        return str(self.sheet.path) + (f" [{self.sheet.name}]" if self.sheet.name else "")

    def source(self, files: list[str]) -> Source:
        # Text in cp1252 or CP949 is recognized by its looks, so the reader should see the guess.
        encoding = "" if self.sheet.encoding == "utf_8" else f", {self.sheet.encoding}"
        return Source(files, self.layout.format.name + encoding, self.layout.names)

    def rows(self) -> Iterator[Row]:
        """Each as wide as the header, or with no cells if they cannot be matched to it."""
        width = len(self.layout.header)
        for line, cells in dropwhile(lambda row: row[0] <= self.header_line, self.sheet.rows()):
            if len(cells) == width:
                yield line, cells
            elif not cells or "".join(cells[width:]).strip():
                yield line, []
            else:
                yield line, (cells + [""] * width)[:width]

    def line_numbers(self, ordinals: Iterable[int], rows: int) -> Iterator[int]:
        """Where an editor shows these of its `rows` rows, which ascend from 1."""
        if self.sheet.kind == "parquet" or self._lines_in_file() == self.header_line + rows:
            yield from (self.header_line + ordinal for ordinal in ordinals)
            return
        lines, passed = (line for line, _ in self.rows()), 0
        for ordinal in ordinals:
            yield next(islice(lines, ordinal - passed - 1, None), ordinal)
            passed = ordinal

    def copy_as_utf8(self, path: Path) -> None:
        """From the header on."""
        with (
            as_text(self.sheet.path, self.sheet.encoding) as text,
            path.open("w", encoding="utf-8", errors="replace", newline="") as copy,
        ):
            for _ in range(self.header_line - 1):
                text.readline()
            shutil.copyfileobj(text, copy)

    def sample(self, role: str) -> list[str]:
        """The role's cells in the first rows."""
        position = self.layout.positions.get(role)
        return [] if position is None else [cells[position].strip() for cells in self.first_rows]

    def id_reader(self, role: str) -> Callable[[str], str]:
        if went_through_numbers(self.sample(role)):
            return lambda cell: re.sub(ZERO_DECIMALS, "", clean_id(cell))
        return clean_id

    @cached_property
    def first_rows(self) -> list[list[str]]:
        header = self.layout.header
        return [row for _, row in islice(self.rows(), _SAMPLE_ROWS) if row and row != header]

    def _lines_in_file(self) -> int | None:
        if self.sheet.kind == "workbook":
            return None
        breaks, last = 0, ""
        with as_text(self.sheet.path, self.sheet.encoding, None, "replace") as text:
            while block := text.read(2**16):
                breaks, last = breaks + block.count("\n"), block[-1]
        return breaks + (last != "\n")


def open_tables(
    paths: Iterable[Path], schema: Schema[AnyFormat], encoding: str | None
) -> list[Table[AnyFormat]]:
    files = {file.resolve(): file for path in paths for file in files_in(path)}
    # Among several files, an empty one is a day without orders.
    filled = [file for file in files.values() if file.stat().st_size] or files.values()
    return [table for file in filled for table in _tables(file, schema, encoding)]


def is_export(relative: PurePath) -> bool:
    """Hidden files, Spark's bookkeeping and Excel's locks are not."""
    hidden = any(part.startswith((".", "_", "~$")) for part in relative.parts)
    return bool(_SUFFIXES.fullmatch(relative.name)) and not hidden


def files_in(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"{path} " + ("is not a regular file" if path.exists() else "is not there"))
    found = [f for f in sorted(path.rglob("*")) if is_export(f.relative_to(path)) and f.is_file()]
    if not found:
        raise UserError(f"{path} holds no CSV, TSV, xlsx, Parquet or JSON Lines file")
    return found


def _tables(path: Path, schema: Schema[AnyFormat], encoding: str | None) -> list[Table[AnyFormat]]:
    found: list[Table[AnyFormat]] = []
    closest: list[Table[AnyFormat]] = []
    for sheet in sheets(path, encoding):
        if table := max(_possible_headers(sheet, schema), key=_fit, default=None):
            (closest if table.layout.lacking else found).append(table)
        if found and sheet.kind != "workbook":
            break
    if not found:
        raise UserError(_why_not(path, max(closest, key=_fit, default=None), schema))
    best = max(found, key=_fit).layout
    keys = [header_key(name) for name in best.header]
    for role, name in best.names.items():
        if keys.count(header_key(name)) > 1 and role not in schema.chosen:
            raise UserError(f"{path} has two columns named {name!r}: rename the wrong one")
        if isinstance(best.header[best.positions[role]], Nested):
            raise UserError(
                f"{path}: {name!r} holds lists or objects, so it cannot be {role}. "
                f"Flatten the export. {schema.hint}"
            )
    # A workbook may continue on further sheets, or hold a summary beside the data.
    return [table for table in found if table.layout.positions.keys() == best.positions.keys()]


def _possible_headers(sheet: Sheet, schema: Schema[AnyFormat]) -> Iterator[Table[AnyFormat]]:
    rows = islice(sheet.rows(), _TITLE_ROWS if sheet.kind in ("csv", "workbook") else 1)
    for line, cells in rows:
        layout = schema.match(cells)
        yield Table(sheet, line, layout)
        if not layout.lacking and len(layout.positions) > 1:
            return


def _fit(table: Table) -> tuple[bool, int, int]:
    layout = table.layout
    return not layout.lacking, len(layout.positions), sum(map(bool, layout.header))


def _why_not(path: Path, closest: Table | None, schema: Schema) -> str:
    if closest is None:
        return f"{path} is empty"
    layout = closest.layout
    # Without a header the closest row is somebody's order, so only known names may be printed.
    seen = "No row looks like a header that is known."
    if closest.sheet.kind == "parquet":
        seen = f"Its columns: {', '.join(layout.header[:80])}."
    elif layout.positions:
        known = ", ".join(f"{role} = {name!r}" for role, name in layout.names.items())
        seen = f"Of its {len(layout.header)} columns, these were recognized: {known}."
    advice = f"{layout.format.advice} " if layout.format.advice else ""
    return f"{path} has no column {' and none '.join(layout.lacking)}. {advice}{seen} {schema.hint}"
