"""Chooses the ridge penalty for `neighbours.py`, by testing values on held-out weeks."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from understudy_models.recommender.evaluate.baselines import best_new
from understudy_models.recommender.evaluate.holdout import Case, Values, ndcg
from understudy_models.recommender.train import features
from understudy_models.recommender.train.history import History
from understudy_models.recommender.train.neighbours import ease, gram

DEFAULT_RIDGE = 1000.0
_FEWEST_CASES = 50
_PRODUCTS = 2000  # Trials use only this many top products, since their cost is cubic.


def choose_ridge(history: History, cases: Sequence[Case]) -> float:
    """Chooses the ridge penalty from the default and 4, 1/4 and 1/16 times the default. A change
    must improve NDCG by more than the standard error.
    """
    if len(cases) < _FEWEST_CASES:
        return DEFAULT_RIDGE
    together = gram(features.evidence(history)[:, :_PRODUCTS])
    given = features.profiles(history)[[case.shopper for case in cases]][:, : len(together)]
    momentum = features.momentum(history)[: len(together)]
    ever = features.demand(history, np.inf)[: len(together)]

    @cache
    def marks(ridge: float) -> Values:
        # A high ridge penalty favours old bestsellers. The final ranking corrects for popularity,
        # so this trial does too.
        scores = given @ ease(together, ridge) * momentum
        corrected = (scores * np.exp(-power * ever) for power in (0, 0.3, 0.6))
        trials = [ndcg(cases, best_new(history, each, given)) for each in corrected]
        return max(trials, key=lambda trial: float(trial.mean()))

    best = DEFAULT_RIDGE
    for factor, steps in ((4, 1), (1 / 4, 2)):
        for _ in range(steps):
            gain = marks(best * factor) - marks(best)
            if gain.mean() <= gain.std() / np.sqrt(len(gain)):
                break
            best *= factor
        if best != DEFAULT_RIDGE:
            break
    return best
