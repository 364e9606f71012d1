"""Two model servers behind one name."""

import shutil
import socket
from collections import Counter

import pytest

from tests.support.gateway import Gateway, ids, publish, reason
from tests.support.processes import UNDERSTUDY, Server, eventually, free_port
from tests.support.shop import SHOPPER, train, trained

# To gRPC's resolver `localhost` is both of these, as a headless Service is all of its pods.
HOSTS = ("127.0.0.1", "::1")


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


pytestmark = pytest.mark.skipif(not has_ipv6_loopback(), reason="needs a second address, ::1")


class Replica(Server):
    def __init__(self, folder, models, host, port):
        metrics_port = free_port()
        command = [*UNDERSTUDY, "model", "serve", models, "--host", host, "--port", port]
        command += ["--metrics-host", "127.0.0.1", "--metrics-port", metrics_port]
        super().__init__(command, metrics_port, folder / f"replica-{metrics_port}.log")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """They hold different versions, so that an answer's source tells who gave it."""
    first = trained(tmp_path_factory)
    second = shutil.copytree(first, tmp_path_factory.mktemp("replica") / "models")
    train(second)
    return first, second


@pytest.fixture
def replicas(tmp_path, redis_server, folders):
    port = free_port()
    first, second = (Replica(tmp_path, *each, port) for each in zip(folders, HOSTS, strict=True))
    publish(redis_server.client, ["A"])
    url, timeout = f"grpc://localhost:{port}", ("--model-timeout-ms", 1000)
    with first, second, Gateway(tmp_path, redis_server.url, url, *timeout) as gateway:
        eventually(lambda: sources(gateway) == SHARED)
        yield gateway, second


SHARED = {"reco_model_v1": 5, "reco_model_v2": 5}


def sources(gateway):
    answers = [gateway.recommend(user_id=SHOPPER) for _ in range(10)]
    assert all(ids(answer) == ["A"] for answer in answers if reason(answer))
    return Counter(answer.source for answer in answers)


@pytest.mark.parametrize(("fault", "mend"), [("kill", "start"), ("freeze", "thaw")])
def test_a_replica_that_fails_hands_over_its_share_and_takes_it_back(replicas, fault, mend):
    gateway, second = replicas

    getattr(second, fault)()
    eventually(lambda: sources(gateway) == {"reco_model_v1": 10})

    getattr(second, mend)()
    eventually(lambda: sources(gateway) == SHARED)


def test_a_replica_that_is_stopped_gracefully_costs_no_personal_answer(replicas):
    gateway, second = replicas

    second.process.terminate()

    while second.process.poll() is None:
        assert "fallback_bestseller" not in sources(gateway)
    assert sources(gateway) == {"reco_model_v1": 10}
