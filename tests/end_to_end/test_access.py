"""Who gets in, how the gateway proves itself, and what stays secret."""

import re
import ssl
import stat
from dataclasses import fields
from functools import partial
from http.client import HTTPException
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from click.testing import CliRunner
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.support.certificates import Authority
from tests.support.gateway import PATIENT, Gateway, ModelServer, ids, publish, reason
from tests.support.http import post
from tests.support.jobs import Commands
from tests.support.models import PERSONAL, HttpModel
from tests.support.processes import RedisServer, eventually, free_port, understudy
from tests.support.shop import SHOPPER, trained, write_orders
from tests.support.topologies import Cluster, SentinelGroup
from understudy import cli
from understudy.channels import Credentials, open_channel
from understudy.client import Client
from understudy.runtime.listener import Listener
from understudy.state.records import records
from understudy.state.records.kinds import Block
from understudy.state.redis.connection import connected
from understudy.state.replica.follower import Follower
from understudy.v1 import model_pb2, model_pb2_grpc, recommendation_pb2_grpc
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.errors import UserError

SECRET = "hunter2"  # Part of every secret here, so that one search finds any of them.
OLD, NEW = f"{SECRET}-old", f"{SECRET}-new"
_DOCUMENT = (Path(__file__).parents[2] / "docs/operations.md").read_text()
USERS = dict(re.findall(r"ACL SETUSER (\w+) on >PASSWORD (.+)", _DOCUMENT))
PURCHASE = pb.RecordEventsRequest(
    user_id=SHOPPER, events=[{"type": pb.EVENT_TYPE_PURCHASE, "product_id": "A"}]
)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("strangers"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return trained(tmp_path_factory)


def flags(prefix, **values):
    return [word for name, value in values.items() for word in (f"--{prefix}-{name}", value)]


def identity(prefix, authority):
    return flags(prefix, cert=authority.cert, key=authority.key)


@pytest.fixture(scope="module")
def locked(tmp_path_factory, ours, models):
    """A gateway and its model server, each behind mutual TLS and two tokens."""
    folder = tmp_path_factory.mktemp("locked")
    tls = [*identity("tls", ours), "--tls-client-ca", ours.ca]
    health = {"model": free_port(), "gateway": free_port()}
    model = ModelServer(
        folder, models, *tls, "--token", OLD, "--token", NEW, "--health-port", health["model"]
    )
    with RedisServer(folder) as redis, model:
        publish(redis.client, ["A", "B"])
        options = [*PATIENT, *tls, "--health-port", health["gateway"], *identity("model", ours)]
        options += flags("model", ca=ours.ca, token=NEW)
        url, env = f"grpcs://127.0.0.1:{model.port}", {"UNDERSTUDY_TOKEN": f"{OLD} {NEW}"}
        with Gateway(folder, redis.url, url, *options, env=env) as gateway:
            yield SimpleNamespace(gateway=gateway, model=model, redis=redis, health=health)
    assert SECRET not in gateway.log.read_text() + model.log.read_text()


def member(authority, token=""):
    return Credentials(token, True, authority.ca, authority.cert, authority.key)


def recommend(channel, **options):
    stub = recommendation_pb2_grpc.RecommendationServiceStub(channel)
    return stub.Recommend(pb.RecommendRequest(user_id=SHOPPER), **options)


def batch(channel, **options):
    stub = recommendation_pb2_grpc.RecommendationServiceStub(channel)
    return stub.BatchRecommend(pb.BatchRecommendRequest(widgets=[{}]), **options)


def record(channel, **options):
    stub = recommendation_pb2_grpc.RecommendationServiceStub(channel)
    return stub.RecordEvents(PURCHASE, **options)


def predict(channel, **options):
    return model_pb2_grpc.ModelServiceStub(channel).Predict(model_pb2.PredictRequest(), **options)


def reflect(channel, **options):
    requests = iter([reflection_pb2.ServerReflectionRequest(list_services="")])
    stub = reflection_pb2_grpc.ServerReflectionStub(channel)
    return list(stub.ServerReflectionInfo(requests, **options))


def check_health(channel, **options):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), **options)
    assert reply.status == reply.SERVING


