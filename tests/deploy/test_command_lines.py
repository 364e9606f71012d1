"""The deployments' own commands, variables, mounts and probes, run as processes on loopback."""

import shlex
import subprocess
from contextlib import ExitStack
from urllib.request import urlopen

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from redis import AuthenticationError, Redis

from tests.support import databases
from tests.support.certificates import Authority
from tests.support.cluster import documented
from tests.support.containers import SECRETS, Chart, Host, compose, files_in
from tests.support.gateway import ids, reason
from tests.support.processes import eventually
from tests.support.prometheus import ask, ready
from tests.support.shop import SHOPPER, write_orders
from tests.support.tools import require
from understudy.channels import Credentials, open_channel
from understudy.v1 import recommendation_pb2 as pb
from understudy.v1.recommendation_pb2_grpc import RecommendationServiceStub

pytestmark = pytest.mark.slow


@pytest.fixture
def exports(tmp_path):
    (tmp_path / "exports/orders").mkdir(parents=True)
    write_orders(tmp_path / "exports/orders/orders.csv")
    return tmp_path / "exports"


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield stack


def recommend(gateway, token=SECRETS["token"], user_id=SHOPPER, **tls):
    credentials = Credentials(token, **tls)
    with open_channel(grpc, f"127.0.0.1:{gateway.port}", credentials) as channel:
        return RecommendationServiceStub(channel).Recommend(
            pb.RecommendRequest(user_id=user_id), timeout=30, metadata=credentials.metadata
        )


def execute(container, *command):
    """As `kubectl exec` would."""
    return subprocess.run(command, env=container.env, capture_output=True, text=True)


def probe(host, container, kind):
    target = container.spec[kind]["grpc"]
    with grpc.insecure_channel(f"127.0.0.1:{host.ports[target['port']]}") as channel:
        request = health_pb2.HealthCheckRequest(service=target.get("service", ""))
        answer = health_pb2_grpc.HealthStub(channel).Check(request, 30, wait_for_ready=True)
    return answer.status == answer.SERVING


def check_service(gateway, model, redis):
    eventually(lambda: reason(recommend(gateway)) is None)
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        recommend(gateway, token="")
    assert execute(gateway, "understudy", "block", "lamp").returncode == 0
    model.kill()
    eventually(lambda: "lamp" not in ids(recommend(gateway)))

    redis.kill()
    gateway.kill()
    answer = recommend(gateway.start())
    assert answer.source == "fallback_bestseller"
    assert "lamp" not in ids(answer)

    redis.start()  # It has kept the block and the list, or `status` would say that it was emptied.
    model.start()
    status = ("understudy", "status", "--seconds=0")
    eventually(lambda: "Nothing is failing." in execute(gateway, *status).stdout)


def test_compose(exports, tmp_path, running):
    require("prometheus")
    containers = compose(exports)
    host = Host(containers, tmp_path)
    service = running.enter_context(host.process("understudy", 50051))
    redis = running.enter_context(host.process("redis", 6379))
    prometheus = running.enter_context(host.process("prometheus", 9090))
    _, *health_check = containers["redis"].spec["healthcheck"]["test"]
    eventually(
        lambda: not execute(redis, *(host.local("redis", w) for w in health_check)).returncode
    )
    eventually(lambda: "model_loaded" in service.log.read_text(), within=200)

    url = f"http://127.0.0.1:{prometheus.port}"
    eventually(lambda: ready(url) and len(ask(url, "query", query="up == 1")["result"]) == 2, 60)
    assert ask(url, "rules")["groups"]
    assert ask(url, "status/flags")["web.external-url"] == url
    with urlopen(f"{url}/user/runbook.md") as runbook:
        assert runbook.read().startswith(b"# Runbook")
    assert (tmp_path / "models/default").is_dir() and (tmp_path / "state/gateway").is_dir()
    eventually(lambda: reason(recommend(service)) is None)
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        recommend(service, token="")
    assert execute(service, "understudy", "block", "lamp").returncode == 0
    eventually(lambda: "lamp" not in ids(recommend(service, user_id="")))

    redis.kill()
    service.kill()
    answer = recommend(service.start(), user_id="")
    assert answer.source == "fallback_bestseller" and "lamp" not in ids(answer)
    redis.start()
    status = ("understudy", "status", "--seconds=0")
    eventually(lambda: "Nothing is failing." in execute(service, *status).stdout, within=120)


