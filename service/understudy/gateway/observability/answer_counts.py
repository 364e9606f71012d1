"""Counts answers in the Prometheus metrics: at once, or in batches under heavy traffic."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct

from understudy.core.cohorts import NO_MODEL, Cohort
from understudy.core.outcomes import CANDIDATE, Reason, Verdict
from understudy.gateway.observability import metrics
from understudy.gateway.pages import Served

FLUSH_SECONDS = 0.02
# Metric updates are batched once this many calls arrive between two flushes. Unbatched, they take a
# sixth of a call's CPU time.
_BUSY_FROM = 40
_T = TypeVar("_T")


class _Kind(Struct, frozen=True, gc=False):
    """The facts about a widget that decide which counters it increases."""

    counters: metrics.StoreCounters
    cohort: Cohort
    source: str
    reason: Reason | None
    verdict: Verdict | None
    would_repeat: bool


class AnswerCounts:
    """Counts answers in the metrics. Any thread may `add`; call `flush` every FLUSH_SECONDS."""

    def __init__(self) -> None:
        self._widgets: deque[_Kind] = deque()
        self._durations: deque[float] = deque()
        self._calls, self._is_busy = 0, False

    def add(self, counters: metrics.StoreCounters, served: Served) -> None:
        for shelf, cohort in zip(served.shelves, served.cohorts, strict=True):
            self._widgets.append(
                _Kind(
                    counters, cohort, shelf.source, shelf.reason, shelf.verdict, shelf.would_repeat
                )
            )
        self._durations.append(served.seconds)
        self._calls += 1
        if not self._is_busy:
            self._count()

    def flush(self) -> None:
        if self._calls:
            metrics.last_answer.set_to_current_time()
        self._calls, self._is_busy = 0, self._calls >= _BUSY_FROM
        self._count()

    def _count(self) -> None:
        for seconds in _drained(self._durations):
            metrics.request_seconds.observe(seconds)
        for kind, widgets in Counter(_drained(self._widgets)).items():
            _increase(kind, widgets)


def _drained(waiting: deque[_T]) -> Iterator[_T]:
    try:
        for _ in range(len(waiting)):
            yield waiting.popleft()
    except IndexError:  # Another thread has taken the rest.
        return


def _increase(kind: _Kind, widgets: int) -> None:
    counters, cohort = kind.counters, kind.cohort
    counters.widgets[cohort].inc(widgets)
    if kind.verdict:
        metrics.verdicts[kind.verdict,].inc(widgets)
    if kind.would_repeat:
        counters.hidden_repeats.inc(widgets)
    if kind.reason:
        counters.requests[kind.source].inc(widgets)
        counters.fallbacks[kind.reason, kind.source].inc(widgets)
    elif cohort.model == NO_MODEL:
        counters.requests[cohort.placement].inc(widgets)
    else:
        counters.requests[CANDIDATE if cohort.model == CANDIDATE else "model"].inc(widgets)
