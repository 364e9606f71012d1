"""Fits a blend: the weights with which a shop's ranking features add up to a product's score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from understudy_models.recommender.evaluate.holdout import DISCOUNT, TOP, Case, Values, ideal
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.serve.shortlists import IN_TRAINING
from understudy_models.recommender.serve.signals import ROW, SIGNALS, signals
from understudy_models.recommender.train import logit
from understudy_models.recommender.train.history import History
from understudy_models.recommender.trained_arrays import Floats, Indices, Mask

DEFAULT = np.array(list(SIGNALS.values()), np.float32)
# The default feature weights count as much as this many training examples. With a weaker prior, one
# fortnight's promotions would decide the weights.
_PULL_TO_DEFAULT = 100
# The lowest weight for the "affinity" feature, which measures how often a product is bought with
# the shopper's products. With less, a ranking could be just the bestsellers under a personal title.
_LEAST_FOR_AFFINITY = 0.25


class Examples(NamedTuple):
    """Training examples: lists of candidate products, and which of them were bought later.

    The lists are chosen without seeing the later purchases, and are padded to one length.
    """

    cases: Indices  # For each candidate list, the index of the test case that it was made for.
    features: NDArray[np.float16]  # Feature values, indexed by [feature, candidate list, product].
    listed: Mask  # True for a real candidate product, False for padding.
    # The NDCG that each candidate would earn if ranked first: 0 unless it was bought.
    gains: Floats
    # Training weights: `gains`, reduced for a product that was bought in unusually many examples,
    # as during a promotion.
    importance: Floats

    def ndcg(self, weights: Floats) -> Values:
        scores = np.tensordot(weights, self.features.astype(np.float32), 1)
        best = np.argsort(np.where(self.listed, -scores, np.inf))[:, :TOP]
        return np.asarray(np.take_along_axis(self.gains, best, 1) @ DISCOUNT)


def examples(model: TrainedModel, history: History, cases: Sequence[Case]) -> Examples:
    """Builds a training example from each test case for which the model finds candidate
    products.
    """
    shortlists = (model.shortlist_for(case.query(history.purchases)) for case in cases)
    answered = {place: found for place, found in enumerate(shortlists) if found}
    shape = len(answered), IN_TRAINING.length
    features = np.zeros((len(SIGNALS), *shape), np.float16)
    products, gains = np.full(shape, -1), np.zeros(shape, np.float32)
    for row, (place, found) in enumerate(answered.items()):
        length, case = len(found.products), cases[place]
        values = signals(model.tables.product_vectors, found)
        features[:, row, :length] = values - values.mean(1, keepdims=True)
        products[row, :length] = sold = history.sold[found.products]
        gains[row, :length] = list(map(case.truth.__contains__, sold.tolist()))
        gains[row] /= ideal(case)
    importance = gains.copy()
    if (hits := gains > 0).any():
        _, which, counts = np.unique(products[hits], return_inverse=True, return_counts=True)
        importance[hits] /= np.maximum(counts[which] / np.quantile(counts, 0.9), 1) ** 0.5
    return Examples(np.array(list(answered), np.intp), features, products >= 0, gains, importance)


def fit(windows: Sequence[Examples]) -> Floats:
    """Returns a weight for each ranking feature, fitted on the held-out periods' examples."""
    if not any(window.gains.any() for window in windows):
        return DEFAULT
    weights = logit.fit(
        np.concatenate([w.features[:, w.listed] for w in windows], 1, dtype=np.float32),
        np.concatenate([w.listed.sum(1) for w in windows]),
        np.concatenate([w.importance[w.listed] for w in windows]),
        DEFAULT,
        _PULL_TO_DEFAULT,
    )
    weights[ROW["affinity"]] = max(weights[ROW["affinity"]], _LEAST_FOR_AFFINITY)
    return weights
