"""The report as three read-only tools. They hold counts and rates alone, never a shopper's id."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from understudy.commands.report.served import ClickRate, Comparison, Report, ServedReport
from understudy_models.lift import WORTH_FINDING, Lift

if TYPE_CHECKING:
    from understudy.commands.report.experiments import Experiment

Figures = dict[str, Any]
DESCRIPTIONS = {
    "summary": "How many widgets were served, by which source, and why some fell back.",
    "trend": "The same for each day.",
    "comparison": "Click rates with and without an outage, and revenue by arm of an experiment.",
}


def tool_results(report: Report | None, experiments: Sequence["Experiment"]) -> dict[str, Figures]:
    """By tool. A figure that is not known is None, and the name of a rate ends in `percent`."""
    days = report.days if report else []
    summary = report.summary if report else None
    return {
        "summary": {
            "first_day": days[0].date if days else None,
            "last_day": days[-1].date if days else None,
            "days": len(days) or None,
            **_shares(summary),
            "by_source": summary and {name: n for name, n in summary.by_source.items() if n},
            "fallbacks_by_reason": summary and {r: n for r, n in summary.by_reason.items() if n},
        },
        "trend": {"days": [{"date": day.date, **_shares(day.served)} for day in days] or None},
        "comparison": {
            "confidence_percent": 95,
            "clicks": [*map(_clicks, report.comparisons)] if report and report.click_days else None,
            "experiments": [*map(_experiment, experiments)] or None,
        },
    }


def _shares(served: ServedReport | None) -> Figures:
    widgets = served.widgets if served else None
    personal = served.by_source["model"] + served.by_source["candidate"] if served else 0
    fallbacks = sum(served.by_reason.values()) if served else 0
    return {
        "widgets": widgets,
        "personal_percent": _percent(personal / widgets if widgets else None),
        "fallback_percent": _percent(fallbacks / widgets if widgets else None),
        "unhealthy_percent": _percent(served.unhealthy_rate if served else None),
    }


def _clicks(comparison: Comparison) -> Figures:
    def rate(group: ClickRate) -> Figures:
        return {
            "widgets": group.widgets,
            "click_percent": _percent(group.rate),
            "interval_percent": group.interval and [*map(_percent, group.interval)],
        }

    cost = comparison.outage_cost
    return {
        "placement": comparison.placement,
        "shopper": comparison.shopper,
        **{name: rate(group) for name, group in comparison.groups.items() if group.widgets},
        "clicks_lost_in_outages_interval": cost and cost.clicks_lost_interval,
    }


def _experiment(experiment: "Experiment") -> Figures:
    def change(found: Lift) -> Figures:
        return {
            "verdict": found.verdict,
            "lift_percent": _percent(found.lift),
            "interval_percent": found.interval and [*map(_percent, found.interval)],
            "buyers_needed": found.buyers_needed,
            "change_worth_finding_percent": _percent(WORTH_FINDING),
        }

    arms = [asdict(experiment.treated), asdict(experiment.control)]
    for arm in arms:
        arm["share_percent"] = _percent(arm.pop("share"))
    return {
        "kind": experiment.kind,
        "first_day": experiment.start[:10],
        "last_day": experiment.end and experiment.end[:10],
        "arms": arms,
        "revenue": change(experiment.revenue),
        "orders": change(experiment.orders),
        "warnings": experiment.warnings,
    }


def _percent(rate: float | None) -> float | None:
    return None if rate is None else round(100 * rate, 1)
