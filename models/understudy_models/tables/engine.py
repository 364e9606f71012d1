"""A common interface to DuckDB and Spark, so that the SQL for orders is written only once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Protocol, Self

import duckdb

from understudy_models.errors import UserError
from understudy_models.tables import dates, duck
from understudy_models.tables.file_tables import Table, likely_tables
from understudy_models.tables.formats import Format, Schema
from understudy_models.tables.inputs import Inputs

_SPARE_COLUMNS = 8
_NAMES = map("relation_{}".format, count())
_NO_ROLES = Schema([Format("plain")], (), "")
_SPARK_FUNCTIONS = """
CREATE MACRO regexp_like(text, pattern) AS regexp_matches(text, pattern);
CREATE MACRO xxhash64(one, other) AS hash(one, other);
"""
_OUR_MISTAKES = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class Engine(Protocol):
    def rows(self, query: str) -> list[Any]: ...

    def view(self, name: str, query: str) -> None: ...

    def keep(self, name: str, query: str) -> None:
        """Runs the query once, and stores its result as a table called `name`."""

    def load(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Creates a table of text columns from Python rows. Empty strings become NULL."""

    def text(self, value: str) -> str:
        """Returns `value` quoted as a SQL string literal."""

    def source(self, table: Table) -> str:
        """Returns SQL for a file's rows, with columns c0, c1 and so on, and a boolean `ragged` that
        marks malformed rows. Values from folder names such as `status=paid/` are extra columns.
        """

    def seconds(
        self, table: Table, role: str, spelling: dates.Spelling, *, roughly: bool = False
    ) -> str:
        """Returns SQL that parses the column `raw_<role>` into seconds since the epoch, or NULL.
        With `roughly`, the result may be off by the shop's UTC offset, and NULL for unusual
        formats.
        """

    def numbered(self, query: str) -> str:
        """Returns the query with an added column `place`: the row's number in its file, from 1."""


