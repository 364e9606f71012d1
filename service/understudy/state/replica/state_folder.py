"""A gateway's copy on disk, so that it can start while Redis is down.

index.json.gz                 the deployment, and which buckets each table has
records/NUMBER                one bucket
records.spare                 reserved space, so that records can be saved on a full disk
stores/STORE/KIND/NUMBER      one bucket
stores/STORE/KIND/ID.zip      the live version
"""

import fcntl
import gzip
import os
import shutil
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from understudy.older_formats import state_folder as older
from understudy.state.redis.heads import FORMAT, RECORDS, NewerFormat, Place
from understudy.state.redis.versions import Corrupt, Version
from understudy.state.replica.copy import Copy, Saved, Tables, empty_table
from understudy.state.tables import Entry, StateTable
from understudy_models.catalog import buckets
from understudy_models.files import file_name, private_folder, signature, write_whole
from understudy_models.pacing import GiveWay

_INDEX, _SPARE = "index.json.gz", "records.spare"
_SPARE_ZEROS = bytes(2**18)  # Room for about 5,000 records.
_DAMAGE = (OSError, EOFError, ValueError, KeyError, zlib.error, Corrupt, NewerFormat)


class _Index(msgspec.Struct):
    deployment: list[str]
    current_at: float
    tables: list[tuple[Place, list[int]]]


class _File(NamedTuple):
    signature: object
    content: bytes


