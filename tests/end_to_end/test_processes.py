"""Starting, configuring, supervising and stopping the gateway."""

import os
import signal
import socket
import sys
from pathlib import Path

import grpc
import pytest

from tests.support.callers import workers_of
from tests.support.gateway import PATIENT, Gateway, ids, publish, reason
from tests.support.http import post
from tests.support.models import GrpcModel
from tests.support.processes import eventually, free_port, listening, understudy
from understudy.v1 import recommendation_pb2 as pb
from understudy.v1.recommendation_pb2_grpc import RecommendationServiceStub


@pytest.fixture
def unreachable():
    return f"redis://127.0.0.1:{free_port()}", f"grpc://127.0.0.1:{free_port()}"


@pytest.fixture
def refused(tmp_path, unreachable):
    def refused(*options):
        safe = ["--redis-url", unreachable[0], "--model-url", unreachable[1], "--port", 0]
        safe += ["--metrics-port", 0, "--state-dir", tmp_path]
        done = understudy("serve", *safe, *options, check=False)
        assert done.returncode != 0
        (line,) = done.stderr.splitlines()
        return line

    return refused


def workers(gateway):
    return {worker.pid for worker in workers_of(gateway)}


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--model-timeout-ms", "0"),
        ("--model-timeout-ms", "nan"),
        ("--model-url", "localhost:1"),
        ("--model-name", "fallback_bestseller"),
        ("--redis-url", "http://127.0.0.1"),
        ("--workers", "0"),
        ("--titles", '{"fr": {"typo": "x"}}'),
        ("--curated", "A,B"),
        ("--state-dir", "/dev/null/state"),
    ],
)
def test_a_bad_setting_stops_start_up_with_one_line(refused, flag, value):
    assert flag in refused(flag, value)


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ('[serve]\nblokced = ["A"]', "blokced"),
        ('[serve.curated]\nblocked = ["A"]', "blocked"),
        ('blocked = "A"', "blocked"),
        ("workers = [1]", "workers"),
        ("workers = 1.9", "workers"),
        ("stale_after_days = 2027-01-01", "stale-after-days"),
    ],
)
def test_a_wrong_line_in_the_file_is_refused(refused, tmp_path, lines, named):
    (tmp_path / "c.toml").write_text(lines)
    assert named in refused("--config", tmp_path / "c.toml")


@pytest.mark.parametrize("flag", ["--port", "--http-port", "--metrics-port"])
def test_a_taken_port_is_named_even_if_its_owner_would_share_it(refused, flag):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        assert f"{flag} {port}" in refused(flag, port)


def test_it_follows_its_file_with_redis_and_the_model_down(tmp_path, redis_server, unreachable):
    config = tmp_path / "c.toml"
    base = 'curated = ["1", "2", "3", "4"]\nblocked = [4]\ndefault_locale = "en"\n[serve]\n'
    config.write_text(base + "blocked = [1]")
    env = {"UNDERSTUDY_DEFAULT_LOCALE": "ko"}
    options = (*PATIENT, "--config", config)
    with Gateway(tmp_path, redis_server.url, unreachable[1], *options, env=env) as gateway:
        redis_server.kill()
        answer = gateway.recommend(user_id="u")
        assert (ids(answer), answer.title, reason(answer)) == (
            ["2", "3"],
            "엄선한 상품",
            "model_error",
        )
        config.write_text(base + 'blocked = ["2"]\nswitched_off = true')
        assert reason(gateway.until(lambda a: ids(a) == ["1", "3"], user_id="u")) == "switched_off"
        config.write_text("half a li")
        eventually(lambda: gateway.metric("understudy_problem", what="config"))
        assert "2" not in ids(gateway.recommend())
        eventually(lambda: gateway.metric("understudy_redis_up") == 0)


def test_a_dead_worker_is_replaced_and_metrics_add_up(tmp_path, redis_server, unreachable):
    def ask_on_new_connections(times):
        for _ in range(times):
            own = [("grpc.use_local_subchannel_pool", 1)]
            with grpc.insecure_channel(f"127.0.0.1:{gateway.port}", own) as channel:
                call = RecommendationServiceStub(channel).Recommend
                assert ids(call(pb.RecommendRequest(), timeout=30, wait_for_ready=True)) == ["A"]

    publish(redis_server.client, ["A"])
    with Gateway(tmp_path, redis_server.url, unreachable[1], "--workers", 2) as gateway:
        eventually(lambda: gateway.events("server_started"))
        ask_on_new_connections(20)
        os.kill(victim := workers(gateway).pop(), signal.SIGKILL)
        eventually(lambda: len(workers(gateway) - {victim}) == 2)
        ask_on_new_connections(20)
        assert gateway.metric("understudy_requests_total") == 40
        assert gateway.metric("understudy_workers_replaced_total", cause="died") == 1


def test_sigterm_lets_a_request_in_flight_finish(tmp_path, redis_server):
    with GrpcModel() as model, Gateway(tmp_path, redis_server.url, model.url, *PATIENT) as gateway:
        prompt = model.behaviour
        model.behaviour = lambda *call: model.hang() or prompt(*call)
        call = gateway.stub.Recommend.future(pb.RecommendRequest(user_id="u"), wait_for_ready=True)
        eventually(lambda: model.calls)
        gateway.process.terminate()
        eventually(lambda: not listening(gateway.port))
        model.released.set()
        assert call.result(30).source == "model"
        assert gateway.process.wait(30) == 0
        assert len(gateway.events("run_completed")) == 1


def test_workers_share_a_free_http_port_under_a_long_temporary_path(tmp_path, unreachable):
    (deep := tmp_path / ("d" * 100)).mkdir()
    options = ("--workers", 2, "--http-port", 0)
    with Gateway(tmp_path, *unreachable, *options, env={"TMPDIR": str(deep)}) as gateway:
        (started,) = eventually(lambda: gateway.events("server_started"))
        port = int(started["http_address"].rpartition(":")[2])
        assert {post(port, {}).status for _ in range(10)} == {200}


def test_workers_end_with_a_killed_supervisor(tmp_path, unreachable):
    with Gateway(tmp_path, *unreachable) as gateway:
        gateway.process.kill()
        assert eventually(lambda: not listening(gateway.port))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has affinity")
def test_a_workers_threads_share_one_core(tmp_path, unreachable):
    def cores(worker):
        threads = Path(f"/proc/{worker}/task").iterdir()
        return {core for thread in threads for core in os.sched_getaffinity(int(thread.name))}

    with Gateway(tmp_path, *unreachable) as gateway:
        gateway.recommend()
        (worker,) = workers(gateway)
        assert eventually(lambda: len(cores(worker)) == 1)
