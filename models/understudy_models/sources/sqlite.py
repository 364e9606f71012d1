"""Reads tables and query results from a SQLite file, with Python's `sqlite3` module."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from understudy_models.errors import TryAgain, UserError
from understudy_models.sources.address import Address
from understudy_models.sources.databases import CONNECT_SECONDS, as_text, write_rows
from understudy_models.sources.parquet import identifier

_MAGIC = b"SQLite format 3\0"


class SQLite:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # SQLite has its own concat() function only from version 3.44.
        connection.create_function("concat", -1, _concat)
        connection.execute("BEGIN")

    def tables(self) -> list[str]:
        found = self._connection.execute(
            """SELECT name FROM sqlite_master
            WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"""
        )
        return [name for (name,) in found]

    def quoted(self, table: str) -> str:
        return identifier(table)

    def export(self, query: str, csv_file: Path) -> list[str]:
        cursor = self._connection.execute(query)
        rows = ([as_text(cell) if type(cell) is bytes else cell for cell in row] for row in cursor)
        return write_rows(csv_file, cursor.description, rows)


def _concat(*cells: object) -> str:
    return "".join(str(cell) for cell in cells if cell is not None)


def file_at(address: Address) -> Path:
    """The database's path. `sqlite:///a.db` is relative and `sqlite:////a.db` is absolute.

    Three slashes also mean an absolute path if only that file exists.
    """
    path = address.rest.partition("?")[0]
    relative = Path(path.removeprefix("/"))
    return Path(path) if Path(path).is_file() and not relative.exists() else relative


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


@contextmanager
def session(path: Path, name: str) -> Iterator[SQLite]:
    if not path.is_file():
        raise UserError(f"{name} is not there")
    uri = f"{path.absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, CONNECT_SECONDS, uri=True)) as connection:
            yield SQLite(connection)
    except sqlite3.Error as error:
        locked = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        cause = str(error).partition(" with text ")[0]  # The rest of the message quotes a cell.
        raise (TryAgain if locked else UserError)(f"{name}: {cause}") from None
