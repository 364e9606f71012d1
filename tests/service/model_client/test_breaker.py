import pytest

from tests.support.core import Clock
from understudy.model_client.scheduling.breaker import Breaker, BreakerState


@pytest.fixture
def clock():
    return Clock()


def after(clock, calls):
    breaker = Breaker(clock, cool_down=1)
    for call in calls:
        breaker.report(breaker.admit(), failed=call == "x")
    return breaker


@pytest.mark.parametrize(
    ("calls", "state"),
    [
        ("xxxx", BreakerState.CLOSED),
        ("xxxxx", BreakerState.OPEN),
        ("." * 1000 + "x" * 9, BreakerState.CLOSED),
        ("." * 1000 + "x" * 10, BreakerState.OPEN),
        ("..x" * 100, BreakerState.CLOSED),
    ],
)
def test_it_opens_on_the_rate_of_recent_failures(clock, calls, state):
    assert after(clock, calls).state is state


def test_one_probe_is_let_through_after_the_cool_down(clock):
    breaker = after(clock, "xxxxx")
    assert breaker.admit() is None
    clock.time = 1
    assert sum(breaker.admit() is not None for _ in range(20)) == 1
    assert breaker.state is BreakerState.HALF_OPEN


def test_the_wait_does_not_grow_with_the_outage(clock):
    breaker = after(clock, "xxxxx")
    for clock.time in range(1, 1000):
        breaker.report(breaker.admit(), failed=clock.time < 999)
    assert breaker.state is BreakerState.CLOSED


def test_a_lost_probe_cannot_leave_it_half_open(clock):
    breaker = after(clock, "xxxxx")
    clock.time = 1
    breaker.admit()
    clock.time = 2
    assert breaker.state is BreakerState.OPEN
    breaker.report(breaker.admit(), failed=False)
    assert breaker.state is BreakerState.CLOSED


def test_a_result_from_before_it_opened_is_not_taken_for_the_probe(clock):
    breaker = after(clock, "xxxx")
    slow_call = breaker.admit()
    breaker.report(breaker.admit(), failed=True)
    clock.time = 1
    breaker.admit()
    breaker.report(slow_call, failed=False)
    assert breaker.state is BreakerState.HALF_OPEN


def test_a_shorter_pause_does_not_end_a_longer_one(clock):
    breaker = after(clock, "")
    breaker.open_for(5)
    breaker.open_for(2)
    clock.time = 4
    assert breaker.admit() is None
    clock.time = 5
    assert breaker.admit() is not None
