"""Turns every source into local files, for as long as a job reads them."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, cast

from understudy_models.errors import UserError
from understudy_models.sources import databases, frames, lake_tables, sqlite
from understudy_models.sources.address import (
    STANDARD_INPUT,
    Address,
    DatabaseServer,
    missing_extra,
    name_of,
)
from understudy_models.sources.contents import CATALOG, CUSTOMERS, ORDERS, Contents
from understudy_models.sources.databases import Database
from understudy_models.sources.query import write_result
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.scratch import scratch_folder

Copies = dict[Path, str]  # A local file or folder -> its name in messages.


@contextmanager
def fetched(inputs: Inputs) -> Iterator[Inputs]:
    """Yields `inputs` with the orders, catalogue and customer map turned into local files, and the
    user's SQL queries applied.

    Fetching the result again changes nothing.
    """
    if inputs.customer_map is not None and is_database(inputs.customer_map):
        raise UserError("--customer-map takes a file, not a database: export the table")
    given = (*inputs.orders, *inputs.addresses)
    with (
        local_files(given, ORDERS, inputs.query, inputs) as orders,
        local_files([inputs.catalog], CATALOG, inputs.catalog_query, inputs) as catalog,
        local_files([inputs.customer_map], CUSTOMERS, None, inputs) as customer_map,
    ):
        names = orders | catalog | customer_map
        yield replace(
            inputs,
            orders=tuple(orders),
            catalog=next(iter(catalog), None),
            customer_map=next(iter(customer_map), None),
            addresses=(),
            query=None,
            catalog_query=None,
            origins={path: name for path, name in names.items() if name != str(path)}
            | dict(inputs.origins),
        )


@contextmanager
def local_files(
    given: Iterable[object], contents: Contents, query: str | None, inputs: Inputs
) -> Iterator[Copies]:
    """Yields the sources as local files or, given a query, its result. Copies are temporary."""
    sources = [source for source in given if source is not None]
    on_server = list(map(is_database, sources))
    if query and any(on_server) and not all(on_server):
        raise UserError(
            f"{contents.query_flag} runs in a database or over files, and cannot join the two"
        )
    if not sources:
        yield {}
        return
    copies: Copies = {}
    with scratch_folder() as scratch:
        try:
            for number, source in enumerate(sources):
                copies |= _local(source, contents, query, scratch / str(number))
            files = dict(copies)
            if query and not any(on_server):
                write_result(query, list(files), contents, inputs, result := scratch / "q.parquet")
                files = {result: f"a query over {', '.join(files.values())}"}
                copies |= files
            yield files
        except UserError as error:  # The name of a temporary copy would mean nothing to the user.
            for copy, name in copies.items():
                error.args = (str(error).replace(str(copy), name),)
            raise


def _local(source: object, contents: Contents, query: str | None, folder: Path) -> Copies:
    name, nameless = name_of(source), folder / contents.tables[0]
    folder.mkdir()
    if not isinstance(source, str | Path):
        frames.save(source, copy := nameless.with_suffix(".parquet"))
        return {copy: name}
    if is_database(source):
        with session(str(source)) as database:
            return databases.copy(database, name, contents, query, folder)
    if address := Address.of(str(source)):
        try:
            from understudy_models.sources import s3
        except ImportError:
            raise missing_extra(address.scheme) from None
        return s3.download(address, folder)
    if str(source) == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise UserError("`-` reads standard input, and nothing is piped into it")
        return {_drained(sys.stdin.buffer, nameless): name}
    path = Path(source)
    # A named pipe, as from the shell's `<(command)`, is copied to a file because the data is read
    # several times.
    if path.is_fifo():
        with path.open("rb") as pipe:
            return {_drained(pipe, nameless): name}
    lake_tables.refuse_path(path)
    return {path: name}


def _drained(stream: BinaryIO, path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def is_database(source: object) -> bool:
    if not isinstance(source, str | Path):
        return False
    address = Address.of(str(source))
    return address.scheme != "s3" if address else sqlite.is_database(Path(source))


def session(source: str) -> AbstractContextManager[Database]:
    address = Address.of(source)
    if address is None or address.scheme == "sqlite":
        return sqlite.session(sqlite.file_at(address) if address else Path(source), name_of(source))
    try:
        driver = import_module(f"understudy_models.sources.{address.scheme}")
    except ImportError:
        raise missing_extra(address.scheme) from None
    return cast(AbstractContextManager[Database], driver.session(DatabaseServer.at(address)))
