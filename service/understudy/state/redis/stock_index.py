"""The index by which stock feeds find products, and the items from which it is made."""

import io
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import IO, TYPE_CHECKING, Any

import msgspec
from redis import Redis

from understudy.state.redis import keys, versions
from understudy.state.redis.versions import CATALOG, Corrupt, Manifest, Version
from understudy_models.catalog.families import Families
from understudy_models.catalog.stock import Index
from understudy_models.catalog.table import Catalog
from understudy_models.table_lines import Pause, no_pause

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

ITEMS = "items.msgpack.zlib"
_INDEX = "index/"
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, NotImplementedError)


def pack(catalog: Catalog, index: Mapping[int, bytes]) -> dict[str, bytes]:
    return {ITEMS: catalog.encode(), **{f"{_INDEX}{n}": bucket for n, bucket in index.items()}}


def catalog_of(version: Version) -> Catalog:
    return Catalog.decode(version.part(ITEMS))


def index_of(version: Version, pause: Pause = no_pause) -> Index:
    return _index(cache(lambda: _opened(io.BytesIO(version.archive))), pause)


def live_index(redis: Redis, store: str) -> tuple[Manifest, Index] | None:
    """Fetches only the bytes that are asked for, however large the catalogue is."""
    if not (version_id := versions.live_id(redis, CATALOG, store)):
        return None
    stored = _RedisString(redis, keys.version(CATALOG, store, version_id))
    archive = _opened(io.BufferedReader(stored))
    try:
        manifest = msgspec.json.decode(_part(archive, "manifest.json"), type=Manifest)
    except msgspec.DecodeError as error:
        raise Corrupt(f"a stored version has a damaged manifest: {error}") from None
    return manifest, _index(lambda: archive, no_pause)


def _index(archive: Callable[[], zipfile.ZipFile], pause: Pause) -> Index:
    @cache
    def rebuilt() -> dict[int, bytes] | None:
        """Format 1 had no index."""
        if any(name.startswith(_INDEX) for name in archive().namelist()):
            return None
        return Index.pack(Families(Catalog.decode(_part(archive(), ITEMS)).items).index())

    def read(number: int) -> bytes | None:
        if (index := rebuilt()) is not None:
            return index.get(number)
        name = f"{_INDEX}{number}"
        return _part(archive(), name) if name in archive().NameToInfo else None

    return Index(read, pause)


def _opened(file: IO[bytes]) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except _DAMAGE as error:
        raise Corrupt(f"the stored catalogue is missing or damaged: {error}") from None


def _part(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        return archive.read(name)
    except _DAMAGE as error:
        raise Corrupt(f"the stored catalogue is damaged: {error}") from None


class _RedisString(io.RawIOBase):
    """A value in Redis as a file."""

    def __init__(self, redis: Redis, key: str) -> None:
        self._redis, self._key, self._position = redis, key, 0
        self._size = redis.strlen(key)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        found: Any = self._redis.getrange(self._key, self._position, self._position + len(view) - 1)
        view[: len(found)] = found
        self._position += len(found)
        return len(found)
