"""The docs, the rules and the dashboard name only the metrics and events that the code emits."""

import re

from tests.support.prometheus import DEPLOY, RULES

ROOT = DEPLOY.parent
METRICS = (ROOT / "docs/reference/metrics.md").read_text()
OPERATIONS = (ROOT / "docs/operations.md").read_text()
LOG_EVENTS = "Read the metrics and the log"


def rows(heading, page=METRICS):
    """A table's rows, by the name in their first cell."""
    section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"^\| `([\w:]+)` (\|.*)", section, re.MULTILINE))


def test_the_page_lists_every_metric_with_its_type_and_labels(watched):
    for heading, families in (("Gateway", watched.gateway), ("Model server", watched.model)):
        documented = {
            name: (row.split("|")[1].strip(), set(re.findall(r"`(\w+)`", row.split("|")[2])))
            for name, row in (rows(heading) | rows("Both servers")).items()
        }
        assert documented == {
            family.name + "_total" * (family.type == "counter"): (
                family.type,
                {label for sample in family.samples for label in sample.labels} - {"le"},
            )
            for family in families
        }


def test_the_page_lists_every_log_event():
    source = "".join(path.read_text() for path in (ROOT / "service").rglob("*.py"))
    assert set(rows(LOG_EVENTS, OPERATIONS)) == set(re.findall(r'[._]emit\(\s*"(\w+)"', source))


def test_the_page_lists_the_fields_of_the_events_that_an_outage_logs(watched):
    documented = rows(LOG_EVENTS, OPERATIONS)
    for event in watched.events:
        fields = set(re.findall(r"`(\w+)`", documented[event["event"]].split("|")[1]))
        assert fields == event.keys() - {"event", "time"}


def test_the_rules_read_only_series_that_exist(watched):
    exported = {s.name for family in watched.gateway + watched.model for s in family.samples}
    assert set(re.findall(r"understudy_\w+", RULES.read_text())) <= exported


def test_the_runbook_explains_every_problem(watched):
    (problem,) = (family for family in watched.gateway if family.name == "understudy_problem")
    runbook = (ROOT / "docs" / "runbook.md").read_text()
    for what in {sample.labels["what"] for sample in problem.samples} - {"redis"}:
        assert f"| `{what}` |" in runbook
