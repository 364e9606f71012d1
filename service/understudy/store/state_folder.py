"""A server's last good copy on disk, so that it can start while Redis is down."""

import gzip
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from understudy.store.ledger import Ledger
from understudy.store.record_format import Row, from_row, to_row
from understudy.store.record_kinds import Record
from understudy.store.versions import SERVED, Corrupt, Version
from understudy_models.files import file_name, write_whole

_SPARE_BYTES = 2**18  # Room for about 10,000 records.


class StateFolder:
    """Several processes may share one: each write is atomic, and records are merged."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "copy-v1"  # The number is the version of the format.
        self._records = self._folder / "records.json.gz"
        # Space claimed in advance, so that a full disk cannot make a restart forget a block.
        self._spare = self._folder / "records.spare"
        self._checked: dict[Path, tuple[object, object]] = {}

    def load(self) -> tuple[list[Record], list[Version], list[str]]:
        """Records, versions and problems. Lists never come without the floor that filters them."""
        stores = sorted({path.parent for path in self._folder.glob("*/*.zip")})
        try:
            records = _read_records(self._records) if stores or self._records.exists() else []
        except Corrupt as error:
            return [], [], [str(error)]
        with suppress(Corrupt):  # It holds only zeros until it is needed.
            records = list(Ledger(records + _read_records(self._spare)))
        versions, problems = [], []
        for store in stores:
            try:
                found = [Version.unpack(path.read_bytes()) for path in store.glob("*.zip")]
                for version in found:
                    version.part(SERVED)
                versions += found
            except (Corrupt, OSError) as error:
                problems.append(f"{store}: {error}")
        return records, versions, problems

    def records_from_others(self) -> list[Record]:
        """What another process has written since this one last looked."""
        if self._checked.get(self._records, (None, None))[1] == _signature(self._records):
            return []
        try:
            return _read_records(self._records)
        except Corrupt:
            return []

    def save(self, records: list[Record], versions: Iterable[Version]) -> None:
        """Cheap when nothing changed; mends whatever was damaged or could not be written before."""
        if not self._holds(self._records, records):
            self._save_records(records)
        for version in sorted(versions, key=lambda version: version.manifest.kind):
            manifest = version.manifest
            path = self._folder / file_name(manifest.store) / f"{manifest.kind}.zip"
            if not self._holds(path, manifest.id):
                self._write(path, manifest.id, version.archive)

    def drop_versions(self) -> None:
        for archive in self._folder.glob("*/*.zip"):
            archive.unlink()

    def _save_records(self, records: list[Record]) -> None:
        content = gzip.compress(msgspec.json.encode(list(map(to_row, records))), mtime=0)
        try:
            self._write(self._records, records, content)
        except OSError:
            with suppress(OSError), self._spare.open("r+b") as spare:
                padded = content.ljust(_SPARE_BYTES, b"\0")  # gzip ignores trailing zeros.
                if spare.read() != padded:
                    os.pwrite(spare.fileno(), padded, 0)
                    os.fsync(spare)
            raise
        if not self._spare.exists():
            with suppress(OSError):
                write_whole(self._spare, bytes(_SPARE_BYTES))

    def _holds(self, path: Path, identity: object) -> bool:
        return self._checked.get(path) == (identity, _signature(path))

    def _write(self, path: Path, identity: object, content: bytes) -> None:
        if not path.is_file() or path.read_bytes() != content:
            write_whole(path, content)
        self._checked[path] = (identity, _signature(path))


def _read_records(path: Path) -> list[Record]:
    try:
        rows = msgspec.json.decode(gzip.decompress(path.read_bytes()), type=list[Row])
        return list(map(from_row, rows))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise Corrupt(f"{path} is damaged: {error}") from None


def _signature(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
