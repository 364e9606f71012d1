"""The address of a database or bucket, split so that its password cannot end up in a message."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from understudy_models.errors import UserError

STANDARD_INPUT = "-"
# Matches `scheme://rest` with one slash too, because `Path` collapses `//` to `/`.
_URL = re.compile(r"(?:jdbc:)?([a-z][a-z0-9]+)(?:\+\w+)?://?(.*)", re.I | re.S)
_LOGIN = re.compile(r"(password|pwd)\s*=|:.*@", re.I)
_ALIASES = {"postgres": "postgresql", "mariadb": "mysql", "sqlite3": "sqlite", "s3a": "s3"}
_SCHEMES = ("postgresql", "mysql", "sqlite", "s3")
_KNOWN = "postgresql://, mysql://, sqlite:/// or s3://"


@dataclass(frozen=True)
class Address:
    scheme: str
    rest: str = field(repr=False)  # What follows `://`.

    @classmethod
    def of(cls, text: str) -> Self | None:
        """Parses an address, or returns None if the text is a file path."""
        if os.path.lexists(text):
            return None
        if not (found := _URL.fullmatch(text.strip())):
            if _LOGIN.search(text):
                raise UserError(
                    f"an input is not there, and looks like a login. Addresses start with {_KNOWN}"
                )
            return None
        scheme = _ALIASES.get(found[1].lower(), found[1].lower())
        if scheme not in _SCHEMES:
            raise UserError(
                f"{scheme}:// addresses are not read, only {_KNOWN}. "
                "Pipe an export in, and give `-` as ORDERS."
            )
        return cls(scheme, found[2])


class Host(NamedTuple):
    name: str
    port: int | None

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


@dataclass(frozen=True)
class DatabaseServer:
    """A database on a server. `str()` leaves out the login and the options."""

    scheme: str
    hosts: list[Host]  # A PostgreSQL address may list several hosts, which are tried in turn.
    database: str
    user: str = field(repr=False)
    password: str = field(repr=False)
    options: dict[str, str] = field(repr=False)

    @classmethod
    def at(cls, address: Address) -> Self:
        login, _, place = address.rest.rpartition("@")
        user, _, password = login.partition(":")
        authority, path, query = re.split(r"(/[^?]*|(?=\?)|$)\??", place, maxsplit=1)
        try:
            if re.search(r"\?(.*&)?\w+=", login) or "#" in place:
                raise ValueError("part of a password would be taken for an address, and shown")
            if re.search("[;&=]", authority + path):
                raise ValueError("options that lack their question mark")
            parts = [urlsplit(f"//{host}") for host in authority.split(",")]
            hosts = [Host(unquote(part.hostname or ""), part.port) for part in parts]
            options = dict(parse_qsl(query, strict_parsing=True))
        except ValueError:  # Do not show the error's text, which can quote the password.
            raise UserError(
                f"the address must look like {address.scheme}://USER:PASSWORD@HOST:PORT/DATABASE, "
                "with the password percent-encoded"
            ) from None
        user = options.pop("user", unquote(user))
        password = options.pop("password", unquote(password))
        if file := options.pop("password_file", None):
            try:
                password = Path(file).read_text(encoding="utf-8").rstrip("\r\n")
            except OSError as error:
                raise UserError(f"password_file {file}: {error.strerror}") from None
        return cls(address.scheme, hosts, unquote(path.strip("/")), user, password, options)

    def __str__(self) -> str:
        return f"{self.scheme}://{','.join(map(str, self.hosts))}/{self.database}"


def missing_extra(scheme: str) -> UserError:
    return UserError(f"{scheme}:// needs the `{scheme}` extra: pip install '.[{scheme}]'")


def name_of(source: object) -> str:
    """Returns the name of a data source for messages and stored summaries, without its login."""
    if not isinstance(source, str | Path):
        return "a data frame"
    text = str(source)
    if text == STANDARD_INPUT:
        return "standard input"
    if (address := Address.of(text)) is None:
        return text
    if address.scheme == "s3":
        return "s3://{}/{}".format(*bucket_and_key(address))
    if address.scheme == "sqlite":
        return f"sqlite://{address.rest.partition('?')[0]}"
    return str(DatabaseServer.at(address))


def bucket_and_key(address: Address) -> tuple[str, str]:
    bucket, _, key = address.rest.partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket) or re.search(r"\?.*=", key):
        raise UserError(
            "the address must look like s3://BUCKET/KEY. Credentials and options go in "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL and the like."
        )
    return bucket, key