def outcome(call, port, credentials, metadata=()):
    with open_channel(grpc, f"127.0.0.1:{port}", credentials) as channel:
        try:
            call(channel, timeout=30, metadata=credentials.metadata + metadata)
        except grpc.RpcError as error:
            assert SECRET not in error.details()
            return error.code()
    return StatusCode.OK


MAIN_CALLS = [("gateway", recommend), ("model", predict)]
OTHER_CALLS = [("gateway", batch), ("gateway", record), ("gateway", reflect), ("model", reflect)]


@pytest.mark.parametrize(("server", "call"), MAIN_CALLS + OTHER_CALLS)
def test_every_call_needs_one_of_the_two_tokens(locked, ours, server, call):
    port = getattr(locked, server).port

    for token in (OLD, NEW):
        assert outcome(call, port, member(ours, token)) is StatusCode.OK
    for token in ("", SECRET, f"{NEW}x", NEW.upper()):
        assert outcome(call, port, member(ours, token)) is StatusCode.UNAUTHENTICATED


@pytest.mark.parametrize(
    ("header", "accepted"),
    [(f"bearer {NEW}", True), (NEW, False), (f"Basic {NEW}", False), ("Bearer ", False)],
)
def test_the_token_comes_under_the_bearer_scheme(locked, ours, header, accepted):
    code = outcome(recommend, locked.gateway.port, member(ours), (("authorization", header),))

    assert code is (StatusCode.OK if accepted else StatusCode.UNAUTHENTICATED)


@pytest.mark.parametrize(("server", "call"), MAIN_CALLS)
def test_a_token_is_no_use_without_the_right_certificates(locked, ours, strangers, server, call):
    for credentials in (
        Credentials(NEW),
        Credentials(NEW, ca=ours.ca),
        Credentials(NEW, ca=ours.ca, cert=strangers.cert, key=strangers.key),
        Credentials(NEW, ca=strangers.ca, cert=ours.cert, key=ours.key),
    ):
        assert outcome(call, getattr(locked, server).port, credentials) is StatusCode.UNAVAILABLE


@pytest.mark.parametrize(("server", "call"), MAIN_CALLS)
def test_health_needs_no_token_and_its_own_port_serves_nothing_else(locked, ours, server, call):
    health_port = locked.health[server]

    assert outcome(check_health, getattr(locked, server).port, member(ours)) is StatusCode.OK
    assert outcome(check_health, health_port, Credentials()) is StatusCode.OK
    assert outcome(call, health_port, Credentials(NEW)) is StatusCode.UNIMPLEMENTED
    assert outcome(reflect, health_port, Credentials(NEW)) is StatusCode.UNIMPLEMENTED


@pytest.mark.parametrize(("server", "call"), MAIN_CALLS)
def test_tls_alone_asks_for_no_client_certificate(tmp_path, locked, ours, models, server, call):
    tls = identity("tls", ours)
    servers = {
        "gateway": Gateway(tmp_path, locked.redis.url, locked.model.url, *tls),
        "model": ModelServer(tmp_path, models, *tls),
    }
    with servers[server] as started:
        assert outcome(call, started.port, Credentials(ca=ours.ca)) is StatusCode.OK
        assert outcome(call, started.port, Credentials()) is StatusCode.UNAVAILABLE


def https(trusting, showing=None):
    context = ssl.create_default_context(cafile=trusting.ca)
    if showing:
        context.load_cert_chain(showing.cert, showing.key)
    return context


def test_http_takes_the_same_tokens_and_refusals_are_counted(locked, ours):
    def ask(authorization):
        headers = {"Authorization": authorization, "Host": "recs.shop.example"}
        return post(locked.gateway.http_port, {}, headers=headers, tls=https(ours, ours))

    before = locked.gateway.metric("understudy_tokens_refused_total")
    assert [ask(f"Bearer {token}").status for token in (OLD, NEW)] == [200, 200]
    for refused in map(ask, ("", NEW, f"Bearer {SECRET}", "Bearer \xe9")):
        assert (refused.status, refused.json["code"]) == (401, "unauthenticated")
    outcome(recommend, locked.gateway.port, member(ours))

    assert locked.gateway.metric("understudy_tokens_refused_total") == before + 5