@dataclass(frozen=True)
class Relation:
    """A view or table in an engine. `str()` gives its name, for use in SQL."""

    engine: Engine
    name: str

    @classmethod
    def of(cls, engine: Engine, query: str) -> Self:
        engine.view(name := next(_NAMES), query)
        return cls(engine, name)

    @classmethod
    def kept(cls, engine: Engine, query: str) -> Self:
        """Stores the query's result as a table, so that it is computed only once."""
        engine.keep(name := next(_NAMES), query)
        return cls(engine, name)

    @classmethod
    def loaded(cls, engine: Engine, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Self:
        engine.load(name := next(_NAMES), columns, rows)
        return cls(engine, name)

    def is_empty(self) -> bool:
        return not self.engine.rows(f"SELECT 1 FROM {self} LIMIT 1")

    def drop(self) -> None:
        self.engine.rows(f"DROP TABLE {self}")

    def __str__(self) -> str:
        return self.name


class DuckEngine:
    """Reads each file directly with DuckDB, and falls back to slower readers if it is malformed."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.connection, self._scratch = connection, scratch
        self._views: dict[tuple[Path, str], str] = {}
        # View name -> its file, for files that have not yet been checked for malformed lines.
        self._unproven: dict[str, Table] = {}
        connection.execute(_SPARK_FUNCTIONS + dates.MACROS)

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
        key = table.sheet.path, table.sheet.name
        if key not in self._views:
            view = self._views[key] = f"export_{len(self._views)}"
            if in_place := self._in_place(view, table):
                self._unproven[view] = table
            names = ", ".join(f"c{at}" for at in range(table.width))
            quick = f"SELECT *, false AS ragged FROM {in_place} AS cells({names})"
            self.view(view, quick if in_place else self._row_by_row(view, table))
        return with_partition(self, table, self._views[key])

    def named_rows(self, path: Path, inputs: Inputs) -> str:
        """A query for a file or folder, with columns named by its header. Of a workbook, it reads
        the sheets that have the best header.
        """
        parts = []
        for sheets in likely_tables([path], _NO_ROLES, inputs.encoding, inputs.shown).values():
            best = max(sheets, key=lambda table: table.fit).layout.header
            for table in (table for table in sheets if table.layout.header == best):
                source = self.source(table)
                self._run(f"SELECT count(COLUMNS(*)) FROM {source}")
                if self._run(f"SELECT 1 FROM {source} WHERE ragged LIMIT 1"):
                    raise UserError(
                        f"{table.name} has a line that does not line up with the header"
                    )
                names = [name.strip().replace('"', '""') for name in best]
                columns = (f'c{at} AS "{n}"' for at, n in enumerate(names) if n)
                parts.append(f"SELECT {', '.join(columns)} FROM {source}")
        return " UNION ALL BY NAME ".join(parts)

    def seconds(
        self, table: Table, role: str, spelling: dates.Spelling, *, roughly: bool = False
    ) -> str:
        at, column = table.layout.positions[role], f"raw_{role}"
        if table.sheet.kind == "parquet" and at < table.width:
            name, kind, *_ = self.rows(f"DESCRIBE FROM {duck.parquet_source(table.sheet.path)}")[at]
            # INT96 timestamps, as Spark and Hive write them, are in UTC without saying so.
            if "TIME ZONE" in kind or self.rows(
                f"""FROM parquet_schema({duck.file_pattern(table.sheet.path)})
                WHERE name = {duck.text(name)} AND type = 'INT96'"""
            ):
                return dates.epoch(f"{column}::TIMESTAMP")
            if kind.startswith(("TIMESTAMP", "DATE")):
                return (dates.epoch if roughly else spelling.local)(f"{column}::TIMESTAMP")
        read = spelling.roughly if roughly else spelling.seconds
        return read(f"{column}::VARCHAR", table.sample(role))

    def numbered(self, query: str) -> str:
        self._run("SET preserve_insertion_order = true")
        return f"SELECT *, row_number() OVER () AS place FROM ({query})"

    def _in_place(self, view: str, table: Table) -> str:
        sheet, header = table.sheet, table.layout.header[: table.width]
        if sheet.kind == "parquet":
            return duck.parquet_source(sheet.path)
        if sheet.kind == "jsonl" and sheet.encoding == "utf_8":
            fields = ", ".join(f"{duck.text(name)}: 'VARCHAR'" for name in header)
            return f"""read_json({duck.file_pattern(sheet.path)}, columns = {{{fields}}},
                format = 'newline_delimited', hive_partitioning = false)"""
        if sheet.kind == "csv" and not sheet.aligned and header == list(map(str.strip, header)):
            return duck.csv_source(self._in_utf8(view, table), table.width, sheet.delimiter)
        return ""

    def _in_utf8(self, view: str, table: Table) -> Path:
        if table.sheet.encoding == "utf_8" and table.header_line == 1:
            return table.sheet.path
        if not (copy := self._scratch / f"{view}-utf8.csv").exists():
            table.copy_as_utf8(copy)
        return copy

    def _padded(self, view: str, table: Table) -> str:
        """A query that tolerates lines with too few or too many cells, such as a footer."""
        path, width = self._in_utf8(view, table), table.width
        relation = duck.csv_source(path, width + _SPARE_COLUMNS, table.sheet.delimiter, padded=True)
        cells = [f"c{at}" for at in range(width + _SPARE_COLUMNS)]
        return rf"""SELECT {", ".join(cells[:width])},
            regexp_like(concat({", ".join(cells[width:])}), '\S') AS ragged FROM {relation}"""

    def _row_by_row(self, view: str, table: Table) -> str:
        width = table.width
        rows = ([*(cells or [""] * width)[:width], not cells] for _, cells in table.rows())
        copy = duck.write_csv(self._scratch / f"{view}.csv", rows, width + 1)
        return f"SELECT * EXCLUDE (c{width}), c{width} = 'True' AS ragged FROM {copy}"

    def _switch_malformed_files(self) -> None:
        """After a failed query, tests each file alone and gives malformed ones a slower reader."""
        while self._unproven:
            view, table = self._unproven.popitem()
            if self._reads(f"FROM {view}"):
                continue
            if table.sheet.kind == "parquet":
                raise UserError(f"{table.name} is cut short or damaged")
            padded = table.sheet.kind == "csv" and self._padded(view, table)
            self.view(
                view, padded if padded and self._reads(padded) else self._row_by_row(view, table)
            )

    def _reads(self, query: str) -> bool:
        try:
            self.connection.execute(f"SELECT count(COLUMNS(*)) FROM ({query})").fetchall()
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error:
            return False
        return True

    def _run(self, statement: str) -> list[Any]:
        try:
            return self.connection.execute(statement).fetchall()
        except duckdb.OutOfMemoryException:
            raise UserError("out of memory or of temporary disk space (TMPDIR)") from None
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except _OUR_MISTAKES:
            raise
        except duckdb.Error as error:
            failure = type(error)  # Keep only the type: the message quotes a line of customer data.
        if self._unproven:
            self._switch_malformed_files()
            return self._run(statement)
        if failure is duckdb.IOException:
            raise UserError("an input changed while it was read, or TMPDIR is full")
        raise RuntimeError(f"a query failed on well-formed input ({failure.__name__})")


def with_partition(engine: Engine, table: Table, view: str) -> str:
    """Returns SQL for the view plus a column for each Hive-style folder name, as in
    `status=paid`.
    """
    cells = [
        f"nullif({engine.text(value)}, '') AS c{at}"
        for at, value in enumerate(table.partition.values(), table.width)
    ]
    return f"(SELECT *, {', '.join(cells)} FROM {view})" if cells else view


@contextmanager
def duck_engine() -> Iterator[DuckEngine]:
    with duck.connect() as (connection, scratch):
        yield DuckEngine(connection, scratch)
