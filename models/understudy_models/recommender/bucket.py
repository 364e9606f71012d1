"""A model folder in S3. `folder` works on a local copy, which this module fetches and publishes.

PREFIX/index.json        for each store, the object that holds each file of its folder
PREFIX/files/RANDOM      those objects, which never change

Replacing index.json publishes a change atomically. A conditional write keeps two writers from
undoing each other's work.
"""

import re
import secrets
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Annotated, Self, TypeVar

import msgspec

from understudy_models.errors import TryAgain, UserError
from understudy_models.files import private_folder, signature
from understudy_models.sources.address import Address, bucket_and_key, missing_extra
from understudy_models.tables.scratch import scratch_folder

if TYPE_CHECKING:
    from understudy_models.sources.s3 import Objects

FORMAT = 1
_INDEX = "index.json"
_ATTEMPTS = 8
_AT_ONCE = 8
# An S3 object older than this that index.json does not list was left by a crashed run.
_LONGEST_UPLOAD = timedelta(hours=6)
_OBJECT = re.compile(r"files/[0-9a-f]{32}")

_Result = TypeVar("_Result")
# Names in index.json become local paths, so no path component may be empty or begin with a dot.
_Name = Annotated[str, msgspec.Meta(pattern=r"^[^./][^/]*(/[^./][^/]*)*$")]
_Files = dict[_Name, str]  # Maps each path in a store's folder to the S3 object with its content.


class _Index(msgspec.Struct):
    format: int
    stores: dict[_Name, _Files] = {}  # By the name of the store's folder.


class _Overtaken(Exception):
    """Another process changed the store's files in S3 after this process fetched them."""


class ModelBucket:
    """A model folder in an S3 bucket. An instance can be pickled until it is first used."""

    def __init__(self, address: Address) -> None:
        self._bucket, key = bucket_and_key(address)
        self._prefix = f"{key.strip('/')}/".lstrip("/")
        # For each local file: its S3 object key, and its `signature` when it was last in sync.
        self._fetched: dict[Path, tuple[str, object]] = {}

    def __str__(self) -> str:
        return f"s3://{self._bucket}/{self._prefix}".rstrip("/")

    def absolute(self) -> Self:
        """Mirrors `Path.absolute`. An S3 address is already absolute."""
        return self

    def run(
        self, work: Callable[[Path], _Result], home: str | None, needs: Sequence[str], publish: bool
    ) -> _Result:
        """Downloads the files that match the `needs` patterns, and calls `work` on the local copy.

        `home` is one store's folder name, or None for all stores. If another process changes the
        store's files meanwhile, `work` is called again.
        """
        for _ in range(_ATTEMPTS):
            with self._lock, suppress(_Overtaken):
                stores = self._index()[0].stores
                for name in [home] if home else stores:
                    self._fetch(name, stores.get(name, {}), needs)
                try:
                    result = work(self._copy)
                except UserError as error:
                    raise type(error)(str(error).replace(str(self._copy), str(self))) from None
                if home and publish:
                    self._publish(home, stores.get(home, {}), needs)
                return result
        raise TryAgain(f"other runs keep changing {self}")

    @cached_property
    def _lock(self) -> Lock:
        return Lock()

    @cached_property
    def _copy(self) -> Path:
        cleanup = ExitStack()
        weakref.finalize(self, cleanup.close)
        return private_folder(cleanup.enter_context(scratch_folder()) / "models")

    @cached_property
    def _objects(self) -> "Objects":
        try:
            from understudy_models.sources.s3 import Objects
        except ImportError:
            raise missing_extra("s3") from None
        return Objects(self._bucket, self._prefix)

    def _index(self) -> tuple[_Index, str | None]:
        """Reads index.json. Returns the index and its ETag, which is None if there is no index
        yet.
        """
        if not (found := self._objects.read(_INDEX)):
            return _Index(FORMAT), None
        try:
            index = msgspec.json.decode(found[0], type=_Index)
            if index.format != FORMAT:
                raise ValueError(f"it has format {index.format}, and {FORMAT} is expected")
        except ValueError as error:
            raise UserError(f"{self}/{_INDEX} is no index of models: {error}") from None
        return index, found[1]

    def _local_files(self, home: str) -> dict[str, Path]:
        """Lists a store's local files, except hidden ones such as training checkpoints."""
        folder = self._copy / home
        found = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
        return {name: path for name, path in found.items() if "/." not in f"/{name}"}

    def _is_copy_of(self, path: Path, key: str | None) -> bool:
        return self._fetched.get(path) == (key, signature(path))

    def _fetch(self, home: str, files: _Files, needs: Sequence[str]) -> None:
        for name, path in self._local_files(home).items():
            if not self._is_copy_of(path, files.get(name)):
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()

        def download(name: str) -> None:
            path = self._copy / home / name
            private_folder(path.parent)
            if self._objects.download(files[name], path):
                self._fetched[path] = files[name], signature(path)
            elif self._index()[0].stores.get(home) != files:
                raise _Overtaken
            # Otherwise the S3 object is lost, and the local copy simply lacks that file.

        needed = {name for name in files if _matches(name, needs)}
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(download, needed - self._local_files(home).keys()))

    def _publish(self, home: str, before: _Files, needs: Sequence[str]) -> None:
        def upload(name: str, path: Path) -> str:
            if not self._is_copy_of(path, key := before.get(name, "")):
                self._objects.upload(key := f"files/{secrets.token_hex(16)}", path)
                self._fetched[path] = key, signature(path)
            return key

        local = self._local_files(home)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            after = {name: key for name, key in before.items() if not _matches(name, needs)}
            after |= zip(local, pool.map(upload, local, local.values()), strict=True)
        index = self._swap(home, before, after)
        self._delete_unused(index, {*before.values(), *after.values()})
        uploaded = set(after.values()) - set(before.values())
        if uploaded and uploaded.isdisjoint(index.stores.get(home, {}).values()):
            raise _Overtaken

    def _swap(self, home: str, before: _Files, after: _Files) -> _Index:
        """Changes the store's entry in index.json from `before` to `after`, unless another writer
        changes the entry first. Returns the resulting index.

        The index is read back after each write, since a retried write can succeed yet report
        failure.
        """
        for _ in range(_ATTEMPTS**2):  # A change to any other store makes a write fail too.
            index, etag = self._index()
            if before == after or index.stores.get(home, {}) != before:
                return index
            index.stores[home] = after
            self._objects.replace(_INDEX, msgspec.json.encode(index), etag)
        raise TryAgain(f"{self} refuses every conditional write")

    def _delete_unused(self, index: _Index, known: set[str]) -> None:
        """Deletes the S3 objects that the index no longer lists, since they may hold erased
        shoppers. A recent object not in `known` is kept: another process may be uploading it.
        """
        used = {key for files in index.stores.values() for key in files.values()}
        long_ago = datetime.now(UTC) - _LONGEST_UPLOAD
        for key, written in self._objects.listed("files/").items():
            if _OBJECT.fullmatch(key) and key not in used and (key in known or written < long_ago):
                self._objects.delete(key)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


ModelRoot = Path | ModelBucket
