"""Chooses the settings of the neighbours on weeks that they were not fitted on."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from understudy_models.placements import FOR_YOU
from understudy_models.recommender import features
from understudy_models.recommender.baselines import best_new, given_matrix
from understudy_models.recommender.history import History, Matrix
from understudy_models.recommender.holdout import Case, Values, ndcg
from understudy_models.recommender.neighbours import ease, gram

_FEWEST_CASES = 50


class Settings(NamedTuple):
    half_life: float = 90  # Days in which a purchase loses half of its weight.
    ridge: float = 300


def evidence(placement: str, history: History, half_life: float) -> Matrix:
    rows = features.interests if placement == FOR_YOU else features.baskets
    return features.evened(rows(history, half_life))


def choose(history: History, cases: Sequence[Case]) -> Settings:
    if len(cases) < _FEWEST_CASES:
        return Settings()
    placement, momentum = cases[0].placement, features.momentum(history)

    @lru_cache(maxsize=1)
    def together(half_life: float) -> Matrix:
        return gram(evidence(placement, history, half_life))

    @cache
    def marks(settings: Settings) -> Values:
        weights = ease(together(settings.half_life), settings.ridge)
        given = given_matrix(history, cases, features.profiles(history, settings.half_life))
        scores = given[:, : len(weights)] @ weights * momentum[: len(weights)]
        return ndcg(cases, best_new(history, scores, given))

    best = _climb(Settings(), marks, lambda s, step: s._replace(ridge=s.ridge * 4**step))
    return _climb(best, marks, lambda s, step: s._replace(half_life=s.half_life * 3**step))


def _climb(
    start: Settings, marks: Callable[[Settings], Values], moved: Callable[[Settings, int], Settings]
) -> Settings:
    """Up to two steps up or down, each only for a gain of more than its standard error."""
    best = start
    for step in (1, -1):
        for _ in range(2):
            gain = -marks(best) + marks(moved(best, step))
            if gain.mean() <= gain.std() / np.sqrt(len(gain)):
                break
            best = moved(best, step)
        if best != start:
            break
    return best
