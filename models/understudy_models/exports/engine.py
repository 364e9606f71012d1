"""Where the SQL runs. All that reads and ranks orders is written once, for both engines."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import duckdb

from understudy_models.errors import UserError
from understudy_models.exports import dates, duck
from understudy_models.exports.file_tables import Table, open_tables
from understudy_models.exports.formats import Schema
from understudy_models.exports.inputs import Inputs

# Ways to read text, each slower than the one before and more forgiving.
_STRICTLY, _PADDED, _ROW_BY_ROW = range(3)
_SPARE_COLUMNS = 8


class Engine(Protocol):
    def rows(self, query: str) -> list[Any]: ...

    def view(self, name: str, query: str) -> None: ...

    def keep(self, name: str, query: str) -> None:
        """Like `view`, but computed once."""

    def load(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """A table of text, in which an empty string is NULL."""

    def text(self, value: str) -> str:
        """A string literal."""

    def source(self, table: Table) -> str:
        """A relation with the table's cells as c0, c1 and so on, and a boolean `ragged`."""

    def seconds(
        self, table: Table, column: str, spelling: dates.Spelling, *, roughly: bool = False
    ) -> str:
        """An expression that reads the column of times as seconds since the epoch, or NULL.

        A rough one may be out by the shop's distance from UTC, and NULL for unusual spellings.
        """

    def numbered(self, query: str) -> str:
        """The query with each row's place in its file, from 1, as `ordinal`."""


class Untidy(UserError):
    """A file could not be read as it was tried; from now on the engine takes more care.

    Once it takes all that it can, a failure is a plain `UserError`, which ends the retries.
    """


class OutOfMemory(UserError):
    """Or of the disk to which it spills."""


class DuckEngine:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.connection, self._scratch = connection, scratch
        self._care = _STRICTLY
        self._in_utf8: dict[str, Path] = {}
        self._copies: dict[str, str] = {}
        self._run("CREATE MACRO regexp_like(text, pattern) AS regexp_matches(text, pattern)")
        self._run(dates.MACROS)

    def rows(self, query: str) -> list[Any]:
        return self._run(query)

    def view(self, name: str, query: str) -> None:
        self._run(f"CREATE OR REPLACE VIEW {name} AS {query}")

    def keep(self, name: str, query: str) -> None:
        self._run(f"CREATE OR REPLACE TABLE {name} AS {query}")

    def load(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        source = duck.write_csv(self._scratch / f"{name}.csv", rows, len(columns))
        self.keep(name, f"FROM {source} AS loaded({', '.join(columns)})")

    def text(self, value: str) -> str:
        return duck.text(value)

    def source(self, table: Table) -> str:
        sheet, header = table.sheet, table.layout.header
        if sheet.kind == "parquet":
            relation = duck.parquet_source(sheet.path)
        elif self._care == _ROW_BY_ROW or sheet.aligned:
            return self._tidied(table)
        elif sheet.kind == "csv" and all(name == name.strip() for name in header):
            return self._csv(table)
        elif sheet.kind == "jsonl" and sheet.encoding == "utf_8" and self._care == _STRICTLY:
            fields = ", ".join(f"{duck.text(name)}: 'VARCHAR'" for name in header)
            relation = f"""read_json({duck.file_pattern(sheet.path)}, columns = {{{fields}}},
                format = 'newline_delimited', hive_partitioning = false)"""
        else:
            return self._tidied(table)
        names = ", ".join(f"c{position}" for position in range(len(header)))
        return f"(SELECT *, false AS ragged FROM {relation} AS cells({names}))"

    def named_rows(self, path: Path, inputs: Inputs) -> str:
        """A query for all of a file or folder, under its own column names."""
        parts = []
        for table in open_tables([path], Schema("orders", (), ""), inputs.encoding):
            names = [name.strip().replace('"', '""') for name in table.layout.header]
            columns = ", ".join(f'c{at} AS "{name}"' for at, name in enumerate(names) if name)
            parts.append(f"SELECT {columns} FROM {self.source(table)}")
        return " UNION ALL BY NAME ".join(parts)

    def seconds(
        self, table: Table, column: str, spelling: dates.Spelling, *, roughly: bool = False
    ) -> str:
        if table.sheet.kind == "parquet":
            at = table.layout.positions["ordered_at"]
            name, kind, *_ = self.rows(f"DESCRIBE FROM {duck.parquet_source(table.sheet.path)}")[at]
            # Spark's and Hive's old timestamps are instants, though they do not say so.
            if "TIME ZONE" in kind or self.rows(
                f"""FROM parquet_schema({duck.file_pattern(table.sheet.path)})
                WHERE name = {duck.text(name)} AND type = 'INT96'"""
            ):
                return dates.epoch(f"{column}::TIMESTAMP")
            if kind.startswith(("TIMESTAMP", "DATE")):
                return (dates.epoch if roughly else spelling.local)(f"{column}::TIMESTAMP")
        read = spelling.roughly if roughly else spelling.seconds
        return read(f"{column}::VARCHAR", table.sample("ordered_at"))

    def numbered(self, query: str) -> str:
        self._run("SET preserve_insertion_order = true")
        return f"SELECT *, row_number() OVER () AS ordinal FROM ({query})"

    def _csv(self, table: Table) -> str:
        sheet, path, width = table.sheet, table.sheet.path, len(table.layout.header)
        if sheet.encoding != "utf_8" or table.header_line > 1:
            if table.name not in self._in_utf8:
                self._in_utf8[table.name] = self._scratch / f"utf8-{len(self._in_utf8)}.csv"
                table.copy_as_utf8(self._in_utf8[table.name])
            path = self._in_utf8[table.name]
        if self._care == _STRICTLY:
            return (
                f"(SELECT *, false AS ragged FROM {duck.csv_source(path, width, sheet.delimiter)})"
            )
        relation = duck.csv_source(path, width + _SPARE_COLUMNS, sheet.delimiter, padded=True)
        spare = ", ".join(f"c{width + position}" for position in range(_SPARE_COLUMNS))
        return rf"(SELECT *, regexp_like(concat({spare}), '\S') AS ragged FROM {relation})"

    def _tidied(self, table: Table) -> str:
        if table.name not in self._copies:
            used = sorted(set(table.layout.positions.values()))
            rows = (
                [False, *[cells[at] for at in used]] if cells else [True, *[""] * len(used)]
                for _, cells in table.rows()
            )
            copy = duck.write_csv(self._scratch / f"{len(self._copies)}.csv", rows, len(used) + 1)
            names = ", ".join(f"c{place} AS c{at}" for place, at in enumerate(used, 1))
            self._copies[table.name] = (
                f"(SELECT copy.c0 = 'True' AS ragged, {names} FROM {copy} AS copy)"
            )
        return self._copies[table.name]

    def _run(self, statement: str) -> list[Any]:
        # DuckDB's own messages quote the offending line, with the customer's id in it.
        try:
            return self.connection.execute(statement).fetchall()
        except duckdb.OutOfMemoryException:
            raise OutOfMemory("out of memory or of temporary disk space (TMPDIR)") from None
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            failure = UserError if self._care == _ROW_BY_ROW else Untidy
            self._care = min(self._care + 1, _ROW_BY_ROW)
            raise failure(
                f"an input is damaged, or the temporary disk is full ({type(error).__name__})"
            ) from None


@contextmanager
def duck_engine() -> Iterator[DuckEngine]:
    with duck.connect() as (connection, scratch):
        yield DuckEngine(connection, scratch)