def test_http_asks_for_the_same_certificates_and_its_probes_for_no_token(locked, ours, strangers):
    def probe(tls):
        return post(locked.gateway.http_port, None, "/livez", method="GET", tls=tls)

    assert probe(https(ours, ours)).status == 200
    for tls in (None, https(ours), https(ours, strangers)):
        with pytest.raises((OSError, HTTPException)):
            probe(tls)
    assert not locked.gateway.events("internal_error")


def test_the_gateway_authenticates_to_the_model_server(locked, ours):
    credentials = member(ours, OLD)
    with open_channel(grpc, f"127.0.0.1:{locked.gateway.port}", credentials) as channel:
        answer = recommend(channel, timeout=30, metadata=credentials.metadata)

    assert (reason(answer), len(answer.items)) == (None, 10)


def test_a_refused_token_is_a_fallback_whose_cause_is_logged(tmp_path, locked, ours):
    options = [*PATIENT, *identity("model", ours), *flags("model", ca=ours.ca, token=SECRET)]
    url = f"grpcs://127.0.0.1:{locked.model.port}"
    with Gateway(tmp_path, locked.redis.url, url, *options) as gateway:
        assert reason(gateway.recommend(user_id=SHOPPER)) == "model_error"
        failures = eventually(lambda: gateway.events("model_call_failed"))

    assert "UNAUTHENTICATED" in failures[0]["detail"]
    assert SECRET not in gateway.log.read_text()


def test_the_gateway_authenticates_to_an_https_model(tmp_path, locked, ours):
    options = [*PATIENT, *identity("model", ours), *flags("model", ca=ours.ca, token=NEW)]
    with (
        HttpModel(ours.demanding_context()) as model,
        Gateway(tmp_path, locked.redis.url, model.url, *options) as gateway,
    ):
        assert ids(gateway.recommend(user_id=SHOPPER)) == PERSONAL[:10]

    assert model.headers[0]["authorization"] == f"Bearer {NEW}"


@pytest.mark.parametrize("scheme", ["grpcs", "https"])
def test_a_model_that_is_not_trusted_is_told_nothing(tmp_path, locked, ours, strangers, scheme):
    options = [*PATIENT, *identity("model", ours), *flags("model", ca=strangers.ca, token=NEW)]
    with HttpModel(ours.demanding_context()) as model:
        urls = {
            "https": f"{model.url}?key={SECRET}",
            "grpcs": f"grpcs://127.0.0.1:{locked.model.port}",
        }
        with Gateway(tmp_path, locked.redis.url, urls[scheme], *options) as gateway:
            assert reason(gateway.recommend(user_id=SHOPPER)) == "model_error"
            failures = eventually(lambda: gateway.events("model_call_failed"))

    assert model.calls == []
    assert "certificate" in failures[0]["detail"].lower()
    assert SECRET not in gateway.log.read_text()


def listener(**given):
    return Listener(**{field.name: None for field in fields(Listener)} | {"tokens": ()} | given)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.1"])
def test_beyond_loopback_needs_authentication_and_tls_alone_is_none(host, ours):
    tls = {"tls_cert": ours.cert, "tls_key": ours.key}
    for unauthenticated in ({}, tls):
        with pytest.raises(UserError, match="--token or --tls-client-ca, or --mesh-auth"):
            listener(host=host, **unauthenticated).check()
    for permitted in ({"tokens": (NEW,)}, {"mesh_auth": True}, tls | {"tls_client_ca": ours.ca}):
        listener(host=host, **permitted).check()


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "localhost", "::1"])
def test_loopback_needs_no_authentication(host):
    listener(host=host).check()


