"""Copies a query's result, or the tables of orders, out of a database."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from understudy_models.errors import UserError
from understudy_models.sources.parquet import write_parquet
from understudy_models.tables import duck

CONNECT_SECONDS = 10
_ORDERS = "orders"
_LINES = ("order_lines", "order_items")
_UNDOING = ("returns", "refunds", "cancellations")
_LONGEST_ROW = 2**26


class Database(Protocol):
    """A read-only session, in which all queries see the same moment."""

    def tables(self) -> list[str]: ...

    def quoted(self, table: str) -> str: ...

    def export(self, query: str, csv_file: Path) -> list[str]:
        """Streams the result to a UTF-8 file with a header, and returns the columns' names."""


def copy(database: Database, name: str, query: str | None, folder: Path) -> dict[Path, str]:
    """Parquet files of text, each with the name to show for it."""
    queries = {name: query.strip().rstrip("; \t\r\n")} if query else _whole_tables(database, name)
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


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(rows)


def _whole_tables(database: Database, name: str) -> dict[str, str]:
    tables = sorted(database.tables())
    named = {table.lower(): table for table in tables}
    lines = [table for table in _LINES if table in named][:1]
    chosen = [named[table] for table in (_ORDERS, *lines) if table in named] or tables
    if not tables or (len(tables) > 1 and chosen is tables):
        raise UserError(
            f"{name} has no table named {', '.join((_ORDERS, *_LINES))}: say which rows are order "
            f"lines with --query 'SELECT …'. Its tables: {', '.join(tables[:40]) or 'none'}."
        )
    chosen += [named[table] for table in _UNDOING if table in named and chosen is not tables]
    return {f"{name}/{table}": f"SELECT * FROM {database.quoted(table)}" for table in chosen}
