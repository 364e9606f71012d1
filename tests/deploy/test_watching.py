"""The dashboard, the alerts and `report`, on a real Prometheus that watched a real outage."""

import json
import math
import time

import pytest

from tests.support.processes import understudy
from tests.support.prometheus import DEPLOY, ask
from understudy.gateway.rollouts.comparison import wilson_interval

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/understudy.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}


def run(prometheus, panel, target):
    """As Grafana would: variables filled in, and a range aligned to the panel's step."""
    query = target["expr"]
    for variable, value in {
        "namespace": ".*",
        "store": ".*",
        "__rate_interval": "1m",
        "__range": "1h",
    }.items():
        query = query.replace(f"${variable}", value)
    if target.get("instant"):
        return [series | {"values": [series["value"]]} for series in prometheus.query(query)]
    step = {"1d": 86400, None: 1}[panel.get("interval")]
    end = time.time() // step * step
    span = {"start": end - 300 * step, "end": end, "step": step}
    return ask(prometheus.url, "query_range", query=query, **span)["result"]


@pytest.mark.parametrize("title", PANELS)
def test_every_query_of_the_panel_has_data(watched, title):
    for target in PANELS[title]["targets"]:
        found = run(watched.prometheus, PANELS[title], target)
        values = [float(value) for series in found for _, value in series["values"]]
        assert any(map(math.isfinite, values)), target["expr"]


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
