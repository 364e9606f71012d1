"""Learns from a replica's calls how large a batch, and how many calls at once, it can take."""

from math import inf
from statistics import fmean

from understudy.model_client.predictions import (
    PERHAPS_A_QUERY,
    Blame,
    ModelFailure,
    Throttled,
    TooSlow,
)
from understudy.model_client.scheduling.calls import ModelCall, Purpose
from understudy.model_client.scheduling.latency import LatencyEstimate, LatencySample, queueing

# The shares below are fractions of the budget: the time that callers can wait for the model.
# Queueing and the model call together may use this fraction. The rest is a safety margin.
PLANNED_SHARE = 0.9
CALL_SHARE = PLANNED_SHARE / 2  # A query may have to wait for a whole call before its own.
_TRIVIAL_SHARE = 0.1  # Calls quicker than this fraction of the budget need no latency analysis.
# A batch may always grow until its call takes this fraction of the budget.
_SMALL_CALL_SHARE = 0.25
_HARMLESS_SHARE = 0.3  # Calls quicker than this fraction of the budget may queue at the replica.
# Calls slower than this fraction of the budget lower the concurrency without further evidence.
_ALARMING_SHARE = 0.65

_MAX_QUEUEING = 0.5  # Above this, more concurrency adds more waiting than throughput.
_MIN_ROUND, _MAX_ROUND = 6, 32  # How many calls are measured between two adjustments of the limits.
_REFUSALS_TO_BLAME_SIZE = 4
_INITIAL_LIMIT = 2


