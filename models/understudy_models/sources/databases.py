"""Copies a query's result, or whole tables, out of a database."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from understudy_models.errors import UserError
from understudy_models.sources.contents import Contents
from understudy_models.sources.parquet import write_parquet
from understudy_models.tables import duck

CONNECT_SECONDS = 10
_LONGEST_ROW = 2**26


class Database(Protocol):
    """A read-only session, in which all queries see the same snapshot."""

    def tables(self) -> list[str]: ...

    def quoted(self, table: str) -> str: ...

    def export(self, query: str, csv_file: Path) -> list[str]:
        """Streams the result to a UTF-8 file with a header, and returns the columns' names."""


def copy(
    database: Database, name: str, contents: Contents, query: str | None, folder: Path
) -> dict[Path, str]:
    """Copies the rows to Parquet files of text columns. Returns each file and its display name."""
    select = (query or "").strip().rstrip("; \t\r\n")
    queries = {name: select} if select else _whole_tables(database, name, contents)
    copies = {}
    for number, (shown, select) in enumerate(queries.items()):
        text, parquet = folder / f"{number}.csv", folder / f"{number}.parquet"
        columns = database.export(select, text)
        types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(columns)))
        with duck.connect() as (connection, _):
            rows = connection.sql(
                f"""FROM read_csv({duck.file_pattern(text)}, columns = {{{types}}}, header = true,
                    auto_detect = false, delim = ',', quote = '"', escape = '"', new_line = '\\n',
                    max_line_size = {_LONGEST_ROW}, buffer_size = {_LONGEST_ROW})"""
            )
            write_parquet(connection, rows, parquet, columns)
        text.unlink()
        copies[parquet] = shown
    return copies


def as_text(cell: str | bytes) -> str:
    """Decodes a cell. Binary data becomes hex in PostgreSQL's style, which `is_binary` detects."""
    if isinstance(cell, str):
        return cell
    with suppress(UnicodeDecodeError):
        if (text := cell.rstrip(b"\0").decode()).isprintable() and text:
            return text
    return f"\\x{cell.hex()}" if cell else ""


def write_rows(path: Path, description: Any, rows: Iterable[Sequence[object]]) -> list[str]:
    """Writes a DB-API cursor's rows to a CSV file, and returns the names of the columns."""
    if not description:
        raise UserError("the query must be one SELECT")
    duck.write_csv(path, rows, len(description))
    return [column[0] for column in description]


def _whole_tables(database: Database, name: str, contents: Contents) -> dict[str, str]:
    tables = sorted(database.tables())
    named = {table.lower(): table for table in tables}

    def present(names: Sequence[str]) -> list[str]:
        return [named[table] for table in names if table in named]

    if chosen := present(contents.tables)[:1] + present(contents.line_tables)[:1]:
        chosen += present(contents.further_tables)
    elif len(tables) == 1:
        chosen = tables
    else:
        raise UserError(
            f"{name} has no table named {', '.join(contents.tables + contents.line_tables)}: say "
            f"which rows to read with {contents.query_flag} 'SELECT …'. "
            f"Its tables: {', '.join(tables[:40]) or 'none'}."
        )
    return {f"{name}/{table}": f"SELECT * FROM {database.quoted(table)}" for table in chosen}
