"""Finds the files of an export, and in each the header and the rows under it."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path, PurePath
from typing import Generic, Self
from urllib.parse import unquote

from understudy_models.errors import UserError
from understudy_models.tables.columns import MOST_CODES
from understudy_models.tables.duck import Nested
from understudy_models.tables.formats import AnyFormat, Layout, Schema, header_key
from understudy_models.tables.read_summary import FilesRead
from understudy_models.tables.sheets import Row, Sheet, as_text, sheets

_SUFFIXES = re.compile(r".*\.(csv|tsv|txt|jsonl|ndjson|json|parquet|xlsx|xls|ods)(\.gz)?", re.I)
# Redshift, Athena and Hadoop write parts with no suffix: 0000_part_00.gz, 000, part-00000.
_PART = re.compile(r"([^.]*part[-_][^.]*[0-9]|[0-9_]+)(\.gz)?|[^.]+\.gz", re.I)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TITLE_ROWS = 50
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Table(Generic[AnyFormat]):
    sheet: Sheet
    header_line: int
    layout: Layout[AnyFormat]
    shown: str = ""  # The file's name in messages, if the file is a temporary copy.
    # Columns from Hive-style folder names, such as `status=paid/`. They come last in the header.
    partition: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        sheet = f" [{self.sheet.name}]" if self.sheet.name else ""
        return (self.shown or str(self.sheet.path)) + sheet

    @property
    def width(self) -> int:
        """The number of columns in the file itself, without those of `partition`."""
        return len(self.layout.header) - len(self.partition)

    @property
    def fit(self) -> tuple[bool, int, int]:
        """A sort key for how much this row looks like the header. Higher is better."""
        layout = self.layout
        names = sum(name.strip()[:1].isalpha() for name in layout.header)
        return not layout.lacking, len(layout.positions), names

    def with_roles(self, positions: dict[str, int]) -> Self:
        return replace(self, layout=replace(self.layout, positions=positions))

    def checked(self, schema: Schema[AnyFormat]) -> Self:
        """Returns the table, or raises if a needed column has a duplicate name or holds nested
        values.
        """
        header, positions = self.layout.header, self.layout.positions
        keys = list(map(header_key, header))
        for role, name in self.layout.names.items():
            if role in schema.incidental:
                continue
            if keys.count(header_key(name)) > 1 and role not in schema.chosen:
                raise UserError(f"{self.name} has two columns named {name!r}: rename the wrong one")
            if isinstance(header[positions[role]], Nested):
                raise UserError(
                    f"{self.name}: {name!r} holds lists or objects, so it cannot be {role}. "
                    f"Flatten the export. {schema.hint}"
                )
        return self.with_roles(
            {r: at for r, at in positions.items() if not isinstance(header[at], Nested)}
        )

    @property
    def encoding_note(self) -> str:
        """The file's encoding for the run's summary, or "" for UTF-8. The user should see the
        encoding because detection can be wrong.
        """
        return "" if self.sheet.encoding == "utf_8" else f", {self.sheet.encoding}"

    def source(self, files: list[str]) -> FilesRead:
        return FilesRead(files, self.layout.format.name + self.encoding_note, self.layout.names)

    def rows(self) -> Iterator[Row]:
        """The data rows, padded to the header's width. A malformed row has no cells."""
        width, more = self.width, list(self.partition.values())
        for line, cells in dropwhile(lambda row: row[0] <= self.header_line, self.sheet.rows()):
            if len(cells) == width:
                yield line, cells + more if more else cells
            elif not cells or "".join(cells[width:]).strip():
                yield line, []
            else:
                yield line, (cells + [""] * width)[:width] + more

    def line_numbers(self, ordinals: Iterable[int], rows: int) -> Iterator[int]:
        """The line numbers of the data rows at these `ordinals`, which ascend and count from 1.

        `rows` is the number of data rows in the file.
        """
        if self.sheet.kind == "parquet" or self._lines_in_file() == self.header_line + rows:
            yield from (self.header_line + ordinal for ordinal in ordinals)
            return
        lines, passed = (line for line, _ in self.rows()), 0
        for ordinal in ordinals:
            yield next(islice(lines, ordinal - passed - 1, None), ordinal)
            passed = ordinal

    def copy_as_utf8(self, path: Path) -> None:
        """Copies the file to `path` in UTF-8, without the lines above the header."""
        with (
            as_text(self.sheet.path, self.sheet.encoding) as text,
            path.open("w", encoding="utf-8", errors="replace", newline="") as copy,
        ):
            for _ in range(self.header_line - 1):
                text.readline()
            shutil.copyfileobj(text, copy)

    def sample(self, role: str) -> list[str]:
        """Returns the first rows' cells in the column that has `role`, such as `ordered_at`. Use
        them only as a hint for speed: no result may depend on this sample.
        """
        position = self.layout.positions.get(role)
        return [] if position is None else [cells[position].strip() for cells in self.first_rows]

    def harmless_codes(self) -> list[int]:
        """Returns the indexes of columns whose names look irrelevant, but which have so few
        distinct values that they may be statuses.
        """
        rows = self.first_rows
        return [at for at in self.layout.harmless if len({row[at] for row in rows}) <= MOST_CODES]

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
    """Returns the sheets that have the schema's required columns. Raises if a file has none."""
    found = []
    for path, tables in likely_tables(paths, schema, encoding).items():
        best = max(tables, key=lambda table: table.fit)
        if best.layout.lacking:
            raise UserError(why_not(str(path), tables, schema))
        # Read every sheet that has the same recognized columns as the best sheet. This keeps data
        # that continues on further sheets, and skips summary sheets.
        roles = best.layout.positions.keys()
        found += [t.checked(schema) for t in tables if t.layout.positions.keys() == roles]
    return found


