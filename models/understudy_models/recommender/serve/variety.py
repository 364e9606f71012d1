"""Demotes products with similar titles, so that a widget does not show eight of one thing."""

import numpy as np
from numpy.typing import NDArray

from understudy_models.recommender.trained_arrays import Floats, Indices

TITLE_LENGTH = 127  # The norm of a title's vector, chosen so that each element fits in a byte.
_POOL = 48  # Only this many of the top products are reordered.
# The penalty for two similar titles grows from none to full between these cosine similarities.
_ALIKE_FROM, _ALIKE_TO = np.float32(0.4), np.float32(0.55)
_ABOVE = np.tri(_POOL, k=-1, dtype=np.float32)


def varied(
    products: Indices, scores: Floats, title_vectors: NDArray[np.int8], penalty: float
) -> tuple[Indices, Floats]:
    """Reorders a ranking. A score loses `penalty` for each similar title ranked above it."""
    if not title_vectors.shape[1] or len(products) < 3:
        return products, scores
    titles = title_vectors.take(products[:_POOL], 0).astype(np.float32)
    pool = len(titles)
    cosines = titles.dot(titles.T) / TITLE_LENGTH**2
    alike = cosines.clip(_ALIKE_FROM, _ALIKE_TO) - _ALIKE_FROM
    losses = np.vecdot(alike, _ABOVE[:pool, :pool]) * (penalty / (_ALIKE_TO - _ALIKE_FROM))
    lowered = np.concatenate((scores[:pool] - losses, scores[pool:] - losses.max()))
    order = (-lowered).argsort(kind="stable")
    return products.take(order), lowered.take(order)
