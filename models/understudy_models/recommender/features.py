"""What is known of products and shoppers, as the vectors that scoring multiplies."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from understudy_models.recommender.history import History, Matrix, fading
from understudy_models.recommender.trained_arrays import ERAS, TASTE, TRAITS, WIDTH, Floats, Indices

_ERA_ENDS = (3, 7, 14, 28, 49, 84, 140, 230)  # In days of age.


def interests(history: History, half_life: float) -> Matrix:
    """Buyers by products: how much each purchase says about its buyer today."""
    weights = fading(history.age[history.last_row], half_life)
    return history.by_buyer(weights * (1 + np.log(history.times_bought) / 4))


def profiles(history: History, half_life: float) -> Matrix:
    """Their interests, each row of length 1."""
    return normalize(interests(history, half_life))


def baskets(history: History, half_life: float) -> Matrix:
    """Orders by products."""
    return history.by_order(fading(history.age, half_life))


def evened(matrix: Matrix) -> Matrix:
    """Shrinks long rows, so that a few wholesalers do not speak for everyone."""
    lengths = np.diff(matrix.indptr)
    scale = (lengths[lengths > 0].mean() / np.maximum(lengths, 1)) ** 0.3
    return sparse.diags_array(scale.astype(np.float32)) @ matrix


def demand(history: History, half_life: float, rows: Indices | None = None) -> Floats:
    """The logarithm of each product's share of recent buyers, where an even share is 0."""
    weights = fading(history.age[history.last_row if rows is None else rows], half_life)
    buyers = history.sum_by_product(weights) + 0.3
    return np.asarray(np.log(buyers / buyers.mean()), np.float32)


def momentum(history: History) -> Floats:
    return np.exp(demand(history, 3) / 2 - demand(history, 60) / 4)


def traits(history: History) -> Floats:
    """Products by the traits that `signals.SIGNALS` names."""
    on_sale_for = np.zeros(history.products, np.float32)
    np.maximum.at(on_sale_for, history.product, history.age)
    orders, buyers = np.bincount(history.product), history.sum_by_product()
    columns = (
        *(demand(history, half_life) for half_life in (1, 3, 30, np.inf)),
        demand(history, 7, history.first_row),
        np.log((1 + on_sale_for) / (1 + history.age[0])),
        np.log((orders + 3) / (buyers + 3)),
    )
    return np.column_stack(columns).astype(np.float32)


def product_vectors(history: History, evidence: Matrix) -> Floats:
    vectors = np.zeros((history.products, WIDTH), np.float32)
    taste = _taste(evidence)
    vectors[:, : taste.shape[1]] = taste
    sales = _by_era(history, history.product, history.products).toarray()
    expected = np.outer(sales.sum(1), sales.sum(0) / sales.sum())
    vectors[:, ERAS] = np.log((sales + 1) / (expected + 1))
    vectors[:, TRAITS] = traits(history)
    return vectors


def shopper_vectors(
    history: History, shoppers: Indices, profiles: Matrix, products: Floats
) -> Floats:
    vectors = np.ones((len(shoppers), WIDTH), np.float32)
    taste = profiles @ products[:, TASTE]
    vectors[:, TASTE] = taste / (np.linalg.norm(taste, axis=1, keepdims=True) + 1e-3)
    sales = _by_era(history, history.buyer, history.buyers)[shoppers].toarray()
    vectors[:, ERAS] = sales / sales.sum(1, keepdims=True)
    return vectors


def _taste(evidence: Matrix) -> Floats:
    weight = (evidence.power(2).sum(0) + 3) ** -0.35
    telling = evidence[np.diff(evidence.indptr) > 1] @ sparse.diags_array(weight.astype(np.float32))
    if not telling.nnz:
        return np.zeros((evidence.shape[1], 0), np.float32)
    # A small catalogue has few directions that are more than noise.
    rank = min(TASTE.stop, telling.shape[0], max(2, telling.shape[1] // 8))
    _, values, directions = randomized_svd(telling, rank, n_iter=3, random_state=0)
    taste = directions.T * values
    lengths = np.linalg.norm(taste, axis=1, keepdims=True)
    return np.asarray(taste / (lengths + lengths.mean() / 20), np.float32)


def _by_era(history: History, row: Indices, rows: int) -> Matrix:
    era = np.searchsorted(_ERA_ENDS, history.age)
    return sparse.csr_array((np.ones(len(era), np.float32), (row, era)), (rows, len(_ERA_ENDS) + 1))
