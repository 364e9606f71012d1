"""Finds each product's partners: the products that are often in the same order.

Two products are partners if more than one buyer has had them in one order, and they share more
orders than chance would give. A partner ranks higher if it is in more of the product's orders or
has a similar title, and lower if it sells well anyway.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from understudy_models.rankings.chance import ORDERS_OF_ONE_BUYER, beats_chance
from understudy_models.recommender.serve.variety import TITLE_LENGTH
from understudy_models.recommender.train.history import History, Matrix, fading
from understudy_models.recommender.trained_arrays import Floats, Indices, Mask, SparseRows

MOST_PARTNERS = 2000
_HALF_LIFE = 135  # Days in which an order loses half of its weight.
ORDERS_PER_BUYER = 3  # One buyer's orders of a product count as this many at most.
_SAME_TITLE = 1.0  # Added to a product pair's log strength if their titles are identical.
_SCALE = 10_000  # Brings strengths into the range of a 16-bit float.
_MOST_PAIRS = 300_000_000  # The most product pairs counted over all orders, to bound the time.
_PAIRS_AT_ONCE = 4_000_000  # Product pairs per batch, to bound memory.


def partners(history: History, title_vectors: NDArray[np.int8]) -> SparseRows:
    baskets = history.by_order(np.ones(len(history.age), np.float32))
    order, sizes = history.purchases.order, np.diff(baskets.indptr)
    # A long order says less about any two of its products.
    weights = fading(history.age, _HALF_LIFE) * (sizes[order].mean() / sizes[order]) ** 0.6
    weights /= np.maximum(1, history.times_bought[history.pair_of_row] / ORDERS_PER_BUYER)
    weights /= weights.mean()
    sales = np.bincount(history.product, weights) + 5
    counted = _affordable(history, sizes)
    gifts = _Gifts(history, baskets)
    lists = []
    for product, (others, shared) in enumerate(_shared(history, baskets, weights, counted)):
        telling = (others != product) & gifts.tell(product, others)
        others, shared = others[telling], shared[telling]
        # With the exponent 1.5, a strong link to one cart item outweighs weak links to many.
        strengths = _SCALE * (shared / sales[product] / np.sqrt(sales[others])) ** 1.5
        cosines = (
            title_vectors[others] @ title_vectors[product].astype(np.float32) / TITLE_LENGTH**2
        )
        strengths *= np.exp(_SAME_TITLE * np.maximum(cosines, 0.1))
        best = np.argsort(-strengths)[:MOST_PARTNERS]
        lists.append((others[best], strengths[best].astype(np.float32)))
    return SparseRows.of(lists).narrowed(np.float16)


def _shared(
    history: History, baskets: Matrix, weights: Floats, counted: Mask
) -> Iterator[tuple[Indices, Floats]]:
    """Yields, for each product, the products ordered with it and their weighted order counts."""
    by_product = np.argsort(history.pair_product, kind="stable")
    first_pair = np.searchsorted(history.pair_product[by_product], np.arange(history.products + 1))
    order = history.purchases.order[counted]
    content = weights[counted].astype(np.float32), (history.pair_of_row[counted], order)
    orders_of_pair = sparse.csr_array(content, (len(by_product), baskets.shape[0]))[by_product]
    votes = _order_weights(history, baskets.shape[0])
    content = votes[order], (history.product[counted], order)
    orders_of_product = sparse.csr_array(content, (history.products, baskets.shape[0]))
    sales, orders = orders_of_product.sum(1), float(votes[np.unique(order)].sum())
    work = np.bincount(history.product[counted], np.diff(baskets.indptr)[order], history.products)
    chunk = (work.cumsum() - work) // _PAIRS_AT_ONCE
    for start, end in pairwise([*np.flatnonzero(np.diff(chunk, prepend=-1)), history.products]):
        # A row for each buyer of each product, with what else was in those orders of theirs.
        per_buyer = orders_of_pair[first_pair[start] : first_pair[end]] @ baskets
        rows = per_buyer.shape[0]
        grouping = np.ones(rows, np.float32), np.arange(rows), first_pair[start : end + 1]
        add_up = sparse.csr_array((*grouping[:2], grouping[2] - first_pair[start]))
        shared = add_up @ per_buyer
        per_buyer.data[:] = 1
        buyers = add_up @ per_buyer
        buyers.data = 1 - 1 / buyers.data  # A product pair with only one buyer gets a weight of 0.
        together = orders_of_product[start:end] @ baskets
        own_sales = sales[start:end].repeat(np.diff(together.indptr))
        together.data[:] = beats_chance(together.data, own_sales, sales[together.indices], orders)
        shared = shared * buyers * together
        for first, last in pairwise(shared.indptr.tolist()):
            yield shared.indices[first:last], shared.data[first:last]


def _order_weights(history: History, orders: int) -> Floats:
    buyer = np.zeros(orders, np.int64)
    buyer[history.purchases.order] = history.buyer + 1  # Unused order numbers keep buyer 0.
    return np.minimum(1, ORDERS_OF_ONE_BUYER / np.bincount(buyer)[buyer]).astype(np.float32)


def _affordable(history: History, sizes: Indices) -> Mask:
    """Selects the order lines to count. If there are too many, prefers small and recent orders."""
    order = history.purchases.order
    ages = np.zeros(len(sizes), np.float32)
    ages[order] = history.age
    best_first = np.argsort(sizes / fading(ages, _HALF_LIFE), kind="stable")
    kept = np.zeros(len(sizes), bool)
    kept[best_first] = (sizes[best_first].astype(np.int64) ** 2).cumsum() <= _MOST_PAIRS
    return np.asarray(kept[order])


class _Gifts:
    """Detects products that are in most orders, like a free gift or a bag, to leave them out.

    Such a product is still paired with another if they share clearly more orders than by chance.
    """

    def __init__(self, history: History, baskets: Matrix) -> None:
        orders = np.bincount(history.product)
        placed = np.flatnonzero(np.diff(baskets.indptr))
        first_order = np.full(history.products, baskets.shape[0])
        np.minimum.at(first_order, history.product, history.purchases.order)
        since_launch = len(placed) - placed.searchsorted(first_order)
        chances = np.maximum(since_launch, min(200, len(placed)))
        self._is_gift = (orders > chances / 2) & (orders >= 20)
        self._number = self._is_gift.cumsum() - 1
        shared = (baskets[:, self._is_gift].T @ baskets).toarray()
        share = orders / len(placed)
        by_chance = np.outer(orders[self._is_gift], share)
        spread = np.sqrt(by_chance * np.outer(1 - share[self._is_gift], 1 - share))
        self._goes_with = shared > np.maximum(1.25 * by_chance, by_chance + 4 * spread)

    def tell(self, product: int, others: Indices) -> Mask:
        """Whether each of `others` may be listed with `product`, given which are gifts."""
        if self._is_gift[product]:
            return np.asarray(self._goes_with[self._number[product], others])
        telling = ~self._is_gift[others]
        if len(self._goes_with):
            gifts = np.flatnonzero(~telling)
            telling[gifts] = self._goes_with[self._number[others[gifts]], product]
        return np.asarray(telling)
