"""The files in a stored catalogue version: the part that servers load, the full items, and lookup
tables for finding a few items without loading the rest."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from redis import Redis

from understudy.older_formats import catalogs as older
from understudy.state.redis import keys, versions
from understudy.state.redis.heads import CATALOG, NewerFormat
from understudy.state.redis.versions import MANIFEST, Manifest, Version, reading_archive
from understudy_models.catalog.assortment import Assortment, NewerAssortment
from understudy_models.catalog.edits import Listing
from understudy_models.catalog.families import Families
from understudy_models.catalog.stock import Index
from understudy_models.catalog.table import Catalog
from understudy_models.table_lines import Pause, no_pause

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

ITEMS = "items.msgpack.zlib"
_INDEX, _FAMILIES, _AS_OF = "index/", "families/", "as-of"


class CatalogSummary(msgspec.Struct, frozen=True):
    """A summary of a catalogue version, so that a stock feed need not load the whole catalogue."""

    input: str
    products: int
    on_sale: int  # The number of products on sale before stock feeds and edits are applied.
    items: int
    served_ids: str  # Describes, for people, where the served ids come from.
    serve_column: str
    # Product counts at publication, formatted by `ChangeCounts.noted`.
    on_sale_with_stock: str = ""


@dataclass(frozen=True)
class LiveCatalog:
    manifest: Manifest
    summary: CatalogSummary
    listing: Listing


def lookup_parts(catalog: Catalog, families: Families) -> dict[str, bytes]:
    tables = {_INDEX: Index.pack(families.index()), _FAMILIES: catalog.packed_families(families)}
    parts = {f"{name}{n}": bucket for name, table in tables.items() for n, bucket in table.items()}
    return {**parts, _AS_OF: str(catalog.as_of).encode()}


def listing_in(part: Callable[[str], bytes | None], pause: Pause = no_pause) -> Listing:
    index, as_of = Index(lambda n: part(f"{_INDEX}{n}"), pause), int(part(_AS_OF) or 0)
    return Listing(index, lambda n: part(f"{_FAMILIES}{n}"), as_of, pause=pause)


def assortment_of(version: Version, pause: Pause = no_pause) -> Assortment:
    try:
        return version.decode(
            lambda lines, p: Assortment.decode(older.current_lines(lines), p), pause
        )
    except NewerAssortment:
        raise NewerFormat(f"catalogue {version.manifest.id}") from None


def catalog_of(version: Version) -> Catalog:
    return older.decode(version.part(ITEMS))


def listing_of(version: Version, pause: Pause = no_pause) -> Listing:
    with reading_archive():
        return _listing(zipfile.ZipFile(io.BytesIO(version.archive)), pause)


def live(redis: Redis, store: str, pause: Pause = no_pause) -> LiveCatalog | None:
    """Opens the live catalogue, if any. Its parts are fetched from Redis only as they are read."""
    if not (version_id := versions.live_id(redis, CATALOG, store)):
        return None
    stored = _RedisString(redis, keys.version(CATALOG, store, version_id))
    with reading_archive():
        archive = zipfile.ZipFile(io.BufferedReader(stored))
    manifest = Manifest.decode(_part(archive, MANIFEST))
    about = manifest.about
    if older.lacks_summary(about):
        about = older.summary_of(older.decode(_part(archive, ITEMS)), about)
    return LiveCatalog(manifest, msgspec.convert(about, CatalogSummary), _listing(archive, pause))


def _listing(archive: zipfile.ZipFile, pause: Pause) -> Listing:
    """Opens the lookup tables. Any that an earlier release did not store are built on first use."""
    names = set(archive.namelist())
    stored = {name.partition("/")[0] for name in names} | {_AS_OF}

    @cache
    def rebuilt() -> dict[str, bytes]:
        catalog = older.decode(_part(archive, ITEMS))
        return lookup_parts(catalog, Families(catalog.items))

    def part(name: str) -> bytes | None:
        if name.partition("/")[0] not in stored:
            return rebuilt().get(name)
        return _part(archive, name) if name in names else None

    return listing_in(part, pause)


def _part(archive: zipfile.ZipFile, name: str) -> bytes:
    with reading_archive():
        return archive.read(name)


class _RedisString(io.RawIOBase):
    """Reads a Redis string as a seekable file."""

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
