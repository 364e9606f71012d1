"""Where queries wait for a model: the main queue, and separate queues for refused queries."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from understudy.model_client.predictions import Query
from understudy.model_client.scheduling.calls import STAGGER_SHARE, PendingQuery
from understudy.model_client.scheduling.latency import LatencyEstimate

QueryKind = tuple[str, str]  # A store and a placement.

LOG_INTERVAL = 1.0  # Seconds between two log events about the same problem.
# Limits the tracked pairs of store and placement, since callers can make up store names.
_MAX_KINDS = 1000


def kind_of(query: Query) -> QueryKind:
    return query.store, query.placement


class Dequeued(NamedTuple):
    batch: list[PendingQuery]
    # Queries whose callers still wait, but would time out before the model could answer.
    too_late: list[PendingQuery]


class QueryQueue(deque[PendingQuery]):
    def take(self, size: int, latency: LatencyEstimate, now: float) -> Dequeued:
        """Removes a batch of up to `size`, and drops the queries whose callers have left."""
        seconds = 0.8 * latency.expected(min(size, len(self)))
        batch: list[PendingQuery] = []
        too_late = []
        while self and len(batch) < size:
            pending = self.popleft()
            time_left = pending.ticket.deadline - now
            # A caller whose whole budget is about one call is always tried: waiting is not why
            # its answer would be late.
            if time_left > seconds or (
                time_left > 0 and pending.ticket.budget * (1 - STAGGER_SHARE) < seconds
            ):
                batch.append(pending)
            elif time_left > 0:
                too_late.append(pending)
        return Dequeued(batch, too_late)

    def take_all(self) -> list[PendingQuery]:
        taken = list(self)
        self.clear()
        return taken


@dataclass
class _RefusedKind:
    since: float
    refusals: int = 0
    logged_at: float = -inf
    queue: QueryQueue = field(default_factory=QueryQueue)


class Quarantine:
    """Tracks each kind of query (store and placement) that the model refused even when sent alone,
    until the model answers a query of that kind.

    One refusal may be about one shopper. After two, queries of that kind get batches of their own,
    so that they cannot make other queries fail.
    """

    def __init__(self) -> None:
        self._kinds: dict[QueryKind, _RefusedKind] = {}

    def __bool__(self) -> bool:
        return bool(self._kinds)

    @property
    def has_waiting(self) -> bool:
        return any(kind.queue for kind in self._kinds.values())

    def refusals(self, query: Query) -> int:
        kind = self._kinds.get(kind_of(query))
        return kind.refusals if kind else 0

    def refused_since(self, query: Query) -> float | None:
        kind = self._kinds.get(kind_of(query))
        return kind.since if kind else None

    def record_refusal(self, query: Query, now: float) -> bool:
        """Counts the model's refusal of a query. Returns whether the refusal should be logged."""
        if len(self._kinds) >= _MAX_KINDS and kind_of(query) not in self._kinds:
            idle = next((name for name, kind in self._kinds.items() if not kind.queue), None)
            if idle is None:
                return True
            del self._kinds[idle]
        kind = self._kinds.setdefault(kind_of(query), _RefusedKind(now))
        kind.refusals += 1
        if is_due := now - kind.logged_at >= LOG_INTERVAL:
            kind.logged_at = now
        return is_due

    def enqueue(self, pending: PendingQuery) -> bool:
        """Queues the query apart, and returns True, if the model keeps refusing queries like it."""
        if is_quarantined := self.refusals(pending.query) > 1:
            self._kinds[kind_of(pending.query)].queue.append(pending)
        return is_quarantined

    def take(self, size: int, latency: LatencyEstimate, now: float) -> Dequeued:
        """Takes a batch from the quarantine queue whose first query has the earliest deadline."""
        queues = [kind.queue for kind in self._kinds.values() if kind.queue]
        return min(queues, key=lambda queue: queue[0].ticket.deadline).take(size, latency, now)

    def take_all(self) -> list[PendingQuery]:
        return [pending for kind in self._kinds.values() for pending in kind.queue.take_all()]

    def release(self, answered: Query) -> Sequence[PendingQuery]:
        """Stops holding back queries like `answered`, which the model has now accepted, and
        returns those that were waiting.
        """
        kind = self._kinds.pop(kind_of(answered), None)
        return kind.queue if kind else ()
