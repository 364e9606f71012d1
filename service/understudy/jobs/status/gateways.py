"""What a gateway is doing now, from two readings of its metrics."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from prometheus_client.samples import Sample

from understudy.jobs.monitoring import Unreadable, scrape
from understudy.urls import without_secrets


@dataclass(frozen=True)
class GatewayView:
    url: str
    error: str | None = None
    # Widgets between the two readings.
    sources: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    outcomes: dict[str, int] = field(default_factory=dict)
    stand_ins: dict[str, list[str]] = field(default_factory=dict)  # Sources, by reason.
    # Its state at the second.
    open_breakers: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    stores_with_list: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    switched_off: list[str] = field(default_factory=list)


def look_at_gateways(urls: Sequence[str], wait: Callable[[], None]) -> list[GatewayView]:
    first = [_try(url) for url in urls]
    if any(isinstance(reading, list) for reading in first):
        wait()
    return [
        _view(url, before, _try(url) if isinstance(before, list) else before)
        for url, before in zip(urls, first, strict=True)
    ]


def _try(url: str) -> list[Sample] | str:
    try:
        return scrape(url)
    except Unreadable as error:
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

    reasons = grown("fallbacks_total", "reason")
    return GatewayView(
        without_secrets(url),
        sources=grown("requests_total", "source"),
        reasons=reasons,
        outcomes=grown("widgets_total", "outcome"),
        stand_ins={r: list(grown("fallbacks_total", "source", reason=r)) for r in reasons},
        open_breakers=raised("breaker_state", "model"),
        problems=raised("problem", "what"),
        stores_with_list=sorted(_sums(after, "list_age_seconds", "store", {})),
        stale=raised("list_stale", "store"),
        switched_off=raised("switched_off", "store"),
    )


def _sums(samples: list[Sample], name: str, label: str, where: dict[str, str]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for sample in samples:
        if sample.name == f"understudy_{name}" and where.items() <= sample.labels.items():
            sums[sample.labels.get(label, "")] += int(sample.value)
    return sums
