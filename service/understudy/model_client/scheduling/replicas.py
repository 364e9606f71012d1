"""A model's replicas: the health and load of each, and which of them gets the next call."""

from collections.abc import Callable, Sequence
from math import inf
from statistics import fmean
from typing import NamedTuple

from understudy.model_client.predictions import ModelFailure, Transport
from understudy.model_client.scheduling.breaker import Breaker, BreakerState
from understudy.model_client.scheduling.calls import (
    STAGGER_SHARE,
    ModelCall,
    PendingQuery,
    Purpose,
)
from understudy.model_client.scheduling.limits import AdaptiveLimits


class Replica:
    def __init__(
        self, name: str, transport: Transport, breaker: Breaker, limits: AdaptiveLimits
    ) -> None:
        self.name, self.transport, self.limits = name, transport, limits
        self.in_flight: list[ModelCall] = []
        # The moving average of call duration. A failed call counts as the whole timeout.
        self.mean_seconds = 0.0
        self.consecutive_failures = 0
        self.last_failure = ""
        self.answered_at = self.called_at = -inf
        self._breaker = breaker
        self._probe_permit: int | None = None
        self._next_shadow_at = -inf

    @property
    def state(self) -> BreakerState:
        return self._breaker.state

    @property
    def breaker_is_closed(self) -> bool:
        return self._breaker.state is BreakerState.CLOSED

    @property
    def has_probe_permit(self) -> bool:
        """Whether the open circuit breaker has allowed a test call that has not yet begun."""
        return self._probe_permit is not None

    def request_probe(self) -> bool:
        if (permit := self._breaker.admit()) is not None:
            self._probe_permit = permit
        return permit is not None

    def request_shadow_call(self, interval: float, now: float) -> bool:
        if now >= self._next_shadow_at and self.free_at(now) <= now and self.request_probe():
            self._next_shadow_at = now + interval
            return True
        return False

    def free_at(self, now: float) -> float:
        """Returns when this replica may be sent another call, unless a running call ends sooner."""
        excess = len(self.in_flight) - self.limits.concurrency
        if excess < 0:
            return now
        if len(self.in_flight) >= self.limits.max_concurrency:
            return inf
        # A call that runs far longer than expected stops counting against the limit.
        oldest = self.in_flight[excess]
        expected = max(self.mean_seconds, self.limits.latency.upper_bound(len(oldest.batch)))
        return oldest.started + max(
            2.5 * (expected or oldest.timeout / 5), STAGGER_SHARE * oldest.timeout
        )

    def slots_free_at(self, now: float) -> list[float]:
        """Returns, for each of the replica's concurrent call slots, when it should be free."""
        slots, expected = self.limits.concurrency, self.limits.latency.expected
        ends = [max(now, c.started + expected(len(c.batch))) for c in self.in_flight[-slots:]]
        return ends + [now] * (slots - len(ends))

    def next_batch_size(self, now: float) -> int:
        if any(call.is_trial for call in self.in_flight):
            return self.limits.batch_size
        return self.limits.trial_batch_size(now)

    def begin(
        self, batch: Sequence[PendingQuery], purpose: Purpose, timeout: float, now: float
    ) -> ModelCall:
        permit = self._breaker.generation if self._probe_permit is None else self._probe_permit
        is_trial = len(batch) > self.limits.batch_size
        call = ModelCall(batch, purpose, now, timeout, len(self.in_flight) + 1, permit, is_trial)
        self.in_flight.append(call)
        self.called_at, self._probe_permit = now, None
        return call

    def end(self, call: ModelCall) -> None:
        self.in_flight.remove(call)

    def record_success(self, call: ModelCall, budget: float, now: float) -> None:
        self.answered_at, self.consecutive_failures = now, 0
        self._average_in(now - call.started, call)
        self.limits.record_answer(call, budget, now)
        self._breaker.report(call.permit, failed=False)

    def record_fault(self, call: ModelCall, failure: ModelFailure) -> None:
        """Records a failure that is the replica's own, and not caused by a query or by our load."""
        self.consecutive_failures += 1
        self.last_failure = str(failure)
        self._average_in(call.timeout, call)
        self._breaker.report(call.permit, failed=True)
        if failure.retry_after:
            self._breaker.open_for(failure.retry_after)
            self._probe_permit = None

    def _average_in(self, seconds: float, call: ModelCall) -> None:
        # A test call to an excluded replica replaces the average duration, which is out of date.
        weight = 1 if call.purpose is Purpose.SHADOW else 0.3
        self.mean_seconds += weight * (seconds - self.mean_seconds)


