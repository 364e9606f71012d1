"""Immutable versions of a store's lists and catalogue. Publishing and rollback are atomic."""

import io
import secrets
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import msgspec
from redis import Redis, RedisError
from redis.client import Pipeline

from understudy.state.redis import deployment, heads, history, keys
from understudy.state.redis.clock import redis_time, stamp_after
from understudy.state.redis.heads import Head, Heads, NewerFormat, Place
from understudy_models.errors import TryAgain, UserError
from understudy_models.table_lines import Pause, no_pause

T = TypeVar("T")

LISTS, CATALOG = heads.LISTS, heads.CATALOG  # The kinds of table that have versions.
VERSIONS_KEPT = {LISTS: 10, CATALOG: 3}
MANIFEST = "manifest.json"
SERVED = "served.jsonl"  # The part that servers load. Jobs may add parts of their own.
# The version of the archive format. Raise it for any change that earlier releases cannot read.
FORMAT = 1
# Archives are transferred in pieces of this size, to fit the Redis timeout and not hog the GIL.
_PIECE_BYTES = 2**20


class Corrupt(UserError):
    """A stored version is damaged, missing, or not the one that its key names."""


class Superseded(TryAgain):
    """Another run published a version while this run was preparing its own."""


class _Format(msgspec.Struct):
    format: int


class Manifest(msgspec.Struct, frozen=True):
    format: int
    kind: str
    store: str
    id: str  # A unique id rather than a counter, which would restart if Redis were wiped.
    previous: str | None  # The version that was live before, to which a rollback returns.
    about: dict[str, Any]  # The job's summary, for the history and the next job. Servers ignore it.

    @classmethod
    def decode(cls, content: bytes) -> Self:
        try:
            if (found := msgspec.json.decode(content, type=_Format).format) > FORMAT:
                raise NewerFormat(f"a version (archive format {found})")
            return msgspec.json.decode(content, type=cls)
        except msgspec.DecodeError as error:
            raise Corrupt(f"a stored version has a damaged manifest: {error}") from None


@dataclass(frozen=True)
class Version:
    """One published version of a store's lists or catalogue.

    It is a zip archive, so that every part has a checksum and is unpacked only on demand.
    """

    manifest: Manifest
    archive: bytes

    @classmethod
    def pack(
        cls,
        kind: str,
        store: str,
        previous: str | None,
        about: dict[str, Any],
        parts: Mapping[str, bytes],
    ) -> Self:
        version_id = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}"
        manifest = Manifest(FORMAT, kind, store, version_id, previous, about)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(MANIFEST, msgspec.json.encode(manifest))
            for name, content in parts.items():
                # Other parts come compressed already, and deflating them again is slow.
                archive.writestr(name, content, None if name == SERVED else zipfile.ZIP_STORED)
        return cls(manifest, buffer.getvalue())

    @classmethod
    def unpack(cls, archive: bytes, expected: tuple[Place, str] | None = None) -> Self:
        """Opens an archive. Raises Corrupt if it does not have the `expected` place and id."""
        version = cls(Manifest.decode(_read(archive, MANIFEST)), archive)
        if expected and expected != (version.place, version.manifest.id):
            raise Corrupt(f"version {expected[1]} holds the content of another")
        return version

    def part(self, name: str) -> bytes:
        return _read(self.archive, name)

    def decode(self, decoder: Callable[[Iterable[bytes], Pause], T], pause: Pause = no_pause) -> T:
        """Decodes the part that servers load, line by line so as not to stall other threads."""
        try:
            return decoder(self._served_lines(), pause)
        except (ValueError, KeyError, TypeError) as error:
            raise Corrupt(f"version {self.manifest.id} cannot be read: {error!r}") from None

    def _served_lines(self) -> Iterator[bytes]:
        with _opened(self.archive) as opened, opened.open(SERVED) as part:
            yield from io.BufferedReader(part, 2**16)  # type: ignore[type-var]

    def verify(self) -> None:
        with _opened(self.archive) as opened:
            if damaged := opened.testzip():
                raise ValueError(f"bad checksum of {damaged!r}")

    @property
    def place(self) -> Place:
        return Place(self.manifest.kind, self.manifest.store)


def live_id(redis: Redis, kind: str, store: str) -> str | None:
    return heads.read(redis).fields.get(Place(kind, store))


def fetch(redis: Redis, kind: str, store: str, version_id: str) -> Version:
    key = keys.version(kind, store, version_id)
    starts = range(0, redis.strlen(key), _PIECE_BYTES)
    archive = b"".join(cast(bytes, redis.getrange(key, n, n + _PIECE_BYTES - 1)) for n in starts)
    if not archive:
        raise Corrupt(f"version {version_id} of the {kind} of store {store!r} is not in Redis")
    return Version.unpack(archive, (Place(kind, store), version_id))


def live(redis: Redis, kind: str, store: str) -> Version | None:
    version_id = live_id(redis, kind, store)
    return fetch(redis, kind, store, version_id) if version_id else None


