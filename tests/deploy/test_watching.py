"""The dashboard, the alerts and `report`, on a real Prometheus that watched a real outage."""

import json
import math
import re
import time

import pytest

from tests.support.dashboard import DASHBOARD, PANELS, run
from tests.support.processes import understudy
from tests.support.prometheus import ask
from understudy.gateway.rollouts.comparison import wilson_interval

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("title", PANELS)
def test_every_query_of_the_panel_has_data(watched, title):
    """With zeros and pending alerts let through, since a short outage does not cause everything."""
    for target in PANELS[title]["targets"]:
        unfiltered = target["expr"].replace("> 0", ">= 0").replace('"firing"', '"pending"')
        found = run(watched.prometheus, PANELS[title], target | {"expr": unfiltered})
        values = [float(value) for series in found for _, value in series["values"]]
        assert any(map(math.isfinite, values)), target["expr"]


@pytest.mark.parametrize(
    ("title", "legend"),
    [
        ("Widgets by source", {"model", "fallback_bestseller"}),
        ("Served by", {"model", "fallback_bestseller"}),
        ("Served by day", {"model", "fallback_bestseller"}),
        ("Other reasons", {"cold_start"}),
        ("Failed calls", set()),
        ("Rollout", set()),
    ],
)
def test_the_panel_leaves_out_series_that_are_all_zero(watched, title, legend):
    panel = PANELS[title]
    found = [series for t in panel["targets"] for series in run(watched.prometheus, panel, t)]
    assert {" ".join(series["metric"].values()) for series in found} == legend


def test_shares_have_fixed_decimals_and_counts_are_not_abbreviated():
    """Grafana otherwise prints a rounding error as 5.69e-16%, and 1,400 as 1 K."""
    assert '"short"' not in DASHBOARD.read_text()
    for panel in PANELS.values():
        field = panel["fieldConfig"]["defaults"]
        assert field.get("unit") != "percentunit" or field["decimals"] == 1


@pytest.mark.parametrize(
    ("title", "gauge"), [("Breaker", "breaker_state"), ("Rollout", "rollout_stage")]
)
def test_states_are_shown_in_the_words_of_the_metric_s_help(watched, title, gauge):
    (family,) = (family for family in watched.gateway if family.name == f"understudy_{gauge}")
    (mapping,) = PANELS[title]["fieldConfig"]["defaults"]["mappings"]
    shown = {number: option["text"] for number, option in mapping["options"].items()}
    meant = dict(re.findall(r"(\d) ([a-z ]+)", family.documentation))
    assert meant and meant.items() <= shown.items()


def test_the_dashboard_s_intervals_are_wilson_s(watched):
    at = time.time()

    def column(target):
        query = target["expr"].replace("$namespace", ".*").replace("$__range", "1h")
        query = query.replace("$store", "default")
        found = ask(watched.prometheus.url, "query", query=query, time=at)["result"]
        return next(float(s["value"][1]) for s in found if s["metric"]["outcome"] == "personal")

    widgets, rate, *interval = map(column, PANELS["Click rates"]["targets"])
    assert interval == pytest.approx(wilson_interval(rate * widgets, widgets, 1.96))


def test_the_outage_raises_the_alert_which_names_the_reason(watched):
    alerts = ask(watched.prometheus.url, "alerts")["alerts"]
    (burn,) = (a for a in alerts if a["labels"]["alertname"] == "UnderstudyFallbackBurn")
    assert burn["annotations"]["summary"].endswith(("for circuit_open.", "for model_error."))


def test_the_report_counts_exactly_what_the_storefront_received(watched):
    report = json.loads(
        understudy("report", "--prometheus-url", watched.prometheus.url, "--json").stdout
    )
    by_reason = {reason: n for reason, n in report["summary"]["by_reason"].items() if n}
    assert by_reason | {None: report["summary"]["by_source"]["model"]} == watched.reasons
    groups = report["comparisons"][0]["groups"]
    assert (groups["model"]["widgets"], groups["model"]["clicked"]) == (100, 50)
    assert (groups["outage_fallback"]["widgets"], groups["outage_fallback"]["clicked"]) == (50, 5)
