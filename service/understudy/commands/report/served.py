"""What was served each day, and how often it was clicked. A figure without data is None."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import product
from math import ceil, floor, hypot

from understudy.commands.common.monitoring import Prometheus
from understudy.commands.report.counts import (
    CLICKED,
    ERRORS,
    FALLBACKS,
    REQUESTS,
    STORES,
    WIDGETS,
    Counts,
    count,
)
from understudy.core.outcomes import CANDIDATE, CURRENT, FALLBACK_SOURCES, ROLES, UNHEALTHY, Reason
from understudy.core.placements import LIST_PLACEMENTS, PLACEMENTS
from understudy.gateway.rollouts.comparison import wilson_interval

_Z = 1.96  # The z-score for a 95% confidence interval.
# For each row of the click-rate table, the (model, outcome) metric labels that it adds up.
_GROUPS = {
    "model": [(CURRENT, "personal")],
    "candidate": [(CANDIDATE, "personal")],
    "outage_fallback": list(product(ROLES, ["unhealthy"])),
    "cold_start": list(product(ROLES, ["cold_start"])),
    "not_asked": [("none", "not_asked")],
    # The baseline for outages includes cold starts (shoppers unknown to the model), because during
    # an outage they cannot be told apart from other shoppers.
    "no_outage": list(product(ROLES, ["personal", "cold_start"])),
}


@dataclass(frozen=True)
class ServedReport:
    widgets: int
    by_source: dict[str, int]
    by_store: dict[str, int]  # Stores with nothing published are counted under the name "".
    by_reason: dict[str, int]
    unhealthy: int
    # The share of the widgets that needed the model and fell back because of a fault.
    unhealthy_rate: float | None

    @property
    def personal(self) -> int:
        return self.by_source["model"] + self.by_source[CANDIDATE]

    @property
    def fallbacks(self) -> int:
        return sum(self.by_reason.values())


@dataclass(frozen=True)
class Day:
    date: str
    hours_watched: float
    served: ServedReport | None


@dataclass(frozen=True)
class ClickRate:
    widgets: int
    clicked: int | None
    rate: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class OutageCost:
    rate_lost: float
    interval: tuple[float, float]
    clicks_lost_interval: tuple[int, int]


@dataclass(frozen=True)
class Comparison:
    placement: str
    shopper: str
    groups: dict[str, ClickRate]
    outage_cost: OutageCost | None


@dataclass(frozen=True)
class Report:
    timezone: str
    summary: ServedReport | None
    days: list[Day]
    click_days: tuple[str, str] | None  # The first and the last day with a click.
    event_calls_refused: int | None  # Failed RecordEvents calls, whose clicks may be missing.
    comparisons: list[Comparison]


def read_report(
    prometheus: Prometheus,
    labels: Mapping[str, str],
    store: str | None,
    last: date,
    days: int,
    zone: tzinfo,
) -> Report:
    def midnight(day: date) -> float:
        return datetime.combine(day, time(), zone).timestamp()

    dates = [last - timedelta(back) for back in reversed(range(days))]
    periods = [
        count(prometheus, labels, store, midnight(d), midnight(d + timedelta(1))) for d in dates
    ]
    watched = [period.counts for period in periods if period.scrapes]
    # Compare only from the first day with a click to the last. On other days the storefront may not
    # have sent clicks, which would lower the rates.
    tracked = [n for n, p in enumerate(periods) if any(key[0] == CLICKED for key in p.counts)]
    compared = periods[tracked[0] : tracked[-1] + 1] if tracked else periods
    counts = _total(period.counts for period in compared)
    return Report(
        timezone=str(zone),
        summary=_served(_total(watched)) if watched else None,
        days=[
            Day(
                str(d), round(p.seconds_watched / 3600, 2), _served(p.counts) if p.scrapes else None
            )
            for d, p in zip(dates, periods, strict=True)
        ],
        click_days=(str(dates[tracked[0]]), str(dates[tracked[-1]])) if tracked else None,
        event_calls_refused=counts[ERRORS, "events_not_stored"] if watched else None,
        comparisons=list(_comparisons(counts, tracked=bool(tracked))),
    )


def _total(counts: Iterable[Counts]) -> Counts:
    return sum(counts, Counts())


def _served(counts: Counts) -> ServedReport:
    by_source = {
        s: counts[REQUESTS, s] for s in ("model", CANDIDATE, *LIST_PLACEMENTS, *FALLBACK_SOURCES)
    }
    by_store = {key[1]: n for key, n in counts.items() if key[0] == STORES}
    by_reason = {str(reason): counts[FALLBACKS, reason] for reason in Reason}
    unhealthy = sum(by_reason[reason] for reason in UNHEALTHY)
    healthy = sum(
        n for key, n in counts.items() if key[0] == WIDGETS and key[3:] in _GROUPS["no_outage"]
    )
    rate = unhealthy / (unhealthy + healthy) if unhealthy + healthy else None
    return ServedReport(sum(by_source.values()), by_source, by_store, by_reason, unhealthy, rate)


def _comparisons(counts: Counts, *, tracked: bool) -> Iterator[Comparison]:
    for alike in product(PLACEMENTS, ("signed_in", "guest")):
        groups = {
            name: _click_rate(counts, [(*alike, *member) for member in members], tracked=tracked)
            for name, members in _GROUPS.items()
        }
        if any(group.widgets for group in groups.values()):
            yield Comparison(*alike, groups, _cost(groups["no_outage"], groups["outage_fallback"]))


def _click_rate(counts: Counts, cohorts: Sequence[tuple[str, ...]], *, tracked: bool) -> ClickRate:
    widgets, clicked = (sum(counts[name, *c] for c in cohorts) for name in (WIDGETS, CLICKED))
    # Clicks can outnumber widgets if the clicked widgets were served before the report's period. No
    # rate is given then.
    if not tracked or not widgets or clicked > widgets:
        return ClickRate(widgets, clicked if tracked else None)
    return ClickRate(widgets, clicked, clicked / widgets, wilson_interval(clicked, widgets, _Z))


def _cost(usual: ClickRate, outage: ClickRate) -> OutageCost | None:
    """Returns how much lower the click rate was during outages. The confidence interval uses
    Newcombe's method, which combines the two rates' Wilson intervals.
    """
    if usual.rate is None or outage.rate is None or not (usual.interval and outage.interval):
        return None
    lost = usual.rate - outage.rate
    low = lost - hypot(usual.rate - usual.interval[0], outage.interval[1] - outage.rate)
    high = lost + hypot(usual.interval[1] - usual.rate, outage.rate - outage.interval[0])
    return OutageCost(lost, (low, high), (floor(low * outage.widgets), ceil(high * outage.widgets)))