def kept_ids(redis: Redis, kind: str, store: str) -> list[str]:
    """The ids of the versions that Redis keeps, newest first."""
    found = cast(list[bytes], redis.lrange(keys.kept_versions(kind, store), 0, -1))
    return [version_id.decode() for version_id in found]


def is_rolled_back(redis: Redis, kind: str, store: str) -> bool:
    """Whether the live version is not the one that was published last."""
    return live_id(redis, kind, store) in kept_ids(redis, kind, store)[1:]


def refuse_if_rolled_back(redis: Redis, kind: str, store: str) -> None:
    if is_rolled_back(redis, kind, store):
        job = {LISTS: "bestsellers refresh", CATALOG: "catalog update"}[kind]
        raise UserError(
            f"paused by a rollback of the {kind}; once the source is right, run "
            f"`understudy {job}` by hand, and scheduled runs resume"
        )


def publish(redis: Redis, versions: Sequence[Version]) -> None:
    """Makes all the versions live atomically. Raises if another run has published meanwhile."""

    def switch(transaction: Pipeline) -> None:
        found, now = heads.read(transaction), redis_time(redis)
        for version in versions:
            if found.fields.get(version.place) != version.manifest.previous:
                raise Superseded(
                    f"another run published {version.manifest.kind} for store "
                    f"{version.manifest.store!r} meanwhile, or Redis lost data, so this run "
                    "published nothing; run it again"
                )
        kept = [kept_ids(transaction, *version.place) for version in versions]
        deployment.start_writing(transaction, found)
        for version, older in zip(versions, kept, strict=True):
            write(transaction, version, _next_stamp(found, version.place, now), older, "publish")

    redis.transaction(switch, keys.HEADS)


def roll_back(redis: Redis, kind: str, store: str, to: str | None = None) -> Version:
    """Makes `to` live, or else the version that was live before the live one."""

    def switch(transaction: Pipeline) -> Any:
        wanted = to
        if wanted is None and (current := live(transaction, kind, store)):
            wanted = current.manifest.previous
        kept = kept_ids(transaction, kind, store)
        if wanted is None or wanted not in kept:
            raise UserError(
                f"store {store!r} has no {to or 'earlier version'} of its {kind} to go back to; "
                f"kept: {', '.join(kept) or 'none'}"
            )
        target = fetch(transaction, kind, store, wanted)
        target.verify()  # A damaged version must not become live.
        found, now = heads.read(transaction), redis_time(redis)
        deployment.start_writing(transaction, found)
        _make_live(transaction, target, _next_stamp(found, target.place, now), "rollback")
        return target

    deployment.wait_for_put_back(redis)
    return cast(Version, redis.transaction(switch, keys.HEADS, value_from_callable=True))


def write(transaction: Pipeline, version: Version, at: float, kept: list[str], action: str) -> None:
    """Stores the version and makes it live as of `at`. `kept` lists the version ids in Redis."""
    _store(transaction, version, kept)
    _make_live(transaction, version, at, action)


def _next_stamp(found: Heads, place: Place, now: float) -> float:
    before = found.live(place)
    return stamp_after(before.at if before else 0, now)


def _store(transaction: Pipeline, version: Version, older: list[str]) -> None:
    new = version.manifest
    # The version that this one replaces is kept whatever its age, so that a rollback works.
    others = sorted((i for i in older if i != new.id), key=lambda i: i != new.previous)
    ids, limit = [new.id, *others], VERSIONS_KEPT[new.kind]
    key = keys.version(new.kind, new.store, new.id)
    transaction.delete(key)
    for start in range(0, len(version.archive), _PIECE_BYTES):
        transaction.append(key, version.archive[start : start + _PIECE_BYTES])
    for expired in ids[limit:]:
        transaction.delete(keys.version(new.kind, new.store, expired))
    transaction.delete(keys.kept_versions(new.kind, new.store))
    transaction.rpush(keys.kept_versions(new.kind, new.store), *ids[:limit])


def _make_live(transaction: Pipeline, version: Version, at: float, action: str) -> None:
    new = version.manifest
    heads.write_live(transaction, version.place, Head(new.id, at))
    history.note(transaction, new.store, action, kind=new.kind, version=new.id, about=new.about)


def _read(archive: bytes, name: str) -> bytes:
    with _opened(archive) as opened:
        return opened.read(name)


@contextmanager
def _opened(archive: bytes) -> Iterator[zipfile.ZipFile]:
    with reading_archive(), zipfile.ZipFile(io.BytesIO(archive)) as opened:
        yield opened


@contextmanager
def reading_archive() -> Iterator[None]:
    """Raises Corrupt for whatever error a damaged archive causes."""
    try:
        yield
    except RedisError:
        raise
    except Exception as error:  # Damage can select any decompressor, each with its own errors.
        raise Corrupt(f"a stored version is missing or damaged: {error}") from None
