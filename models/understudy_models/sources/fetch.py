"""Turns whatever was given as ORDERS into local files, for as long as a job reads them."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import BinaryIO

from understudy_models.errors import UserError
from understudy_models.sources import databases, frames, lake_tables, sqlite
from understudy_models.sources.address import (
    STANDARD_INPUT,
    Address,
    DatabaseServer,
    missing_extra,
    name_of,
)
from understudy_models.sources.query import queried
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.scratch import scratch_folder

_NAMELESS = "orders"  # The file, and so the query's table, for what has no name of its own.
Copies = dict[Path, str]  # A local file or folder -> what to call it.


@contextmanager
def fetched(inputs: Inputs) -> Iterator[Inputs]:
    """Inputs that are all local, with the query applied. Fetching them again changes nothing."""
    sources = (*inputs.orders, *inputs.addresses)
    on_server = [_is_database(source) for source in sources]
    if inputs.query and any(on_server) and not all(on_server):
        raise UserError("--query runs in a database or over files, and cannot join the two")
    with scratch_folder() as scratch:
        folders = (scratch / str(number) for number in count())
        orders: Copies = {}
        for source in sources:
            orders |= _local(source, inputs.query, next(folders))
        catalog, customer_map = (
            _local_file(path, next(folders)) for path in (inputs.catalog, inputs.customer_map)
        )
        origins = orders | catalog | customer_map
        local = replace(
            inputs,
            orders=tuple(orders),
            catalog=next(iter(catalog), None),
            customer_map=next(iter(customer_map), None),
            addresses=(),
            query=None,
            origins={path: name for path, name in origins.items() if scratch in path.parents}
            | dict(inputs.origins),
        )
        if inputs.query and not any(on_server):
            with _called_by_origin(local):
                local = queried(local, inputs.query, scratch / "result.parquet")
        with _called_by_origin(local):
            yield local


@contextmanager
def _called_by_origin(inputs: Inputs) -> Iterator[None]:
    """An error that names a temporary copy would mean nothing to its reader."""
    try:
        yield
    except UserError as error:
        for copy, name in inputs.origins.items():
            error.args = (str(error).replace(str(copy), name),)
        raise


def _local(source: object, query: str | None, folder: Path) -> Copies:
    name = name_of(source)
    folder.mkdir()
    if not isinstance(source, str | Path):
        frames.save(source, copy := folder / f"{_NAMELESS}.parquet")
        return {copy: name}
    if _is_database(source):
        with _session(str(source), name) as database:
            return databases.copy(database, name, query, folder)
    if address := Address.of(str(source)):
        try:
            from understudy_models.sources import s3
        except ImportError:
            raise missing_extra(address.scheme) from None
        return s3.download(address, folder)
    if str(source) == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise UserError("`-` reads standard input, and nothing is piped into it")
        return {_drained(sys.stdin.buffer, folder): name}
    path = Path(source)
    if path.is_fifo():  # As from `<(command)`. The reader makes more than one pass.
        with path.open("rb") as pipe:
            return {_drained(pipe, folder): name}
    lake_tables.refuse_path(path)
    return {path: name}


def _local_file(path: Path | None, folder: Path) -> Copies:
    if path is not None and _is_database(path):
        raise UserError(f"{name_of(path)}: only orders are read from a database; export the rest")
    return {} if path is None else _local(path, None, folder)


def _drained(stream: BinaryIO, folder: Path) -> Path:
    with (folder / _NAMELESS).open("wb") as file:
        shutil.copyfileobj(stream, file)
    return folder / _NAMELESS


def _is_database(source: object) -> bool:
    if not isinstance(source, str | Path):
        return False
    address = Address.of(str(source))
    return address.scheme != "s3" if address else sqlite.is_database(Path(source))


def _session(source: str, name: str) -> AbstractContextManager[databases.Database]:
    address = Address.of(source)
    if address is None or address.scheme == "sqlite":
        return sqlite.session(sqlite.file_at(address) if address else Path(source), name)
    try:
        if address.scheme == "postgresql":
            from understudy_models.sources.postgresql import session
        else:
            from understudy_models.sources.mysql import session  # type: ignore[assignment]
    except ImportError:
        raise missing_extra(address.scheme) from None
    return session(DatabaseServer.at(address))
