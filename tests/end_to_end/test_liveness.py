"""A worker keeps answering, or is replaced."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.support import callers
from tests.support.gateway import PATIENT, Gateway, Logged, ModelServer, ids, publish, reason
from tests.support.http import post
from tests.support.models import GrpcModel
from tests.support.processes import eventually, free_port
from tests.support.shop import SHOPPER, trained
from understudy.v1 import recommendation_pb2 as pb

pytestmark = pytest.mark.slow

SERVING, NOT_SERVING = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING
SOONER_THAN_A_SLOW_PEER_IS_CANCELLED = 15
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")


@pytest.fixture
def gateway_for(tmp_path, redis_server):
    publish(redis_server.client, ["A"])
    with ExitStack() as stack:

        def start(model_url=None, *options):
            model_url = model_url or f"grpc://127.0.0.1:{free_port()}"
            gateway = stack.enter_context(Gateway(tmp_path, redis_server.url, model_url, *options))
            eventually(lambda: gateway.events("server_started"))
            return gateway

        yield start


def health_of(port, service=""):
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        request = HealthCheckRequest(service=service)
        return HealthStub(channel).Check(request, SOONER_THAN_A_SLOW_PEER_IS_CANCELLED).status


def test_both_servers_answer_beside_callers_who_never_send_or_read(gateway_for, tmp_path_factory):
    health_port, folder = free_port(), tmp_path_factory.mktemp("model")
    with ModelServer(folder, trained(tmp_path_factory)) as model, ExitStack() as faults:
        gateway = gateway_for(model.url, *PATIENT, "--health-port", health_port)
        for port, own in ((gateway.port, callers.RECOMMEND), (model.port, callers.PREDICT)):
            for path in (own, callers.REFLECTION, callers.HEALTH_CHECK, callers.HEALTH_WATCH):
                faults.enter_context(callers.silent_calls(port, path))
            faults.enter_context(callers.unread_watches(port, 50))
        faults.enter_context(callers.silent_calls(health_port, callers.HEALTH_CHECK))
        faults.enter_context(callers.silent_http_calls(gateway.http_port))

        gateway.until(lambda answer: not reason(answer), timeout=15, user_id=SHOPPER)
        for _ in range(20):
            answer = gateway.recommend(SOONER_THAN_A_SLOW_PEER_IS_CANCELLED, user_id=SHOPPER)
            assert reason(answer) is None
        assert post(gateway.http_port, {"userId": SHOPPER}).json["source"] == answer.source
        assert {health_of(port) for port in (gateway.port, model.port, health_port)} == {SERVING}
        assert not gateway.events("worker_replaced") + model.events("worker_replaced")


def test_a_watcher_hears_each_change_once_beside_one_who_never_reads(gateway_for):
    gateway = gateway_for(None, "--drain-seconds", 0.5)
    with callers.unread_watches(gateway.port):
        watch = HealthStub(gateway.channel).Watch(HealthCheckRequest(), timeout=60)
        assert next(watch).status == SERVING
        age = gateway.metric("understudy_list_age_seconds")
        eventually(lambda: gateway.metric("understudy_list_age_seconds") > age + 0.6)
        gateway.process.terminate()
        assert [reply.status for reply in watch] == [NOT_SERVING]


@linux_only
def test_it_answers_after_threads_could_not_be_started(gateway_for):
    gateway = gateway_for()
    gateway.recommend()
    (worker,) = callers.workers_of(gateway)
    with callers.no_new_threads(worker), callers.silent_calls(gateway.port, callers.RECOMMEND):
        eventually(lambda: gateway.stub.Recommend.future(pb.RecommendRequest(), 0.3).exception())

    assert ids(gateway.recommend()) == ["A"]


def test_a_worker_through_which_no_call_gets_is_replaced_and_counted(gateway_for):
    gateway = gateway_for()
    assert gateway.metric("understudy_workers_replaced_total", cause="stuck") == 0
    (worker,) = callers.workers_of(gateway)
    with callers.stuck(worker):
        (event,) = eventually(lambda: gateway.events("worker_replaced"))

    assert (event["pid"], event["cause"]) == (worker.pid, "stuck")
    assert ids(gateway.recommend()) == ["A"]
    assert gateway.metric("understudy_workers_replaced_total", cause="stuck") == 1
    assert gateway.metric("understudy_worker_replaced_timestamp_seconds") > 0


def test_liveness_on_the_health_port_follows_the_serving_path(tmp_path):
    health_port = free_port()
    command = [sys.executable, "-m", "tests.support.jammable", port := free_port(), health_port]
    with Logged(command, port, tmp_path / "log") as server:
        eventually(lambda: server.events("server_started"))
        assert health_of(health_port, "liveness") == SERVING
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel, pytest.raises(grpc.RpcError):
            channel.unary_unary(callers.PREDICT)(b"", timeout=1, wait_for_ready=True)
        eventually(lambda: health_of(health_port, "liveness") == NOT_SERVING)
        assert health_of(health_port) == NOT_SERVING
        assert eventually(lambda: server.events("worker_replaced"))[0]["cause"] == "stuck"


def peak_megabytes(worker):
    status = Path(f"/proc/{worker.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@linux_only
@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_400_of_the_largest_batch_are_all_answered_in_bounded_memory(gateway_for, transport):
    body = callers.largest_batch().SerializeToString()
    with GrpcModel() as model:
        model.behaviour = model.hang
        gateway = gateway_for(model.url, "--model-timeout-ms", 2000)
        (worker,) = callers.workers_of(gateway)
        if transport == "grpc":
            call = gateway.channel.unary_unary(callers.RECOMMEND.replace("/Rec", "/BatchRec"))
            assert all(each.result() for each in [call.future(body, 200) for _ in range(400)])
        else:
            proto = {"Content-Type": "application/proto"}
            with ThreadPoolExecutor(400) as pool:
                arguments = gateway.http_port, body, "BatchRecommend", proto
                replies = [pool.submit(post, *arguments) for _ in range(400)]
            assert {reply.result().status for reply in replies} == {200}

    assert peak_megabytes(worker) < 640
