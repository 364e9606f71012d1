"""The model folder: each store's immutable model versions, and a file that names the live one.

ROOT/STORE/reco_model_v3/   one version, as `model_files` writes it
ROOT/STORE/live             the versions made live, one per line; the last is live now
ROOT/STORE/history.jsonl    a log of who published, rolled back or erased each version
ROOT/STORE/sessions.npz     browsing sessions that earlier training runs read from Redis
ROOT/STORE/.stages/         checkpoints of an unfinished training run

ROOT may also be an S3 bucket: see `_in_any_root`.
"""

import fcntl
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import unquote
from zipfile import BadZipFile

import msgspec
import numpy as np

from understudy_models.errors import TryAgain, UserError
from understudy_models.files import file_name, private_folder, write_whole
from understudy_models.recommender import model_files
from understudy_models.recommender.browsing import archive
from understudy_models.recommender.browsing.sessions import NO_SESSIONS, Sessions
from understudy_models.recommender.bucket import ModelRoot
from understudy_models.recommender.forgetting import without_shoppers
from understudy_models.recommender.model_files import ModelManifest, Upgrade, read_manifest
from understudy_models.recommender.serve.scoring import TrainedModel

VERSIONS_KEPT = 5
_PREFIX = "reco_model_v"
_NAME = re.compile(_PREFIX + r"\d+")
_SESSIONS = "sessions.npz"
_DRAFT = ".draft"
# The folder name prefix of a rewritten model version that is about to replace the original.
_REWRITTEN = ".rewritten-"

_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")


class Change(msgspec.Struct, frozen=True):
    at: float
    by: str
    action: str  # "publish", "hold", "rollback" or "erase"
    version: str


def _in_any_root(
    *needs: str, publish: bool = False
) -> Callable[
    [Callable[Concatenate[Path, str, _Rest], _Result]],
    Callable[Concatenate[ModelRoot, str, _Rest], _Result],
]:
    """Decorates a function of a local model folder, so that it accepts an S3 bucket too.

    For a bucket, the function runs on a local copy of the store's files that match the `needs`
    patterns.
    """

    def decorate(
        function: Callable[Concatenate[Path, str, _Rest], _Result],
    ) -> Callable[Concatenate[ModelRoot, str, _Rest], _Result]:
        def call(
            root: ModelRoot, store: str, /, *rest: _Rest.args, **named: _Rest.kwargs
        ) -> _Result:
            def work(local: Path) -> _Result:
                return function(local, store, *rest, **named)

            if isinstance(root, Path):
                return work(root)
            return root.run(work, file_name(store), needs, publish)

        return call

    return decorate


def live_versions(root: ModelRoot) -> dict[str, str]:
    """Returns each store's live model version, as "name id"."""
    if not isinstance(root, Path):
        return root.run(live_versions, None, ["live"], publish=False)
    lineages = {unquote(file.parent.name): _lineage(file.parent) for file in root.glob("*/live")}
    return {store: tokens[-1] for store, tokens in lineages.items() if tokens}


def live_name(root: ModelRoot, store: str) -> str | None:
    tokens = _live_tokens(root, store)
    return _name(tokens[-1]) if tokens else None


def stores(root: ModelRoot) -> list[str]:
    """Lists the stores that have a model version, live or not, or an unfinished training run."""
    if not isinstance(root, Path):
        return root.run(stores, None, ["*/manifest.json"], publish=False)
    found = (*root.glob(f"*/*{_PREFIX}*"), *root.glob("*/.stages"))
    return sorted({unquote(path.parent.name) for path in found})


@_in_any_root()
def stages_folder(root: Path, store: str) -> Path:
    return root / file_name(store) / ".stages"


def kept_sessions(root: ModelRoot, store: str, new: Sessions = NO_SESSIONS) -> Sessions:
    """Adds `new` to the sessions that earlier runs kept, and returns them all."""
    return _in_any_root(_SESSIONS, publish=bool(new))(_kept_sessions)(root, store, new)


def _kept_sessions(root: Path, store: str, new: Sessions) -> Sessions:
    home = root / file_name(store)
    if new:
        with _locked(private_folder(home)):
            archive.add(home / _SESSIONS, new)
    return archive.read(home / _SESSIONS)


