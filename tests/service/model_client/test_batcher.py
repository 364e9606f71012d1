from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest

from tests.support.core import Clock
from tests.support.processes import eventually
from understudy.model_client.batcher import Batcher
from understudy.model_client.breaker import Breaker, State
from understudy.model_client.predictions import Garbled, ModelFailure, QueueFull, TooSlow
from understudy.runtime.threads import Pool


class Transport:
    def __init__(self, behaviour):
        self.behaviour, self.calls = behaviour, []

    def predict(self, queries, _timeout):
        self.calls.append(queries)
        return self.behaviour(queries)


def batcher(transport, timeout=600, max_waiting=50, load=None):
    return Batcher(
        transport, Breaker(Clock(), 1), timeout, max_waiting, lambda *_: None, load or Pool(1)
    )


def kinds(replies):
    return [type(reply) if isinstance(reply, ModelFailure) else reply for reply in replies]


def holding_first(release):
    return Transport(lambda queries: ("first" not in queries or release.wait(30)) and queries)


def test_queries_that_arrive_during_a_call_share_the_next_and_get_their_own_replies():
    transport = holding_first(release := Event())
    model = batcher(transport)
    with ThreadPoolExecutor(9) as threads:
        threads.submit(model.ask, ["first"], 30)
        eventually(lambda: transport.calls)
        replies = threads.map(lambda n: model.ask([f"{n}a", f"{n}b"], 30), range(8))
        eventually(lambda: model._queue.qsize() == 7)
        release.set()
        assert list(replies) == [[f"{n}a", f"{n}b"] for n in range(8)]
    assert [len(call) for call in transport.calls] == [1, 16]


def test_a_stuck_call_does_not_hold_up_the_next():
    transport = holding_first(release := Event())
    model = batcher(transport, timeout=0.1)
    assert kinds(model.ask(["first"], 0.3)) == [TooSlow]
    assert model.ask(["second"], 20) == ["second"]
    release.set()


def test_beyond_the_limit_requests_do_not_wait_and_it_recovers_at_once():
    transport = holding_first(release := Event())
    model = batcher(transport, max_waiting=1)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(model.ask, ["first"], 30)
        eventually(lambda: transport.calls)
        assert kinds(model.ask(["second"], 30)) == [QueueFull]
        release.set()
    assert model.ask(["third"], 30) == ["third"]


def test_a_server_that_is_behind_gives_up_the_model():
    load = SimpleNamespace(queued=50, working=0)
    assert kinds(batcher(Transport(list), load=load).ask(["q"], 30)) == [QueueFull]


def test_a_query_whose_caller_gave_up_is_not_sent():
    transport = holding_first(release := Event())
    model = batcher(transport)
    model.ask(["first"], 0.3)
    model.ask(["abandoned"], 0.01)
    release.set()
    model.ask(["last"], 30)
    assert transport.calls == [["first"], ["last"]]


@pytest.mark.parametrize(
    ("error", "calls"),
    [
        (ModelFailure("refused", retryable=True), 2),
        (ModelFailure("reset"), 1),
        (ZeroDivisionError(), 1),
    ],
)
def test_only_a_failure_to_connect_is_retried_and_only_once(error, calls):
    def fail(_):
        raise error

    transport = Transport(fail)
    assert kinds(batcher(transport).ask(["q"], 30)) == [ModelFailure]
    assert len(transport.calls) == calls


def test_missing_predictions_spoil_the_batch_since_their_order_is_unknown():
    model = batcher(Transport(lambda queries: queries[1:]))
    assert kinds(model.ask(["a", "b"], 30)) == [Garbled] * 2


def test_one_invalid_prediction_among_many_leaves_the_breaker_closed():
    model = batcher(Transport(lambda queries: [Garbled(), *queries[1:]]))
    for _ in range(20):
        assert kinds(model.ask(["a", "b", "c"], 30)) == [Garbled, "b", "c"]
    assert model.breaker.state is State.CLOSED
