"""Opens the model versions that earlier releases wrote."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from understudy.older_formats.catalogs import current_lines
from understudy_models.recommender.browsing.signals import NO_BROWSING
from understudy_models.recommender.model_files import BROWSING
from understudy_models.recommender.serve.signals import ROW
from understudy_models.recommender.trained_arrays import WIDTH, SparseRows, flattened
from understudy_models.table_lines import encode_tables


def upgraded(stored_format: int, files: dict[str, Any]) -> dict[str, Any]:
    """Converts an older model's files to the current format. Older models learned nothing from
    product views, so the tables for views are added empty.
    """
    if stored_format == 1:
        files = _from_format_1(files)
    return files | flattened(NO_BROWSING, BROWSING)


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Converts a format 1 model. Its embedding vectors are padded with zeros, its missing title
    vectors and precomputed rankings are added empty, and three newer ranking features get a weight
    of zero.
    """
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
    files = {**old, **new, "descriptions.jsonl": encode_tables({})}
    if catalog := old.get("assortment.jsonl"):
        files["assortment.jsonl"] = b"".join(current_lines(io.BytesIO(catalog)))
    return files