@_in_any_root()
def last_written(root: Path, store: str, token: str) -> int:
    """Returns a hash that changes whenever a file of the model version `token` changes."""
    with suppress(OSError):
        files = (root / file_name(store) / _name(token)).iterdir()
        return hash(frozenset((s.st_size, s.st_ctime_ns) for s in map(Path.stat, files)))
    return 0


def load(root: ModelRoot, store: str, token: str, upgrade: Upgrade | None = None) -> TrainedModel:
    return _in_any_root(f"{_name(token)}/*")(_load)(root, store, token, upgrade)


def _load(root: Path, store: str, token: str, upgrade: Upgrade | None) -> TrainedModel:
    try:
        version = root / file_name(store) / _name(token)
        manifest = read_manifest(version)
        if manifest.token != token:
            raise ValueError("its manifest is that of another version")
        return model_files.read(version, manifest, upgrade)
    except (OSError, ValueError) as error:
        raise UserError(
            f"model {_name(token)} of store {store!r} cannot be loaded: {error}; train again, or "
            "run `understudy model rollback`"
        ) from None


def load_last_good(root: ModelRoot, store: str, upgrade: Upgrade | None = None) -> TrainedModel:
    """Loads the live model or, if that is damaged, the latest intact model that was live before."""
    errors = []
    for token in reversed(_live_tokens(root, store)):
        try:
            return load(root, store, token, upgrade)
        except TryAgain:
            raise
        except UserError as error:
            errors.append(error)
    raise errors[0] if errors else UserError(f"store {store!r} has no live model in {root}")


@_in_any_root("*", publish=True)
def save(
    root: Path, store: str, model: TrainedModel, about: dict[str, Any], by: str, *, make_live: bool
) -> ModelManifest:
    """Saves the model as the store's next version, atomically."""
    with _locked(private_folder(root / file_name(store))) as home:
        name = f"{_PREFIX}{max(map(_number, _versions(home)), default=0) + 1}"
        model_files.write(home / _DRAFT, model, name, secrets.token_hex(8), about)
        manifest = read_manifest((home / _DRAFT).rename(home / name))
        if make_live:
            _switch(home, [*_lineage(home), manifest.token])
        _note(home, by, "publish" if make_live else "hold", manifest.name)
        # The live version and the one before it are kept whatever their age.
        needed = {_name(token) for token in _lineage(home)[-2:]}
        for version in _versions(home)[VERSIONS_KEPT:]:
            if version.name not in needed:
                shutil.rmtree(version)
        return manifest


@_in_any_root("*", publish=True)
def erase(
    root: Path, store: str, pseudonyms: Collection[int], upgrade: Upgrade | None = None
) -> list[str]:
    """Removes these shoppers from every model version, and returns the changed versions' names.

    A version that is too damaged to rewrite could never be served, so it is deleted.
    """
    if not pseudonyms:
        return []
    forgotten, changed = np.fromiter(pseudonyms, np.uint64), []
    with _locked(root / file_name(store)) as home:
        for stage in stages_folder(root, store).glob("*.npz"):
            with suppress(FileNotFoundError, ValueError, BadZipFile), np.load(stage) as saved:
                if np.isin(saved.get("pseudonyms", forgotten[:0]), forgotten).any():
                    stage.unlink()
        for version in _versions(home):
            with suppress(FileNotFoundError, ValueError, EOFError):
                if not np.isin(np.load(version / "pseudonyms.npy"), forgotten).any():
                    continue
            changed.append(version.name)
            try:
                manifest = read_manifest(version)
                model = model_files.read(version, manifest, upgrade)
            except (FileNotFoundError, ValueError):
                shutil.rmtree(version)
                continue
            tables = without_shoppers(model.tables, np.isin(model.tables.pseudonyms, forgotten))
            model = replace(model, tables=tables)
            model_files.write(home / _DRAFT, model, manifest.name, manifest.id, manifest.about)
            (home / _DRAFT).rename(home / (_REWRITTEN + version.name))
            _finish_writing(home)
            _note(home, "training", "erase", version.name)
    return changed


