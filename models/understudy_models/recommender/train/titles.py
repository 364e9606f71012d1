"""How alike products' titles are: the cosine of their words, with rare words counting for more."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from understudy_models.rankings.title_words import words
from understudy_models.recommender.serve.variety import TITLE_LENGTH
from understudy_models.recommender.train.history import Matrix

_WIDTH = 128


def word_weights(titles: Sequence[str]) -> Matrix:
    """Returns a title-by-word TF-IDF matrix. Each row has length 1, or is empty."""
    if not any(map(words, titles)):
        return sparse.csr_array((len(titles), 0), dtype=np.float32)
    return sparse.csr_array(TfidfVectorizer(analyzer=words, dtype=np.float32).fit_transform(titles))


def title_vectors(weights: Matrix) -> NDArray[np.int8]:
    """Compresses titles' word weights by random projection. Cosines change by about 0.08."""
    if not weights.nnz:
        return np.zeros((weights.shape[0], 0), np.int8)
    signs = np.random.default_rng(0).integers(2, size=(weights.shape[1], _WIDTH), dtype=np.int8)
    return np.asarray(np.rint(normalize(weights @ (2 * signs - 1)) * TITLE_LENGTH), np.int8)
