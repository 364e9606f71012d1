"""The report as lines for a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from understudy.commands.report.served import ClickRate, Comparison, Day, Report, ServedReport

if TYPE_CHECKING:
    from understudy.commands.report.experiments import Experiment
    from understudy_models.lift import Lift

_NO_DATA = "no data"


def experiment_text(found: "Experiment") -> Iterator[str]:
    yield f"{found.kind.title()} from {found.start} to {found.end or 'now'}"
    yield _row("Arm", "shoppers", "buyers", "orders", "revenue")
    for arm in (found.treated, found.control):
        yield _row(
            f"  {arm.name}",
            f"{arm.share:.1%}",
            f"{arm.buyers:,}",
            f"{arm.orders:,}",
            f"{arm.revenue:,.0f}",
        )
    for what, lift in (("Revenue", found.revenue), ("Orders", found.orders)):
        arms = f"{found.treated.name} against {found.control.name}"
        yield f"{what} per shopper, {arms}: {_lift(lift)}"
    yield from found.warnings


def _lift(found: "Lift") -> str:
    interval = "95% interval {:+.1%} to {:+.1%}".format(*found.interval) if found.interval else ""
    if found.lift is not None:
        return f"{found.lift:+.1%} ({interval})."
    if found.verdict == "no_difference":
        return f"no clear difference ({interval})."
    needed = f"To find a 5% change takes about {found.buyers_needed:,} buyers in all."
    return f"not enough data yet{interval and f' ({interval})'}. {needed}"


def served_text(found: Report) -> Iterator[str]:
    period = f"{found.days[0].date} to {found.days[-1].date} ({found.timezone})"
    if found.summary is None:
        yield f"{period}: {_NO_DATA}. This Prometheus scraped no gateway then; check --label."
        return
    yield f"{period}: {found.summary.widgets:,} widgets"
    yield from _summary(found.summary)
    yield from ("", _row("Day", "hours seen", "widgets", "personal", "fallback", "unhealthy"))
    yield from map(_day, found.days)
    yield ""
    if not found.click_days:
        yield f"Click rates: {_NO_DATA}. No click was recorded; send them with RecordEvents."
        return
    yield "Click rates from {} to {}, with 95% intervals".format(*found.click_days)
    if found.event_calls_refused:
        yield f"{found.event_calls_refused:,} calls of RecordEvents failed: clicks may be missing."
    for comparison in found.comparisons:
        yield from _comparison(comparison)


def _summary(served: ServedReport) -> Iterator[str]:
    stores = {name or "(unknown)": n for name, n in served.by_store.items()}
    for heading, counts in (
        ("Served by", served.by_source),
        ("Fell back for", served.by_reason),
        ("By store", stores if len(stores) > 1 else {}),
    ):
        rows = sorted(((n, name) for name, n in counts.items() if n), reverse=True)
        yield from ("", heading) if rows else ()
        yield from (_row(f"  {name}", f"{n:,}", _share(n, served.widgets)) for n, name in rows)


def _day(day: Day) -> str:
    if (served := day.served) is None:
        return _row(day.date, _NO_DATA)
    rate = served.unhealthy_rate
    return _row(
        day.date,
        f"{day.hours_watched:.1f}",
        f"{served.widgets:,}",
        _share(served.personal, served.widgets),
        _share(served.fallbacks, served.widgets),
        _NO_DATA if rate is None else f"{rate:.1%}",
    )


def _comparison(comparison: Comparison) -> Iterator[str]:
    yield ""
    yield _row(f"{comparison.placement}, {comparison.shopper}", "widgets", "clicked", "rate")
    yield from (_clicks(name, group) for name, group in comparison.groups.items() if group.widgets)
    if cost := comparison.outage_cost:
        (low, high), (fewest, most) = cost.interval, cost.clicks_lost_interval
        points = f"{-100 * cost.rate_lost:+.1f} points ({-100 * high:+.1f} to {-100 * low:+.1f})"
        verdict = "no clear difference"
        if low > 0:
            verdict = f"{fewest:,} to {most:,} clicks lost"
        elif high < 0:
            verdict = "the fallback was clicked more"
        yield f"  In outages, against no_outage: {points}; {verdict}."


def _clicks(name: str, group: ClickRate) -> str:
    counts = (f"  {name}", f"{group.widgets:,}", f"{group.clicked:,}")
    if group.interval is None:
        return _row(*counts, _NO_DATA)
    return _row(*counts, f"{group.rate:.1%}") + "  ({:.1%} to {:.1%})".format(*group.interval)


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else _NO_DATA


def _row(name: str, *cells: str) -> str:
    return f"{name:<26}" + "".join(f"{cell:>12}" for cell in cells)