def documented_exec(words):
    """The container and the command of the `kubectl exec` line that has these words."""
    lines = "\n".join(documented("kubernetes.md", "sh").values()).splitlines()
    (line,) = {line for line in lines if line.startswith("kubectl exec") and words in line}
    target, command = line.split(" -- ")
    name = next(name for name in ("train", "model", "gateway") if name in target)
    return name, shlex.split(command.replace("SHOPPER", SHOPPER), comments=True)


def test_the_chart(exports, tmp_path, running):
    chart = Chart(settings='orders = ["/exports/orders"]', sources={"claim": "exports"})
    containers = chart.containers({"exports": files_in(exports)})
    host = Host(containers, tmp_path)
    gateway = running.enter_context(host.process("gateway", 50051))
    model = running.enter_context(host.process("model", 50052))
    for name in ("gateway", "model"):
        assert probe(host, containers[name], "startupProbe")
        assert probe(host, containers[name], "livenessProbe")
        assert not probe(host, containers[name], "readinessProbe")

    redis = running.enter_context(host.process("redis", 6379))
    redis_probe = containers["redis"].spec["readinessProbe"]["exec"]["command"]
    eventually(
        lambda: not execute(redis, *(host.local("redis", w) for w in redis_probe)).returncode
    )
    # With no list and no model, the gateway is ready once it has read the blocks.
    eventually(lambda: probe(host, containers["gateway"], "readinessProbe"))
    refresh = host.process("refresh")
    assert execute(refresh, *refresh.command).returncode == 0
    trainer = running.enter_context(host.process("train"))
    eventually(lambda: "is live" in trainer.log.read_text(), within=200)
    eventually(lambda: probe(host, containers["model"], "readinessProbe"))
    trainer.kill()
    trainer.start()  # It has trained today, so it adds no version to those below.
    check_service(gateway, model, redis)

    def run(words):
        name, command = documented_exec(words)
        done = execute(host.process(name), *(host.local(name, word) for word in command))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "reco_model_v2 " in run("model train") and "reco_model_v3 " in run("model train")
    for version in ("reco_model_v2", "reco_model_v1"):
        assert version in run("model rollback")
        eventually(lambda version=version: recommend(gateway).source == version)
    assert "reco_model_v1" in run("forget")


def test_the_chart_with_a_bucket_and_tls(exports, tmp_path, running, monkeypatch):
    s3 = running.enter_context(databases.seaweedfs(monkeypatch))  # Processes inherit its settings.
    s3.upload_file(exports / "orders/orders.csv", databases.BUCKET, "orders.csv")
    issued = Authority(tmp_path / "issued")
    secret = {"tls.crt": issued.cert, "tls.key": issued.key, "ca.crt": issued.ca}
    chart = Chart(
        settings=f'orders = ["s3://{databases.BUCKET}/orders.csv"]',
        models={"url": f"s3://{databases.BUCKET}/models"},
        tls={"gatewaySecret": "tls", "modelSecret": "tls", "requireClientCertificate": True},
    )
    containers = chart.containers(
        {"tls": {name: file.read_text() for name, file in secret.items()}}
    )
    host = Host(containers, tmp_path)
    running.enter_context(host.process("redis", 6379))
    running.enter_context(host.process("model", 50052))
    gateway = running.enter_context(host.process("gateway", 50051))
    for job in map(host.process, ("refresh", "train")):
        done = execute(job, *job.command)
        assert done.returncode == 0, done.stderr
    eventually(lambda: probe(host, containers["model"], "readinessProbe"))
    tls = {"ca": issued.ca, "cert": issued.cert, "key": issued.key}
    eventually(lambda: recommend(gateway, **tls).source == "reco_model_v1")
    with pytest.raises(grpc.RpcError):
        recommend(gateway, ca=issued.ca)


def test_composes_redis_demands_its_password(tmp_path, running):
    containers = compose(tmp_path)
    server = running.enter_context(Host(containers, tmp_path).process("redis", 6379))
    assert Redis(port=server.port, password=containers["redis"].env["REDISCLI_AUTH"]).ping()
    with pytest.raises(AuthenticationError):
        Redis(port=server.port, retry=None).ping()


def test_the_charts_redis_takes_any_password(tmp_path, running):
    containers = Chart().containers()
    containers["redis"].env["REDISCLI_AUTH"] = password = """a "b" \\c $d `e` 'f' #g"""
    server = running.enter_context(Host(containers, tmp_path).process("redis", 6379))
    assert Redis(port=server.port, password=password).ping()
    with pytest.raises(AuthenticationError):
        Redis(port=server.port, retry=None).ping()
