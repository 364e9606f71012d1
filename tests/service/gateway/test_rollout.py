import random

import pytest

from understudy.gateway.rollouts.arms import role_chooser
from understudy.gateway.rollouts.comparison import why_worse
from understudy.state.records import records
from understudy.state.records.kinds import RolloutStage
from understudy.state.records.rollouts import Rollout, Tally, rollout_of
from understudy.state.snapshot import Shop
from understudy_models.pseudonyms import Pseudonyms

SHOPPERS = [f"u{n}" for n in range(4000)]


def with_candidate(rollout, name="next"):
    choose, shop = role_chooser(name, Pseudonyms()), Shop(rollout=rollout)
    return {user for user in [*SHOPPERS, ""] if choose(shop, user) == "candidate"}


def test_a_canary_keeps_its_shoppers_as_it_grows():
    tenth, half = (with_candidate(Rollout("canary", percent, since=1)) for percent in (10, 50))
    assert tenth < half and "" not in half
    assert (len(tenth), len(half)) == pytest.approx((400, 2000), rel=0.12)


def test_live_is_everyone_and_shadow_is_nobody():
    assert with_candidate(Rollout("live", 100, since=1)) == {*SHOPPERS, ""}
    assert not with_candidate(Rollout("shadow", since=1))


def test_a_stage_does_not_pass_to_the_next_candidate():
    live = Rollout("live", 100, since=1, candidate="next", candidate_since=1)
    assert with_candidate(live, "next") and not with_candidate(live, "the one after")


def tally(candidate, current, fault="timeout"):
    counts = Tally()
    for role, (faults, total) in {"candidate": candidate, "current": current}.items():
        counts[role, fault], counts[role, "personal"] = faults, total - faults
    return counts


@pytest.mark.parametrize(
    ("candidate", "current", "worse"),
    [
        ((60, 60), (0, 4000), True),
        ((80, 400), (10, 3600), True),
        ((40, 40), (0, 4000), False),
        ((400, 400), (3600, 3600), False),
        ((400, 400), (0, 0), False),
        ((300, 10_000), (0, 10_000), False),
    ],
)
def test_only_a_clear_difference_counts(candidate, current, worse):
    assert bool(why_worse(tally(candidate, current))) == worse


@pytest.mark.parametrize("reason", ["cold_start", "overloaded"])
def test_what_is_not_the_models_fault_does_not_count(reason):
    assert not why_worse(tally((400, 400), (0, 400), reason))


@pytest.mark.parametrize(
    ("candidate", "current", "turned_away", "worse"),
    [
        ((15, 15), (0, 3000), (300, 0), True),
        ((80, 260), (12, 52), (400, 0), False),
        ((20, 40), (20, 220), (340, 3580), False),
    ],
    ids=["only the candidate is dead", "both are flaky", "both have died"],
)
def test_breakers_do_not_tilt_the_comparison(candidate, current, turned_away, worse):
    counts = tally(candidate, current)
    counts["candidate", "circuit_open"], counts["current", "circuit_open"] = turned_away
    assert bool(why_worse(counts)) == worse


def test_models_that_fail_alike_are_never_told_apart():
    draw = random.Random(7)
    for _ in range(1000):
        rate = draw.random()
        sides = [(sum(draw.random() < rate for _ in range(n)), n) for n in (60, 600)]
        assert not why_worse(tally(*sides))


def test_an_automatic_rollback_does_not_undo_a_later_command(redis_server):
    redis = redis_server.client
    records.add(redis, RolloutStage(store="s", stage="canary", percent=5))
    judged = rollout_of(records.read(redis), "s")
    records.add(redis, RolloutStage(store="s", stage="shadow"))
    records.add(redis, RolloutStage(store="s", stage="off"), unless_after=judged.since)
    assert rollout_of(records.read(redis), "s").stage == "shadow"
