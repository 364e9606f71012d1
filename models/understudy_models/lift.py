"""Estimates the lift in spending between two arms of an A/B test, with a confidence interval.

Orders show only the shoppers who bought, so each arm's total is divided by its share of shoppers.
The interval comes from randomly reassigning the same customers to the arms. It assumes nothing
about the distribution of spending, which matters when a few wholesalers make much of the revenue.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt
from typing import Literal

import numpy as np
from numpy.typing import NDArray

FEWEST_BUYERS = 30  # The buyers that each arm of an experiment needs before a lift is estimated.
WORTH_FINDING = 0.05  # The smallest lift that an experiment should be able to detect.
_SHUFFLES = 4000
# This many top spenders are reassigned to arms one by one in each shuffle. The other buyers' sum is
# drawn from a normal distribution.
_TOP_SPENDERS = 500
# For 80% power, the lift must be this many times the half-width of the confidence interval.
_POWER = (1.96 + 0.84) / 1.96

Verdict = Literal["higher", "lower", "no_difference", "not_enough_data"]


@dataclass(frozen=True)
class Lift:
    verdict: Verdict
    lift: float | None = None  # 0.1 is 10% more. None if noise could explain it.
    interval: tuple[float, float] | None = None  # The 95% confidence interval of the lift.
    buyers_needed: int | None = None  # In both arms together, to detect a lift of WORTH_FINDING.


def lift(treated: Sequence[float], control: Sequence[float], control_share: float) -> Lift:
    """Compares two arms, each given as one spending total per buyer.

    `control_share` is the control arm's fraction of the shoppers in the two arms.
    """
    ours, theirs = (np.sort(np.array(arm, float).clip(0)) for arm in (treated, control))
    buyers = len(ours) + len(theirs)
    if min(np.count_nonzero(ours), np.count_nonzero(theirs)) < FEWEST_BUYERS:
        needed = _buyers_needed(np.concatenate((ours, theirs)), control_share)
        return Lift("not_enough_data", buyers_needed=needed)
    rng = np.random.default_rng(0)
    # Each shuffle moves random buyers to the other arm, and gives a ratio: treated spending moved
    # to control spending moved. That ratio exceeds the arms' true spending ratio half of the time,
    # so its quantiles form the confidence interval.
    ratios = _moved(ours, control_share, rng) / _moved(theirs, 1 - control_share, rng)
    low, high = map(float, np.quantile(ratios, [0.025, 0.975]))
    interval = low - 1, high - 1
    if not low <= 1 <= high:
        ratio = float(ours.sum() / (1 - control_share) / (theirs.sum() / control_share))
        return Lift("higher" if low > 1 else "lower", ratio - 1, interval)
    shortfall = (_POWER * log(high / low) / 2 / log(1 + WORTH_FINDING)) ** 2
    if shortfall <= 1:
        return Lift("no_difference", interval=interval)
    return Lift("not_enough_data", None, interval, _roughly(buyers * shortfall))


def _moved(
    totals: NDArray[np.float64], chance: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """For each shuffle, the spending of the buyers who change arms. `totals` are ascending."""
    largest, rest = totals[-_TOP_SPENDERS:], totals[:-_TOP_SPENDERS]
    spread = sqrt(chance * (1 - chance) * rest.dot(rest))
    sums: NDArray[np.float64] = rng.normal(chance * rest.sum(), spread, _SHUFFLES)
    sums += (rng.random((_SHUFFLES, len(largest))) < chance) @ largest
    return sums.clip(float(totals[-1]) * 1e-9)  # Never 0, since it may be divided by.


def _buyers_needed(totals: NDArray[np.float64], share: float) -> int:
    """Estimates the sample size even from few buyers or none, by assuming that the standard
    deviation of spending is at least its mean.
    """
    unevenness = len(totals) * totals.dot(totals) / totals.sum() ** 2 if totals.any() else 0
    per_buyer = max(2, unevenness) / (share * (1 - share))
    return _roughly(per_buyer * (_POWER * 1.96 / log(1 + WORTH_FINDING)) ** 2)


def _roughly(number: float) -> int:
    return int(float(f"{number:.2g}"))
