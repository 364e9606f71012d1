"""The real model server, real refreshes and steady traffic, while everything else fails."""

import os
import threading
from contextlib import contextmanager

import grpc

from tests.support.gateway import Gateway, ModelServer, ids, reason
from tests.support.processes import eventually, understudy
from tests.support.shop import SHOPPER, trained, write_orders
from understudy.v1 import recommendation_pb2 as pb

# Generous, since a busy machine must pass. docs/measurements.md has the run at 0.15.
DEADLINE = float(os.environ.get("OUTAGE_DEADLINE", 10))


@contextmanager
def steady_traffic(gateway):
    """Yields the answers so far. On leaving, none may have failed or been empty."""
    answers, failures, done = [], [], threading.Event()

    def shop():
        while not done.wait(0.01):
            try:
                request = pb.RecommendRequest(user_id=SHOPPER)
                answers.append(gateway.stub.Recommend(request, timeout=DEADLINE))
            except grpc.RpcError as error:
                failures.append(error.code())

    gateway.recommend()  # Waits for the connection.
    shoppers = [threading.Thread(target=shop) for _ in range(4)]
    for shopper in shoppers:
        shopper.start()
    try:
        yield answers
    finally:
        done.set()
        for shopper in shoppers:
            shopper.join()
    assert failures == []
    assert {len(answer.items) for answer in answers} == {10}
    for answer in answers:
        personal = reason(answer) is None
        assert answer.source == ("reco_model_v1" if personal else "fallback_bestseller")
        assert (answer.title == "Recommended for you") == personal
        assert {item.HasField("score") for item in answer.items} == {personal}


def wait_for(answers, holds):
    """Until fifty answers in a row, all of them new, satisfy `holds`."""
    start = len(answers)
    eventually(lambda: len(answers) >= start + 50 and all(map(holds, answers[-50:])))


def is_personal(answer):
    return reason(answer) is None


def led_by(product):
    return lambda answer: not is_personal(answer) and ids(answer)[0] == product


def test_no_request_fails_or_comes_back_empty(tmp_path, tmp_path_factory, redis_server):
    def refresh(leader):
        orders = write_orders(tmp_path / "orders.csv", leader)
        understudy("bestsellers", "refresh", orders, "--redis-url", redis_server.url)

    def redis_is(up):
        eventually(lambda: gateway.metric("understudy_redis_up") == up)

    refresh("lamp")
    with (
        ModelServer(tmp_path, trained(tmp_path_factory), "--redis-url", redis_server.url) as model,
        Gateway(tmp_path, redis_server.url, model.url) as gateway,
    ):
        with steady_traffic(gateway) as answers:
            wait_for(answers, is_personal)

            model.freeze()
            wait_for(answers, led_by("lamp"))
            redis_server.freeze()
            redis_is(up=False)
            wait_for(answers, led_by("lamp"))
            assert {"timeout", "circuit_open"} <= set(map(reason, answers))

            model.kill()
            redis_server.kill()
            wait_for(answers, led_by("lamp"))

            redis_server.start()
            redis_is(up=True)
            wait_for(answers, led_by("lamp"))
            redis_server.kill()

        gateway.kill()
        gateway.start()

        with steady_traffic(gateway) as answers:
            wait_for(answers, led_by("lamp"))

            redis_server.start()
            refresh("kettle")
            wait_for(answers, led_by("kettle"))

            model.start()
            wait_for(answers, is_personal)

        assert gateway.events("internal_error") == model.events("internal_error") == []
