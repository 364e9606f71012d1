"""One version of a model as files: a manifest, and the files whose checksums it holds."""

import io
import os
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from understudy_models.catalog.assortment import Assortment
from understudy_models.files import private_folder, write_whole
from understudy_models.pacing import GiveWay
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.serve.signals import ROW
from understudy_models.recommender.trained_arrays import (
    WIDTH,
    Arrays,
    SparseRows,
    Tables,
    assembled,
    flattened,
)
from understudy_models.table_lines import decode_tables, encode_tables

FORMAT = 2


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
    """The manifest comes last."""
    private_folder(folder)
    for table, array in flattened(model.tables).items():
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


def read(folder: Path, manifest: ModelManifest) -> TrainedModel:
    """Raises OSError or ValueError.

    It checks the very bytes that it keeps, and maps no file: one that `cp` overwrote would then
    change under a running server, or crash it.
    """

    def checked(name: str) -> bytes:
        content = (folder / name).read_bytes()
        if zlib.crc32(content) != manifest.checksums.get(name):
            raise ValueError(f"{name} does not match its checksum")
        return content

    arrays: Arrays = {
        name.removesuffix(".npy"): np.load(io.BytesIO(checked(name)))
        for name in manifest.checksums
        if name.endswith(".npy")
    }
    described: dict[str, dict[str, Any]] = {}
    try:
        if manifest.format == 1:
            arrays = _from_format_1(arrays)
        else:
            described = decode_tables(checked("descriptions.jsonl"), GiveWay())
        tables = assembled(Tables, arrays)
    except KeyError as table:
        raise ValueError(f"its manifest does not list {table}") from None
    has_catalog = "assortment.jsonl" in manifest.checksums
    return TrainedModel(
        tables,
        msgspec.json.decode(checked("products.json"), type=list[str]),
        manifest.name,
        manifest.key_fingerprint,
        manifest.trained_at,
        Assortment.decode(checked("assortment.jsonl"), GiveWay()) if has_catalog else None,
        described.get("titles", {}),
        described.get("prices", {}),
    )


def _from_format_1(old: Arrays) -> Arrays:
    """It had shorter vectors, three signals fewer, no titles and no answers ranked in training."""
    products, width = old["related_neighbours"].shape
    new: dict[str, NDArray[Any]] = {"title_vectors": np.zeros((products, 0), np.int8)}
    for name in ("shopper_vectors", "product_vectors"):
        new[name] = np.pad(old[name], ((0, 0), (0, WIDTH - old[name].shape[1])))
    for name in ("for_you_blend", "product_blend", "cart_blend"):
        new[name] = np.insert(old[name], ROW["buyers a day while on sale"], [0, 0, 0])
    order = np.argsort(-old["related_strengths"])
    partners = SparseRows(
        np.arange(products + 1) * width,
        np.take_along_axis(old["related_neighbours"], order, 1).ravel(),
        np.take_along_axis(old["related_strengths"], order, 1).ravel(),
    )
    new |= flattened(partners, "partners.")
    new |= flattened(SparseRows.empty(len(old["pseudonyms"])), "ranked_for_shopper.")
    new |= flattened(SparseRows.empty(products), "ranked_for_product.")
    return {**old, **new}
