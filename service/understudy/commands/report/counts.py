"""Reads exact counts from Prometheus, across gateway restarts.

`increase()` extrapolates, and misses what a process counted before its first scrape. Instead, for
each gateway process (identified by its start time), we subtract the counters at the start of the
period from those at its last scrape.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

from understudy.commands.common.monitoring import Prometheus, selector
from understudy.core.cohorts import Cohort

_LABELS = {
    "understudy_requests_total": ("source",),
    "understudy_fallbacks_total": ("reason",),
    "understudy_widgets_total": Cohort._fields,
    "understudy_clicked_widgets_total": Cohort._fields,
    "understudy_errors_total": ("cause",),
}
REQUESTS, FALLBACKS, WIDGETS, CLICKED, ERRORS = _LABELS
STORES = "stores"  # A second key for the REQUESTS counts, split by store instead of source.
_STARTED = "understudy_start_time_seconds"
_LONGEST_GAP = 300  # Seconds without a scrape after which Prometheus considers a series ended.

Counts = Counter[tuple[str, ...]]  # (metric, *label values) -> count


@dataclass
class Period:
    counts: Counts = field(default_factory=Counts)
    scrapes: list[float] = field(default_factory=list)

    @property
    def seconds_watched(self) -> float:
        gaps = (later - earlier for earlier, later in pairwise(sorted(self.scrapes)))
        return sum(gap for gap in gaps if gap <= _LONGEST_GAP)


def count(
    prometheus: Prometheus, labels: Mapping[str, str], store: str | None, begin: float, end: float
) -> Period:
    """Returns what the gateways counted after `begin` and up to `end`."""
    period, horizon = Period(), begin - _LONGEST_GAP
    for target, started, scrapes in _runs(prometheus, labels, horizon, end):
        before = [at for at in scrapes if at <= begin]
        within = scrapes[len(before) :]
        if not within:
            continue
        counts = _read(prometheus, target, store, within[-1])
        if before:
            counts -= _read(prometheus, target, store, before[-1])
        elif started < horizon:
            # The gateway ran for a while before Prometheus scraped it, so its first reading may
            # include counts from before this period. Subtract that reading.
            counts -= _read(prometheus, target, store, within[0])
        period.counts += counts
        period.scrapes += within
    return period


def _runs(
    prometheus: Prometheus, labels: Mapping[str, str], begin: float, end: float
) -> Iterator[tuple[dict[str, str], float, list[float]]]:
    """Yields each gateway process's target labels, start time and scrape times."""
    for series in prometheus.query(f"{selector(_STARTED, labels)}[{ceil(end - begin)}s]", end):
        target = {name: value for name, value in series["metric"].items() if name != "__name__"}
        by_start = defaultdict(list)
        for at, started in series["values"]:
            by_start[float(started)].append(at)
        for started, scrapes in by_start.items():
            yield target, started, scrapes


def _read(prometheus: Prometheus, target: dict[str, str], store: str | None, at: float) -> Counts:
    counts = Counts()
    for series in prometheus.query(selector("|".join(_LABELS), target), at):
        found = series["metric"]
        metric = found["__name__"]
        if metric != ERRORS and store not in (None, found.get("store")):
            continue
        values = (found.get(name, "") for name in _LABELS[metric])
        counts[metric, *values] += (counted := int(float(series["value"][1])))
        if metric == REQUESTS:
            counts[STORES, found.get("store", "")] += counted
    return counts
