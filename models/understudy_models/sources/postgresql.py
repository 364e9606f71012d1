"""Reads tables and query results from PostgreSQL with psycopg, using the server's CSV export."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg

from understudy_models.errors import TryAgain, UserError
from understudy_models.sources.address import DatabaseServer
from understudy_models.sources.databases import CONNECT_SECONDS
from understudy_models.sources.parquet import identifier

# SQLSTATE prefixes of temporary errors: connection, conflict, resources, lock, shutdown or timeout.
_TEMPORARY = ("08", "40", "53", "55P03", "57")
# SQLSTATE prefixes of errors whose messages are safe to show, because they cannot quote a row's
# data: unsupported feature, read-only mode, schema, syntax and access.
_QUOTABLE = ("0A", "25", "3F", "42", *_TEMPORARY)
# A failure to connect has no SQLSTATE. These words from libpq show that retrying will not help.
_PERMANENT = (
    "authentication failed",
    "no password supplied",
    "does not exist",
    "pg_hba.conf",
    "permission denied",
    "not permitted",
    "certificate",
    "does not support SSL",
    "invalid ",
)
# Without keepalives, a server that vanishes in a long query would hang the job for hours.
_DEFAULTS = {
    "application_name": "understudy",
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}


class PostgreSQL:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        connection.read_only = True
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SET LOCAL DateStyle = ISO")

    def tables(self) -> list[str]:
        found = self._connection.execute(
            """SELECT DISTINCT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
                AND nspname = ANY (current_schemas(false))"""
        )
        return [name for (name,) in found]

    def quoted(self, table: str) -> str:
        return identifier(table)

    def export(self, query: str, csv_file: Path) -> list[str]:
        # Declaring a cursor checks that the query is a single SELECT, and gives its columns.
        with self._connection.cursor("columns") as declared:
            columns = [column.name for column in declared.execute(query.encode()).description or ()]
        statement = f"COPY (\n{query}\n) TO STDOUT (FORMAT csv, HEADER)".encode()
        with self._connection.cursor().copy(statement) as rows, csv_file.open("wb") as file:
            file.writelines(rows)
        return columns


@contextmanager
def session(server: DatabaseServer) -> Iterator[PostgreSQL]:
    given = {
        "host": ",".join(host.name for host in server.hosts),
        "port": ",".join(str(host.port or "") for host in server.hosts),
        "dbname": server.database,
        "user": server.user,
        "password": server.password,
    }
    # libpq fills in settings that the address omits, from PGPASSWORD, ~/.pgpass and the like.
    settings: dict[str, Any] = _DEFAULTS | {key: value for key, value in given.items() if value}
    settings |= server.options | {"client_encoding": "UTF8"}
    try:
        with closing(psycopg.connect(**settings)) as connection:
            yield PostgreSQL(connection)
    except psycopg.Error as error:
        raise _explained(error, server) from None


def _explained(error: psycopg.Error, server: DatabaseServer) -> UserError:
    # After a failure on several hosts, psycopg's message has a line for each of them.
    first, *others = str(error).splitlines() or [""]
    attempts = "\n".join([first, *(line for line in others if line.startswith("- host"))])
    cause = error.diag.message_primary or (first if error.sqlstate else attempts)
    if state := error.sqlstate:
        temporary = state.startswith(_TEMPORARY)
        if not state.startswith(_QUOTABLE):
            cause = f"the query failed on a row ({type(error).__name__}, SQLSTATE {state})"
    else:
        permanent = any(words in cause for words in _PERMANENT)
        temporary = isinstance(error, psycopg.OperationalError) and not permanent
    return (TryAgain if temporary else UserError)(f"{server}: {cause}")