@_in_any_root("*", publish=True)
def roll_back(
    root: Path, store: str, by: str, to: str | None = None, upgrade: Upgrade | None = None
) -> ModelManifest:
    """Makes the model version `to` live. The default is the previously live version."""
    home = root / file_name(store)
    if not home.is_dir():
        raise UserError(f"store {store!r} has no models in {root}")
    with _locked(home):
        tokens, known = _lineage(home), {found.name: found for found in kept(root, store)}
        target = known.get(to or (_name(tokens[-2]) if len(tokens) > 1 else ""))
        if target is None:
            raise UserError(
                f"store {store!r} has no {to or 'earlier model'} to go back to; "
                f"kept: {', '.join(known) or 'none'}"
            )
        load(root, store, target.token, upgrade)  # A damaged version must not become live.
        earlier = tokens[: tokens.index(target.token)] if target.token in tokens else tokens
        _switch(home, [*earlier, target.token])
        _note(home, by, "rollback", target.name)
        return target


@_in_any_root("*/manifest.json")
def kept(root: Path, store: str) -> list[ModelManifest]:
    """Returns the manifests of the store's readable model versions, newest first."""
    found = []
    for version in _versions(root / file_name(store)):
        with suppress(OSError, ValueError):
            found.append(read_manifest(version))
    return found


@_in_any_root("*/pseudonyms.npy", "*/starts.npy", "*/bought.npy", "*/products.json")
def purchases_held(root: Path, store: str, pseudonym: int) -> dict[str, list[str]]:
    """Returns the shopper's purchases in each model version that has any. Skips checksums."""
    held = {}
    for version in _versions(root / file_name(store)):
        with suppress(OSError, ValueError, EOFError, IndexError):
            pseudonyms, starts, bought = (
                np.load(version / f"{name}.npy", mmap_mode="r")
                for name in ("pseudonyms", "starts", "bought")
            )
            for row in np.flatnonzero(pseudonyms == np.uint64(pseudonym)):
                ids = msgspec.json.decode((version / "products.json").read_bytes())
                held[version.name] = [ids[i] for i in bought[starts[row] : starts[row + 1]]]
    return held


@_in_any_root("history.jsonl")
def history(root: Path, store: str) -> list[Change]:
    """Returns the log of changes to the store's models, newest first."""
    changes = []
    for line in reversed(_lines(root / file_name(store) / "history.jsonl")):
        with suppress(msgspec.DecodeError):
            changes.append(msgspec.json.decode(line, type=Change))
    return changes


def is_rolled_back(root: ModelRoot, store: str) -> bool:
    """Whether the live version is older than the one that training last made live."""
    published = [change.version for change in history(root, store) if change.action == "publish"]
    live = live_name(root, store)
    return bool(published and live and _number(Path(live)) < _number(Path(published[0])))


@_in_any_root("live")
def _live_tokens(root: Path, store: str) -> list[str]:
    return _lineage(root / file_name(store))


def _versions(home: Path) -> list[Path]:
    found = (path for path in home.glob(_PREFIX + "*") if _NAME.fullmatch(path.name))
    return sorted(found, key=_number, reverse=True)


def _number(version: Path) -> int:
    return int(version.name.removeprefix(_PREFIX))


def _name(token: str) -> str:
    return token.partition(" ")[0]


def _lineage(home: Path) -> list[str]:
    return [token for token in _lines(home / "live") if _NAME.fullmatch(_name(token))]


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(errors="replace").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []


def _switch(home: Path, tokens: list[str]) -> None:
    write_whole(home / "live", "".join(f"{token}\n" for token in tokens[-100:]).encode())


def _note(home: Path, by: str, action: str, version: str) -> None:
    change = msgspec.json.encode(Change(time.time(), by, action, version)).decode()
    lines = [*_lines(home / "history.jsonl")[-199:], change, ""]
    write_whole(home / "history.jsonl", "\n".join(lines).encode())


def _finish_writing(home: Path) -> None:
    """Moves fully rewritten model versions into place, and deletes any half-written draft."""
    shutil.rmtree(home / _DRAFT, ignore_errors=True)
    for rewritten in home.glob(_REWRITTEN + "*"):
        version = home / rewritten.name.removeprefix(_REWRITTEN)
        with suppress(FileNotFoundError):
            version.rename(home / _DRAFT)
        rewritten.rename(version)
        shutil.rmtree(home / _DRAFT, ignore_errors=True)


@contextmanager
def _locked(home: Path) -> Iterator[Path]:
    descriptor = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        _finish_writing(home)
        yield home
    finally:
        os.close(descriptor)
