"""The records in a state folder. Erasures settle into a file that is seldom written again."""

import gzip
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from understudy.state.redis.ledger import Ledger
from understudy.state.redis.record_format import Row, from_row, to_row
from understudy.state.redis.record_kinds import Erasure, Record
from understudy.state.redis.versions import Corrupt
from understudy_models.files import signature, write_whole

_SPARE_BYTES = 2**18  # Room for about 10,000 records.
_MOST_UNSETTLED = 1000


class RecordFiles:
    def __init__(self, folder: Path) -> None:
        self._recent = _File(folder / "records.json.gz")
        self._settled = _File(folder / "erasures.json.gz")
        # Space claimed in advance, so that a full disk cannot make a restart forget a block.
        self._spare = folder / "records.spare"

    @property
    def exist(self) -> bool:
        return self._recent.path.exists()

    @property
    def recent(self) -> list[Record]:
        return list(self._recent.ledger)

    def load(self, *, with_settled: bool) -> list[Record]:
        """Raises Corrupt unless all is there."""
        # In this order, so that another process cannot move erasures past the reading.
        found = self._recent.read() + (self._settled.read() if with_settled else [])
        with suppress(Corrupt):  # It holds only zeros until it is needed.
            found += self._recent.add(_File(self._spare).read())
        return found

    def news(self) -> list[Record]:
        """What other processes have written since this one last looked."""
        found = []
        for file in (self._recent, self._settled):
            with suppress(Corrupt):  # The next `save` mends it.
                found += file.read()
        return found

    def add(self, changes: Iterable[Record]) -> None:
        self._recent.add(r for r in changes if self._settled.ledger.namesake(r) != r)

    def save(self) -> None:
        if self._recent.outdated:
            erasures = [record for record in self._recent.ledger if isinstance(record, Erasure)]
            if len(erasures) > _MOST_UNSETTLED:
                self._settled.add(erasures)
        try:
            self._settled.save()
            if self._recent.outdated:
                self._recent.drop(self._settled.ledger)
        finally:
            self._save_recent()

    def _save_recent(self) -> None:
        try:
            written = self._recent.save()
        except OSError:
            with suppress(OSError), self._spare.open("r+b") as spare:
                padded = self._recent.content().ljust(_SPARE_BYTES, b"\0")  # gzip ignores zeros.
                if spare.read() != padded:
                    os.pwrite(spare.fileno(), padded, 0)
                    os.fsync(spare)
            raise
        if written and not self._spare.exists():
            with suppress(OSError):
                write_whole(self._spare, bytes(_SPARE_BYTES))


class _File:
    """A file of records, and what it should hold."""

    def __init__(self, path: Path) -> None:
        self.path, self.ledger = path, Ledger()
        self.outdated = True  # The file lacks some of the ledger.
        self._signature: object = None
        self._content: bytes | None = None  # The ledger's, until that changes.

    def add(self, records: Iterable[Record]) -> list[Record]:
        if changed := self.ledger.merge(records):
            self.outdated, self._content = True, None
        return changed

    def drop(self, elsewhere: Ledger) -> None:
        rest = [record for record in self.ledger if elsewhere.namesake(record) != record]
        if len(rest) < len(self.ledger):
            self.ledger, self._content = Ledger(rest), None

    def read(self) -> list[Record]:
        """Returns what is new to the ledger. Free while the file stays the same."""
        if (current := signature(self.path)) and current == self._signature:
            return []
        self._signature, self.outdated = current, True
        try:
            content = self.path.read_bytes()
            if content == self._content:
                self.outdated = False
                return []
            rows = msgspec.json.decode(gzip.decompress(content), type=list[Row])
            found = list(map(from_row, rows))
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise Corrupt(f"{self.path} is damaged: {error}") from None
        changed = self.add(found)
        same = len(found) == len(self.ledger) and all(self.ledger.namesake(r) == r for r in found)
        self.outdated = not same
        return changed

    def content(self) -> bytes:
        if self._content is None:
            # Sorted, so that processes with the same records write the same bytes.
            rows = sorted(msgspec.json.encode(to_row(record)) for record in self.ledger)
            self._content = gzip.compress(b"[%b]" % b",".join(rows), compresslevel=4, mtime=0)
        return self._content

    def save(self) -> bool:
        if not self.outdated:
            return False
        write_whole(self.path, self.content())
        self.outdated = False
        return True
