"""Builds the product vectors and shopper vectors that are multiplied to get ranking features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from understudy_models.recommender.train.history import History, Matrix, fading
from understudy_models.recommender.trained_arrays import (
    ERAS,
    PRICE,
    TASTE,
    TRAITS,
    WEEKS,
    WIDTH,
    Floats,
    Indices,
)

# Days in which a purchase loses half of its weight. Separate features track current demand.
MEMORY = 270
# Boundaries of the periods that sales are counted in, as days ago.
_ERA_ENDS = (3, 7, 14, 28, 49, 84, 140, 230)
# Period boundaries in days ago: weekly for twenty weeks, then every four weeks.
_WEEK_ENDS = (*range(7, 141, 7), *range(154, 407, 28))
# The most orders by one buyer that count towards a product's repeat-purchase rate.
_MOST_REPEATS = 6


def _interests(history: History, half_life: float) -> Matrix:
    """Returns a buyer-by-product matrix, in which recent and repeated purchases weigh more."""
    weights = fading(history.age[history.last_row], half_life)
    return history.by_buyer(weights * (1 + np.log(history.times_bought) / 4))


def profiles(history: History, half_life: float = MEMORY) -> Matrix:
    """Returns the buyer-by-product purchase weights, with each buyer's row scaled to length 1."""
    return normalize(_interests(history, half_life), copy=False)


def evidence(history: History) -> Matrix:
    """Returns the buyer-by-product purchase weights, with long purchase histories scaled down so
    that a few wholesalers do not dominate.
    """
    matrix, lengths = _interests(history, MEMORY), history.breadth
    scale = (lengths[lengths > 0].mean() / np.maximum(lengths, 1)) ** 0.3
    return sparse.diags_array(scale.astype(np.float32)) @ matrix


def demand(history: History, half_life: float, rows: Indices | None = None) -> Floats:
    """Returns the log of each product's recent buyers, relative to the average product's."""
    weights = fading(history.age[history.last_row if rows is None else rows], half_life)
    buyers = history.sum_by_product(weights) + 0.3
    return np.asarray(np.log(buyers / buyers.mean()), np.float32)


def momentum(history: History) -> Floats:
    return np.exp(demand(history, 3) / 2 - demand(history, 60) / 4)


def traits(history: History) -> Floats:
    """Returns a row for each product, with its demand, age and repeat-purchase features."""
    on_sale_for = np.zeros(history.products, np.float32)
    np.maximum.at(on_sale_for, history.product, history.age)
    buyers = history.sum_by_product()
    orders = history.sum_by_product(
        np.minimum(history.times_bought, _MOST_REPEATS, dtype=np.float32)
    )
    columns = (
        *(demand(history, half_life) for half_life in (1, 3, 30, np.inf)),
        demand(history, 7, history.first_row),
        np.log((1 + on_sale_for) / (1 + history.age[0])),
        np.log((orders + 3) / (buyers + 3)),
        demand(history, 7) - np.log(1.1 - fading(on_sale_for, 7)),
    )
    return np.column_stack(columns).astype(np.float32)


def product_vectors(history: History, evidence: Matrix) -> Floats:
    vectors = np.zeros((history.products, WIDTH), np.float32)
    taste = _taste(evidence)
    vectors[:, : taste.shape[1]] = taste
    sales = _lines(history, _ERA_ENDS, history.product, history.products)
    expected = np.outer(sales.sum(1), sales.sum(0) / sales.sum())
    vectors[:, ERAS] = np.log((sales + 1) / (expected + 1))
    vectors[:, TRAITS] = traits(history)
    sales = _lines(history, _WEEK_ENDS, history.product, history.products)
    vectors[:, WEEKS] = sales / (sales.sum(0) + 1)
    vectors[:, PRICE] = _price_levels(history)
    return vectors


def shopper_vectors(history: History, shoppers: Indices, products: Floats) -> NDArray[np.float16]:
    vectors = np.ones((len(shoppers), WIDTH), np.float16)
    bought = profiles(history)[shoppers]
    taste = bought @ products[:, TASTE]
    vectors[:, TASTE] = taste / (np.linalg.norm(taste, axis=1, keepdims=True) + 1e-3)
    place = np.full(history.buyers, len(shoppers))  # One last row takes all other buyers.
    place[shoppers] = np.arange(len(shoppers))
    row, rows = place[history.buyer], len(shoppers) + 1
    eras = _lines(history, _ERA_ENDS, row, rows)[:-1]
    vectors[:, ERAS] = eras / eras.sum(1, keepdims=True)
    weeks = _lines(history, _WEEK_ENDS, row, rows)[:-1]
    vectors[:, WEEKS] = np.minimum(weeks, np.finfo(np.float16).max)
    vectors[:, PRICE] = bought @ products[:, PRICE] / bought.sum(1)
    return vectors


def _taste(evidence: Matrix) -> Floats:
    weight = (evidence.power(2).sum(0) + 3) ** -0.35
    telling = evidence[np.diff(evidence.indptr) > 1] @ sparse.diags_array(weight.astype(np.float32))
    if not telling.nnz:
        return np.zeros((evidence.shape[1], 0), np.float32)
    # Use fewer SVD components for a small catalogue, where the rest would be noise.
    rank = min(TASTE.stop, telling.shape[0], max(2, telling.shape[1] // 8))
    _, values, directions = randomized_svd(telling, rank, n_iter=3, random_state=0)
    taste = directions.T * values
    lengths = np.linalg.norm(taste, axis=1, keepdims=True)
    return np.asarray(taste / (lengths + lengths.mean() / 20), np.float32)


def _price_levels(history: History) -> Floats:
    """Returns each product's log price, relative to a typical purchase. An unknown price gives
    0.
    """
    levels = np.zeros(history.products, np.float32)
    if len(history.purchases.prices):
        prices = history.purchases.prices[history.sold]
        if (known := np.isfinite(prices) & (prices > 0)).any():
            logs = np.log(prices[known])
            levels[known] = logs - np.average(logs, weights=history.sum_by_product()[known])
    return levels


def _lines(history: History, ends: Sequence[int], row: Indices, rows: int) -> Floats:
    """Counts order lines in a table: `row` gives each line's row, and its age gives the column."""
    spans = len(ends) + 1
    cell = row.astype(np.int64) * spans + np.searchsorted(ends, history.age)
    return np.bincount(cell, minlength=rows * spans).reshape(rows, spans).astype(np.float32)
