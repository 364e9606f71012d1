"""What comes of offering traffic to imagined models, with no setting but the timeout."""

import pytest

from tests.support.simulation import Model, Simulation
from understudy.model_client.predictions import Blame, ModelFailure, Throttled
from understudy.model_client.scheduling.breaker import BreakerState

ONE_BAD_STORE = {"default": 95, "bad": 5}
BLAMES = pytest.mark.parametrize("blame", [Blame.QUERIES, Blame.UNCLEAR])


def refusing(bad, blame=Blame.QUERIES):
    def fails(queries, _busy):
        culprit = next(filter(bad, queries), None)
        return culprit and ModelFailure("HTTP 400", blame, f"no such store for {culprit.user_id}")

    return fails


def in_bad_store(query):
    return query.store == "bad"


def at_most(size, blame=Blame.QUERIES):
    return lambda queries, _busy: ModelFailure("too many", blame) if len(queries) > size else None


def settled(simulation, rate, **traffic):
    simulation.run(rate, 3, **traffic)
    return simulation.run(rate, 4, **traffic)


def events(simulation, name):
    return [fields for event, fields in simulation.log if event == name]


@pytest.mark.parametrize(
    ("model", "timeout", "rate"),
    [
        (Model(14, workers=1), 50, 200),
        (Model(13, workers=1, noise=0.2), 50, 150),
        (Model(60, workers=1), 200, 300),
        (Model(10, 0.5, workers=1), 50, 400),
        (Model(18, workers=2), 50, 400),
        (Model(0, 32), 200, 400),
        (Model(0, 32), 50, 400),
        (Model(0, 20, workers=4), 200, 150),
        (Model(40, noise=0.03), 50, 400),
        (Model(50, noise=0.4), 200, 300),
        (Model(5, hangs=0.01), 50, 400),
        (Model(20, fails=at_most(8)), 200, 600),
        (Model(15, workers=1, fails=at_most(8)), 200, 400),
        (Model(20, fails=at_most(5, Blame.UNCLEAR)), 200, 600),
        (Model(20, fails=at_most(1)), 50, 300),
        (Model(30, fails=lambda _, busy: Throttled() if busy >= 2 else None), 100, 300),
    ],
)
def test_a_model_that_can_keep_up_answers_nearly_all(model, timeout, rate):
    assert settled(Simulation(model, timeout=timeout), rate).share() >= 0.97


@pytest.mark.parametrize(
    ("models", "timeout", "rate", "capacity"),
    [
        ([Model(0, 5, workers=1)], 200, 500, 200),
        ([Model(0, 5, workers=1)], 50, 240, 200),
        ([Model(0, 20, workers=4)], 200, 600, 200),
        ([Model(0, 32, workers=16)], 200, 1000, 500),
        ([Model(20, workers=1, fails=at_most(8))], 200, 900, 400),
        ([Model(0, 5, workers=1), Model(0, 10, workers=1)], 200, 700, 300),
    ],
)
def test_an_overloaded_model_stays_busy_and_the_rest_do_not_wait(models, timeout, rate, capacity):
    outcomes = settled(Simulation(*models, timeout=timeout), rate)
    assert outcomes.per_second >= 0.8 * capacity
    assert outcomes.share() + outcomes.share("QueueFull at once") >= 0.95


def test_overload_is_planned_for_callers_with_less_patience_than_the_timeout():
    simulation = Simulation(Model(0, 5, workers=1), timeout=1000)
    assert settled(simulation, 500, budget=100).per_second >= 160


@pytest.mark.parametrize(
    "change",
    [
        {"workers": 1},
        {"fixed": 0, "per_query": 32},
        {"fixed": 120},
        {"fails": at_most(2)},
    ],
    ids=", ".join,
)
def test_it_follows_a_model_that_changes_and_changes_back(change):
    simulation = Simulation(model := Model(40))
    settled(simulation, 300)
    before = {name: getattr(model, name) for name in change}
    for state in (change, before):
        vars(model).update(state)
        assert settled(simulation, 300).share() >= 0.97


def test_a_quick_model_gets_large_batches_one_at_a_time():
    settled(Simulation(model := Model(1, 0.05, workers=1), timeout=50), 4000)
    sizes = [size for _, size, _ in model.calls]
    assert sum(sizes) / len(sizes) > 5


def test_the_caps_hold_whatever_the_load():
    model = Model(20, hangs=0.05)
    Simulation(model, most_queries=3, most_calls=2).run(500, 3, widgets=2)
    assert max(size for _, size, _ in model.calls) == 3
    assert max(busy for _, _, busy in model.calls) == 2


