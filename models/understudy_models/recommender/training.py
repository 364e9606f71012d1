"""Purchases in, a model out."""

import numpy as np
from scipy import sparse

from understudy_models.purchases import GUEST, Purchases
from understudy_models.recommender.scoring import Model
from understudy_models.recommender.tables import Tables


def train(purchases: Purchases) -> Model:
    p, n = purchases, len(purchases.product_ids)
    known = p.shopper != GUEST
    ones = np.ones(len(p.time), np.float32)
    own = sparse.csr_array(
        (ones[known], (p.shopper[known], p.product[known])), (len(p.pseudonyms), n)
    )
    orders = sparse.csr_array((ones, (p.order, p.product)))
    together = (orders.T @ orders).tocsr()
    neighbours, strengths = np.zeros((n, 100), np.int32), np.zeros((n, 100), np.float32)
    for i in range(together.shape[0]):
        row = slice(*together.indptr[i : i + 2])
        top = np.argsort(-together.data[row])[:100]
        neighbours[i, : len(top)] = together.indices[row][top]
        strengths[i, : len(top)] = together.data[row][top] / together.data[row].max(initial=1)
    return Model(
        Tables(p.pseudonyms, own.indptr, own.indices, own.data, neighbours, strengths),
        p.product_ids,
    )
