"""The metrics, from the modules that declare them, and the alerts, from Prometheus's rules."""

from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from inspect import signature
from unittest.mock import patch

import yaml
from prometheus_client import Counter, Gauge, Histogram

from scripts.reference.markdown import ROOT, codes, source_link, table

# The shared module comes first, because the others import it.
_MODULES = {
    "Both servers": "understudy.runtime.metrics",
    "Gateway": "understudy.gateway.observability.metrics",
    "Model server": "understudy.model_server.worker",
}
_RULES = ROOT / "deploy/prometheus/rules.yml"


def metrics_page() -> Iterator[str]:
    yield "# Metrics"
    yield "[Operations](../operations.md#read-the-metrics-and-the-log) explains how to read these."
    for heading, module in _MODULES.items():
        yield f"## {heading}"
        yield table(("Name", "Type", "Labels", "Meaning"), sorted(_metrics_of(module)))


def _metrics_of(module: str) -> Iterator[tuple[str, str, str, str]]:
    """Watches the declarations during import, since a metric does not expose its label names."""
    with ExitStack() as patches:
        spies = {
            kind: patches.enter_context(patch(f"prometheus_client.{kind.__name__}", wraps=kind))
            for kind in (Counter, Gauge, Histogram)
        }
        import_module(module)
    for kind, spy in spies.items():
        for call in spy.call_args_list:
            given = signature(kind).bind(*call.args, **call.kwargs).arguments
            name = given["name"] + "_total" * (kind is Counter)
            labels = codes(given.get("labelnames", ()))
            yield f"`{name}`", kind.__name__.lower(), labels, given["documentation"]


def alerts_page() -> Iterator[str]:
    groups = yaml.safe_load(_RULES.read_text(encoding="utf-8"))["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    yield "# Alerts"
    yield f"From {source_link(_RULES)}. Each name links to the alert's entry in the runbook."
    yield table(
        ("Alert", "Severity", "For", "Condition"),
        (
            (
                f"[{rule['alert']}](../runbook.md#{rule['alert'].lower()})",
                rule["labels"]["severity"],
                rule.get("for", ""),
                f"`{rule['expr'].strip()}`",
            )
            for rule in rules
            if "alert" in rule
        ),
    )
    yield "## Recording rules"
    yield table(
        ("Name", "Expression"),
        ((f"`{r['record']}`", f"`{str(r['expr']).strip()}`") for r in rules if "record" in r),
    )