def server_commands(folder):
    nobody = f"127.0.0.1:{free_port()}"
    ports = ["--port", 0, "--metrics-port", 0, "--redis-url", f"redis://{nobody}"]
    return {
        "gateway": ["serve", *ports, "--state-dir", folder, "--model-url", f"grpc://{nobody}"],
        "model": ["model", "serve", folder, *ports],
    }


@pytest.mark.parametrize("server", ["gateway", "model"])
def test_a_server_refuses_to_start_open_to_the_network(tmp_path, server):
    # No machine has this address, so nothing would listen even if the refusal were missing.
    command = [*server_commands(tmp_path)[server], "--host", "192.0.2.1"]

    done = understudy(*command, check=False, env={"UNDERSTUDY_TOKEN": ""})

    assert done.returncode == 1
    assert "reachable from other machines" in done.stderr


def test_tls_files_that_do_not_fit_are_named(ours, strangers):
    for files, named in (
        ({"tls_cert": ours.cert}, "go together"),
        ({"tls_cert": ours.cert, "tls_key": strangers.key}, "--tls-key"),
        ({"tls_client_ca": ours.ca}, "needs --tls-cert"),
        ({"tls_cert": ours.cert, "tls_key": ours.key, "tls_client_ca": ours.key}, "client-ca"),
    ):
        with pytest.raises(UserError, match=named):
            listener(host="127.0.0.1", **files).check()


@pytest.mark.parametrize(
    "mistake",
    [
        ["--token", f"{SECRET}\n"],
        ["--token", OLD, NEW],
        ["--model-token", f"{SECRET} two"],
        ["--model-url", f"grpc://me:{SECRET}@127.0.0.1:0"],
        ["--redis-url", f"redis://:{SECRET}@127.0.0.1:port"],
        ["--otlp-endpoint", f"ftp://me:{SECRET}@127.0.0.1"],
        [f"--tokn={SECRET}"],
    ],
)
def test_a_mistake_in_a_secret_setting_is_not_quoted(tmp_path, mistake):
    done = understudy(*server_commands(tmp_path)["gateway"], *mistake, check=False)

    assert done.returncode != 0
    assert done.stderr.startswith("Error: ")
    assert SECRET not in done.stdout + done.stderr


