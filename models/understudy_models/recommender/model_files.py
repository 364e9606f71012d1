"""Writes and reads one model version: its data files, and a manifest with their checksums."""

import io
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from understudy_models.catalog.assortment import Assortment
from understudy_models.files import private_folder, write_whole
from understudy_models.pacing import GiveWay
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.trained_arrays import (
    BrowsingTables,
    Tables,
    assembled,
    flattened,
)
from understudy_models.table_lines import decode_tables, encode_tables

FORMAT = 3
BROWSING = "browsing."  # The file name prefix of the arrays in `BrowsingTables`.
# A function that converts a model's files from an older format, given by number, to the current
# format. A NumPy file is an array, keyed by its name without ".npy". Other files are bytes.
Upgrade = Callable[[int, dict[str, Any]], dict[str, Any]]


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


def write(folder: Path, model: TrainedModel, name: str, id: str, about: dict[str, Any]) -> None:
    """Writes the manifest last, so that a folder with a manifest is complete."""
    private_folder(folder)
    for table, array in (flattened(model.tables) | flattened(model.browsing, BROWSING)).items():
        descriptor = os.open(folder / f"{table}.npy", os.O_WRONLY | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            np.save(file, array, allow_pickle=False)
            file.flush()
            os.fsync(descriptor)
    write_whole(folder / "products.json", msgspec.json.encode(model.product_ids))
    described = encode_tables({"titles": model.titles, "prices": model.prices})
    write_whole(folder / "descriptions.jsonl", described)
    if model.assortment:
        write_whole(folder / "assortment.jsonl", model.assortment.encode())
    checksums = {path.name: zlib.crc32(path.read_bytes()) for path in sorted(folder.iterdir())}
    manifest = ModelManifest(
        FORMAT, name, id, model.trained_at, model.key_fingerprint, checksums, about
    )
    write_whole(folder / "manifest.json", msgspec.json.encode(manifest))


def read_manifest(folder: Path) -> ModelManifest:
    manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=ModelManifest)
    if not 1 <= manifest.format <= FORMAT:
        raise ValueError(
            f"it has format {manifest.format}, and this Understudy reads 1 to {FORMAT}"
        )
    return manifest


def read(folder: Path, manifest: ModelManifest, upgrade: Upgrade | None = None) -> TrainedModel:
    """Loads a model version, or raises OSError or ValueError. An older format needs `upgrade`.

    Files are read into memory and not memory-mapped: overwriting a mapped file, as `cp` does,
    would change the model under a running server, or crash the server.
    """
    files: dict[str, Any] = {}
    for name, checksum in manifest.checksums.items():
        content = (folder / name).read_bytes()
        if zlib.crc32(content) != checksum:
            raise ValueError(f"{name} does not match its checksum")
        is_array = name.endswith(".npy")
        files[name.removesuffix(".npy")] = np.load(io.BytesIO(content)) if is_array else content
    try:
        if upgrade and manifest.format < FORMAT:
            files = upgrade(manifest.format, files)
        described = decode_tables(files["descriptions.jsonl"], GiveWay())
        catalog = files.get("assortment.jsonl")
        return TrainedModel(
            assembled(Tables, files),
            msgspec.json.decode(files["products.json"], type=list[str]),
            manifest.name,
            manifest.key_fingerprint,
            manifest.trained_at,
            Assortment.decode(catalog, GiveWay()) if catalog else None,
            described.get("titles", {}),
            described.get("prices", {}),
            assembled(BrowsingTables, files, BROWSING),
        )
    except KeyError as name:
        raise ValueError(f"its manifest does not list {name}") from None
