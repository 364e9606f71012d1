"""The Grafana dashboard's panels, and a way to run their queries."""

import json
import time

from tests.support.prometheus import DEPLOY, ask

DASHBOARD = DEPLOY / "grafana/dashboards/understudy.json"
PANELS = {p["title"]: p for p in json.loads(DASHBOARD.read_text())["panels"] if p["type"] != "row"}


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
