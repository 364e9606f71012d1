"""Estimates how strongly buying one product predicts buying another.

For the products most in demand, the method is EASE (Steck, 2019): a ridge regression of each
product on all the others. EASE's cost is cubic, so pairs with a rarer product get a one-variable
ridge regression, scaled to agree with EASE where both are known.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from understudy_models.recommender.train.history import Matrix
from understudy_models.recommender.trained_arrays import Floats, Indices

HEAD = 5000
NEIGHBOURS = 100
SUMMARY = 512
_SAME_TITLE = 10  # Sharing a title counts as much as this many buyers of both products.
_CHUNK = 512
_MOST_PRODUCTS_OF_PAIRS = 200_000_000


def gram(evidence: Matrix) -> Floats:
    head = evidence[:, :HEAD]
    return np.asarray((head.T.tocsr() @ head).toarray())


def ease(together: Floats, ridge: float) -> Floats:
    system = together.copy()
    system[np.diag_indices_from(system)] += ridge
    # Invert by Cholesky's method, which is twice as fast as a general inverse, and fills only one
    # triangle of the result.
    factor, _ = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    inverse, _ = linalg.lapack.spotri(factor, overwrite_c=True)
    weights = np.tril(inverse.T, -1)
    weights += weights.T
    weights /= -inverse.diagonal()
    return np.asarray(weights, np.float32)


def as_matrix(neighbours: Indices, strengths: Floats) -> Matrix:
    products, width = neighbours.shape
    content = (
        strengths.flatten(),
        neighbours.flatten(),
        np.arange(products + 1, dtype=np.int32) * width,
    )
    matrix = sparse.csr_array(content, (products, products))
    matrix.eliminate_zeros()
    return matrix


class Affinity:
    """Finds each product's neighbours: the other products that its buyers tend to buy.

    `evidence` is a buyer-by-product matrix. `titles` has each product's word weights, so that a
    product with few sales borrows from products with a similar title.
    """

    def __init__(self, evidence: Matrix, titles: Matrix, ridge: float) -> None:
        together = gram(evidence)
        if titles.nnz:
            together += _SAME_TITLE * (titles[:HEAD] @ titles[:HEAD].T).toarray() ** 2
        self._head = ease(together, ridge)
        head, products = len(together), evidence.shape[1]
        self.neighbours = np.zeros((products, NEIGHBOURS), np.int32)
        self.strengths = np.zeros((products, NEIGHBOURS), np.float32)
        if products == head:
            rows: Iterator[tuple[Indices, Floats]] = ((np.arange(head), row) for row in self._head)
        else:
            rows = self._with_tail(evidence, together, ridge)
        _keep_strongest(rows, self.neighbours, self.strengths)

    def summaries(self, profiles: Matrix, momentum: Floats) -> tuple[Indices, Floats]:
        """Returns each shopper's best products not yet bought, and their strengths. Uses the full
        EASE weights rather than only each product's top neighbours.
        """
        products = np.zeros((profiles.shape[0], SUMMARY), np.int32)
        strengths = np.zeros(products.shape, np.float32)
        _keep_strongest(self._sums(profiles), products, strengths, momentum)
        return products, strengths

    def _sums(self, profiles: Matrix) -> Iterator[tuple[Indices, Floats]]:
        head = len(self._head)
        outside = self.strengths.copy()
        outside[:head] *= self.neighbours[:head] >= head
        rest = as_matrix(self.neighbours, outside)
        for start in range(0, profiles.shape[0], _CHUNK):
            chunk = profiles[start : start + _CHUNK]
            sums = chunk @ rest
            sums = sums - sums * (chunk > 0)
            dense = chunk[:, :head] @ self._head + sums[:, :head].toarray()
            dense[chunk[:, :head].nonzero()] = 0
            yield from _joined(dense, sums[:, head:])

    def _with_tail(
        self, evidence: Matrix, together: Floats, ridge: float
    ) -> Iterator[tuple[Indices, Floats]]:
        head = len(together)
        shrink = 1 / (evidence.power(2).sum(0) + ridge)
        # A bestseller shares buyers with any product by chance. Discount that, as EASE does.
        discount = (shrink * ridge) ** 0.5
        simple = together[::10] * shrink[:head:10, None] * discount[:head]
        simple[np.arange(len(simple)), np.arange(0, head, 10)] = 0
        strong = simple >= simple.max(1, keepdims=True) / 2
        scale = self._head[::10][strong].sum() / max(simple[strong].sum(), 1e-9)
        sources = sparse.diags_array(shrink * np.clip(scale, 0.02, 1)) @ evidence.T.tocsr()
        targets = _affordable(evidence) @ sparse.diags_array(discount)
        rare_targets = targets[:, head:]
        for start in range(0, head, _CHUNK):
            end = min(start + _CHUNK, head)
            yield from _joined(self._head[start:end], sources[start:end] @ rare_targets)
        for start in range(head, sources.shape[0], _CHUNK):
            for product, row in enumerate(_rows(sources[start : start + _CHUNK] @ targets), start):
                yield row[0], row[1] * (row[0] != product)


def _affordable(evidence: Matrix) -> Matrix:
    """Limits the work by dropping the weakest purchases of the buyers with the most products. A
    buyer's cost is the square of their number of products.
    """
    lengths = np.diff(evidence.indptr).astype(np.int64)
    limit = int(lengths.max())
    while limit > 20 and lengths @ np.minimum(lengths, limit) > _MOST_PRODUCTS_OF_PAIRS:
        limit = limit * 3 // 4
    trimmed = evidence.copy()
    for row in np.flatnonzero(lengths > limit):
        values = trimmed.data[trimmed.indptr[row] : trimmed.indptr[row + 1]]
        values[values.argpartition(-limit)[:-limit]] = 0
    trimmed.eliminate_zeros()
    return trimmed


def _rows(matrix: Matrix) -> Iterator[tuple[Indices, Floats]]:
    for start, end in zip(matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True):
        yield matrix.indices[start:end], matrix.data[start:end]


def _joined(head: Floats, tail: Matrix) -> Iterator[tuple[Indices, Floats]]:
    first = np.arange(head.shape[1])
    for dense, (columns, values) in zip(head, _rows(tail), strict=True):
        yield np.concatenate((first, columns + len(first))), np.concatenate((dense, values))


def _keep_strongest(
    rows: Iterator[tuple[Indices, Floats]],
    products: Indices,
    strengths: Floats,
    momentum: Floats | None = None,
) -> None:
    width = products.shape[1]
    for i, (columns, values) in enumerate(rows):
        if len(values) > width:
            promise = values if momentum is None else values * momentum[columns]
            best = promise.argpartition(-width)[-width:]
            columns, values = columns[best], values[best]
        products[i, : len(values)], strengths[i, : len(values)] = columns, values
    np.maximum(strengths, 0, out=strengths)
