"""Learns how much affinity, taste and demand count in this shop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from understudy_models.recommender.history import History
from understudy_models.recommender.holdout import TOP, Case, ideal
from understudy_models.recommender.scoring import TrainedModel
from understudy_models.recommender.signals import SIGNALS, signals
from understudy_models.recommender.trained_arrays import Floats, Indices

DEFAULT = np.array(list(SIGNALS.values()), np.float32)
_DEFAULT_IS_WORTH = 100  # Purchases.
# With less, an answer could be the bestsellers under a personal title, and deaf to events.
_LEAST_FOR_AFFINITY = 0.25


class Example(NamedTuple):
    """One case's shortlist, made with no knowledge of what was bought next."""

    case: Case
    products: Indices  # Numbered as in `Purchases`.
    features: Floats
    hits: NDArray[np.bool_]

    def ranking(self, weights: Floats) -> list[int]:
        return list(self.products[np.argsort(-self.features @ weights)[:TOP]].tolist())


def examples(model: TrainedModel, history: History, cases: Sequence[Case]) -> list[Example]:
    made = []
    for case in cases:
        if candidates := model.candidates(case.query(history.purchases)):
            found = candidates.shortlist
            features = signals(model.tables.product_vectors, found).T
            products = history.sold[found.products]
            hits = np.array([product in case.truth for product in products.tolist()], bool)
            made.append(Example(case, products, features, hits))
    return made


def fit(windows: Sequence[Sequence[Example]]) -> Floats:
    """A weight for each signal."""
    telling = [[e for e in window if 0 < e.hits.sum() < len(e.hits)] for window in windows]
    parts = [_rows(window) for window in telling if window]
    if not parts:
        return DEFAULT
    features, hits, importance = map(np.concatenate, zip(*parts, strict=True))
    spread = features.std(0) + 0.05
    regression = LogisticRegression(C=0.03, solver="newton-cholesky")
    regression.fit(features / spread, hits, sample_weight=importance)
    trust = hits.sum() / (hits.sum() + _DEFAULT_IS_WORTH)
    weights = trust * (regression.coef_[0] / spread)[:-1] + (1 - trust) * DEFAULT
    weights[-1] = max(weights[-1], _LEAST_FOR_AFFINITY)
    return np.asarray(weights, np.float32)


def _rows(
    window: Sequence[Example],
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.float64]]:
    sizes = [len(example.hits) for example in window]
    hits = np.concatenate([example.hits for example in window])
    # Only the order within a shortlist matters, so what its products share is taken out of the
    # features, and its share of hits is given away in an extra column.
    features = np.concatenate([e.features - e.features.mean(0) for e in window])
    base_rate = np.repeat([np.log(example.hits.mean()) for example in window], sizes)
    # A hit counts as it does in NDCG, and less where one promotion accounts for many.
    importance = np.where(hits, np.repeat([1 / ideal(e.case) for e in window], sizes), 1)
    bought = np.concatenate([example.products[example.hits] for example in window])
    _, which, counts = np.unique(bought, return_inverse=True, return_counts=True)
    importance[hits] /= np.maximum(counts[which] / np.quantile(counts, 0.9), 1) ** 0.5
    return np.column_stack((features, base_rate)), hits, importance