class StateFolder:
    """A gateway's workers share one folder. Each in turn locks it and merges its own copy in."""

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / f"copy-v{FORMAT}"
        # Each file as it was last read or written, by file name.
        self._files: dict[str, _File] = {}
        self._saved_records: StateTable[Entry] = StateTable(
            Entry
        )  # Without those in the spare file.
        # The copy that was last saved, or an empty one if that save was incomplete.
        self._last_saved = Copy()

    def load(self) -> Saved:
        """Reads the saved copy. A store with a damaged file is skipped whole, so that its lists are
        never served without its stock data.
        """
        return self._load({}, {})

    def exchange(self, ours: Copy, *, check_all: bool = True) -> Saved:
        """Saves `ours`, and returns it merged with any later changes that other workers have saved.
        If the folder belongs to another deployment, returns the folder's copy and saves nothing.

        Without `check_all`, only tables that changed since the last call are read and written. With
        `check_all`, any file that is damaged or missing is also written again.
        """
        last, self._last_saved = self._last_saved, Copy()
        if check_all and self._has_changed():
            last = Copy()
        if ours is last:
            self._last_saved = ours
            return Saved(ours, self._newer_copies())
        unchanged = {p: table for p, table in last.tables.items() if table == ours.tables.get(p)}
        with open(private_folder(self._folder) / "lock", "a", opener=_private) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            saved = self._load(ours.versions, unchanged).copy or Copy()
            if not saved.can_merge_with(ours):
                return Saved(saved, [])
            merged = saved.merged(ours, GiveWay())
            try:
                self._save(merged, {p: t for p, t in unchanged.items() if p in saved.tables})
            except OSError as error:
                self._save_to_spare(merged)
                return Saved(merged, [str(error)])
        older.remove(self._root)
        self._last_saved = ours if merged == ours else merged
        return Saved(self._last_saved, self._newer_copies())

    def drop_versions(self) -> None:
        """Deletes everything but the records. No gateway may be using the folder."""
        if copy := self.load().copy:
            records = {Place(RECORDS): copy.table(Place(RECORDS))}
            self._save(replace(copy, tables=records, versions={}), {})
            shutil.rmtree(self._folder / "stores", ignore_errors=True)
            older.remove(self._root)

    def _load(self, known: Mapping[str, Version], unchanged: Tables) -> Saved:
        """Reads the folder, reusing the `known` versions and `unchanged` tables from memory."""
        problems = self._newer_copies()
        if not (self._folder / _INDEX).exists():
            copy, damage = older.load(self._root)
            return Saved(copy, problems + damage)
        try:
            index = msgspec.json.decode(gzip.decompress(self._read(_INDEX)), type=_Index)
            numbers = dict(index.tables)
            self._saved_records = self._table(
                Place(RECORDS), numbers.pop(Place(RECORDS), []), unchanged
            )
        except _DAMAGE as error:
            return Saved(None, [*problems, f"{self._folder} is damaged: {error}"])
        tables: dict[Place, StateTable[Any]] = {
            Place(RECORDS): self._with_spare(self._saved_records)
        }
        versions = {}
        for store in {place.store for place in numbers}:
            try:
                its = {
                    p: self._table(p, some, unchanged)
                    for p, some in numbers.items()
                    if p.store == store
                }
                for place, head in Copy(its).heads.items():
                    version = known.get(head.version) or self._version(place, head.version)
                    versions[head.version] = version
                tables |= its
            except _DAMAGE as error:
                problems.append(f"the copy of store {store!r} is damaged: {error}")
        current_at = index.current_at if index.current_at <= time.time() else 0
        return Saved(Copy(tables, versions, frozenset(index.deployment), current_at), problems)

    def _table(self, place: Place, numbers: list[int], unchanged: Tables) -> StateTable[Any]:
        if place in unchanged and unchanged[place].buckets.keys() == set(numbers):
            return unchanged[place]
        found = {n: self._read(f"{_folder_of(place)}/{n}", _check_bucket) for n in numbers}
        return replace(empty_table(place), buckets=found)

    def _version(self, place: Place, version_id: str) -> Version:
        version = Version.unpack(self._read(_archive_of(place, version_id)), (place, version_id))
        version.verify()
        return version

    def _with_spare(self, records: StateTable[Entry]) -> StateTable[Entry]:
        with suppress(*_DAMAGE):
            # The spare file holds only zeros, which do not decompress, until a full disk forces its
            # use.
            spare = zlib.decompress(self._read(_SPARE))
            entries = msgspec.msgpack.decode(spare, type=dict[str, Entry])
            return StateTable(Entry).updated(entries).merged(records)
        return records

    def _save(self, copy: Copy, on_disk: Tables) -> None:
        """Writes each file before any file that refers to it, so a crash leaves a usable copy."""
        files, places = {}, [p for p, table in copy.tables.items() if table != on_disk.get(p)]
        for place in sorted(places, key=lambda p: (p.store, p in copy.heads, p.kind)):
            if head := copy.heads.get(place):
                files[_archive_of(place, head.version)] = copy.versions[head.version].archive
            for number, bucket in copy.tables[place].buckets.items():
                files[f"{_folder_of(place)}/{number}"] = bucket
        tables = sorted((place, sorted(table.buckets)) for place, table in copy.tables.items())
        index = msgspec.json.encode(_Index(sorted(copy.deployment), copy.current_at, tables))
        files |= {_INDEX: gzip.compress(index, mtime=0), _SPARE: _SPARE_ZEROS}
        for name, content in files.items():
            self._write(name, content)
        for place in copy.heads.keys() & places:
            for archive in (self._folder / _folder_of(place)).glob("*.zip"):
                if f"{_folder_of(place)}/{archive.name}" not in files:
                    archive.unlink()
        if not on_disk:
            self._files = {name: self._files[name] for name in files}

    def _save_to_spare(self, copy: Copy) -> None:
        """Writes unsaved records over the spare file, which needs no new disk space."""
        unsaved = dict(copy.table(Place(RECORDS)).changes_since(self._saved_records))
        padded = buckets.pack(unsaved).ljust(len(_SPARE_ZEROS), b"\0")
        with suppress(OSError), (self._folder / _SPARE).open("r+b") as spare:
            if spare.read() != padded:
                os.pwrite(spare.fileno(), padded, 0)
                os.fsync(spare)

    def _read(self, name: str, check: Callable[[bytes], object] = len) -> bytes:
        """Returns the file's content, from memory if the file has not changed."""
        current, cached = signature(f"{self._folder}/{name}"), self._files.get(name)
        if cached is None or cached.signature != current:
            check(content := (self._folder / name).read_bytes())
            cached = self._files[name] = _File(current, content)
        return cached.content

    def _write(self, name: str, content: bytes) -> None:
        with suppress(OSError):
            if self._read(name) == content:
                # Keeps the caller's bytes rather than a second copy of them.
                self._files[name] = self._files[name]._replace(content=content)
                return
        self._files.pop(name, None)
        write_whole(self._folder / name, content)
        self._files[name] = _File(signature(self._folder / name), content)

    def _has_changed(self) -> bool:
        files = self._files.items()
        return any(signature(f"{self._folder}/{name}") != file.signature for name, file in files)

    def _newer_copies(self) -> list[str]:
        formats = {path: path.name.removeprefix("copy-v") for path in self._root.glob("copy-v*")}
        newer = (path for path, n in formats.items() if n.isdecimal() and int(n) > FORMAT)
        return [str(NewerFormat(str(path))) for path in newer]


def _folder_of(place: Place) -> str:
    return RECORDS if place.kind == RECORDS else f"stores/{file_name(place.store)}/{place.kind}"


def _archive_of(place: Place, version_id: str) -> str:
    return f"{_folder_of(place)}/{file_name(version_id)}.zip"


def _check_bucket(content: bytes) -> None:
    if not buckets.unpack(content):
        raise ValueError("a file is empty")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
