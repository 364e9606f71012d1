"""The threads around the scheduler, and both ways to wait for them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest

from tests.support.models import batcher
from tests.support.processes import eventually
from understudy.core.filters import NO_FILTERS
from understudy.model_client.predictions import (
    Blame,
    Garbled,
    ModelFailure,
    Query,
    QueueFull,
    TooSlow,
)
from understudy.model_client.scheduling.breaker import Breaker, BreakerState


class Transport:
    """Its behaviour maps the shoppers of a call to their replies."""

    def __init__(self, behaviour):
        self.behaviour, self.calls = behaviour, []

    def predict(self, queries, _timeout):
        self.calls.append(shoppers := [query.user_id for query in queries])
        return self.behaviour(shoppers)


@pytest.fixture(params=["thread", "event loop"])
def ask(request):
    def ask(model, shoppers, budget=60):
        queries = [Query(name, [], "for_you", "default", NO_FILTERS, 10, []) for name in shoppers]
        if request.param == "thread":
            replies = model.ask(queries, budget)
        else:
            replies = asyncio.run(model.ask_async(queries, budget))
        return [type(reply) if isinstance(reply, ModelFailure) else reply for reply in replies]

    return ask


def holding_first(release):
    return Transport(lambda shoppers: ("first" not in shoppers or release.wait(30)) and shoppers)


def test_queries_that_arrive_during_a_call_share_the_next_and_get_their_own_replies(ask):
    transport = holding_first(release := Event())
    model = batcher(transport)
    with ThreadPoolExecutor(4) as threads:
        threads.submit(ask, model, ["first"])
        eventually(lambda: transport.calls)
        replies = threads.map(lambda n: ask(model, [f"{n}a", f"{n}b"]), range(3))
        eventually(lambda: model._scheduler.queue_length == 6)
        release.set()
        assert list(replies) == [[f"{n}a", f"{n}b"] for n in range(3)]
    assert [len(call) for call in transport.calls] == [1, 6]


def test_a_page_is_spread_over_calls_if_batches_are_capped(ask):
    transport = Transport(list)
    assert ask(batcher(transport, most_queries=1), "abc") == list("abc")
    assert sorted(transport.calls) == [["a"], ["b"], ["c"]]


def test_a_stuck_call_does_not_hold_up_the_next(ask):
    transport = holding_first(release := Event())
    model = batcher(transport, timeout=0.1)
    assert ask(model, ["first"], 0.3) == [TooSlow]
    assert ask(model, ["second"]) == ["second"]
    release.set()


def test_beyond_the_limit_requests_do_not_wait_and_it_recovers_at_once(ask):
    transport = holding_first(release := Event())
    model = batcher(transport, max_waiting=1)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(ask, model, ["first"])
        eventually(lambda: transport.calls and model._waiting)
        assert ask(model, ["second"]) == [QueueFull]
        release.set()
    assert ask(model, ["third"]) == ["third"]


def test_a_server_that_is_behind_gives_up_the_model(ask):
    load = SimpleNamespace(queued=50, working=0)
    assert ask(batcher(Transport(list), load=load), ["q"]) == [QueueFull]


def test_a_query_whose_caller_gave_up_is_not_sent(ask):
    transport = holding_first(release := Event())
    model = batcher(transport)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(ask, model, ["first"])
        eventually(lambda: transport.calls)
        ask(model, ["abandoned"], 0.01)
        release.set()
    ask(model, ["last"])
    assert transport.calls == [["first"], ["last"]]


@pytest.mark.parametrize(
    ("error", "calls"),
    [
        (ModelFailure("refused", Blame.CONNECTION), 2),
        (ModelFailure("reset"), 1),
        (ModelFailure("HTTP 500", Blame.UNCLEAR), 1),
        (ZeroDivisionError(), 1),
    ],
)
def test_one_replica_is_asked_again_only_if_it_was_not_reached_and_only_once(ask, error, calls):
    def fail(_):
        raise error

    transport = Transport(fail)
    assert ask(batcher(transport), ["q"]) == [ModelFailure]
    assert len(transport.calls) == calls


def test_predictions_are_never_matched_up_when_some_are_missing(ask):
    model = batcher(Transport(lambda shoppers: [name for name in shoppers if name != "a"]))
    assert ask(model, "ab") == [Garbled, "b"]


def test_one_invalid_prediction_among_many_leaves_the_breaker_closed(ask):
    transport = Transport(lambda shoppers: [Garbled() if n == "a" else n for n in shoppers])
    model = batcher(transport, breaker=(breaker := Breaker(lambda: 0, 1)))
    for _ in range(20):
        assert ask(model, "abc") == [Garbled, "b", "c"]
    assert breaker.state is BreakerState.CLOSED
