"""Reads a gateway's state folder in storage formats 1 and 2, which had no deployment id.

records.json.gz, records.spare       lists of records; format 2 added erasures.json.gz
STORE/KIND.zip                       a live version; format 2 put its head on a line in front
stock-v1/STORE/NUMBER                in format 2, one bucket of stock
"""

import gzip
import shutil
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from understudy.older_formats.heads import implied_time
from understudy.state.records.encoding import RecordRow, entry_of, field_of, from_row
from understudy.state.redis.heads import RECORDS, STOCK, Head, NewerFormat, Place
from understudy.state.redis.product_tables import NO_CHANGES
from understudy.state.redis.versions import Corrupt, Version
from understudy.state.replica.copy import Copy, Saved, table_of
from understudy.state.tables import Entry, StateTable
from understudy_models.catalog import buckets

_RECORD_FILES = {"copy-v1": ["records.json.gz"], "copy-v2": ["records.json.gz", "erasures.json.gz"]}
_DAMAGE = (OSError, EOFError, ValueError, zlib.error, Corrupt, NewerFormat)


def load(root: Path) -> Saved:
    copy, problems = None, []
    for name, record_files in _RECORD_FILES.items():
        folder = root / name
        stores = {path.parent for path in folder.glob("*/*.zip")}
        if not (stores or (folder / record_files[0]).exists()):
            continue
        try:
            found = _records(*(folder / file for file in record_files))
        except _DAMAGE as error:
            problems.append(f"{folder} is damaged: {error}")
            continue
        with suppress(*_DAMAGE):  # The spare file holds records only if the disk was once full.
            found = found.merged(_records(folder / "records.spare"))
        for store in stores:
            try:
                found = found.merged(_store(store))
            except _DAMAGE as error:
                problems.append(f"{store} is damaged: {error}")
        # Format 1 saved an empty copy even if it had never reached Redis.
        if name != "copy-v1" or found.heads or found.table(Place(RECORDS)).buckets:
            copy = (copy or Copy()).merged(found)
    return Saved(copy, problems)


def remove(root: Path) -> None:
    for name in _RECORD_FILES:
        shutil.rmtree(root / name, ignore_errors=True)


def _records(*paths: Path) -> Copy:
    """Reads files of records, such as product blocks and erasures. The files have no save time, so
    the newest record's time is used instead.
    """
    contents = (gzip.decompress(path.read_bytes()) for path in paths)
    rows = [
        row for content in contents for row in msgspec.json.decode(content, type=list[RecordRow])
    ]
    records = sorted(map(from_row, rows), key=lambda record: record.at)
    table = StateTable(Entry).updated({field_of(record): entry_of(record) for record in records})
    return Copy({Place(RECORDS): table}, current_at=records[-1].at if records else 0)


def _store(folder: Path) -> Copy:
    store, versions = unquote(folder.name), {}
    tables: dict[Place, StateTable[Any]] = {}
    for path in folder.glob("*.zip"):
        head, version = _release(path.read_bytes())
        tables[version.place], versions[head.version] = table_of(head), version
    stock_files = (folder.parent / "stock-v1" / folder.name).glob("[0-9]*")
    if stock := {int(path.name): path.read_bytes() for path in stock_files}:
        for bucket in stock.values():
            buckets.unpack(bucket or b"empty")
        tables[Place(STOCK, store)] = replace(NO_CHANGES.stock, buckets=stock)
    return Copy(tables, versions)


def _release(content: bytes) -> tuple[Head, Version]:
    line, _, archive = content.partition(b"\n") if content.startswith(b"{") else (b"", b"", content)
    (version := Version.unpack(archive)).verify()
    version_id = version.manifest.id
    head = (
        msgspec.json.decode(line, type=Head) if line else Head(version_id, implied_time(version_id))
    )
    if head.version != version_id:
        raise ValueError("a head names another version")
    return head, version