class AdaptiveLimits:
    """One replica's limits on batch size and concurrent calls, adjusted after every few calls."""

    def __init__(self, max_batch: int, max_concurrency: int) -> None:
        self.latency = LatencyEstimate()
        self.max_concurrency = max_concurrency
        self._batch = _BatchLimit(max_batch)
        self._concurrency = _ConcurrencyLimit(max_concurrency)
        self._round: list[LatencySample] = []
        self._previous_round: list[LatencySample] = []
        self._slow_calls_in_round = 0
        self._changed_at = self._halved_at = -inf
        self._refused_sizes: list[int] = []
        self._single_query_refused_at = -inf

    @property
    def concurrency(self) -> int:
        return self._concurrency.calls

    @property
    def batch_size(self) -> int:
        """The number of queries per call that the replica is known to handle."""
        return self._batch.size

    @property
    def target_batch_size(self) -> int:
        """The largest batch size that the replica is likely to handle."""
        return self._batch.target

    def trial_batch_size(self, now: float) -> int:
        """The batch size to try next. Only one call at a time may try an unproven size."""
        return self._batch.trial_size(now)

    def record_backlog(self, now: float) -> None:
        """Notes that queries are waiting or being refused, so more concurrency is worth trying."""
        self._concurrency.record_backlog(now)

    def record_answer(self, call: ModelCall, budget: float, now: float) -> None:
        size = len(call.batch)
        self._measure(call, budget, now)
        self._batch.record_success(size, now)
        if self._refused_sizes and size >= min(self._refused_sizes):
            self._refused_sizes.clear()

    def record_failure(
        self, call: ModelCall, failure: ModelFailure, last_answer: float, budget: float, now: float
    ) -> None:
        """Adjusts the limits after a failed call. `last_answer` is the replica's latest answer
        time.
        """
        if isinstance(failure, TooSlow):
            if last_answer > call.started or call.is_trial:
                self._measure(call, budget, now)
            else:  # The replica has gone silent, so the duration says nothing of its speed.
                self._halve(call, now)
        elif isinstance(failure, Throttled) and call.concurrency > 1 and not call.is_trial:
            self._concurrency.decrease(call.concurrency, call.concurrency - 1, now)
        elif failure.blame in PERHAPS_A_QUERY and call.purpose is not Purpose.QUARANTINED:
            self._record_refusal(len(call.batch), last_answer, now)
        if call.is_trial and failure.blame is not Blame.CONNECTION:
            self._batch.record_failure(len(call.batch), now)

    def _halve(self, call: ModelCall, now: float) -> None:
        if call.started >= self._halved_at:
            # Calls that time out together halve the limits only once.
            self._halved_at = now
            self._concurrency.halve()
            if call.concurrency == 1 or self.latency.per_query:
                self._batch.halve(len(call.batch))

    def _record_refusal(self, size: int, last_answer: float, now: float) -> None:
        """If several batches are refused but no single query is, the batches are too large."""
        if size == 1:
            self._single_query_refused_at = now
            self._batch.forget_failure()
        a_query_explains_it = self._single_query_refused_at > now - 1
        self._refused_sizes = [] if a_query_explains_it else [*self._refused_sizes, size]
        if len(self._refused_sizes) >= _REFUSALS_TO_BLAME_SIZE and last_answer > now - 1:
            self._batch.record_failure(min(self._refused_sizes), now)
            self._refused_sizes.clear()

    def _measure(self, call: ModelCall, budget: float, now: float) -> None:
        seconds, size = now - call.started, len(call.batch)
        expected = self.latency.expected(size)
        is_slow = seconds > _HARMLESS_SHARE * budget
        if expected and is_slow:
            # Cap a slow call's duration, so that one outlier cannot outweigh the other samples.
            seconds = min(seconds, expected * max(3, size / self._batch.size))
        self.latency.add(sample := LatencySample(seconds, size, call.concurrency))
        if is_slow and (size > self._batch.size or not self._previous_round):
            self._fit_batch_size(budget)
        # Limit batch growth, so that a larger batch ends in time even if duration is proportional
        # to size.
        self._batch.limit_growth(
            PLANNED_SHARE * budget / self.latency.upper_bound(self._batch.size)
        )
        if now - seconds < self._changed_at or (is_slow and size > self._batch.size):
            return  # The call was not made under the current limits.
        self._round.append(sample)
        # After two calls that are much slower than expected, adjust the limits without waiting.
        self._slow_calls_in_round += is_slow and seconds > 1.4 * expected > 0
        is_full = len(self._round) >= min(max(self.concurrency, _MIN_ROUND), _MAX_ROUND)
        if is_full or (self._slow_calls_in_round >= 2 and self._previous_round):
            self._end_round(budget, now)

    def _end_round(self, budget: float, now: float) -> None:
        if fmean([sample.seconds for sample in self._round]) > _TRIVIAL_SHARE * budget:
            self._fit_batch_size(budget)
        else:
            self.latency.clear_per_query()
            self._batch.limit_by_latency(inf)
        before = self.concurrency
        self._adjust_concurrency(budget, now)
        if self.concurrency != before:
            self._changed_at = now
        self._previous_round, self._round, self._slow_calls_in_round = self._round, [], 0

    def _adjust_concurrency(self, budget: float, now: float) -> None:
        seconds, size, concurrency = map(fmean, zip(*self._round, strict=True))
        peak = max(sample.concurrency for sample in self._round)
        if seconds <= _TRIVIAL_SHARE * budget:
            self._concurrency.increase(peak, now, may_double=True)
            return
        two_rounds = self._previous_round + self._round
        slope = queueing(two_rounds)
        may_queue = slope is not None and slope.value > _MAX_QUEUEING
        surely_queues = slope is not None and may_queue and slope.low > 0
        surely_parallel = slope is not None and slope.high < _MAX_QUEUEING
        slowdown = seconds / self.latency.best_case(size)
        too_many = max(sample.concurrency for sample in two_rounds)
        if seconds > _ALARMING_SHARE * budget and slowdown > 2 and peak > 1:
            self._concurrency.decrease(too_many, concurrency * max(0.5, 1.5 / slowdown), now)
        elif seconds > _HARMLESS_SHARE * budget and surely_queues:
            self._concurrency.decrease(too_many, 0.8 * concurrency, now)
        elif seconds < (CALL_SHARE if may_queue else 1) * budget:
            as_quick_as_ever = seconds < 1.3 * self.latency.best_case(1)
            self._concurrency.increase(peak, now, may_double=surely_parallel or as_quick_as_ever)

    def _fit_batch_size(self, budget: float) -> None:
        self.latency.fit_per_query()
        one_query, per_query = self.latency.expected(1), self.latency.per_query
        # The seconds that batching may add to a one-query call. Even a model whose fixed time per
        # call is most of the budget gains from batches.
        affordable = max(CALL_SHARE * budget - one_query, (PLANNED_SHARE * budget - one_query) / 4)
        # A model with little fixed time gains little from large batches, which risk a timeout.
        worthwhile = max(_SMALL_CALL_SHARE * budget, 10 * (one_query - per_query)) - one_query
        extra = min(affordable, worthwhile)
        self._batch.limit_by_latency(1 + extra / per_query if per_query else inf)