@BLAMES
@pytest.mark.parametrize("workers", [1, 1000])
@pytest.mark.parametrize("stores", [ONE_BAD_STORE, {"default": 40, "bad": 60}], ids=str)
def test_a_refused_store_harms_no_other(blame, workers, stores):
    simulation = Simulation(Model(20, workers=workers, fails=refusing(in_bad_store, blame)))
    assert settled(simulation, 200, stores=stores).share() >= 0.99


@BLAMES
def test_a_refused_shopper_harms_no_other(blame):
    def bad(query):
        return query.user_id.endswith(("00", "50"))

    outcomes = settled(Simulation(Model(20, fails=refusing(bad, blame))), 400)
    assert outcomes.share(of=lambda query: not bad(query)) >= 0.99


def test_a_refusal_is_logged_with_its_store_and_reason_and_no_shopper():
    simulation = Simulation(Model(20, fails=refusing(in_bad_store)))
    simulation.run(200, 3, stores=ONE_BAD_STORE)
    logged = events(simulation, "query_refused")
    assert 1 <= len(logged) <= 4
    assert {(e["store"], e["model_said"]) for e in logged} == {("bad", "no such store for [id]")}


def test_a_store_that_is_no_longer_refused_is_served_at_once():
    simulation = Simulation(model := Model(20, fails=refusing(in_bad_store)))
    simulation.run(200, 2, stores=ONE_BAD_STORE)
    model.fails = None
    simulation.run(200, 0.5, stores=ONE_BAD_STORE)
    assert simulation.run(200, 2, stores=ONE_BAD_STORE).share(of=in_bad_store) == 1


def test_refusals_alone_never_open_the_only_breaker():
    simulation = Simulation(Model(20, fails=refusing(in_bad_store)))
    simulation.run(50, 2, stores={"bad": 1})
    assert simulation.scheduler.replicas.state is BreakerState.CLOSED


@BLAMES
def test_retries_are_bounded_when_every_batch_fails(blame):
    model = Model(20, fails=refusing(lambda query: query.user_id[-1] in "01234", blame))
    outcomes = Simulation(model).run(500, 4)
    assert len(model.calls) <= 1.5 * outcomes.kinds.total()


@pytest.mark.parametrize(
    "fault", [{"hangs": 1}, *({"fails": at_most(0, b)} for b in Blame if b is not Blame.QUERIES)]
)
def test_an_outage_opens_the_breaker_and_its_end_closes_it(fault):
    simulation = Simulation(model := Model(2), timeout=50)
    simulation.run(400, 1)
    vars(model).update(fault)
    simulation.run(400, 1)
    assert simulation.run(400, 3).share("BreakerOpen at once") >= 0.99

    vars(model).update(hangs=0, fails=None)
    simulation.run(400, 1.3)
    assert simulation.run(400, 1).share() == 1


@pytest.mark.parametrize("rate", [10, 300])
@pytest.mark.parametrize(
    "fault", [{"fixed": 2000}, {"fixed": 150}, *({"fails": at_most(0, b)} for b in Blame)]
)
def test_a_bad_replica_is_left_out_at_no_cost_and_taken_back(fault, rate):
    simulation = Simulation(Model(10), second := Model(**{"fixed": 10} | fault))
    simulation.run(rate, 3)
    second.calls.clear()
    assert simulation.run(rate, 4).share() == 1
    assert 2 <= len(second.calls) <= 5
    assert events(simulation, "replica_left_out")[0]["replica"] == "1"

    vars(second).update(fixed=10, fails=None)
    simulation.run(rate, 3)
    assert len(second.calls) > 10
    assert events(simulation, "replica_back")


def test_a_new_replica_takes_its_share():
    simulation = Simulation(Model(0, 5, workers=1))
    settled(simulation, 300)
    simulation.add(Model(0, 5, workers=1))
    assert settled(simulation, 300).share() >= 0.97


def asking_for_a_pause(seconds):
    return lambda *_: Throttled("HTTP 429", retry_after=seconds)


def test_a_replica_is_not_called_until_its_retry_after_has_passed():
    simulation = Simulation(model := Model(10))
    simulation.run(300, 1)
    model.fails = asking_for_a_pause(3)
    simulation.run(300, 0.3)
    model.fails = None
    model.calls.clear()
    assert simulation.run(300, 2.6).share("BreakerOpen at once") == 1
    assert model.calls == []
    simulation.run(300, 0.5)
    assert simulation.run(300, 1).share() == 1


def test_another_replica_answers_for_one_that_asks_for_a_pause():
    simulation = Simulation(Model(10), paused := Model(10, fails=asking_for_a_pause(30)))
    assert simulation.run(300, 5).share() == 1
    assert len(paused.calls) == 1
    assert events(simulation, "replica_left_out") == [{"replica": "1", "detail": "HTTP 429"}]
