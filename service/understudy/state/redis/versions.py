"""Immutable versions of a store's lists and catalogue, each kind behind one atomic switch."""

import io
import secrets
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, cast

import msgspec
from redis import Redis
from redis.client import Pipeline

from understudy.state.redis import heads, history, keys
from understudy.state.redis.heads import Head, Place
from understudy.state.redis.stamps import just_after, redis_time
from understudy_models.errors import TryAgain, UserError

LISTS = "lists"
CATALOG = "catalog"
VERSIONS_KEPT = {LISTS: 10, CATALOG: 3}
SERVED = "served.jsonl"  # The part that servers load. Jobs may add parts of their own.
FORMAT = 1
_PIECE_BYTES = 2**20  # A client's timeout covers one whole piece, and so does a hold on the GIL.


class Corrupt(UserError):
    """Stored bytes that are damaged, or not what their place says they are."""


class Superseded(TryAgain):
    """Another run published after this one had looked at what was live."""


class Manifest(msgspec.Struct, frozen=True):
    format: int
    kind: str
    store: str
    id: str  # Unique rather than counted, because Redis can be wiped.
    previous: str | None  # What was live before it, and so where a rollback leads.
    about: dict[str, Any]


@dataclass(frozen=True)
class Version:
    """A zip archive, so that every part has a checksum and is unpacked only on demand."""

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
            archive.writestr("manifest.json", msgspec.json.encode(manifest))
            for name, content in parts.items():
                # Other parts come compressed already, and deflating them again is slow.
                archive.writestr(name, content, None if name == SERVED else zipfile.ZIP_STORED)
        return cls(manifest, buffer.getvalue())

    @classmethod
    def unpack(cls, archive: bytes) -> Self:
        try:
            manifest = msgspec.json.decode(_read(archive, "manifest.json"), type=Manifest)
        except msgspec.DecodeError as error:
            raise Corrupt(f"a stored version has a damaged manifest: {error}") from None
        if manifest.format != FORMAT or manifest.kind not in VERSIONS_KEPT:
            raise Corrupt(f"version {manifest.id} was written by a newer Understudy")
        return cls(manifest, archive)

    def part(self, name: str) -> bytes:
        return _read(self.archive, name)

    def served(self) -> Iterator[bytes]:
        """Line by line, since unpacking it whole would hold up a server's other threads."""
        with _opened(self.archive) as opened, opened.open(SERVED) as part:
            yield from io.BufferedReader(part, 2**16)  # type: ignore[type-var]

    def verify(self) -> None:
        with _opened(self.archive) as opened:
            if damaged := opened.testzip():
                raise ValueError(f"bad checksum of {damaged!r}")

    @property
    def place(self) -> Place:
        return self.manifest.kind, self.manifest.store


@dataclass(frozen=True)
class Release:
    """A version, as it was made live."""

    head: Head
    version: Version


def live_id(redis: Redis, kind: str, store: str) -> str | None:
    found = cast(bytes | None, redis.hget(keys.HEADS, keys.head(kind, store)))
    return found.decode(errors="replace") if found else None


def fetch(redis: Redis, kind: str, store: str, version_id: str) -> Version:
    key = keys.version(kind, store, version_id)
    starts = range(0, redis.strlen(key), _PIECE_BYTES)
    archive = b"".join(cast(bytes, redis.getrange(key, n, n + _PIECE_BYTES - 1)) for n in starts)
    if not archive:
        raise Corrupt(f"version {version_id} of the {kind} of store {store!r} is not in Redis")
    version = Version.unpack(archive)
    found = version.manifest
    if (found.kind, found.store, found.id) != (kind, store, version_id):
        raise Corrupt(f"version {version_id} in Redis holds the content of another")
    return version


def live(redis: Redis, kind: str, store: str) -> Version | None:
    version_id = live_id(redis, kind, store)
    return fetch(redis, kind, store, version_id) if version_id else None


def kept_ids(redis: Redis, kind: str, store: str) -> list[str]:
    """Newest first."""
    found = cast(list[bytes], redis.lrange(keys.kept_versions(kind, store), 0, -1))
    return [version_id.decode() for version_id in found]


def publish(redis: Redis, versions: Sequence[Version]) -> None:
    """Makes all of them live or none, provided that each one's `previous` is still live."""

    def switch(transaction: Pipeline) -> None:
        for new in (version.manifest for version in versions):
            if live_id(transaction, new.kind, new.store) not in (new.previous, None):
                raise Superseded(
                    f"another run published {new.kind} for store {new.store!r} meanwhile, so "
                    "this one published nothing; run it again"
                )
        kept = [kept_ids(transaction, v.manifest.kind, v.manifest.store) for v in versions]
        current, now = heads.read_all(transaction), redis_time(redis)
        transaction.multi()
        for version, older in zip(versions, kept, strict=True):
            before, about = heads.head_in(current, *version.place), version.manifest.about
            head = _next_head(version, before, now, forced=bool(about.get("forced")))
            _store(transaction, version, older)
            _switch_to(transaction, version.manifest, head, "publish")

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
        head = _next_head(target, heads.read(transaction, kind, store), redis_time(redis), True)
        transaction.multi()
        _switch_to(transaction, target.manifest, head, "rollback")
        return target

    return cast(Version, redis.transaction(switch, keys.HEADS, value_from_callable=True))


def put_back(redis: Redis, release: Release, expected: Head | None) -> bool:
    """Makes a copy's release live, provided that Redis still has the head that it outranks."""
    version = release.version

    def switch(transaction: Pipeline) -> Any:
        if heads.read(transaction, *version.place) != expected:
            return False
        older = kept_ids(transaction, *version.place)
        transaction.multi()
        _store(transaction, version, older)
        if expected and expected.version == release.head.version:
            heads.write(transaction, *version.place, release.head)
        else:
            _switch_to(transaction, version.manifest, release.head, "restore")
        return True

    return cast(bool, redis.transaction(switch, keys.HEADS, value_from_callable=True))


def _next_head(version: Version, before: Head | None, now: float, forced: bool) -> Head:
    follows = before.at if before else 0
    at = max(now, just_after(follows))
    if forced:
        return Head(version.manifest.id, at, follows, forced=True)
    # A job also has nothing to compare with when the live version is damaged, and says so.
    compared = before and not version.manifest.about.get("unchecked")
    return Head(version.manifest.id, at, follows, before.founded if before and compared else at)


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


def _switch_to(transaction: Pipeline, target: Manifest, head: Head, action: str) -> None:
    heads.write(transaction, target.kind, target.store, head)
    history.note(
        transaction, target.store, action, kind=target.kind, version=target.id, about=target.about
    )


def _read(archive: bytes, name: str) -> bytes:
    with _opened(archive) as opened:
        return opened.read(name)


@contextmanager
def _opened(archive: bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            yield opened
    except Exception as error:  # Each decompressor that damage can select has its own errors.
        raise Corrupt(f"a stored version is damaged: {error}") from None
