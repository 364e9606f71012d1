"""The interval, on simulated shops whose spending has a heavy tail."""

import numpy as np
import pytest

from understudy_models.lift import lift

TAILS = {
    "lognormal": lambda rng, n: rng.lognormal(3, 1.5, n),
    "pareto": lambda rng, n: 10 * (1 + rng.pareto(1.2, n)),
}


def experiment(rng, tail, shoppers, share, spend_more=1.0, buy_more=1.0):
    control = rng.random(shoppers) < share
    bought = rng.random(shoppers) < np.where(control, 0.3, 0.3 * buy_more)
    spent = TAILS[tail](rng, shoppers) * np.where(control, 1, spend_more)
    return lift(spent[bought & ~control], spent[bought & control], share)


@pytest.mark.parametrize(("tail", "share"), [("lognormal", 0.1), ("pareto", 0.1), ("pareto", 0.5)])
def test_with_no_effect_the_interval_holds_zero_about_95_times_in_100(tail, share):
    rng = np.random.default_rng(1)
    found = [experiment(rng, tail, 2000, share) for _ in range(300)]
    assert 0.92 <= np.mean([one.interval[0] <= 0 <= one.interval[1] for one in found]) <= 0.98
    assert all((one.lift is None) == (one.interval[0] <= 0 <= one.interval[1]) for one in found)


@pytest.mark.parametrize("planted", [{"spend_more": 1.2}, {"buy_more": 1.2}])
def test_a_planted_lift_is_recovered(planted):
    rng = np.random.default_rng(2)
    found = [experiment(rng, "lognormal", 200_000, 0.2, **planted) for _ in range(20)]
    assert np.mean([one.lift for one in found]) == pytest.approx(0.2, abs=0.02)
    assert sum(one.interval[0] <= 0.2 <= one.interval[1] for one in found) >= 17


def test_the_number_of_buyers_that_it_asks_for_is_about_enough():
    rng = np.random.default_rng(3)
    early = experiment(rng, "lognormal", 20_000, 0.5)
    assert early.verdict == "not_enough_data"
    later = [
        experiment(rng, "lognormal", int(early.buyers_needed / 0.3), 0.5, 1.05) for _ in range(20)
    ]
    assert 11 <= sum(one.verdict == "higher" for one in later) <= 20


@pytest.mark.parametrize(("treated", "control"), [([], []), ([500.0] * 900, [1.0] * 29)])
def test_a_tiny_arm_gives_no_figure(treated, control):
    found = lift(treated, control, 0.1)
    assert (found.verdict, found.lift, found.interval) == ("not_enough_data", None, None)
    assert found.buyers_needed > 1000
