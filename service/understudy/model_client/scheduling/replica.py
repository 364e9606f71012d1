"""One copy of a model, judged alone: its health, its pace and its calls in flight."""

from collections.abc import Sequence
from math import inf

from understudy.model_client.predictions import (
    PERHAPS_A_QUERY,
    Blame,
    ModelFailure,
    Throttled,
    TooSlow,
    Transport,
)
from understudy.model_client.scheduling.breaker import Breaker, BreakerState
from understudy.model_client.scheduling.calls import Asked, ModelCall, Purpose
from understudy.model_client.scheduling.latency import Sample
from understudy.model_client.scheduling.pace import Pace

STAGGER = 0.1  # A call that has used this share of the timeout no longer holds up the next one.
_REFUSALS_BY_SIZE = 4


class Replica:
    def __init__(self, name: str, transport: Transport, breaker: Breaker, pace: Pace) -> None:
        self.name, self.transport, self.breaker, self.pace = name, transport, breaker, pace
        self.in_flight: list[ModelCall] = []
        self.usual_seconds = 0.0  # Of late. A failure counts as the whole timeout.
        self.failures_in_a_row = 0
        self.last_failure = ""
        self.answered_at = self.called_at = self.next_copy = -inf
        self.probe: int | None = None  # The breaker's permit for one call while it is open.
        self._refused_sizes: list[int] = []
        self._refused_one_at = -inf

    @property
    def is_closed(self) -> bool:
        return self.breaker.state is BreakerState.CLOSED

    def free_at(self, now: float) -> float:
        """When another call may start, unless one ends before."""
        excess = len(self.in_flight) - self.pace.flight.calls
        if excess < 0:
            return now
        if len(self.in_flight) >= self.pace.flight.cap:
            return inf
        oldest = self.in_flight[excess]  # A call that is stuck gives up its place.
        expected = max(self.usual_seconds, self.pace.latency.at_most(len(oldest.asked)))
        return oldest.started + max(
            2.5 * (expected or oldest.timeout / 5), STAGGER * oldest.timeout
        )

    def openings(self, now: float) -> list[float]:
        """For each call that may be in flight, when the next is expected to take its place."""
        calls, latency = self.pace.flight.calls, self.pace.latency
        ends = [max(now, c.started + latency.of(len(c.asked))) for c in self.in_flight[-calls:]]
        return ends + [now] * (calls - len(ends))

    def room(self, now: float) -> int:
        """How many queries the next call may hold."""
        batch = self.pace.batch
        return batch.size if any(c.is_trial for c in self.in_flight) else batch.for_trial(now)

    def begin(
        self, asked: Sequence[Asked], purpose: Purpose, timeout: float, now: float
    ) -> ModelCall:
        permit = self.breaker.generation if self.probe is None else self.probe
        is_trial = len(asked) > self.pace.batch.size
        call = ModelCall(asked, purpose, now, timeout, len(self.in_flight) + 1, permit, is_trial)
        self.in_flight.append(call)
        self.called_at, self.probe = now, None
        return call

    def answered(self, call: ModelCall, budget: float, now: float) -> None:
        size, seconds = len(call.asked), now - call.started
        self.answered_at, self.failures_in_a_row = now, 0
        self._took(seconds, call)
        self.pace.measured(Sample(seconds, size, call.in_flight), budget, now)
        self.pace.batch.worked(size, now)
        if self._refused_sizes and size >= min(self._refused_sizes):
            self._refused_sizes.clear()

    def failed(self, call: ModelCall, failure: ModelFailure, budget: float, now: float) -> None:
        """Learns what was too much for it. Whether it is unwell is for `count_against` to say."""
        size = len(call.asked)
        if isinstance(failure, TooSlow):
            if self.answered_at > call.started or call.is_trial:
                self.pace.measured(Sample(now - call.started, size, call.in_flight), budget, now)
            else:
                self.pace.went_silent(size, call.in_flight, call.started, now)
        elif isinstance(failure, Throttled) and call.in_flight > 1 and not call.is_trial:
            self.pace.throttled(call.in_flight, now)
        elif failure.blame in PERHAPS_A_QUERY and call.purpose is not Purpose.SUSPECTS:
            self._refused(size, now)
        if call.is_trial and failure.blame is not Blame.CONNECTION:
            self.pace.batch.failed(size, now)

    def count_against(self, call: ModelCall, failure: ModelFailure) -> None:
        self.failures_in_a_row += 1
        self.last_failure = str(failure)
        self._took(call.timeout, call)
        self.breaker.report(call.permit, failed=True)

    def _took(self, seconds: float, call: ModelCall) -> None:
        weight = 1 if call.purpose is Purpose.COPY else 0.3  # All else that is known is old.
        self.usual_seconds += weight * (seconds - self.usual_seconds)

    def _refused(self, size: int, now: float) -> None:
        """Several refusals that no single query explains mean that the model's limit has fallen."""
        if size == 1:
            self._refused_one_at = now
            self.pace.batch.forgive()
        explained = self._refused_one_at > now - 1
        self._refused_sizes = [] if explained else [*self._refused_sizes, size]
        if len(self._refused_sizes) >= _REFUSALS_BY_SIZE and self.answered_at > now - 1:
            self.pace.batch.failed(min(self._refused_sizes), now)
            self._refused_sizes.clear()
