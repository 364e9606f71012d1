import re
import subprocess

import pytest
import yaml

from tests.support.prometheus import DEPLOY, RULES
from tests.support.tools import require
from understudy.core.outcomes import UNHEALTHY, Reason

pytestmark = pytest.mark.slow

RUNBOOK = '{{ or $externalLabels.runbook (print $externalURL "/user/runbook.md") }}'
CASES = sorted(RULES.parent.glob("tests/*.yml"))
GROUPS = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"] if "alert" in rule}


@pytest.mark.parametrize(
    "arguments",
    [("check", "config", RULES.with_name("prometheus.yml"))]
    + [("test", "rules", file) for file in CASES],
    ids=lambda arguments: arguments[-1].stem,
)
def test_promtool_passes(arguments):
    done = subprocess.run([require("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_has_a_case_that_fires_and_one_that_does_not():
    checked = {
        (check["alertname"], bool(check["exp_alerts"]))
        for file in CASES
        for case in yaml.safe_load(file.read_text())["tests"]
        for check in case["alert_rule_test"]
    }
    assert checked == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_each_alert_points_at_its_runbook_entry_which_gives_its_severity():
    runbook = (DEPLOY.parent / "docs" / "runbook.md").read_text()
    entries = dict(re.findall(r"^## (Understudy\w+)\n\n\*\*(\w+)", runbook, re.MULTILINE))
    assert entries == {name: rule["labels"]["severity"].title() for name, rule in ALERTS.items()}
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"{RUNBOOK}#{name.lower()}"


@pytest.mark.parametrize("name", ALERTS)
def test_the_alert_names_the_store_what_shoppers_see_and_the_first_command(name):
    text = ALERTS[name]["annotations"]
    by_store = r"Store \{\{ (or )?\$labels\.store.*?\}\}"
    assert re.match(rf"({by_store}|All stores|Any store): ", text["summary"])
    assert re.fullmatch(r".*[Ss]hoppers .*\. First run: understudy .+", text["description"])


def test_the_rules_and_the_commands_agree_on_what_is_unhealthy():
    (spared,) = set(re.findall(r"reason!~[\"']([\w|]+)", RULES.read_text()))
    assert set(Reason) - set(spared.split("|")) == UNHEALTHY
