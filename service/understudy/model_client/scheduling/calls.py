"""Queries on their way to a model, and the calls that carry them."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from understudy.model_client.predictions import ModelFailure, Query, Reply

# A call that has run for this share of the timeout no longer holds up the next call.
STAGGER_SHARE = 0.1


class Ticket(Struct, eq=False):
    """One page's queries, and their replies so far."""

    queries: Sequence[Query]
    replies: list[Reply]
    budget: float  # How many seconds the caller can wait.
    deadline: float
    unanswered: int
    waiter: Any = None  # What the caller waits on: a lock, or an event loop's future.

    def set_reply(self, index: int, reply: Reply) -> bool:
        """Stores one query's reply. Returns whether all of the page's queries now have replies."""
        self.replies[index] = reply
        self.unanswered -= 1
        return not self.unanswered

    def refuse(self, reason: ModelFailure) -> None:
        self.replies, self.unanswered = [reason] * len(self.queries), 0


class PendingQuery(Struct, frozen=True, gc=False):
    query: Query
    ticket: Ticket
    index: int  # The query's position in `ticket.queries`.


class Purpose(Enum):
    FIRST_TRY = auto()
    QUARANTINED = auto()  # Queries for a store and placement that the model has been refusing.
    SPLIT = auto()  # Part of a batch that failed, to find the query that caused the failure.
    RETRY = auto()  # The same batch for a second time.
    # A copy of a query, sent to test a slow or failing replica. Nobody waits for the answer.
    SHADOW = auto()


class ModelCall(Struct, frozen=True, eq=False):
    batch: Sequence[PendingQuery]
    purpose: Purpose
    started: float
    timeout: float
    concurrency: int  # The replica's calls in flight when this one began, itself included.
    permit: int  # The value from the circuit breaker's `admit`, to pass to its `report`.
    is_trial: bool  # The batch is larger than any that is known to work.
