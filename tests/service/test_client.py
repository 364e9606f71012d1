import asyncio
import itertools
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest
import trustme

from tests.support.gateway import PATIENT, Gateway, publish
from tests.support.models import PERSONAL, GrpcModel
from tests.support.processes import RedisServer, eventually, free_port
from understudy.client import UNREACHABLE, AsyncClient, Client, Event, Refused, Widget

BESTSELLERS = ["B1", "B2", "B3"]


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    with RedisServer(folder) as redis, GrpcModel() as model:
        model.behaviour = model.answering(product_ids=PERSONAL, scores=range(40, 0, -1))
        publish(redis.client, BESTSELLERS)
        yield folder, redis.url, model.url, "--model-name", "scripted", *PATIENT


@pytest.fixture(scope="module")
def gateway(backend):
    with Gateway(*backend, "--token", "secret") as gateway:
        yield gateway


class Awaited:
    """An AsyncClient behind Client's calls, so that one set of tests holds both."""

    def __init__(self, runner, client):
        self._runner, self._client = runner, client

    def __getattr__(self, name):
        return lambda *args, **fields: self._runner.run(
            getattr(self._client, name)(*args, **fields)
        )


@pytest.fixture(params=["sync", "async"])
def connect(request):
    with asyncio.Runner() as runner, ExitStack() as stack:

        def connect(port, **options):
            target, options = f"127.0.0.1:{port}", {"timeout": 30, "token": "secret"} | options
            if request.param == "sync":
                return stack.enter_context(Client(target, **options))
            client = Awaited(runner, AsyncClient(target, **options))
            stack.callback(client.close)
            return client

        yield connect


def test_a_personal_answer_has_scores_and_no_reason(connect, gateway):
    answer = connect(gateway.port).recommend(user_id="u", count=2, locale="ko")
    assert (answer.source, answer.title) == ("scripted", "당신을 위한 추천")
    assert (answer.product_ids, answer.scores) == (("P0", "P1"), (40, 39))
    assert (answer.fallback_reason, answer.list_as_of) == (None, None)


def test_a_fallback_has_a_reason_and_a_date_and_no_scores(connect, gateway):
    answer = connect(gateway.port).recommend(exclude_product_ids=["B1"])
    assert (answer.source, answer.fallback_reason) == ("fallback_bestseller", "cold_start")
    assert (answer.product_ids, answer.scores) == (("B2", "B3"), ())
    assert answer.list_as_of.tzinfo


def test_a_page_has_no_product_twice(connect, gateway):
    widgets = [Widget(count=2), Widget(placement="related", product_ids=["P2"], count=2)]
    answers = connect(gateway.port).page(widgets, user_id="u")
    assert [answer.product_ids for answer in answers] == [("P0", "P1"), ("P3", "P4")]


def test_a_click_is_stored_and_counted_once(connect, gateway):
    client, before = connect(gateway.port), gateway.metric("understudy_clicked_widgets_total")
    click = Event(type="click", product_id="P0", request_id=client.recommend().request_id)
    assert client.record_events([click], user_id="u")
    assert client.record_events([click], user_id="u")
    assert gateway.metric("understudy_clicked_widgets_total") == before + 1


def test_an_update_says_when_it_is_not_stored(connect, gateway):
    sold_out = [{"product_id": "B1", "stock": 0}]
    assert not connect(free_port()).update_products(sold_out)
    with pytest.raises(Refused, match="FAILED_PRECONDITION: the store has no catalogue"):
        connect(gateway.port).update_products(sold_out)
    with pytest.raises(Refused, match="UNAUTHENTICATED"):
        connect(gateway.port, token="").update_products(sold_out)
    with pytest.raises(TypeError, match="not one string"):
        connect(gateway.port).update_products([{"product_id": "B1", "categories": "Mugs"}])


def test_an_absent_service_hides_the_widgets_and_logs_once(connect, caplog):
    client = connect(free_port())
    assert client.recommend(user_id="u").source == "presentation_fallback"
    assert client.page([Widget(), Widget()]) == [UNREACHABLE] * 2
    assert len([r for r in caplog.records if r.name == "understudy.client"]) == 1
    assert client.record_events([Event(type="view", product_id="A")], user_id="u") is False


def test_a_frozen_service_hides_the_widget_until_it_thaws(connect, gateway):
    client = connect(gateway.port)
    assert client.recommend().product_ids
    gateway.freeze()
    try:
        eventually(lambda: client.recommend(timeout=0.05) == UNREACHABLE)
    finally:
        gateway.thaw()
    eventually(lambda: client.recommend().product_ids)


@pytest.mark.parametrize(
    ("options", "fields", "words"),
    [
        ({}, {"count": 101}, "INVALID_ARGUMENT: count"),
        ({}, {"user_id": "u" * 5_000_000}, "larger than max"),
        ({"token": "wrong"}, {}, "UNAUTHENTICATED"),
        ({"token": ""}, {}, "UNAUTHENTICATED"),
        ({"tls": True}, {}, "UNAVAILABLE"),
    ],
    ids=["count", "oversized", "wrong token", "no token", "TLS to a plain port"],
)
def test_a_mistake_raises(connect, gateway, options, fields, words):
    with pytest.raises(Refused, match=words):
        connect(gateway.port, **options).recommend(**fields)


