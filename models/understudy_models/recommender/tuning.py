"""Chooses the ridge of the neighbours on weeks that they were not fitted on."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from understudy_models.recommender import features
from understudy_models.recommender.baselines import best_new
from understudy_models.recommender.history import History
from understudy_models.recommender.holdout import Case, Values, ndcg
from understudy_models.recommender.neighbours import ease, gram

DEFAULT_RIDGE = 1000.0
_FEWEST_CASES = 50
_PRODUCTS = 2000  # The most in demand. The cost of a trial is cubic in them.


def choose_ridge(history: History, cases: Sequence[Case]) -> float:
    """Up to two steps up or down, each only for a gain of more than its standard error."""
    if len(cases) < _FEWEST_CASES:
        return DEFAULT_RIDGE
    together = gram(features.evidence(history)[:, :_PRODUCTS])
    given = features.profiles(history)[[case.shopper for case in cases]][:, : len(together)]
    momentum = features.momentum(history)[: len(together)]

    @cache
    def marks(ridge: float) -> Values:
        return ndcg(cases, best_new(history, given @ ease(together, ridge) * momentum, given))

    best = DEFAULT_RIDGE
    for factor in (4, 1 / 4):
        for _ in range(2):
            gain = marks(best * factor) - marks(best)
            if gain.mean() <= gain.std() / np.sqrt(len(gain)):
                break
            best *= factor
        if best != DEFAULT_RIDGE:
            break
    return best
