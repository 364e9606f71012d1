"""MySQL and MariaDB, through PyMySQL."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import FIELD_TYPE
from pymysql.cursors import SSCursor

from understudy_models.errors import TryAgain, UserError
from understudy_models.sources.address import DatabaseServer
from understudy_models.sources.databases import CONNECT_SECONDS, write_csv

# Too many connections, shutdown, locks, a killed or timed-out query, and a connection lost.
_PASSING = {1040, 1053, 1203, 1205, 1213, 1226, 1317, 1927, 1969, 2002, 2003, 2006, 2013, 3024}
# Only these name no value from the rows: access, names, syntax, grouping and read-only.
_QUOTABLE = {1044, 1045, 1046, 1049, 1052, 1054, 1055, 1060, 1064, 1066, 1130, 1142, 1143, 1146}
_QUOTABLE |= {1227, 1248, 1305, 1698, 1792, 2026, 3159, *_PASSING}
_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "charset", "read_timeout")
_SILENCE_SECONDS = 600


def _as_text(value: str | bytes) -> str:
    return value.hex() if isinstance(value, bytes) else value


def _as_instant(value: str) -> str:
    return "" if value.startswith("0000") else f"{value}+00:00"  # Zeros stand for "never".


# Cells of other types stay as the server spells them.
_DECODERS: dict[Any, Any] = {
    FIELD_TYPE.TIMESTAMP: _as_instant,  # Unlike a DATETIME, which is on the shop's clock.
    FIELD_TYPE.BIT: int.from_bytes,
    **dict.fromkeys((FIELD_TYPE.STRING, FIELD_TYPE.VAR_STRING, FIELD_TYPE.BLOB), _as_text),
}


class MySQL:
    def __init__(self, connection: "pymysql.Connection[Any]") -> None:
        self._connection = connection
        connection.query("SET time_zone = '+00:00'")
        # For the session, since a statement such as DROP ends the transaction before it runs.
        connection.query("SET SESSION TRANSACTION READ ONLY")
        connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT")

    def tables(self) -> list[str]:
        cursor = self._connection.cursor()
        cursor.execute("SHOW TABLES")
        return [name for (name,) in cursor]

    def quoted(self, table: str) -> str:
        return "`" + table.replace("`", "``") + "`"

    def export(self, query: str, csv_file: Path) -> list[str]:
        cursor = self._connection.cursor(SSCursor)
        cursor.execute(query)
        if not cursor.description:
            raise UserError("--query must be one SELECT")
        columns = [column[0] for column in cursor.description]
        write_csv(csv_file, columns, cursor)
        return columns


@contextmanager
def session(server: DatabaseServer) -> Iterator[MySQL]:
    settings: dict[str, Any] = dict(server.options)
    if not settings.keys() <= set(_OPTIONS):
        raise UserError(f"{server}: the options of a mysql:// address are {', '.join(_OPTIONS)}")
    if "ssl_ca" in settings:
        settings |= {"ssl_verify_cert": True, "ssl_verify_identity": True}
    settings |= {"charset": "utf8mb4", "read_timeout": CONNECT_SECONDS}
    silence = _silence(server)
    try:
        connection = pymysql.connect(
            host=server.host or None,
            port=server.port or 3306,
            database=server.database or None,
            user=server.user or None,
            password=(server.password or os.environ.get("MYSQL_PWD", "")).encode(),
            conv=pymysql.converters.encoders | _DECODERS,
            connect_timeout=CONNECT_SECONDS,
            **settings,
        )
        # PyMySQL has one limit for the greeting and for a slow query, and no way to change it.
        connection._read_timeout = silence  # type: ignore[attr-defined]
        with closing(connection):
            yield MySQL(connection)
    except pymysql.Error as error:
        code = error.args[0] if error.args else None
        cause = error.args[-1] if code in _QUOTABLE else f"the query failed with error {code}"
        raise (TryAgain if code in _PASSING else UserError)(f"{server}: {cause}") from None


def _silence(server: DatabaseServer) -> int:
    seconds = server.options.get("read_timeout", str(_SILENCE_SECONDS))
    if not seconds.isdecimal() or not int(seconds):
        raise UserError(f"{server}: read_timeout is a number of seconds")
    return int(seconds)
