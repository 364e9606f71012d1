"""Fits a conditional logit model: a softmax regression that predicts which items are chosen from a
list of candidates.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from understudy_models.recommender.trained_arrays import Floats, Indices, starts_of


def fit(features: Floats, lengths: Indices, chosen: Floats, prior: Floats, pull: float) -> Floats:
    """Returns a weight for each feature. `features` has a row for each feature and a column for
    each candidate. The candidate lists lie end to end, and `lengths` gives their sizes.

    `chosen` is each candidate's weight as a positive example, and 0 if it was not chosen. The
    result is regularized towards the `prior` weights, which count as much as about `pull` lists.
    """
    totals = np.add.reduceat(chosen, starts_of(lengths)[:-1])
    telling = (totals > 0).repeat(lengths)
    features, chosen = features.compress(telling, 1), chosen[telling]
    # Weight each candidate list by the square root of its number of chosen items.
    lengths, totals = lengths[totals > 0], np.sqrt(totals[totals > 0])
    starts = starts_of(lengths)[:-1]
    for row in features:
        row -= (np.add.reduceat(row, starts) / lengths).repeat(lengths)
    of_choices = features @ (chosen / totals.repeat(lengths))
    covariance = features @ features.T / len(chosen)
    pulls = pull * (np.sqrt(covariance.diagonal(), dtype=float) + 0.05) ** 2
    # Optimize the difference from the prior, in whitened coordinates, where L-BFGS converges fast.
    axes = np.linalg.inv(np.linalg.cholesky(covariance * totals.sum() + np.diag(pulls)))

    def loss(step: NDArray[np.float64]) -> tuple[float, NDArray[Any]]:
        change = step @ axes
        scores = (prior + change).astype(np.float32) @ features
        highest = np.maximum.reduceat(scores, starts)
        odds = np.exp(np.maximum(scores - highest.repeat(lengths), -50))
        sums = np.add.reduceat(odds, starts)
        misfit = totals @ (np.log(sums, dtype=float) + highest) - of_choices @ (prior + change)
        slope = features @ (odds * (totals / sums).repeat(lengths)) - of_choices
        return misfit + pulls @ change**2 / 2, axes @ (slope + pulls * change)

    found = optimize.minimize(
        loss, np.zeros(len(prior)), jac=True, method="L-BFGS-B", options={"gtol": 0.05}
    )
    return np.asarray(prior + found.x @ axes, np.float32)
