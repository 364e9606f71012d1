"""The model folder: immutable versions for each store, behind one atomic switch.

ROOT/STORE/reco_model_v3/   manifest.json and the files whose checksums it holds
ROOT/STORE/live             what has been live, a version a line; the last one still is
ROOT/STORE/history.jsonl    who did what
"""

import fcntl
import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np

from understudy_models.assortment import Assortment
from understudy_models.errors import UserError
from understudy_models.files import file_name, private_folder, write_whole
from understudy_models.recommender.scoring import TrainedModel
from understudy_models.recommender.trained_arrays import Tables

FORMAT = 1
VERSIONS_KEPT = 5
_PREFIX = "reco_model_v"
_NAME = re.compile(_PREFIX + r"\d+")


class ModelManifest(msgspec.Struct, frozen=True):
    format: int
    name: str
    id: str  # Names start again from v1 in an emptied folder; ids never repeat.
    trained_at: float
    key_fingerprint: str
    checksums: dict[str, int]
    about: dict[str, Any]

    @property
    def token(self) -> str:
        return f"{self.name} {self.id}"


class Change(msgspec.Struct, frozen=True):
    at: float
    by: str
    action: str  # "publish", "hold" or "rollback"
    version: str


def live_versions(root: Path) -> dict[str, str]:
    """For each store, a token that changes whenever its live model does."""
    lineages = {unquote(file.parent.name): _lineage(file.parent) for file in root.glob("*/live")}
    return {store: tokens[-1] for store, tokens in lineages.items() if tokens}


def live_name(root: Path, store: str) -> str | None:
    tokens = _lineage(root / file_name(store))
    return _name(tokens[-1]) if tokens else None


def load(root: Path, store: str, token: str) -> TrainedModel:
    """Checks every byte, then maps the arrays, so that processes share their memory."""
    try:
        version = root / file_name(store) / _name(token)
        manifest = _manifest(version)
        if manifest.token != token:
            raise ValueError("its manifest is that of another version")
        if damaged := [n for n, c in _checksums(version).items() if manifest.checksums.get(n) != c]:
            raise ValueError(f"{damaged[0]} does not match its checksum")
        arrays = (np.load(version / f"{name}.npy", mmap_mode="r") for name in Tables._fields)
        has_catalog = "assortment.jsonl" in manifest.checksums
        return TrainedModel(
            Tables(*map(np.asarray, arrays)),
            msgspec.json.decode((version / "products.json").read_bytes(), type=list[str]),
            manifest.name,
            manifest.key_fingerprint,
            manifest.trained_at,
            Assortment.decode((version / "assortment.jsonl").read_bytes()) if has_catalog else None,
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"model {_name(token)} of store {store!r} cannot be loaded: {error}; train again, or "
            "run `understudy model rollback`"
        ) from None


def load_last_good(root: Path, store: str) -> TrainedModel:
    """The live model or, if that is damaged, the latest sound one that was live before it."""
    errors = []
    for token in reversed(_lineage(root / file_name(store))):
        try:
            return load(root, store, token)
        except UserError as error:
            errors.append(error)
    raise errors[0] if errors else UserError(f"store {store!r} has no live model in {root}")


def save(
    root: Path, store: str, model: TrainedModel, about: dict[str, Any], by: str, *, make_live: bool
) -> ModelManifest:
    """Writes the store's next version, which exists either whole or not at all."""
    with _locked(private_folder(root / file_name(store))) as home:
        draft = home / ".draft"
        shutil.rmtree(draft, ignore_errors=True)  # Left by a run that was killed.
        _write_files(private_folder(draft), model)
        manifest = ModelManifest(
            FORMAT,
            f"{_PREFIX}{max(map(_number, _versions(home)), default=0) + 1}",
            secrets.token_hex(8),
            model.trained_at,
            model.key_fingerprint,
            _checksums(draft),
            about,
        )
        write_whole(draft / "manifest.json", msgspec.json.encode(manifest))
        draft.rename(home / manifest.name)
        if make_live:
            _switch(home, [*_lineage(home), manifest.token])
        _note(home, by, "publish" if make_live else "hold", manifest.name)
        # The live version and the one before it are kept whatever their age.
        needed = {_name(token) for token in _lineage(home)[-2:]}
        for version in _versions(home)[VERSIONS_KEPT:]:
            if version.name not in needed:
                shutil.rmtree(version)
        return manifest


def roll_back(root: Path, store: str, by: str, to: str | None = None) -> ModelManifest:
    """Makes `to` live, or else the version that was live before the live one."""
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
        load(root, store, target.token)  # A damaged version must not become live.
        earlier = tokens[: tokens.index(target.token)] if target.token in tokens else tokens
        _switch(home, [*earlier, target.token])
        _note(home, by, "rollback", target.name)
        return target


def kept(root: Path, store: str) -> list[ModelManifest]:
    """Newest first, without those that cannot be read."""
    found = []
    for version in _versions(root / file_name(store)):
        with suppress(OSError, ValueError):
            found.append(_manifest(version))
    return found


def purchases_held(root: Path, store: str, pseudonym: int) -> dict[str, list[str]]:
    """By version, for those that hold the shopper. It reads little, and checks no checksum."""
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


def history(root: Path, store: str) -> list[Change]:
    """Newest first."""
    changes = []
    for line in reversed(_lines(root / file_name(store) / "history.jsonl")):
        with suppress(msgspec.DecodeError):
            changes.append(msgspec.json.decode(line, type=Change))
    return changes


def _write_files(draft: Path, model: TrainedModel) -> None:
    for name, array in model.tables._asdict().items():
        descriptor = os.open(draft / f"{name}.npy", os.O_WRONLY | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            np.save(file, array, allow_pickle=False)
            file.flush()
            os.fsync(descriptor)
    write_whole(draft / "products.json", msgspec.json.encode(model.product_ids))
    if model.assortment:
        write_whole(draft / "assortment.jsonl", model.assortment.encode())


def _checksums(version: Path) -> dict[str, int]:
    names = [*(f"{name}.npy" for name in Tables._fields), "products.json", "assortment.jsonl"]
    checksums = {}
    for path in filter(Path.exists, (version / name for name in names)):
        with path.open("rb") as file:
            checksum = 0
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
        checksums[path.name] = checksum
    return checksums


def _manifest(version: Path) -> ModelManifest:
    manifest = msgspec.json.decode((version / "manifest.json").read_bytes(), type=ModelManifest)
    if manifest.format != FORMAT:
        raise ValueError(f"it has format {manifest.format}, and this Understudy reads {FORMAT}")
    return manifest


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


@contextmanager
def _locked(home: Path) -> Iterator[Path]:
    descriptor = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield home
    finally:
        os.close(descriptor)
