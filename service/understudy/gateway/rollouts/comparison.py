"""Whether a candidate is clearly worse than the current model."""

from collections.abc import Set
from math import sqrt
from typing import NamedTuple

from understudy.core.outcomes import CANDIDATE, CURRENT, MODEL_FAULTS, PERSONAL, Reason
from understudy.state.records.rollouts import Tally

FEWEST_REQUESTS = 50
FEWEST_FAILED_CALLS = 12
MARGIN = 0.05
_Z = 3.3  # The z-score for 99.9% confidence, which is strict because the test runs every second.
_CALL_FAULTS = MODEL_FAULTS - {Reason.CIRCUIT_OPEN}


class Interval(NamedTuple):
    low: float
    high: float


class Failures(NamedTuple):
    failed: int
    total: int

    def clearly_more_than(self, other: "Failures") -> bool:
        return wilson_interval(*self, _Z).low > wilson_interval(*other, _Z).high + MARGIN


def failures(tally: Tally, role: str, faults: Set[Reason] = MODEL_FAULTS) -> Failures:
    failed = sum(tally[role, reason] for reason in faults)
    return Failures(failed, failed + tally[role, PERSONAL] + tally[role, Reason.COLD_START])


def why_worse(tally: Tally) -> str | None:
    """Says how the candidate is clearly worse than the current model, or returns None.

    It must be worse both with and without the requests that a circuit breaker refused. With them,
    the busier of two equally flaky models looks worse, since its breaker opens more. Without them,
    the quieter of two dead models looks worse, since both get the same number of probes.
    """
    current, candidate = failures(tally, CURRENT), failures(tally, CANDIDATE)
    current_calls = failures(tally, CURRENT, _CALL_FAULTS)
    candidate_calls = failures(tally, CANDIDATE, _CALL_FAULTS)
    if not (
        candidate.total >= FEWEST_REQUESTS
        and candidate_calls.failed >= FEWEST_FAILED_CALLS
        and current_calls.total
        and candidate.clearly_more_than(current)
        and candidate_calls.clearly_more_than(current_calls)
    ):
        return None
    commonest = max(sorted(_CALL_FAULTS), key=lambda reason: tally[CANDIDATE, reason])
    return (
        f"the candidate failed {candidate.failed} of {candidate.total} requests (mostly by "
        f"{commonest}), the current model {current.failed} of {current.total}"
    )


def wilson_interval(hits: float, trials: float, z: float) -> Interval:
    spread = z * sqrt(hits * (trials - hits) / trials + z * z / 4)
    centre, scale = hits + z * z / 2, trials + z * z
    return Interval(max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale))
