"""The values that pass between the decision and its adapters."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any

from msgspec import Struct

from understudy_models.placements import FOR_YOU

CURRENT, CANDIDATE = ROLES = ("current", "candidate")
BESTSELLER, NEW_ARRIVALS, CURATED, NOTHING = FALLBACK_SOURCES = (
    "fallback_bestseller",
    "fallback_new_arrivals",
    "fallback_curated",
    "presentation_fallback",
)
PERSONAL = "personal"  # The outcome that has no Reason.
MAX_ID_BYTES = 256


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


class Verdict(StrEnum):
    OK = auto()
    REVISED = auto()
    REJECTED = auto()


class Widget(Struct):
    placement: str = FOR_YOU
    product_ids: Sequence[str] = ()
    count: int = 10
    min_count: int = 1
    category: str = ""
    exclude: Sequence[str] = ()


class Page(Struct):
    user_id: str
    widgets: Sequence[Widget]
    store: str = "default"
    locale: str = ""
    opt_out: bool = False


class Query(Struct):
    user_id: str
    product_ids: Sequence[str]
    placement: str
    store: str
    category: str
    count: int
    exclude_product_ids: Sequence[str]
    trace: Any = None  # Set and read by the tracing adapter alone.


class Prediction(Struct):
    source: str
    product_ids: Sequence[str]
    scores: Sequence[float] = ()
    from_products: bool = False


Reply = Prediction | Reason


class Answer(Struct):
    source: str
    title: str = ""
    product_ids: Sequence[str] = ()
    scores: Sequence[float] = ()
    reason: Reason | None = None
    verdict: Verdict | None = None  # Only if there were products to review.
    role: str | None = None  # The model that the widget was for; None if the floor kept it back.
    list_as_of: float | None = None
    stale: bool = False


def may_name_a_model(name: str) -> bool:
    return 0 < len(name) <= 64 and name != NOTHING and not name.startswith("fallback_")
