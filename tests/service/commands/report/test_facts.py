"""The sentences about experiments. test_report.py has those about what was served."""

import pytest

from understudy.commands.report.experiments import Arm, Experiment
from understudy.commands.report.facts import facts_of
from understudy_models.lift import Lift

ARMS = "with personal recommendations than without them"


def fact(revenue, kind="holdout", warnings=()):
    arm, orders = Arm("any", 0.5, 600, 700, 9000), Lift("not_enough_data", buyers_needed=9)
    start = "2026-03-02T10:00:00+00:00"
    found = facts_of(None, [Experiment(kind, start, None, arm, arm, revenue, orders, [*warnings])])
    assert found[0].essential
    return found[0].text


@pytest.mark.parametrize(
    ("revenue", "sentence"),
    [
        (
            Lift("lower", -0.031, (-0.05, -0.01)),
            f"Revenue per shopper was 3.1% lower {ARMS} (95% interval -5.0% to -1.0%).",
        ),
        (
            Lift("higher", 0.031, (0.01, 0.05)),
            f"Revenue per shopper was 3.1% higher {ARMS} (95% interval +1.0% to +5.0%).",
        ),
        (
            Lift("no_difference", None, (-0.031, 0.01)),
            f"Revenue per shopper was not clearly higher or lower {ARMS} (95% interval -3.1% to",
        ),
        (
            Lift("not_enough_data", None, (-0.2, 0.1), 52_000),
            "There is not enough data to say whether revenue per shopper is higher or lower with",
        ),
    ],
)
def test_a_lift_is_worded_with_its_subject_and_direction(revenue, sentence):
    opening = "The holdout from 2026-03-02 to now had 1,200 buyers to compare."
    assert fact(revenue).startswith(f"{opening} {sentence}")


def test_a_canary_names_its_arms_and_keeps_its_warning():
    text = fact(Lift("higher", 0.1, (0.05, 0.2)), "canary", ["The arms are the wrong size."])
    assert "10.0% higher with the candidate model than with the current model" in text
    assert text.endswith("The arms are the wrong size.")
