"""Whether a candidate is clearly worse than the current model."""

from math import sqrt

from understudy.gateway.vocabulary import CANDIDATE, CURRENT, Reason
from understudy.store.rollouts import Tally

PERSONAL = "personal"
# `overloaded` is the gateway's trouble, so it counts neither for nor against a model.
MODEL_FAULTS = (
    Reason.TIMEOUT,
    Reason.MODEL_ERROR,
    Reason.RATE_LIMITED,
    Reason.EMPTY_OUTPUT,
    Reason.INVALID_OUTPUT,
    Reason.REJECTED,
    Reason.CIRCUIT_OPEN,
)
FEWEST_FAULTS = 25
MARGIN = 0.05
_Z = 3.3  # 99.9%, since the question is asked every second.


def faults_and_total(tally: Tally, role: str) -> tuple[int, int]:
    faults = sum(tally[role, reason] for reason in MODEL_FAULTS)
    return faults, faults + tally[role, PERSONAL] + tally[role, Reason.COLD_START]


def why_worse(tally: Tally) -> str | None:
    candidate, current = faults_and_total(tally, CANDIDATE), faults_and_total(tally, CURRENT)
    if candidate[0] < FEWEST_FAULTS or not current[1]:
        return None
    if wilson_interval(*candidate, _Z)[0] <= wilson_interval(*current, _Z)[1] + MARGIN:
        return None
    commonest = max(MODEL_FAULTS, key=lambda reason: tally[CANDIDATE, reason])
    return (
        f"the candidate failed {candidate[0]} of {candidate[1]} widgets (mostly {commonest}), "
        f"the current model {current[0]} of {current[1]}"
    )


def wilson_interval(hits: float, trials: float, z: float) -> tuple[float, float]:
    spread = z * sqrt(hits * (trials - hits) / trials + z * z / 4)
    centre, scale = hits + z * z / 2, trials + z * z
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)
