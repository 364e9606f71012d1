"""Prepares the data sources for the settings file: adds queries and moves passwords out."""

import os
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode

from understudy.commands.common.terminal import say
from understudy_models.sources import sqlite
from understudy_models.sources.address import STANDARD_INPUT, Address, DatabaseServer
from understudy_models.sources.fetch import is_database, session
from understudy_models.sources.platforms import ShopPlatform, recognize
from understudy_models.tables.inputs import Inputs


def with_platform_queries(inputs: Inputs) -> tuple[Inputs, ShopPlatform | None]:
    """If a source is the database of a known shop platform, adds that platform's SQL queries for
    orders and catalogue, unless the user gave their own.
    """
    source, *others = map(str, (*inputs.orders, *inputs.addresses))
    platform = None if others or inputs.query else _platform_of(source)
    if platform and "query" in platform.queries:
        inputs = replace(inputs, query=platform.queries["query"])
        if inputs.catalog_query or "catalog_query" in platform.queries:
            inputs = replace(inputs, catalog=inputs.catalog or source)
    if inputs.catalog and not inputs.catalog_query and (found := _platform_of(inputs.catalog)):
        inputs = replace(inputs, catalog_query=found.queries.get("catalog_query"))
        platform = platform or found
    return inputs, platform


def _platform_of(source: Path | str) -> ShopPlatform | None:
    if not is_database(source):
        return None
    with session(str(source)) as database:
        return recognize(database)


def source_settings(inputs: Inputs, folder: Path) -> dict[str, object]:
    """Returns the sources with absolute paths. Passwords are moved to files in `folder`."""

    @cache
    def spelled(source: str) -> str:
        address = Address.of(source)
        if address is None:
            return source if source == STANDARD_INPUT else str(Path(source).absolute())
        if address.scheme == "sqlite":
            return f"sqlite:///{sqlite.file_at(address).absolute()}"
        if address.scheme == "s3" or "password_file=" in source:
            return source
        server = DatabaseServer.at(address)
        return _with_password_file(server, folder) if server.password else source

    return {
        "orders": [spelled(str(source)) for source in (*inputs.orders, *inputs.addresses)],
        "catalog": inputs.catalog and spelled(str(inputs.catalog)),
        "customer_map": inputs.customer_map and spelled(str(inputs.customer_map)),
        "query": inputs.query,
        "catalog_query": inputs.catalog_query,
    }


def _with_password_file(server: DatabaseServer, folder: Path) -> str:
    """Saves the database password in a private file, and returns a URL that names that file. The
    settings file can then be shared or committed safely.
    """
    descriptor, path = tempfile.mkstemp(prefix="understudy-", suffix=".password", dir=folder)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(server.password + "\n")
    say([f"Saved the password in {path}, which only you can read. Do not commit that file."])
    options = server.options | {"password_file": path}
    # A host can be the folder of a Unix socket, whose slashes must stay percent-encoded.
    hosts = quote(",".join(map(str, server.hosts)), safe=":,[]")
    place = f"{quote(server.user, safe='')}@{hosts}/{quote(server.database, safe='')}"
    return f"{server.scheme}://{place}?{urlencode(options, safe='/')}"
