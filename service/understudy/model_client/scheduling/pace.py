"""Learns from a replica's calls how much to ask of it. It has no clock and no threads."""

from math import inf
from statistics import fmean

from understudy.model_client.scheduling.latency import Latency, Sample, crowding
from understudy.model_client.scheduling.limits import CallLimit, SizeLimit

# Shares of the callers' budget.
PLANNED = 0.9  # For waiting and the call together; the rest is for noise.
ONE_CALL = PLANNED / 2  # A query may have to wait for a whole call before its own.
_SMALL_CALL = 0.25  # Batches may always grow until they take this long.
_HARMLESS = 0.3  # Calls as quick as this may queue at the replica.
_ALARMING = 0.65  # Calls as slow as this are cut back without waiting for proof.
_TRIVIAL = 0.1  # Calls as quick as this are not worth the arithmetic.

_QUEUEING = 0.5  # Above this crowding, more calls add more waiting than work.
_SHORTEST_ROUND, _LONGEST_ROUND = 6, 32


class Pace:
    """Limits change once a round: a few calls, all begun since the last change."""

    def __init__(self, most_queries: int, most_calls: int) -> None:
        self.latency = Latency()
        self.batch, self.flight = SizeLimit(most_queries), CallLimit(most_calls)
        self._round: list[Sample] = []
        self._last_round: list[Sample] = []
        self._changed_at = self._halved_at = -inf
        self._surprises = 0

    def measured(self, sample: Sample, budget: float, now: float) -> None:
        expected = self.latency.of(sample.size)
        worrying = sample.seconds > _HARMLESS * budget
        if expected and worrying:  # One stray call must not outweigh all the others.
            most = expected * max(3, sample.size / self.batch.size)
            sample = sample._replace(seconds=min(sample.seconds, most))
        self.latency.add(sample)
        if worrying and (sample.size > self.batch.size or not self._last_round):
            self._fit_size(budget)
        # Even if it all goes on the queries, a trial must end in time.
        self.batch.growth = min(PLANNED * budget / self.latency.at_most(self.batch.size), 4)
        if now - sample.seconds < self._changed_at or (worrying and sample.size > self.batch.size):
            return
        self._round.append(sample)
        # Two calls that are much slower than expected end the round early.
        self._surprises += worrying and sample.seconds > 1.4 * expected > 0
        length = min(max(self.flight.calls, _SHORTEST_ROUND), _LONGEST_ROUND)
        if len(self._round) >= length or (self._surprises >= 2 and self._last_round):
            self._end_round(budget, now)

    def went_silent(self, size: int, in_flight: int, started: float, now: float) -> None:
        """A call timed out, and no other was answered meanwhile: there is nothing to measure."""
        if started >= self._halved_at:
            self._halved_at = now
            self.flight.halve()
            if in_flight == 1 or self.latency.per_query:
                self.batch.halve(size)

    def throttled(self, in_flight: int, now: float) -> None:
        self.flight.crowded(in_flight, in_flight - 1, now)

    def _end_round(self, budget: float, now: float) -> None:
        latest, both = self._round, self._last_round + self._round
        self._last_round, self._round, self._surprises = latest, [], 0
        seconds, calls = fmean([sample.seconds for sample in latest]), self.flight.calls
        if seconds > _TRIVIAL * budget:
            self._fit_size(budget)
        else:
            self.latency.per_query = 0.0
            self.batch.fit(inf)
        self._judge_crowding(latest, both, budget, now)
        if self.flight.calls != calls:
            self._changed_at = now

    def _judge_crowding(
        self, latest: list[Sample], both: list[Sample], budget: float, now: float
    ) -> None:
        seconds, size, in_flight = map(fmean, zip(*latest, strict=True))
        busiest = max(sample.in_flight for sample in latest)
        if seconds <= _TRIVIAL * budget:
            self.flight.coped(busiest, now, surely=True)
            return
        effect = crowding(both)
        may_queue = effect is not None and effect.slope > _QUEUEING
        does_queue = effect is not None and may_queue and effect.least > 0
        does_not_queue = effect is not None and effect.slope + effect.doubt < _QUEUEING
        stretch = seconds / self.latency.quickest(size)
        most = max(sample.in_flight for sample in both)
        if seconds > _ALARMING * budget and stretch > 2 and busiest > 1:
            self.flight.crowded(most, in_flight * max(0.5, 1.5 / stretch), now)
        elif seconds > _HARMLESS * budget and does_queue:
            self.flight.crowded(most, 0.8 * in_flight, now)
        elif seconds < (ONE_CALL if may_queue else 1) * budget:
            as_quick_as_ever = seconds < 1.3 * self.latency.quickest(1)
            self.flight.coped(busiest, now, surely=does_not_queue or as_quick_as_ever)

    def _fit_size(self, budget: float) -> None:
        self.latency.refit()
        alone, per_query = self.latency.of(1), self.latency.per_query
        # A model whose fixed time is most of the budget still gains from batches.
        room = max(ONE_CALL * budget - alone, (PLANNED * budget - alone) / 4)
        # One that has hardly any gains little from large ones, which leave no room for error.
        worthwhile = max(_SMALL_CALL * budget, 10 * (alone - per_query)) - alone
        room = min(room, worthwhile)
        self.batch.fit(1 + room / per_query if per_query else inf)
