"""Queries on their way to a model, and the calls that carry them."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from understudy.model_client.predictions import Query, Reply


class Ticket(Struct, eq=False):
    """One page's queries. Each reply is put in its place as it arrives."""

    queries: Sequence[Query]
    replies: list[Reply]
    budget: float
    deadline: float
    unanswered: int
    waiter: Any = None  # What its caller waits on: a lock, or an event loop's future.


class Asked(Struct, gc=False):
    query: Query
    ticket: Ticket
    place: int


class Purpose(Enum):
    FIRST = auto()
    SUSPECTS = auto()  # Queries of a kind that the model has been refusing.
    PART = auto()  # Of a batch that failed, to find the query that is to blame.
    AGAIN = auto()  # The same queries, which are not tried a third time.
    COPY = auto()  # To a replica that is left out. Nobody waits for the answer.


class ModelCall(Struct, eq=False):
    asked: Sequence[Asked]
    purpose: Purpose
    started: float
    timeout: float
    in_flight: int  # At its replica when it began, itself included.
    permit: int  # The breaker's.
    is_trial: bool  # Larger than any batch that is known to work.
