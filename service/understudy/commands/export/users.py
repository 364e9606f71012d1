"""Reads the --users file, which lists the shoppers to export recommendations for."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from understudy.core.ids import MAX_ID_BYTES
from understudy_models.errors import UserError
from understudy_models.tables.file_tables import open_tables
from understudy_models.tables.formats import Format, Schema
from understudy_models.tables.ids import ROUNDED, clean_id, customer_id
from understudy_models.tables.sheets import Row, sheets

_HEADERS = {
    "user_id": ["user_id", "storefront_id", "customer_id", "user", "customer", "id", "email"],
    "locale": ["locale", "language"],
    "opt_out": ["opt_out", "opted_out"],
}
_SCHEMA = Schema(
    [Format("plain", columns=_HEADERS)],
    ("user_id",),
    "The users file has a column user_id, and may have locale and opt_out.",
)
_OPTED_OUT = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", ""), False),
}


class Recipient(NamedTuple):
    user_id: str
    locale: str
    opt_out: bool


@dataclass
class Recipients:
    """The distinct shoppers in the file's order, kept in SQLite so that memory stays flat."""

    _database: sqlite3.Connection
    count: int = 0
    repeated: int = 0
    without_id: int = 0
    read_from: str = ""

    def batches(self, size: int) -> Iterator[list[Recipient]]:
        rows = self._database.execute("SELECT user_id, locale, opt_out FROM users ORDER BY rowid")
        while batch := rows.fetchmany(size):
            yield [Recipient(user_id, locale, bool(opt_out)) for user_id, locale, opt_out in batch]


@contextmanager
def read_recipients(path: Path, encoding: str | None) -> Iterator[Recipients]:
    """Reads the whole users file before any scoring, so that an error on its last line is found
    early.
    """
    # An empty name gives a temporary database, which SQLite deletes on close.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE users (known_as TEXT UNIQUE, user_id, locale, opt_out)")
        found = Recipients(database)
        # A shopper who is listed twice has opted out if either line says so.
        with_id = database.executemany(
            """INSERT INTO users VALUES (?, ?, ?, ?)
            ON CONFLICT (known_as) DO UPDATE SET opt_out = opt_out OR excluded.opt_out""",
            _rows(path, encoding, found),
        ).rowcount
        [(found.count,)] = database.execute("SELECT count(*) FROM users")
        found.repeated = with_id - found.count
        if not found.count:
            raise UserError(f"{path} names no shopper")
        yield found


def _rows(
    path: Path, encoding: str | None, found: Recipients
) -> Iterator[tuple[str, str, str, bool]]:
    for name, positions, rows in _tables(path, encoding, found):
        for line, cells in rows:
            if not cells:
                raise UserError(f"{name} line {line}: its cells do not line up with the header")
            cell = {role: cells[position] for role, position in positions.items()}
            if not (known_as := customer_id(cell["user_id"])):
                found.without_id += 1
                continue
            opt_out = _OPTED_OUT.get(cell.get("opt_out", "").strip().lower())
            if opt_out is None:
                raise UserError(f"{name} line {line}: opt_out must be true, false or empty")
            if len(known_as.encode()) > MAX_ID_BYTES:
                raise UserError(f"{name} line {line}: an id is at most {MAX_ID_BYTES} bytes")
            if "+" in known_as and re.match(ROUNDED, known_as):
                raise UserError(f"{name} line {line}: a spreadsheet has rounded the id; use text")
            # An email address keeps its case, so that the export can be joined to the mailing list.
            user_id = clean_id(cell["user_id"]) if "@" in known_as else known_as
            yield known_as, user_id, cell.get("locale", "").strip(), opt_out


def _tables(
    path: Path, encoding: str | None, found: Recipients
) -> Iterator[tuple[str, dict[str, int], Iterator[Row]]]:
    try:
        tables = open_tables([path], _SCHEMA, encoding)
    except UserError:
        sheet = sheets(path, encoding)[0] if path.is_file() else None
        if not sheet or sheet.kind != "csv" or any(len(cells) != 1 for _, cells in sheet.rows()):
            raise
        found.read_from = "every line, since none is a header such as user_id"
        yield str(path), {"user_id": 0}, sheet.rows()
        return
    for table in tables:
        found.read_from = f"the column {table.layout.names['user_id']!r}"
        header = table.layout.header
        yield table.name, table.layout.positions, (row for row in table.rows() if row[1] != header)
