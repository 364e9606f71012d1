"""The report's figures as sentences.

Each sentence says what was measured and includes its own caveats, so that it stays true whichever
other sentences are shown beside it.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from understudy.commands.report.served import Comparison, Report, ServedReport
from understudy.core.outcomes import HOLDOUT

if TYPE_CHECKING:  # These import SciPy, which is slow.
    from understudy.commands.report.experiments import Experiment
    from understudy_models.lift import Lift

_SHOPPERS = {"signed_in": "signed-in shoppers", "guest": "guests"}
_CLICK_GROUPS = {
    "model": "held the current model's answer",
    "candidate": "held the candidate model's answer",
    "outage_fallback": "fell back in an outage",
    "cold_start": "fell back as cold starts",
    "not_asked": "were served without asking a model",
}


class Fact(NamedTuple):
    text: str
    essential: bool = False  # Shown even if the language model does not choose it.


def facts_of(report: Report | None, experiments: Sequence["Experiment"]) -> list[Fact]:
    facts = [Fact(_experiment(experiment), essential=True) for experiment in experiments]
    if report is None or report.summary is None:
        return [*facts, Fact("No counts of widgets or clicks are available.", essential=True)]
    facts.append(Fact(_summary(report, report.summary), essential=True))
    facts += map(Fact, _fallbacks(report, report.summary))
    if report.click_days is None:
        return [*facts, Fact("No click was recorded, so click rates are not known.")]
    days = "From {} to {}".format(*report.click_days)
    failed = report.event_calls_refused
    caveat = f" Clicks may be missing: {failed:,} calls of RecordEvents failed." if failed else ""
    for comparison in report.comparisons:
        facts += [Fact(f"{days}, {clause}.{caveat}") for clause in _clicks(comparison)]
    return facts


def _summary(report: Report, served: ServedReport) -> str:
    hours = sum(day.hours_watched for day in report.days)
    total = (
        f"From {report.days[0].date} to {report.days[-1].date} ({report.timezone}), Prometheus "
        f"watched the gateways for {hours:,.1f} hours and counted {served.widgets:,} widgets."
    )
    if not served.widgets:
        return total
    personal, fallbacks = (_share(n, served) for n in (served.personal, served.fallbacks))
    return f"{total} Of those, {personal} were personal answers and {fallbacks} were fallbacks."


def _fallbacks(report: Report, served: ServedReport) -> Iterator[str]:
    faults = "of the widgets that needed the model fell back because of a fault"
    if served.unhealthy_rate is not None:
        yield f"Over the whole period, {served.unhealthy_rate:.1%} {faults}."
    rates = {
        day.date: day.served.unhealthy_rate
        for day in report.days
        if day.served and day.served.unhealthy_rate is not None
    }
    if len(rates) > 1 and served.unhealthy:
        worst, last = max(rates, key=rates.__getitem__), max(rates)
        yield f"On the worst day, {worst}, {rates[worst]:.1%} {faults}."
        if last != worst:
            yield f"On the last day with such widgets, {last}, {rates[last]:.1%} {faults}."
    for reason, count in served.by_reason.items():
        if count and served.widgets:
            yield f"Of all widgets, {_share(count, served)} fell back with the reason {reason}."


def _share(count: int, served: ServedReport) -> str:
    return f"{count:,} ({count / served.widgets:.1%})"


def _clicks(comparison: Comparison) -> Iterator[str]:
    widgets = f"{comparison.placement} widgets for {_SHOPPERS[comparison.shopper]}"
    for name, description in _CLICK_GROUPS.items():
        group = comparison.groups[name]
        if group.interval:
            low, high = group.interval
            yield (
                f"{group.widgets:,} {widgets} {description}, and {group.rate:.1%} of them were "
                f"clicked (95% interval {low:.1%} to {high:.1%})"
            )
    if cost := comparison.outage_cost:
        (low, high), (fewest, most) = cost.interval, cost.clicks_lost_interval
        rate, points = f"the click rate of {widgets}", f"{100 * abs(cost.rate_lost):.1f} points"
        if low > 0:
            lost = f"{fewest:,} to {most:,} clicks"
            yield f"{rate} was {points} lower in outages than otherwise, a gap of {lost}"
        elif high < 0:
            yield f"{rate} was {points} higher in outages than otherwise"
        else:
            yield f"{rate} was not clearly different in outages"


def _experiment(experiment: "Experiment") -> str:
    if experiment.kind == HOLDOUT:
        arms = "with personal recommendations than without them"
    else:
        arms = "with the candidate model than with the current model"
    buyers = experiment.treated.buyers + experiment.control.buyers
    return " ".join(
        [
            f"The {experiment.kind} from {experiment.start[:10]} to "
            f"{(experiment.end or 'now')[:10]} had {buyers:,} buyers to compare.",
            _lift("revenue per shopper", experiment.revenue, arms),
            _lift("the number of orders per shopper", experiment.orders, arms),
            *experiment.warnings,
        ]
    )


def _lift(measure: str, found: "Lift", arms: str) -> str:
    if found.verdict == "not_enough_data" or found.interval is None:
        return (
            f"There is not enough data to say whether {measure} is higher or lower {arms}; "
            f"to find a 5% change takes about {found.buyers_needed:,} buyers."
        )
    if found.lift is None:
        change = "not clearly higher or lower"
    else:
        change = f"{abs(found.lift):.1%} {'higher' if found.lift > 0 else 'lower'}"
    low, high = found.interval
    return f"{measure.capitalize()} was {change} {arms} (95% interval {low:+.1%} to {high:+.1%})."