class _BatchLimit:
    """Finds the largest batch size that a replica can handle, and backs off after a failure."""

    _MAX_GROWTH = 4.0
    # The range of seconds to wait before a batch size that failed is tried again.
    _MIN_BACKOFF, _MAX_BACKOFF = 0.25, 3.0

    def __init__(self, maximum: int) -> None:
        self.size = min(_INITIAL_LIMIT, maximum)
        self._maximum = self._largest_in_time = maximum
        # The next batch size to try may be this many times the proven size.
        self._growth = self._MAX_GROWTH
        self._failed_size = inf
        self._backoff, self._retest_at = self._MIN_BACKOFF, 0.0

    @property
    def target(self) -> int:
        step = max(self._growth * self.size, 1.25 * self.size + 1)
        return int(min(step, self._largest_in_time, (self.size + self._failed_size) / 2))

    def trial_size(self, now: float) -> int:
        """The batch size to try next: now and then one over the limit, in case the
        model changed."""
        retest = self.size + (now >= self._retest_at)
        return min(max(self.target, retest), self._maximum)

    def record_success(self, size: int, now: float) -> None:
        if size >= self._failed_size:
            self._failed_size = inf
        if size > self._largest_in_time:
            self._back_off(now)
        elif size > self.size:
            self._backoff = self._MIN_BACKOFF
        self.size = max(self.size, min(size, self._largest_in_time))

    def record_failure(self, size: int, now: float) -> None:
        self._failed_size = size
        self._back_off(now)
        if size <= self.size:
            self.halve(size)

    def forget_failure(self) -> None:
        """Forgets the failed size, because a query caused that failure and not the batch's size."""
        self._failed_size = inf

    def halve(self, size: int) -> None:
        self.size = min(self.size, max(size // 2, 1))

    def limit_growth(self, factor: float) -> None:
        self._growth = min(factor, self._MAX_GROWTH)

    def limit_by_latency(self, largest_in_time: float) -> None:
        self._largest_in_time = int(max(1, min(largest_in_time, self._maximum)))
        self.size = min(self.size, self._largest_in_time)

    def _back_off(self, now: float) -> None:
        if now >= self._retest_at:
            self._retest_at = now + self._backoff
            self._backoff = min(2 * self._backoff, self._MAX_BACKOFF)


class _ConcurrencyLimit:
    """A replica's limit on concurrent calls. It doubles until calls queue, then stays
    just below."""

    # The range of seconds to wait before a concurrency that caused queueing is tried again.
    _MIN_BACKOFF, _MAX_BACKOFF = 1.0, 8.0

    def __init__(self, maximum: int) -> None:
        self.calls = min(_INITIAL_LIMIT, maximum)
        self._maximum = maximum
        self._threshold: int | None = None  # The concurrency at which calls last queued.
        self._backoff, self._retest_at = self._MIN_BACKOFF, 0.0
        self._last_backlog = -inf

    def record_backlog(self, now: float) -> None:
        self._last_backlog = now

    def increase(self, handled: int, now: float, may_double: bool) -> None:
        """Raises the limit, since the replica took `handled` calls at once without queueing."""
        if self._threshold and handled > 1.5 * self._threshold + 1:
            # The replica has gained capacity, so forget the old threshold.
            self._threshold, self._backoff = None, self._MIN_BACKOFF
        if self._threshold is None and may_double:
            wanted = 2 * handled
        else:
            wanted = handled + max(1, handled // 4)
            if self._threshold and (now < self._retest_at or self._last_backlog < now - 0.5):
                wanted = min(wanted, self._threshold - 1)
        self.calls = min(max(self.calls, wanted), self._maximum)

    def decrease(self, threshold: int, to: float, now: float) -> None:
        """Lowers the concurrency limit. Repeated queueing lengthens the wait before it
        is raised."""
        if self._threshold and now >= self._retest_at:
            self._backoff = min(2 * self._backoff, self._MAX_BACKOFF)
        self._threshold, self._retest_at = threshold, now + self._backoff
        self.calls = max(1, min(self.calls, int(to)))

    def halve(self) -> None:
        self.calls = max(1, self.calls // 2)
