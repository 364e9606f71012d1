"""How an answer can turn out, and which outcomes are unhealthy."""

from enum import StrEnum, auto

# In a rollout, the established model is "current" and the new one is the "candidate".
CURRENT, CANDIDATE = ROLES = ("current", "candidate")
HOLDOUT = "holdout"  # The control group, who see no model's answers.
BOUGHT_TOGETHER, BESTSELLER, NEW_ARRIVALS, CURATED, NOTHING = FALLBACK_SOURCES = (
    "fallback_bought_together",
    "fallback_bestseller",
    "fallback_new_arrivals",
    "fallback_curated",
    "presentation_fallback",
)
PERSONAL = "personal"  # The model's answer was served, so there is no fallback Reason.


class Reason(StrEnum):
    TIMEOUT = auto()
    MODEL_ERROR = auto()
    RATE_LIMITED = auto()
    EMPTY_OUTPUT = auto()
    INVALID_OUTPUT = auto()
    REJECTED = auto()
    COLD_START = auto()
    CIRCUIT_OPEN = auto()
    OVERLOADED = auto()
    NO_TIME = auto()
    OPTED_OUT = auto()
    SWITCHED_OFF = auto()
    HELD_OUT = auto()
    NOT_READY = auto()


# The fallback reasons that indicate a fault: all except cold starts and choices by a shopper or an
# operator. The alerting rules use the same set.
UNHEALTHY = frozenset(Reason) - {
    Reason.COLD_START,
    Reason.OPTED_OUT,
    Reason.SWITCHED_OFF,
    Reason.HELD_OUT,
}
# The fallback reasons that count against a model in a rollout. The gateway's own state and a
# caller's short deadline are not the model's fault.
MODEL_FAULTS = UNHEALTHY - {Reason.OVERLOADED, Reason.NO_TIME, Reason.NOT_READY}


class Verdict(StrEnum):
    OK = auto()
    REVISED = auto()
    REJECTED = auto()


def may_name_a_model(name: str) -> bool:
    return 0 < len(name) <= 64 and name != NOTHING and not name.startswith("fallback_")
