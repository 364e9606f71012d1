"""`understudy report`: what was served, and what it was worth, read from Prometheus."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING

import click

from understudy.cli import options
from understudy.cli.options import setting
from understudy.terminal import say
from understudy_models.exports.inputs import Inputs

if TYPE_CHECKING:
    from understudy.jobs.report import ClickRate, Comparison, Day, Report, Served

_NO_DATA = "no data"


def _labels(_context: click.Context, _option: click.Parameter, pairs: list[str]) -> dict[str, str]:
    if not all(re.match(r"[A-Za-z]\w*=", pair, re.ASCII) for pair in pairs):
        raise click.BadParameter("it should look like namespace=shop")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@setting(
    "--prometheus-url",
    default="http://127.0.0.1:9090",
    show_default=False,  # It may hold a password.
    help="The Prometheus that scrapes the gateways.  [default: http://127.0.0.1:9090]",
)
@setting("--prometheus-token", default="", show_default=False, help="A bearer token to send it.")
@setting(
    "--label",
    "labels",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_labels,
    help="Only the gateways with this target label; repeatable.",
)
@click.option("--days", type=click.IntRange(1, 366), default=7, show_default=True, help="How many.")
@click.option("--last-day", type=click.DateTime(["%Y-%m-%d"]), help="Included.  [default: today]")
@setting("--timezone", default="UTC", help="The shop's, in which days begin.")
@options.as_json
def report(
    prometheus_url: str,
    prometheus_token: str,
    labels: dict[str, str],
    days: int,
    last_day: datetime | None,
    timezone: str,
    as_json: bool,
) -> None:
    """What each source served, by day, and click rates with and without an outage."""
    from understudy.jobs.monitoring import Prometheus
    from understudy.jobs.report import read_report

    zone = Inputs(timezone=timezone).zone
    last = last_day or datetime.now(zone)
    if not 2000 <= last.year < 2200:
        raise click.BadParameter("it is outside the years 2000 to 2199", param_hint="--last-day")
    prometheus = Prometheus(prometheus_url, prometheus_token)
    found = read_report(prometheus, labels, last.date(), days, zone)
    if as_json:
        options.print_json(asdict(found))
    else:
        say(_in_words(found))


def _in_words(found: "Report") -> Iterator[str]:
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


def _summary(served: "Served") -> Iterator[str]:
    for heading, counts in (("Served by", served.by_source), ("Fell back for", served.by_reason)):
        rows = sorted(((n, name) for name, n in counts.items() if n), reverse=True)
        yield from ("", heading) if rows else ()
        yield from (_row(f"  {name}", f"{n:,}", _share(n, served.widgets)) for n, name in rows)


def _day(day: "Day") -> str:
    if (served := day.served) is None:
        return _row(day.date, _NO_DATA)
    fell_back, rate = sum(served.by_reason.values()), served.unhealthy_rate
    return _row(
        day.date,
        f"{day.hours_watched:.1f}",
        f"{served.widgets:,}",
        _share(served.by_source["model"] + served.by_source["candidate"], served.widgets),
        _share(fell_back, served.widgets),
        _NO_DATA if rate is None else f"{rate:.1%}",
    )


def _comparison(comparison: "Comparison") -> Iterator[str]:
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


def _clicks(name: str, group: "ClickRate") -> str:
    counts = (f"  {name}", f"{group.widgets:,}", f"{group.clicked:,}")
    if group.interval is None:
        return _row(*counts, _NO_DATA)
    return _row(*counts, f"{group.rate:.1%}") + "  ({:.1%} to {:.1%})".format(*group.interval)


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else _NO_DATA


def _row(name: str, *cells: str) -> str:
    return f"{name:<24}" + "".join(f"{cell:>12}" for cell in cells)


COMMANDS: list[click.Command] = [report]
