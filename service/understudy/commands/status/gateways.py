"""What a gateway is doing now, from two readings of its metrics."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from prometheus_client.samples import Sample

from understudy.commands.common.monitoring import MonitoringError, scrape
from understudy.core.urls import without_secrets


@dataclass(frozen=True)
class GatewayView:
    url: str
    error: str | None = None
    # The next fields count the widgets served between two readings of the gateway's /metrics.
    sources: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    outcomes: dict[str, int] = field(default_factory=dict)
    # The fallback sources that were served, by fallback reason.
    stand_ins: dict[str, list[str]] = field(default_factory=dict)
    # Counts of widget requests that named something unknown, keyed by its kind, such as "brand".
    unmatched: dict[str, int] = field(default_factory=dict)
    hidden_repeats: int = 0
    # The next fields count the calls that failed or lost data between the two /metrics readings.
    errors: dict[str, int] = field(default_factory=dict)
    tokens_refused: int = 0
    purchases_dropped: dict[str, int] = field(default_factory=dict)  # Keyed by store name.
    # The remaining fields are the gateway's state at the second /metrics reading.
    open_breakers: list[str] = field(default_factory=list)
    model_unreachable: bool = False
    problems: list[str] = field(default_factory=list)
    stores_with_list: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    switched_off: list[str] = field(default_factory=list)
    poll_age_seconds: float = 0
    # How many worker processes were replaced, by cause.
    replaced: dict[str, int] = field(default_factory=dict)
    worker_replaced_seconds_ago: float | None = None
    uptime_seconds: float = 0
    widgets_ever: int = 0
    silent_seconds: float = 0  # Seconds since the gateway last answered a request.


def look_at_gateways(urls: Sequence[str], wait: Callable[[], None]) -> list[GatewayView]:
    """Reads each gateway's /metrics before and after calling `wait`. Gateways are read in parallel,
    so that their timeouts do not add up.
    """
    with ThreadPoolExecutor(max(1, len(urls))) as pool:
        first = list(pool.map(_try, urls))
        if any(isinstance(reading, list) for reading in first):
            wait()
        return list(pool.map(_look_again, urls, first))


def _look_again(url: str, before: list[Sample] | str) -> GatewayView:
    return _view(url, before, _try(url) if isinstance(before, list) else before)


def _try(url: str) -> list[Sample] | str:
    try:
        return scrape(url)
    except MonitoringError as error:
        return str(error)


def _view(url: str, before: list[Sample] | str, after: list[Sample] | str) -> GatewayView:
    if isinstance(before, str) or isinstance(after, str):
        return GatewayView(without_secrets(url), str(after))

    def grown(name: str, label: str, **where: str) -> dict[str, int]:
        return dict(
            (_sums(after, name, label, where) - _sums(before, name, label, where)).most_common()
        )

    def raised(name: str, label: str) -> list[str]:
        return sorted(+_sums(after, name, label, {}))

    def value(name: str) -> float:
        return sum(sample.value for sample in after if sample.name == f"understudy_{name}")

    def seconds_since(name: str) -> float | None:
        return max(0, round(time.time() - moment)) if (moment := value(name)) else None

    reasons = grown("fallbacks_total", "reason")
    dropped = grown("event_calls_dropped_total", "store", kind="purchases")
    dropped.pop("", None)  # The empty label stands for store names that do not exist.
    return GatewayView(
        without_secrets(url),
        sources=grown("requests_total", "source"),
        reasons=reasons,
        outcomes=grown("widgets_total", "outcome"),
        stand_ins={r: list(grown("fallbacks_total", "source", reason=r)) for r in reasons},
        unmatched=grown("unmatched_widgets_total", "what"),
        hidden_repeats=sum(grown("hidden_repeats_total", "").values()),
        errors=grown("errors_total", "cause"),
        tokens_refused=sum(grown("tokens_refused_total", "").values()),
        purchases_dropped=dropped,
        open_breakers=raised("breaker_state", "model"),
        model_unreachable=bool(value("model_unreachable")),
        problems=raised("problem", "what"),
        stores_with_list=sorted(_sums(after, "list_age_seconds", "store", {})),
        stale=raised("list_stale", "store"),
        switched_off=raised("switched_off", "store"),
        poll_age_seconds=value("poll_age_seconds"),
        replaced=dict(+_sums(after, "workers_replaced_total", "cause", {})),
        worker_replaced_seconds_ago=seconds_since("worker_replaced_timestamp_seconds"),
        uptime_seconds=seconds_since("start_time_seconds") or 0,
        widgets_ever=int(value("requests_total")),
        silent_seconds=seconds_since("last_answer_timestamp_seconds") or 0,
    )


def _sums(samples: list[Sample], name: str, label: str, where: dict[str, str]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for sample in samples:
        if sample.name == f"understudy_{name}" and where.items() <= sample.labels.items():
            sums[sample.labels.get(label, "")] += int(sample.value)
    return sums