def every_command(group=cli.understudy, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from every_command(command, (*path, name))
        else:
            yield [*path, name]


@pytest.mark.parametrize("command", list(every_command()), ids=" ".join)
def test_help_shows_no_secret_from_the_file_or_the_environment(tmp_path, command):
    names = ["redis_url", "user_key", "otlp_endpoint"]
    names += [f"{model}_{what}" for model in ("model", "candidate") for what in ("url", "token")]
    config = tmp_path / "settings.toml"
    config.write_text(f'token = ["{SECRET}"]\n' + "".join(f'{n} = "{SECRET}"\n' for n in names))
    env = {f"UNDERSTUDY_{name.upper()}": SECRET for name in ["token", *names]}

    shown = CliRunner().invoke(
        cli.understudy, [*command, "--config", str(config), "--help"], env=env
    )

    assert shown.output.startswith("Usage: ")
    assert SECRET not in shown.output


@pytest.fixture
def guarded_redis(tmp_path, ours):
    """Mutual TLS, and a user for each set of rights. `url_for` takes the user's name."""
    port = free_port()
    tls = flags("tls", port=port, **{"cert-file": ours.cert, "key-file": ours.key})
    files = ours.redis_query
    with RedisServer(tmp_path, *tls, "--tls-ca-cert-file", ours.ca) as redis:
        for user, rights in USERS.items():
            redis.client.execute_command(f"ACL SETUSER {user} on >{SECRET}/@ {rights}")
        redis.url_for = lambda user: f"rediss://{user}:{SECRET}%2F%40@127.0.0.1:{port}/0?{files}"
        yield redis


def test_a_gateway_that_may_only_read_follows_redis_and_refuses_events(tmp_path, guarded_redis):
    with (
        HttpModel() as model,
        Gateway(tmp_path, guarded_redis.url_for("reader"), model.url) as gateway,
        connected(guarded_redis.url_for("writer")) as writer,
    ):
        publish(writer, ["A", "B"])
        records.add(writer, Block(store="default", product_id="A"), action="block")

        gateway.until(lambda answer: ids(answer) == ["B"])
        assert outcome(record, gateway.port, Credentials()) is StatusCode.UNAVAILABLE
        assert gateway.metric("understudy_redis_up") == 1
        assert gateway.events("problem_started") == gateway.events("internal_error") == []


def test_a_gateway_that_may_write_records_events(tmp_path, guarded_redis):
    with (
        HttpModel() as model,
        Gateway(tmp_path, guarded_redis.url_for("writer"), model.url) as gateway,
    ):
        assert eventually(lambda: outcome(record, gateway.port, Credentials()) is StatusCode.OK)


def test_the_documented_rights_decide_who_updates_products(tmp_path, guarded_redis):
    (catalog := tmp_path / "catalog.csv").write_text("sku,category\nA,x\nB,x\n")
    Commands(guarded_redis).update(catalog, "--full")
    products = [{"product_id": "A", "price": 2, "stock": 0}]
    for user, is_stored in (("reader", False), ("writer", True)):
        with (
            Gateway(
                tmp_path, guarded_redis.url_for(user), f"grpc://127.0.0.1:{free_port()}"
            ) as one,
            Client(f"127.0.0.1:{one.port}") as client,
        ):
            assert client.update_products(products, timeout=30) is is_stored


def test_a_redis_that_is_not_trusted_or_refuses_is_reported_without_the_password(
    tmp_path, guarded_redis, ours, strangers
):
    def redis_problem(gateway):
        return next((e for e in gateway.events("problem_started") if e["problem"] == "redis"), None)

    untrusted = guarded_redis.url_for("reader").replace(str(ours.ca), str(strangers.ca))
    for url, cause in ((untrusted, "certificate"), (guarded_redis.url_for("nobody"), "password")):
        with HttpModel() as model, Gateway(tmp_path, url, model.url) as gateway:
            problem = eventually(partial(redis_problem, gateway))
        refusal = understudy("switch", "off", "--redis-url", url, check=False).stderr

        assert cause in problem["detail"]
        assert cause in refusal
        assert SECRET not in gateway.log.read_text() + refusal


@pytest.mark.parametrize("topology", [SentinelGroup, Cluster])
def test_tls_and_the_same_rights_serve_under_sentinel_and_cluster(tmp_path, ours, topology):
    with topology(tmp_path, tls=ours) as deployment:
        urls = {}
        for user, rights in USERS.items():
            urls[user] = deployment.url.replace("://", f"://{user}:{SECRET}@")
            for node in deployment.nodes:
                node.client.execute_command(f"ACL SETUSER {user} on >{SECRET} {rights}")
        with connected(urls["writer"]) as writer, connected(urls["reader"]) as reader:
            publish(writer, ["A"])
            records.add(writer, Block(store="default", product_id="A"), action="block")
            follower = Follower(lambda: reader, None)
            follower.poll()

    shop = follower.snapshot.shop("default")
    assert (shop.lists.bestsellers, shop.blocked) == ({"": ["A"]}, {"A"})


def test_the_writers_rights_are_enough_for_the_operators_commands(tmp_path, guarded_redis):
    refresh = ["bestsellers", "refresh", str(write_orders(tmp_path / "orders.csv"))]
    env = {"UNDERSTUDY_REDIS_URL": guarded_redis.url_for("writer")}
    for command in (
        *(refresh, refresh, ["bestsellers", "rollback"], ["block", "lamp"], ["switch", "off"]),
        *(["forget", SHOPPER], ["rollout", "shadow"]),
    ):
        done = CliRunner().invoke(cli.understudy, command, env=env, catch_exceptions=False)

        assert done.exit_code == 0
        assert SECRET not in done.output


def test_state_and_model_files_are_private_to_their_owner(locked, models):
    for root in (locked.gateway.state_dir, models):
        paths = [root, *root.rglob("*")]
        assert any(path.is_file() for path in paths)
        assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