def likely_tables(
    paths: Iterable[Path],
    schema: Schema[AnyFormat],
    encoding: str | None,
    shown: Callable[[Path], str] = str,
) -> dict[Path, list[Table[AnyFormat]]]:
    """Opens each file as one table per sheet, taking the most header-like row as the header."""
    files = {file.resolve(): file for path in paths for file in files_in(path)}
    # Skip empty files, such as the export of a day without orders, unless all files are empty.
    filled = [file for file in files.values() if file.stat().st_size] or files.values()
    return {file: _tables(file, schema, encoding, shown(file)) for file in filled}


def is_export(relative: PurePath) -> bool:
    """Whether a file is data, and not a hidden file, Spark's `_SUCCESS` or an Excel lock."""
    hidden = any(part.startswith((".", "_", "~$")) for part in relative.parts)
    return bool(_SUFFIXES.fullmatch(relative.name) or _PART.fullmatch(relative.name)) and not hidden


def files_in(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"{path} " + ("is not a regular file" if path.exists() else "is not there"))
    found = [f for f in sorted(path.rglob("*")) if is_export(f.relative_to(path)) and f.is_file()]
    if not found:
        raise UserError(f"{path} holds no CSV, TSV, xlsx, Parquet or JSON Lines file")
    return found


def _tables(
    path: Path, schema: Schema[AnyFormat], encoding: str | None, shown: str
) -> list[Table[AnyFormat]]:
    found = []
    for sheet in sheets(path, encoding):
        if table := max(_possible_headers(sheet, schema, shown), key=lambda t: t.fit, default=None):
            if sheet.kind != "workbook" and not table.layout.lacking:
                return [table]
            found.append(table)
    if not found:
        raise UserError(f"{shown} is empty")
    return found if found[0].sheet.kind == "workbook" else [max(found, key=lambda t: t.fit)]


def _possible_headers(
    sheet: Sheet, schema: Schema[AnyFormat], shown: str
) -> Iterator[Table[AnyFormat]]:
    folders = _partition(sheet.path)
    for line, cells in islice(
        sheet.rows(), _TITLE_ROWS if sheet.kind in ("csv", "workbook") else 1
    ):
        own = layout = schema.match(cells)
        keys = set(map(header_key, cells))
        if more := {name: value for name, value in folders.items() if header_key(name) not in keys}:
            layout = schema.match([*cells, *more])
            layout = replace(layout, positions=layout.positions | own.positions)
        yield Table(sheet, line, layout, shown, more)
        if not layout.lacking and len(own.positions) > 1:
            return


def _partition(path: Path) -> dict[str, str]:
    """The columns in Hive-style folder names, such as `status=paid` or `year=2026/month=3`."""
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    found = {unquote(k): "" if v == _NULL_PARTITION else unquote(v) for k, v in pairs}
    if found.keys() >= {"year", "month", "day"}:
        found.setdefault("date", "{year}-{month:0>2}-{day:0>2}".format_map(found))
    return found


def why_not(path: str, tables: Iterable[Table], schema: Schema) -> str:
    closest = max(tables, key=lambda table: table.fit)
    layout = closest.layout
    # If the file has no header, the best candidate row is a customer's order, so print only the
    # column names that were recognized.
    seen = "No row looks like a header that is known."
    if closest.sheet.kind == "parquet":
        seen = f"Its columns: {', '.join(layout.header[:80])}."
    elif layout.positions:
        known = ", ".join(f"{role} = {name!r}" for role, name in layout.names.items())
        seen = f"Of its {len(layout.header)} columns, these were recognized: {known}."
    advice = f"{layout.format.advice} " if layout.format.advice else ""
    return f"{path} has no column {' and none '.join(layout.lacking)}. {advice}{seen} {schema.hint}"
