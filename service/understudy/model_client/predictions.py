"""The types of a model call: queries, predictions and the ways in which a call can fail."""

from collections.abc import Sequence
from enum import Enum, auto
from math import isfinite
from typing import Any, Protocol

from msgspec import Struct

from understudy.core.filters import Filters
from understudy.core.ids import MAX_ID_BYTES, any_too_long
from understudy.core.outcomes import may_name_a_model
from understudy.core.session import NO_SESSION, Session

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
    # The shopper's recent activity. Only models that want it are sent it.
    session: Session = NO_SESSION
    trace: Any = None  # The caller's trace context. Only tracing.py sets and reads it.


class Prediction(Struct):
    source: str
    product_ids: Sequence[str]
    scores: Sequence[float] = ()
    from_products: bool = False
    cold_start: bool = False
    purchases_only: bool = False  # The products are the shopper's purchases, not predictions.


class Blame(Enum):
    """The likely cause of a failed model call, which decides whether a retry could help."""

    REPLICA = auto()
    CONNECTION = auto()  # The call did not reach the model.
    QUERIES = auto()  # The model refused one of the queries, or the size of the batch.
    UNCLEAR = auto()  # The model failed, perhaps because of one query.


PERHAPS_A_QUERY = (Blame.QUERIES, Blame.UNCLEAR)


class ModelFailure(Exception):
    """Why there is no prediction. Its text is for the log, so it never quotes a shopper's id."""

    def __init__(
        self, detail: str = "", blame: Blame = Blame.REPLICA, said: str = "", retry_after: float = 0
    ) -> None:
        super().__init__(detail)
        self.blame = blame
        self.said = said  # The model's own error message, which may quote a shopper's id.
        self.retry_after = retry_after  # The seconds for which the replica asked not to be called.


class TooSlow(ModelFailure):
    """The model did not answer in time."""


class Throttled(ModelFailure):
    """The model asked for fewer calls."""


class Garbled(ModelFailure):
    """The model's reply is malformed, for example with more scores than products."""


class BreakerOpen(ModelFailure):
    """The model was not asked, because it has been failing or has asked for a pause."""


class QueueFull(ModelFailure):
    """The model was not asked, because it has more queries than it can answer in time."""


Reply = Prediction | ModelFailure
Headers = tuple[tuple[str, str], ...]


class Transport(Protocol):
    """A connection to one replica of a model, over gRPC or HTTP."""

    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        """Returns a reply for each query, or raises ModelFailure, within `timeout` seconds."""

    def close(self) -> None: ...


class Predictor(Protocol):
    def ask(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        """Returns a prediction or a failure for each query within `budget` seconds.
        Never raises."""

    async def ask_async(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        """Like `ask`, but does not block the event loop."""


def checked(prediction: Prediction) -> Reply:
    product_ids, scores = prediction.product_ids, prediction.scores
    if prediction.cold_start:
        return prediction
    if len(product_ids) > MAX_PRODUCTS:
        return Garbled(f"more than {MAX_PRODUCTS:,} products")
    if len(scores) not in (0, len(product_ids)):
        return Garbled(f"{len(scores)} scores for {len(product_ids)} products")
    if not isfinite(sum(scores)) and not all(map(isfinite, scores)):  # Summing is quicker.
        return Garbled("a score is NaN or infinite")
    if not all(product_ids) or any_too_long(product_ids):
        return Garbled(f"a product id is empty, or longer than {MAX_ID_BYTES} bytes")
    if not may_name_a_model(prediction.source):
        return Garbled("`source` is a fallback's, or too long")
    return prediction


def outcome_of(
    transport: Transport, queries: Sequence[Query], timeout: float
) -> list[Reply] | ModelFailure:
    """Calls the model. Returns a reply for each query, or the call's failure. Never raises."""
    try:
        replies = transport.predict(queries, timeout)
    except ModelFailure as failure:
        return failure
    except Exception as error:
        # Report only the exception's type, since its message could quote private data.
        return ModelFailure(type(error).__name__)
    if len(replies) != len(queries):
        return Garbled(f"{len(replies)} predictions for {len(queries)} queries", Blame.UNCLEAR)
    return replies
