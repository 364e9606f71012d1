"""From settings to real sockets: names, replicas, tokens and what is logged."""

import ssl
import time
from functools import partial
from types import SimpleNamespace

import grpc
import pytest
import trustme

from tests.support.models import GrpcModel, HttpModel
from tests.support.processes import eventually
from understudy.commands.common.model_options import model_settings
from understudy.core.filters import NO_FILTERS
from understudy.model_client.connect import connect
from understudy.model_client.predictions import Prediction, Query
from understudy.model_client.protocols.discovery import Discovery
from understudy.model_client.redaction import without_shopper
from understudy.runtime.event_log import EventLog
from understudy.runtime.threads import Pool
from understudy_models.errors import UserError

EITHER = pytest.mark.parametrize("server", [HttpModel, GrpcModel])


class Log(EventLog):
    def __init__(self):
        super().__init__()
        self.events = []

    def emit(self, event, **fields):
        self.events.append({"event": event, **fields})


def query(user_id="ana@example.com", store="default"):
    return Query(user_id, [], "for_you", store, NO_FILTERS, 10, [])


def connected(*urls, **settings):
    settings, log = model_settings(model_url=urls, model_timeout_ms=20_000, **settings), Log()
    settings.check()
    model = connect(settings, lambda *_: None, Pool(1), False, log).by_role["current"]
    return lambda *queries: [type(r) is Prediction for r in model.ask(queries, 20)], log.events


@EITHER
def test_repeated_urls_share_the_calls_and_one_that_stops_costs_nothing(server):
    with server() as first:
        with server() as second:
            ask, events = connected(first.url, second.url)
            eventually(lambda: ask(query()) and first.calls and second.calls)
            second.behaviour = lambda call, _: call.connection.shutdown(2)  # For HTTP's open ones.
        assert all(ask(query()) == [True] for _ in range(20))
    assert [event["event"] for event in events] == ["replica_left_out"]


@EITHER
def test_localhost_is_whichever_loopback_address_listens(server):
    with server() as model:
        ask, _ = connected(model.url.replace("127.0.0.1", "localhost"))
        assert all(ask(query()) == [True] for _ in range(10))
    if server is HttpModel:
        assert model.headers[0]["host"].startswith("localhost:")


@EITHER
@pytest.mark.parametrize(("host", "trusted"), [("model.test", True), ("other.test", False)])
def test_a_certificate_must_name_the_url_s_host(server, host, trusted, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    issued = authority.issue_cert("model.test")
    if server is HttpModel:
        issued.configure_cert(tls := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
    else:
        identity = (issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes())
        tls = grpc.ssl_server_credentials([identity])
    monkeypatch.setattr(
        "understudy.model_client.connect.Discovery",
        partial(Discovery, resolve=lambda _: ["127.0.0.1"]),
    )
    with server(tls) as model:
        ask, _ = connected(model.url.replace("127.0.0.1", host), model_ca=ca)
        assert ask(query()) == [trusted]


@EITHER
def test_a_refused_query_fails_alone_and_is_logged_without_its_shopper(server):
    with server() as model:
        answer = model.behaviour

        def picky(call, queries):
            if "outlet" not in str(queries):
                return answer(call, queries)
            if server is GrpcModel:
                call.abort(grpc.StatusCode.INVALID_ARGUMENT, "no model for ana@example.com")
            return call.send(400, b'{"error": "no model for ana@example.com"}')

        model.behaviour = picky
        ask, events = connected(model.url)
        assert ask(query(), query(store="outlet"), query()) == [True, False, True]
    ((event, store, said),) = [(e["event"], e["store"], e["model_said"]) for e in events]
    assert (event, store, said) == ("query_refused", "outlet", "no model for [id]")


@pytest.mark.parametrize(
    ("user_id", "said", "logged"),
    [
        ("7", "user 7 is not in store 77", "user [id] is not in store 77"),
        ("김민준@shop", '"\\uae40\\ubbfc\\uc900@shop" or 김민준@shop', '"[id]" or [id]'),
        ("a+b@shop.com", "GET /u/a%2Bb%40shop.com", "GET /u/[id]"),
        ("0123456789abcdef", "input='012345...BCDEF'", "input='[id]...[id]'"),
        ("", "two\nlines", "two lines"),
    ],
)
def test_a_shopper_is_masked_however_the_model_quotes_them(user_id, said, logged):
    assert without_shopper(said, query(user_id)) == logged


def test_an_invalid_prediction_is_logged_with_its_cause():
    with HttpModel() as model:
        model.behaviour = model.answering(product_ids=["A", "B"], scores=[1])
        ask, events = connected(model.url)
        assert ask(query()) == [False]
    assert events[0]["detail"] == "1 scores for 2 products"


@EITHER
def test_a_token_file_is_read_again_and_its_last_good_token_kept(server, tmp_path):
    def sent():
        ask(query())
        return model.headers[-1]["authorization"]

    (file := tmp_path / "token").write_text("first\n")
    with server() as model:
        ask, events = connected(model.url, model_token_file=file)
        assert sent() == "Bearer first"
        file.write_text("second")
        eventually(lambda: sent() == "Bearer second")
        events.clear()
        file.unlink()
        eventually(lambda: any(event["event"] == "problem_started" for event in events))
        assert sent() == "Bearer second"


def test_an_idle_stock_grpc_server_does_not_hang_up():
    with GrpcModel() as model:
        answer, peers = model.behaviour, set()
        model.behaviour = lambda call, queries: (peers.add(call.peer()), answer(call, queries))[1]
        ask, _ = connected(model.url)
        ask(query())
        time.sleep(9)  # Pings every 2 s would have drawn its third strike.
        ask(query())
    assert len(peers) == 1


def test_replicas_follow_their_name_and_outlast_its_failure():
    dns, in_use, closed = {}, [], []

    def replica(address):
        transport = SimpleNamespace(close=lambda: closed.append(address.ip))
        return SimpleNamespace(name=str(address), in_flight=[], transport=transport)

    discovery = Discovery(["http://model/"], replica, in_use.append, dns.get)

    def after(*ips):
        dns["model"] = list(ips)
        discovery.poll()
        return [replica.name for replica in in_use[-1]]

    assert after() == ["model:80"]
    assert after("127.0.0.2", "::1") == after() == ["127.0.0.2:80", "[::1]:80"]
    leaving, staying = in_use[-1]
    leaving.in_flight.append("a call")
    assert after("::1", "127.0.0.3") == after() == ["[::1]:80", "127.0.0.3:80"]
    assert in_use[-1][0] is staying
    assert closed == ["model"]
    leaving.in_flight.clear()
    after()
    assert closed == ["model", "127.0.0.2"]


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"model_url": ("http://127.0.0.1:1", "nonsense")}, "--model-url must be"),
        ({"model_protocol": "mlflow"}, "needs http://"),
        ({"model_token": "a", "model_token_file": "b"}, "not both"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, error):
    with pytest.raises(UserError, match=error):
        model_settings(**{"model_url": ("grpc://127.0.0.1:1",)} | settings).check()
