"""Whether a candidate is clearly worse than the current model."""

from math import sqrt

from understudy.gateway.vocabulary import CANDIDATE, PERSONAL, ROLES, Reason
from understudy.store.rollouts import Tally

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
FEWEST_REQUESTS = 50
FEWEST_FAILED_CALLS = 12
MARGIN = 0.05
_Z = 3.3  # 99.9%, since the question is asked every second.


def faults_and_total(tally: Tally, role: str, when_called: bool = False) -> tuple[int, int]:
    faults = sum(tally[role, reason] for reason in MODEL_FAULTS)
    faults -= tally[role, Reason.CIRCUIT_OPEN] if when_called else 0
    return faults, faults + tally[role, PERSONAL] + tally[role, Reason.COLD_START]


def why_worse(tally: Tally) -> str | None:
    """It must be worse both with and without the requests that a breaker turned away.

    With them, the busier of two equally flaky models looks worse, since its breaker opens more.
    Without them, the quieter of two dead models does, since both get the same number of probes.
    """
    current, candidate = (faults_and_total(tally, role) for role in ROLES)
    called = [faults_and_total(tally, role, when_called=True) for role in ROLES]
    if candidate[1] < FEWEST_REQUESTS or called[1][0] < FEWEST_FAILED_CALLS or not called[0][1]:
        return None
    for better, worse in ((current, candidate), called):
        if wilson_interval(*worse, _Z)[0] <= wilson_interval(*better, _Z)[1] + MARGIN:
            return None
    commonest = max(MODEL_FAULTS[:-1], key=lambda reason: tally[CANDIDATE, reason])
    return (
        f"the candidate failed {candidate[0]} of {candidate[1]} requests (mostly by {commonest}), "
        f"the current model {current[0]} of {current[1]}"
    )


def wilson_interval(hits: float, trials: float, z: float) -> tuple[float, float]:
    spread = z * sqrt(hits * (trials - hits) / trials + z * z / 4)
    centre, scale = hits + z * z / 2, trials + z * z
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)
