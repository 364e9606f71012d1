"""Reads tables and query results from MySQL and MariaDB, through PyMySQL."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import FIELD_TYPE
from pymysql.cursors import SSCursor

from understudy_models.errors import TryAgain, UserError
from understudy_models.sources.address import DatabaseServer
from understudy_models.sources.databases import CONNECT_SECONDS, as_text, write_rows

# Temporary errors: too many connections, shutdown, locks, a killed or timed-out query, and a lost
# connection.
_TEMPORARY = {1040, 1053, 1203, 1205, 1213, 1226, 1317, 1927, 1969, 2002, 2003, 2006, 2013, 3024}
# Error codes whose messages are safe to show, because they cannot quote a row's data. They cover
# access, names, syntax, grouping, read-only mode and an expired password.
_QUOTABLE = {1044, 1046, 1049, 1052, 1054, 1055, 1060, 1064, 1066, 1142, 1143, 1146, 1227, 1248}
_QUOTABLE |= {1305, 1792, 1820, *_TEMPORARY}
_OPTIONS = ("unix_socket", "ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "charset", "read_timeout")
_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_SILENCE_SECONDS = 600
_CUT_OFF = (ssl.SSLEOFError, ssl.SSLSyscallError, ssl.SSLZeroReturnError)


def _as_instant(value: str) -> str:
    # MySQL writes a missing time as 0000-00-00.
    return "" if value.startswith("0000") else f"{value}+00:00"


# How to convert values, by MySQL column type. Other types stay as the text that the server sent.
_DECODERS: dict[Any, Any] = {
    # TIMESTAMP values arrive in UTC. DATETIME values are left alone, as the shop's local time.
    FIELD_TYPE.TIMESTAMP: _as_instant,
    FIELD_TYPE.BIT: int.from_bytes,
    **dict.fromkeys((FIELD_TYPE.STRING, FIELD_TYPE.VAR_STRING, FIELD_TYPE.BLOB), as_text),
}


class MySQL:
    def __init__(self, connection: "pymysql.Connection[Any]") -> None:
        self._connection = connection
        connection.query("SET time_zone = '+00:00'")
        # Read-only for the whole session, since a statement such as DROP ends the transaction.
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
        return write_rows(csv_file, cursor.description, cursor)


@contextmanager
def session(server: DatabaseServer) -> Iterator[MySQL]:
    try:
        connection = _connect(server)
    except pymysql.Error as error:
        raise _explained(error, server, logging_in=True) from None
    except OSError as error:
        raise TryAgain(f"{server}: cannot connect ({error})") from None
    try:
        with closing(connection):
            yield MySQL(connection)
    except pymysql.Error as error:
        raise _explained(error, server, logging_in=False) from None


def _connect(server: DatabaseServer) -> "pymysql.Connection[Any]":
    options = {name.replace("-", "_"): value for name, value in server.options.items()}
    if not options.keys() <= set(_OPTIONS):
        raise UserError(f"{server}: the options of a mysql:// address are {', '.join(_OPTIONS)}")
    silence = options.get("read_timeout", str(_SILENCE_SECONDS))
    if not silence.isdecimal() or not int(silence):
        raise UserError(f"{server}: read_timeout is a number of seconds")
    host, *others = server.hosts
    if others:
        raise UserError(f"{server}: a mysql:// address takes one host")
    name, port = host.name or "localhost", host.port or 3306
    connection = pymysql.connect(
        host=name,
        port=port,
        unix_socket=options.get("unix_socket"),
        database=server.database or None,
        user=server.user or None,
        password=(server.password or os.environ.get("MYSQL_PWD", "")).encode(),
        charset="utf8mb4",
        conv=pymysql.converters.encoders | _DECODERS,
        connect_timeout=CONNECT_SECONDS,
        read_timeout=int(silence),
        defer_connect=True,
        **_tls_settings(server, options),
    )
    if options.get("unix_socket"):
        connection.connect()
        return connection
    with socket.create_connection((name, port), CONNECT_SECONDS) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        # Wait for the server's first packet here, under the connect timeout. PyMySQL would wait for
        # the much longer read timeout.
        link.recv(1, socket.MSG_PEEK)
        connection.connect(link.dup())
    return connection


def _tls_settings(server: DatabaseServer, options: dict[str, str]) -> dict[str, Any]:
    """Returns PyMySQL's TLS arguments. The `ssl_mode` option works like `mysql --ssl-mode`."""
    authority, certificate = options.get("ssl_ca"), options.get("ssl_cert")
    usual = "verify_identity" if authority else "required" if certificate else "preferred"
    mode = options.get("ssl_mode", usual).lower()
    if mode not in _SSL_MODES:
        raise UserError(f"{server}: ssl_mode is one of {', '.join(_SSL_MODES)}")
    if mode == "disabled" or mode == usual == "preferred":
        return {"ssl_disabled": mode == "disabled"}
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, options.get("ssl_key"))
    except OSError as error:
        raise UserError(f"{server}: ssl_ca, ssl_cert or ssl_key cannot be read ({error})") from None
    # MySQL's own generated certificates fail strict checks.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode == "verify_identity"
    if not (authority or mode.startswith("verify")):
        context.verify_mode = ssl.CERT_NONE
    return {"ssl": context}


def _explained(error: pymysql.Error, server: DatabaseServer, *, logging_in: bool) -> UserError:
    code, beneath = error.args[0] if error.args else None, error.__context__
    if logging_in and isinstance(beneath, ssl.SSLError) and not isinstance(beneath, _CUT_OFF):
        return UserError(f"{server}: TLS failed ({beneath}); see ssl_mode in docs/data.md")
    quotable = logging_in or code in _QUOTABLE
    cause = error.args[-1] if quotable else f"the query failed with error {code}"
    return (TryAgain if code in _TEMPORARY else UserError)(f"{server}: {cause}")
