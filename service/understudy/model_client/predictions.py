"""What a model is asked, and what can come of asking."""

from collections.abc import Sequence
from math import isfinite
from typing import Any, Protocol

from msgspec import Struct

from understudy.ids import any_too_long
from understudy.outcomes import may_name_a_model
from understudy.store.filters import Filters

MAX_PRODUCTS = 10_000
MAX_REPLY_BYTES = 8 * 2**20


class Query(Struct):
    user_id: str
    product_ids: Sequence[str]
    placement: str
    store: str
    filters: Filters
    count: int
    exclude_product_ids: Sequence[str]
    visitor_id: str = ""
    exclude_purchased: bool = False
    max_per_category: int = 0
    purchases_only: bool = False
    trace: Any = None  # Set and read by the tracing adapter alone.


class Prediction(Struct):
    source: str
    product_ids: Sequence[str]
    scores: Sequence[float] = ()
    from_products: bool = False
    cold_start: bool = False


class ModelFailure(Exception):
    """Why there is no prediction. Its text is for the log, so it never quotes a shopper's id."""

    def __init__(self, detail: str = "", *, retryable: bool = False) -> None:
        super().__init__(detail)
        self.retryable = retryable


class TooSlow(ModelFailure):
    """The model did not answer in time."""


class Throttled(ModelFailure):
    """The model asked for fewer calls."""


class Garbled(ModelFailure):
    """The model's reply breaks the contract."""


class BreakerOpen(ModelFailure):
    """Not asked, because it has been failing."""


class QueueFull(ModelFailure):
    """Not asked, because too many already wait for it."""


Reply = Prediction | ModelFailure


class Predictor(Protocol):
    def ask(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        """One reply for each query, within `budget` seconds. Never raises."""

    async def ask_async(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        """The same, without blocking the event loop."""


def checked(prediction: Prediction) -> Reply:
    product_ids, scores = prediction.product_ids, prediction.scores
    if not prediction.cold_start and (
        len(product_ids) > MAX_PRODUCTS
        or len(scores) not in (0, len(product_ids))
        or not all(map(isfinite, scores))
        or not all(product_ids)
        or any_too_long(product_ids)
        or not may_name_a_model(prediction.source)
    ):
        return Garbled()
    return prediction
