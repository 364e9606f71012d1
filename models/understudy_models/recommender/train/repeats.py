"""Scores how likely a shopper is to buy each of their past products again now.

The score adds two models that make different mistakes: boosted trees on each purchase alone, and a
softmax regression that compares one shopper's purchases with each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import normalize

from understudy_models.purchases import Purchases
from understudy_models.recommender.train import logit
from understudy_models.recommender.train.features import profiles
from understudy_models.recommender.train.history import History, fading
from understudy_models.recommender.train.neighbours import as_matrix
from understudy_models.recommender.trained_arrays import (
    TASTE,
    TRAITS,
    Floats,
    Indices,
    Mask,
    Tables,
)

_FEWEST_REPEATS = 300  # With fewer repeat purchases, a time-decayed count of orders does better.
_MOST_PAIRS = 150_000
_RECENT = 60  # The half-life, in days, of a purchase's weight in the shopper's current interests.
_CHUNK = 200_000
_PULL_TO_ZERO = 10


class RepeatExamples(NamedTuple):
    features: Floats
    repeated: Mask
    lengths: Indices  # The number of examples of each shopper.


class Habits:
    def __init__(self, history: History, tables: Tables) -> None:
        self._history, self._profiles = history, profiles(history, _RECENT)
        self._tastes, self._traits = (
            tables.product_vectors[:, part].copy() for part in (TASTE, TRAITS)
        )
        self._neighbours = as_matrix(tables.for_you_neighbours, tables.for_you_strengths)
        self._counts = [history.sum_by_pair(fading(history.age, days)) for days in (120, 30)]
        # Each order's place among its buyer's orders, counted back from the latest.
        _, first_rows, order = np.unique(
            history.purchases.order, return_index=True, return_inverse=True
        )
        buyer = history.buyer[first_rows]
        self._orders = np.bincount(buyer, minlength=history.buyers)
        later = np.empty(len(buyer), np.float32)
        later[np.lexsort((first_rows, buyer))] = np.arange(len(buyer))
        self._orders_since = (self._orders.cumsum()[buyer] - 1 - later)[order].astype(np.float32)
        self._streak = history.sum_by_pair(fading(self._orders_since, 3))
        # For each product: how often its buyers' later orders included it again, relative to the
        # average product.
        chances = history.sum_by_product(self._orders_since[history.first_row])
        again = history.sum_by_product(history.times_bought.astype(np.float32) - 1)
        usual = (again.sum() + 1) / (chances.sum() + 1)
        self._loyalty = (again + 1) / (chances * usual + 1)

    def examples(self, future: Purchases) -> RepeatExamples:
        """Makes an example of each product that a returning shopper had bought, labelled by whether
        the shopper bought it again in `future`.
        """
        history = self._history
        came_back = np.unique(future.shopper[future.shopper >= 0])
        came_back = came_back[history.breadth[came_back] > 0]
        came_back = np.random.default_rng(0).permutation(came_back)
        came_back = came_back[history.breadth[came_back].cumsum() <= _MOST_PAIRS]
        pairs = np.flatnonzero(np.isin(history.pair_buyer, came_back))
        buyer, products = history.pair_buyer[pairs].astype(np.int64), len(future.product_ids)
        later = future.shopper.astype(np.int64) * products + future.product
        repeated = np.isin(buyer * products + history.sold[history.pair_product[pairs]], later)
        return RepeatExamples(self._features(pairs), repeated, history.breadth[np.sort(came_back)])

    def scores(self, pairs: Indices, windows: Sequence[RepeatExamples]) -> Floats:
        outcomes = np.bincount(np.concatenate([[0, 1], *(w.repeated for w in windows)]))
        if outcomes.min() < _FEWEST_REPEATS:
            product = self._history.pair_product[pairs]
            return np.asarray(self._counts[0][pairs] * np.exp(self._traits[product, 2] / 10))
        features, repeated, lengths = map(np.concatenate, zip(*windows, strict=True))
        trees = HistGradientBoostingClassifier(
            learning_rate=0.08,
            max_iter=100,
            max_leaf_nodes=16,
            min_samples_leaf=100,
            max_features=0.5,
            max_bins=63,
            early_stopping=False,
            random_state=0,
        ).fit(features, repeated)
        prior = np.zeros(features.shape[1], np.float32)
        weights = logit.fit(features.T, lengths, repeated.astype(np.float32), prior, _PULL_TO_ZERO)
        chunks = map(self._features, np.array_split(pairs, len(pairs) // _CHUNK + 1))
        scores = [trees.decision_function(chunk) + chunk @ weights for chunk in chunks]
        return np.concatenate(scores, dtype=np.float32)

    def _features(self, pairs: Indices) -> Floats:
        history = self._history
        buyer, product = history.pair_buyer[pairs], history.pair_product[pairs]
        first, last = history.first_row[pairs], history.last_row[pairs]
        times, traits = history.times_bought[pairs], self._traits[product]
        gap = (history.age[first] - history.age[last] + 1) / np.maximum(times - 1, 0.001)
        shares = times / self._orders[buyer], times / (self._orders_since[first] + 1)
        counts = [*(each[pairs] for each in self._counts), self._streak[pairs]]
        waits = self._orders_since[last], history.age[last], history.age[last] / gap
        affinity, taste = self._fit_with_the_rest(buyer, product)
        # The logarithms and roots help the linear model. They make no difference to the trees.
        columns = (
            *(np.log(count + 0.02) for count in counts),
            *(np.log(share + 0.02) for share in shares),
            *shares,
            *map(np.log1p, waits),
            self._orders_since[last] == 0,
            self._orders[buyer],
            history.breadth[buyer],
            history.absence[buyer],
            np.log(self._loyalty[product]),
            traits[:, 1] - traits[:, 2],
            traits[:, 2] - traits[:, 3],
            traits[:, :3],
            np.sqrt(affinity),
            taste,
        )
        return np.column_stack([np.asarray(column, np.float32) for column in columns])

    def _fit_with_the_rest(self, buyer: Indices, product: Indices) -> tuple[Floats, Floats]:
        """Returns two measures of how well each product matches its buyer's other purchases. A
        product that matches well is less likely to have been a one-off.
        """
        if not len(buyer):
            return np.zeros(0, np.float32), np.zeros(0, np.float32)
        buyers, row = np.unique(buyer, return_inverse=True)
        bought = self._profiles[buyers]
        affinity = (bought @ self._neighbours) * (bought > 0)
        taste = normalize(bought @ self._tastes)[row]
        return affinity[row, product], np.einsum("ij,ij->i", taste, self._tastes[product])
