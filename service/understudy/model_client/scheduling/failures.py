"""After a failed call: whether the replica is at fault, what is retried, and what is logged."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import ceil, inf
from typing import NamedTuple

from understudy.model_client.predictions import (
    PERHAPS_A_QUERY,
    Blame,
    Garbled,
    ModelFailure,
    Reply,
    Throttled,
    TooSlow,
)
from understudy.model_client.redaction import without_shopper
from understudy.model_client.scheduling.calls import ModelCall, PendingQuery, Purpose
from understudy.model_client.scheduling.queues import LOG_INTERVAL, Quarantine, kind_of
from understudy.model_client.scheduling.replicas import Replica, ReplicaSet

_RETRIES_PER_QUERY, _MAX_RETRY_BUDGET = 0.5, 50


class RetryBatch(NamedTuple):
    batch: Sequence[PendingQuery]
    purpose: Purpose
    failed_replica: Replica


class FailurePolicy:
    def __init__(
        self, replicas: ReplicaSet, quarantine: Quarantine, emit: Callable[..., None]
    ) -> None:
        self._replicas, self._quarantine, self._emit = replicas, quarantine, emit
        self._retry_budget: float = _MAX_RETRY_BUDGET
        self._invalid_logged_at = -inf

    def earn_retries(self, queries: int) -> None:
        earned = self._retry_budget + _RETRIES_PER_QUERY * queries
        self._retry_budget = min(earned, _MAX_RETRY_BUDGET)

    def on_replies(
        self, replica: Replica, call: ModelCall, replies: Sequence[Reply], budget: float, now: float
    ) -> None:
        """Records a call that was answered. It counts as failed if most predictions are invalid."""
        invalid = [(n, reply) for n, reply in enumerate(replies) if type(reply) is Garbled]
        if invalid and now - self._invalid_logged_at >= LOG_INTERVAL:
            self._invalid_logged_at = now
            index, failure = invalid[0]
            store, placement = kind_of(call.batch[index].query)
            self._emit("prediction_invalid", store=store, placement=placement, detail=str(failure))
        if len(invalid) * 2 > len(replies):
            replica.record_fault(call, invalid[0][1])
        else:
            replica.record_success(call, budget, now)

    def on_failure(
        self, replica: Replica, call: ModelCall, failure: ModelFailure, budget: float, now: float
    ) -> list[RetryBatch]:
        replica.limits.record_failure(call, failure, replica.answered_at, budget, now)
        if self._is_at_fault(replica, call, failure):
            replica.record_fault(call, failure)
        if call.purpose is Purpose.SHADOW:
            return []
        retries = self._plan_retries(replica, call, failure, now)
        if failure.blame is not Blame.CONNECTION:  # A call that never arrived adds no load.
            if len(retries) > self._retry_budget:
                return []
            self._retry_budget -= len(retries)
        if len(call.batch) == 1 and not retries and failure.blame in PERHAPS_A_QUERY:
            query = call.batch[0].query
            if self._quarantine.record_refusal(query, now):
                self._emit(
                    "query_refused",
                    store=query.store,
                    placement=query.placement,
                    detail=str(failure),
                    model_said=without_shopper(failure.said, query),
                )
        return retries

    def _is_at_fault(self, replica: Replica, call: ModelCall, failure: ModelFailure) -> bool:
        if failure.retry_after:
            return True
        if failure.blame is Blame.QUERIES:
            # A refusal is normally the query's fault. Blame the replica only if it has answered
            # nothing for a while, although other replicas have.
            latest_answer = max(other.answered_at for other in (replica, *self._replicas.all))
            refuses_all = replica.answered_at < latest_answer - 0.5
            return refuses_all and call.purpose is not Purpose.QUARANTINED
        if failure.blame is Blame.UNCLEAR:
            if call.purpose is Purpose.SPLIT:
                return False  # The failure of the whole batch was counted already.
            since = self._quarantine.refused_since(call.batch[0].query)
            if since is not None and call.purpose is Purpose.QUARANTINED:
                return replica.answered_at < since
        # Do not blame a responsive replica that the gateway overloaded. Its batch size and
        # concurrency limits have been lowered instead.
        limits = replica.limits
        overloaded = call.concurrency > limits.concurrency or len(call.batch) > limits.batch_size
        is_alive = replica.answered_at > call.started or isinstance(failure, Throttled)
        return not (overloaded and is_alive)

    def _plan_retries(
        self, replica: Replica, call: ModelCall, failure: ModelFailure, now: float
    ) -> list[RetryBatch]:
        time_left = max(pending.ticket.deadline for pending in call.batch) - now
        call_seconds = max(replica.limits.latency.expected(1), now - call.started, 1e-6)
        rounds = int(time_left / call_seconds)
        others = [other for other in self._replicas.usable if other is not replica]
        if isinstance(failure, TooSlow) or rounds < 1 or not (others or replica.breaker_is_closed):
            return []
        same_batch = [RetryBatch(call.batch, Purpose.RETRY, replica)]
        if failure.blame is Blame.CONNECTION:
            another_is_healthy = any(not other.consecutive_failures for other in others)
            return same_batch if call.purpose is not Purpose.RETRY or another_is_healthy else []
        if len(call.batch) > 1 and (failure.blame in PERHAPS_A_QUERY or call.is_trial):
            refusals = self._quarantine.refusals(call.batch[0].query)
            if call.purpose is Purpose.QUARANTINED and refusals > 10:
                # The model refuses every query for this store and placement, so splitting cannot
                # help.
                return []
            return [RetryBatch(part, Purpose.SPLIT, replica) for part in _split(call.batch, rounds)]
        too_many_calls = isinstance(failure, Throttled) and call.concurrency > 1
        another_may_answer = others and (
            failure.blame is not Blame.QUERIES or replica.consecutive_failures
        )
        may_retry = call.purpose in (Purpose.FIRST_TRY, Purpose.SPLIT)
        return same_batch if may_retry and (too_many_calls or another_may_answer) else []


def _split(batch: Sequence[PendingQuery], rounds: int) -> list[Sequence[PendingQuery]]:
    """Splits a failed batch to find the bad query: by store and placement, or else into the fewest
    parts that can isolate one query in `rounds` rounds.
    """
    by_kind = defaultdict(list)
    for pending in batch:
        by_kind[kind_of(pending.query)].append(pending)
    if 1 < len(by_kind) <= 8:
        return sorted(by_kind.values(), key=len, reverse=True)
    in_order = [pending for kind in by_kind.values() for pending in kind]
    size = ceil(len(batch) / max(2, ceil(len(batch) ** (1 / rounds))))
    return [in_order[start : start + size] for start in range(0, len(batch), size)]
