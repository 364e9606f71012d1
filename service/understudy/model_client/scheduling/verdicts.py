"""What the end of a call means: who is to blame, what is tried again, and what is logged."""

from collections.abc import Callable, Sequence
from math import inf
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
from understudy.model_client.scheduling.calls import Asked, ModelCall, Purpose
from understudy.model_client.scheduling.refusals import Suspects, kind_of, split, without_shopper
from understudy.model_client.scheduling.replica import Replica
from understudy.model_client.scheduling.replica_set import ReplicaSet

RETRIES_PER_QUERY, MOST_SAVED_RETRIES = 0.5, 50
_LOG_EVERY = 1.0


class Retry(NamedTuple):
    asked: Sequence[Asked]
    purpose: Purpose
    failed_at: Replica


class Verdicts:
    def __init__(self, replicas: ReplicaSet, suspects: Suspects, emit: Callable[..., None]) -> None:
        self._replicas, self._suspects, self._emit = replicas, suspects, emit
        self._retries_left: float = MOST_SAVED_RETRIES
        self._garbled_logged_at = -inf

    def earn_retries(self, queries: int) -> None:
        earned = self._retries_left + RETRIES_PER_QUERY * queries
        self._retries_left = min(earned, MOST_SAVED_RETRIES)

    def answered(
        self, replica: Replica, call: ModelCall, replies: Sequence[Reply], budget: float, now: float
    ) -> None:
        garbled = [(n, reply) for n, reply in enumerate(replies) if type(reply) is Garbled]
        if garbled and now - self._garbled_logged_at >= _LOG_EVERY:
            self._garbled_logged_at = now
            place, failure = garbled[0]
            store, placement = kind_of(call.asked[place].query)
            self._emit("prediction_invalid", store=store, placement=placement, detail=str(failure))
        # One shopper's malformed prediction is no reason to stop asking for the others.
        if len(garbled) * 2 > len(replies):
            replica.count_against(call, garbled[0][1])
        else:
            replica.answered(call, budget, now)
            replica.breaker.report(call.permit, failed=False)

    def failed(
        self, replica: Replica, call: ModelCall, failure: ModelFailure, budget: float, now: float
    ) -> list[Retry]:
        replica.failed(call, failure, budget, now)
        if self._is_unwell(replica, call, failure):
            replica.count_against(call, failure)
        if call.purpose is Purpose.COPY:
            return []
        retries = self._retries(replica, call, failure, now)
        if failure.blame is not Blame.CONNECTION:  # Those cost the model nothing.
            if len(retries) > self._retries_left:
                return []
            self._retries_left -= len(retries)
        if len(call.asked) == 1 and not retries and failure.blame in PERHAPS_A_QUERY:
            self._refused_alone(call.asked[0], failure, now)
        return retries

    def _is_unwell(self, replica: Replica, call: ModelCall, failure: ModelFailure) -> bool:
        if failure.blame is Blame.QUERIES:
            # Unless it alone refuses everything: the others' answers show that it need not.
            others = max(other.answered_at for other in (replica, *self._replicas.all))
            lately = replica.answered_at >= others - 0.5  # True too while none has answered.
            return not lately and call.purpose is not Purpose.SUSPECTS
        if failure.blame is Blame.UNCLEAR:
            if call.purpose is Purpose.PART:
                return False  # The whole batch has been counted.
            suspect = self._suspects.get(kind_of(call.asked[0].query))
            if suspect and call.purpose is Purpose.SUSPECTS:
                return replica.answered_at < suspect.since
        # If it was asked too much, that was our doing, and the limits have fallen since.
        pace = replica.pace
        too_much = call.in_flight > pace.flight.calls or len(call.asked) > pace.batch.size
        is_alive = replica.answered_at > call.started or isinstance(failure, Throttled)
        return not (too_much and is_alive)

    def _retries(
        self, replica: Replica, call: ModelCall, failure: ModelFailure, now: float
    ) -> list[Retry]:
        left = max(asked.ticket.deadline for asked in call.asked) - now
        rounds = int(left / max(replica.pace.latency.of(1), now - call.started, 1e-6))
        others = [other for other in self._replicas.usable if other is not replica]
        if isinstance(failure, TooSlow) or rounds < 1 or not (others or replica.is_closed):
            return []
        if failure.blame is Blame.CONNECTION:
            fresh = call.purpose is not Purpose.AGAIN or any(
                not other.failures_in_a_row for other in others
            )
            return [Retry(call.asked, Purpose.AGAIN, replica)] if fresh else []
        if len(call.asked) > 1 and (failure.blame in PERHAPS_A_QUERY or call.is_trial):
            suspect = self._suspects.apart(call.asked[0].query)
            if call.purpose is Purpose.SUSPECTS and suspect and suspect.refusals > 10:
                return []  # It is the kind that is refused, so there is nobody to save.
            return [Retry(part, Purpose.PART, replica) for part in split(call.asked, rounds)]
        was_crowded = isinstance(failure, Throttled) and call.in_flight > 1
        elsewhere = others and (failure.blame is not Blame.QUERIES or replica.failures_in_a_row)
        if call.purpose in (Purpose.FIRST, Purpose.PART) and (was_crowded or elsewhere):
            return [Retry(call.asked, Purpose.AGAIN, replica)]
        return []

    def _refused_alone(self, asked: Asked, failure: ModelFailure, now: float) -> None:
        query = asked.query
        suspect = self._suspects.refused(query, now)
        if now - suspect.logged_at >= _LOG_EVERY:
            suspect.logged_at = now
            self._emit(
                "query_refused",
                store=query.store,
                placement=query.placement,
                detail=str(failure),
                model_said=without_shopper(failure.said, query),
            )
