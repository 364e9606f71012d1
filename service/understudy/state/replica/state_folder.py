"""A server's last good copy on disk, so that it can start while Redis is down."""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from understudy.state.redis.heads import Head, Place
from understudy.state.redis.record_kinds import Record
from understudy.state.redis.stock import Stock
from understudy.state.redis.versions import Corrupt, Release, Version
from understudy.state.replica.record_files import RecordFiles
from understudy.state.replica.stock_copy import StockFolder
from understudy_models.files import file_name, signature, write_whole
from understudy_models.pacing import GiveWay


class Saved(NamedTuple):
    """What was read from the folder, and what went wrong there."""

    records: list[Record]
    releases: dict[Place, Release]
    stock: dict[str, Stock]
    problems: list[str]
    has_restrictions: bool = False  # Whether these are all the blocks and erasures once known.


class StateFolder:
    """Several processes may share one: each write is atomic, and the later content stays."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "copy-v2"  # The number is the version of the format.
        self._format_1 = root / "copy-v1"
        self._records = RecordFiles(self._folder)
        self._stock = StockFolder(self._folder)
        self._on_disk: dict[Path, tuple[object, Head]] = {}  # Each file's signature and head.
        self._has_migrated = False

    def load(self) -> Saved:
        """Lists never come without the restrictions that filter them."""
        saved = _load(self._folder, self._records, with_settled=True)
        if not self._format_1.is_dir():
            return saved
        # That format saved an empty copy even if it had never reached Redis.
        old = _load(self._format_1, RecordFiles(self._format_1), with_settled=False)
        self._records.add(old.records)
        self._has_migrated = True
        return Saved(
            saved.records + old.records,
            old.releases | saved.releases,
            saved.stock,
            saved.problems + old.problems,
            saved.has_restrictions or (old.has_restrictions and bool(old.records or old.releases)),
        )

    def exchange(
        self,
        changes: Iterable[Record],
        stock: Mapping[str, Stock],
        releases: Mapping[Place, Release],
    ) -> Saved:
        """Saves what is given, and returns whatever later things other processes have saved.

        Cheap when nothing changed. Mends what was damaged, or could not be written before.
        """
        self._records.add(changes)
        news = Saved(self._records.news(), {}, {}, [])
        try:
            self._records.save()
            self._stock.save(stock, GiveWay())
            for place, release in sorted(releases.items()):  # Catalogues before lists.
                if later := self._exchange_release(place, release):
                    news.releases[place] = later
            if self._has_migrated:
                shutil.rmtree(self._format_1, ignore_errors=True)
                self._has_migrated = False
        except OSError as error:
            news.problems.append(str(error))
        return news

    def drop_versions(self) -> None:
        for folder in (self._folder, self._format_1):
            for store in [path for path in folder.glob("*") if path.is_dir()]:
                shutil.rmtree(store)

    def _exchange_release(self, place: Place, release: Release) -> Release | None:
        kind, store = place
        path = self._folder / file_name(store) / f"{kind}.zip"
        current = signature(path)
        if self._on_disk.get(path) == (current, release.head):
            return None
        with suppress(Corrupt, OSError):
            found = _read_release(path)
            if found.head.is_after(release.head):
                found.version.verify()
                return found
            if found == release:
                self._on_disk[path] = current, release.head
                return None
        # Zip tools skip a line in front of an archive.
        write_whole(path, b"\n".join([msgspec.json.encode(release.head), release.version.archive]))
        return None


def _load(folder: Path, record_files: RecordFiles, *, with_settled: bool) -> Saved:
    stores = sorted({path.parent for path in folder.glob("*/*.zip")})
    if not (stores or record_files.exist):
        return Saved([], {}, {}, [])
    try:
        records = record_files.load(with_settled=with_settled)
    except Corrupt as error:
        return Saved(record_files.recent, {}, {}, [str(error)])
    stock, damaged_stock = StockFolder(folder).load()
    saved = Saved(records, {}, stock, list(damaged_stock), has_restrictions=True)
    for store in stores:
        if any(f"/{store.name}/" in problem for problem in damaged_stock):
            continue
        try:
            found = [_read_release(path) for path in store.glob("*.zip")]
            for release in found:
                release.version.verify()
            saved.releases.update({release.version.place: release for release in found})
        except (Corrupt, OSError) as error:
            saved.problems.append(f"{store}: {error}")
    return saved


def _read_release(path: Path) -> Release:
    with path.open("rb") as file:
        first_line = file.readline() if file.peek(1).startswith(b"{") else b""
        # Given its size, it is not copied once more, which would hold the GIL.
        version = Version.unpack(file.read(os.fstat(file.fileno()).st_size - len(first_line)))
    if not first_line:  # Format 1 kept the archive alone.
        return Release(Head.implied_by(version.manifest.id), version)
    with suppress(ValueError):
        if (head := msgspec.json.decode(first_line, type=Head)).version == version.manifest.id:
            return Release(head, version)
    raise Corrupt(f"{path} is damaged")