def test_what_could_not_be_sent_raises_at_once(connect):
    with pytest.raises(TypeError, match="list of ids"):
        connect(free_port()).recommend(product_ids="SKU-1")
    with pytest.raises(TypeError, match="user_id cannot be this int"):
        connect(free_port()).recommend(user_id=15221)
    with pytest.raises(TypeError, match=r"^product_ids"):
        connect(free_port()).page([Widget(product_ids=[22727])])
    with pytest.raises(ValueError, match="optout"):
        connect(free_port()).recommend(optout=True)
    with pytest.raises(ValueError, match="EVENT_TYPE_LIKE"):
        connect(free_port()).record_events([Event(type="like", product_id="A")])
    with pytest.raises(TypeError, match="widgets must be a list"):
        connect(free_port()).page(Widget(count=3))
    with pytest.raises(ValueError, match=r"^type"):
        connect(free_port()).record_events([{"product_id": "A"}])
    with pytest.raises(ValueError, match="host:port"):
        Client("http://127.0.0.1:8080")
    with pytest.raises(ValueError, match="token"):
        connect(free_port(), token="secret\n")


@pytest.fixture(scope="module")
def secured(backend):
    folder, ours, other = backend[0], trustme.CA(), trustme.CA()
    for name, authority in (("ours", ours), ("other", other)):
        authority.cert_pem.write_to_path(folder / f"{name}-ca.pem")
        identity = authority.issue_cert("127.0.0.1")
        identity.private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    (folder / "junk-ca.pem").write_text("not a certificate")
    tls = ["--tls-cert", folder / "ours.pem", "--tls-key", folder / "ours.pem"]
    with Gateway(*backend, *tls, "--tls-client-ca", folder / "ours-ca.pem") as gateway:
        yield gateway


def certificates(folder, ca, identity):
    pem = identity and folder / f"{identity}.pem"
    return {"ca": folder / f"{ca}-ca.pem", "cert": pem, "key": pem}


def test_mutual_tls(connect, backend, secured):
    assert connect(secured.port, **certificates(backend[0], "ours", "ours")).recommend().product_ids


@pytest.mark.parametrize(
    ("ca", "identity"), [("other", "ours"), ("junk", "ours"), ("ours", "other")]
)
def test_a_wrong_certificate_raises(connect, backend, secured, ca, identity):
    with pytest.raises(Refused):
        connect(secured.port, **certificates(backend[0], ca, identity)).recommend()


def test_a_certificate_for_another_name_raises(connect, backend, tmp_path):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("other.example").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = ("--tls-cert", pem, "--tls-key", pem)
    with Gateway(*backend, *tls) as gateway, pytest.raises(Refused) as refusal:
        connect(gateway.port, ca=ca).recommend(timeout=30)
    assert refusal.value.code is grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_rolling_restart_fails_nothing(backend, stop):
    done = threading.Event()

    def shop():
        calls = itertools.takewhile(lambda _: not done.wait(0.002), range(20_000))
        return Counter(client.recommend(user_id="u").source for _ in calls)

    def wait_for_traffic(replica):
        eventually(lambda: replica.metric("understudy_requests_total") > 20)

    with Gateway(*backend) as first, Gateway(*backend) as second, ThreadPoolExecutor() as pool:
        client = Client(f"ipv4:127.0.0.1:{first.port},127.0.0.1:{second.port}", timeout=30)
        shoppers = [pool.submit(shop) for _ in range(4)]
        try:
            for replica in (first, second):
                wait_for_traffic(first)
                wait_for_traffic(second)
                replica.process.terminate() if stop == "terminate" else replica.kill()
                eventually(lambda r=replica: not r.process or r.process.poll() is not None)
                replica.start()
            wait_for_traffic(second)
        finally:
            done.set()
        sources = sum((shopper.result() for shopper in shoppers), Counter())
        client.close()
    assert sources["scripted"] and not sources["presentation_fallback"], sources


def test_a_draining_gateway_gets_no_more_calls(backend, gateway):
    with Gateway(*backend, "--drain-seconds", 120, "--model-name", "draining") as draining:
        target = f"ipv4:127.0.0.1:{gateway.port},127.0.0.1:{draining.port}"
        with Client(target, timeout=30, token="secret") as client:

            def sources():
                return {client.recommend(user_id="u").source for _ in range(10)}

            eventually(lambda: sources() == {"scripted", "draining"})
            draining.process.terminate()
            eventually(lambda: sources() == {"scripted"})
        assert draining.recommend(user_id="u").source == "draining"


def test_the_client_imports_nothing_heavy():
    program = "import sys, understudy.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "sklearn", "duckdb", "redis", "aiohttp", "click"} & set(loaded)
