"""Groups of widgets whose click rates can be compared."""

from itertools import product
from typing import NamedTuple

from understudy.core.outcomes import PERSONAL, ROLES, UNHEALTHY, Reason
from understudy.core.placements import MODEL_PLACEMENTS, PLACEMENTS

SIGNED_IN, GUEST = SHOPPERS = ("signed_in", "guest")
COLD_START, FAILED, NOT_ASKED = "cold_start", "unhealthy", "not_asked"
NO_MODEL = "none"


class Cohort(NamedTuple):
    """A group of comparable widgets. The fields are the labels of the widget and click metrics."""

    placement: str
    shopper: str
    model: str = NO_MODEL  # "current" or "candidate", or NO_MODEL if no model is involved.
    outcome: str = NOT_ASKED


def outcome_of(reason: Reason | None) -> str:
    """The `outcome` label of a widget that needs a model, given why it fell back, if it did."""
    return PERSONAL if reason is None else FAILED if reason in UNHEALTHY else COLD_START


OUTCOMES = (PERSONAL, COLD_START, FAILED)
COHORTS = [
    *(Cohort(*labels) for labels in product(MODEL_PLACEMENTS, SHOPPERS, ROLES, OUTCOMES)),
    *(Cohort(*labels) for labels in product(PLACEMENTS, SHOPPERS)),
]