class WaitForecast(NamedTuple):
    batches_ahead: int
    wait_seconds: float
    call_seconds: float


class ReplicaSet:
    def __init__(self, timeout: float, cool_down: float, emit: Callable[..., None]) -> None:
        self.all: Sequence[Replica] = ()
        self.preferred: list[Replica] = []
        # The preferred replicas, plus slow ones that are used only when queries pile up.
        self.usable: list[Replica] = []
        # The replicas that are not preferred, because they are slow or failing.
        self._left_out: list[Replica] = []
        self._timeout, self._cool_down, self._emit = timeout, cool_down, emit

    @property
    def state(self) -> BreakerState:
        """The state of the healthiest replica."""
        return min((replica.state for replica in self.all), default=BreakerState.OPEN)

    def replace(self, replicas: Sequence[Replica]) -> None:
        self.all = replicas

    def classify(self) -> None:
        """Sorts the replicas by their health, and logs those that are left out or taken back."""
        closed = [replica for replica in self.all if replica.breaker_is_closed]
        if len(self.all) == 1:
            self.preferred = self.usable = closed
            self._left_out = []
            return
        measured = [replica.mean_seconds for replica in closed if replica.mean_seconds]
        too_slow = 2 * min(measured, default=0) + STAGGER_SHARE * self._timeout
        self.preferred = [replica for replica in closed if replica.mean_seconds <= too_slow]
        self.usable = [r for r in closed if r in self.preferred or r.consecutive_failures < 2]
        before, self._left_out = self._left_out, [r for r in self.all if r not in self.preferred]
        for replica in self.all:
            if replica in self._left_out and replica not in before:
                is_failing = replica.consecutive_failures
                detail = replica.last_failure if is_failing else "slower than others"
                self._emit("replica_left_out", replica=replica.name, detail=detail)
            elif replica in before and replica not in self._left_out:
                self._emit("replica_back", replica=replica.name)

    def request_probe(self) -> bool:
        """Returns whether any replica's open circuit breaker now allows a test call."""
        return any(replica.request_probe() for replica in self.all)

    def request_shadow_calls(self, now: float) -> list[Replica]:
        """Returns the slow or failing replicas that are due to be sent a test call."""
        return [r for r in self._left_out if r.request_shadow_call(self._cool_down, now)]

    def candidates(self, has_backlog: bool) -> list[Replica]:
        chosen = self.usable if has_backlog else self.preferred
        return chosen or [replica for replica in self.all if replica.has_probe_permit]

    def forecast(self, position: int, now: float) -> WaitForecast:
        """The expected wait and call time of the query at this queue position, counted from 0."""
        slots = sorted(at for replica in self.usable for at in replica.slots_free_at(now))
        size = round(fmean([replica.limits.batch_size for replica in self.usable]))
        next_size = max(replica.limits.trial_batch_size(now) for replica in self.usable)
        batches_ahead = max(0, (position - next_size) // size + 1)
        if not batches_ahead:  # The query's batch will fill to about the size of the latest ones.
            latest = [len(r.in_flight[-1].batch) for r in self.usable if r.in_flight]
            size = max(position + 1, min(size, max(latest, default=0)))
        seconds = fmean([replica.limits.latency.expected(size) for replica in self.usable])
        rounds, slot = divmod(batches_ahead, len(slots))
        return WaitForecast(batches_ahead, slots[slot] - now + rounds * seconds, seconds)
