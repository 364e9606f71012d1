import json
import time
from email.utils import formatdate
from types import SimpleNamespace

import grpc
import pytest
import trustme
from msgspec.structs import replace

from tests.support import models
from tests.support.processes import free_port
from understudy.channels import Credentials
from understudy.core.filters import NO_FILTERS
from understudy.core.session import Session
from understudy.model_client.predictions import (
    MAX_REPLY_BYTES,
    Blame,
    Garbled,
    ModelFailure,
    Prediction,
    Query,
    Throttled,
    TooSlow,
)
from understudy.model_client.protocols import grpc_model, http_model
from understudy.model_client.protocols.discovery import ReplicaAddress
from understudy.model_client.protocols.grpc_model import GrpcModel
from understudy.model_client.protocols.http_model import HttpModel
from understudy.v1.model_pb2 import PredictResponse

QUERY = Query("u1", ["A"], "for_you", "default", NO_FILTERS, 20, ["X", "Y"])


def connected(server, transport):
    with server() as model:
        model.transport = transport(ReplicaAddress(model.url, "127.0.0.1"), "", Credentials())
        yield model


@pytest.fixture
def http():
    yield from connected(models.HttpModel, HttpModel)


@pytest.fixture
def rpc():
    yield from connected(models.GrpcModel, GrpcModel)


@pytest.fixture(params=["http", "rpc"])
def either(request):
    return request.getfixturevalue(request.param)


def reply(model, behaviour, timeout=30):
    model.behaviour = behaviour
    try:
        (found,) = model.transport.predict([QUERY], timeout)
    except ModelFailure as failure:
        found = failure
    return type(found) if isinstance(found, ModelFailure) else found


@pytest.mark.parametrize(
    ("prediction", "expected"),
    [
        ({"product_ids": ["A"], "scores": [0.9]}, Prediction("model", ["A"], [0.9])),
        ({"product_ids": [], "scores": []}, Prediction("model", [], [])),
        (
            {"product_ids": ["A"], "scores": [1], "cold_start": True},
            Prediction("model", ["A"], [1], cold_start=True),
        ),
        ({"product_ids": ["A"], "scores": [float("nan")]}, Garbled),
        ({"product_ids": ["A"], "scores": [float("inf")]}, Garbled),
        ({"product_ids": ["A", "B"], "scores": [1]}, Garbled),
        ({"product_ids": [""]}, Garbled),
        ({"product_ids": ["가" * 86]}, Garbled),
        ({"product_ids": ["A"] * 10_001}, Garbled),
        ({"product_ids": ["A" * MAX_REPLY_BYTES]}, Garbled),
    ],
)
def test_both_transports_read_a_prediction_alike(either, prediction, expected):
    assert reply(either, either.answering(**prediction)) == expected


def test_a_hang_ends_at_the_timeout(either):
    assert reply(either, either.hang, timeout=0.1) is TooSlow


def test_a_refused_connection_may_be_retried(either):
    nobody = f"{either.url.partition(':')[0]}://127.0.0.1:{free_port()}"
    transport = type(either.transport)(ReplicaAddress(nobody, "127.0.0.1"), "", Credentials())
    with pytest.raises(ModelFailure) as raised:
        transport.predict([QUERY], 30)
    assert (type(raised.value), raised.value.blame) == (ModelFailure, Blame.CONNECTION)


def test_http_instances_have_the_documented_form(http):
    reply(http, http.behaviour)
    fields = {"user_id": "u1", "product_ids": ["A"], "placement": "for_you", "store": "default"}
    assert http.calls == [[fields | {"category": "", "count": 23}]]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"\xff\xfe\xfd",
        b"[" * 100_000,
        b'{"predictions": null}',
        b'{"predictions": [{}]}',
        b'{"predictions": [["A"]]}',
        b'{"predictions": [{"product_ids": [7.5]}]}',
        b'{"predictions": [{"product_ids": ["\\ud800"]}]}',
        b'{"predictions": [{"product_ids": ["A"], "scores": [1' + b"0" * 400 + b"]}]}",
    ],
    ids=range(10),
)
def test_a_malformed_body_is_invalid_output(http, body):
    assert reply(http, http.sending(200, body)) is Garbled


@pytest.mark.parametrize("status", [302, 404, 500])
def test_other_statuses_are_model_errors(http, status):
    assert reply(http, http.sending(status)) is ModelFailure


def test_a_reset_connection_is_a_model_error(http):
    assert reply(http, lambda handler, _: handler.connection.shutdown(2)) is ModelFailure


def test_a_body_that_trickles_in_ends_at_the_timeout(http):
    def trickle(handler, _):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n")
        while not http.released.wait(0.01):
            handler.wfile.write(b" ")

    assert reply(http, trickle, timeout=0.2) is TooSlow


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (grpc.StatusCode.RESOURCE_EXHAUSTED, Throttled),
        (grpc.StatusCode.INTERNAL, ModelFailure),
    ],
)
def test_grpc_statuses(rpc, code, expected):
    assert reply(rpc, rpc.failing(code)) is expected


def test_a_call_turned_away_by_a_stopping_server_may_be_retried(rpc):
    rpc.behaviour = rpc.failing(grpc.StatusCode.CANCELLED)
    with pytest.raises(ModelFailure) as raised:
        rpc.transport.predict([QUERY], 30)
    assert raised.value.blame is Blame.CONNECTION


def test_only_grpc_can_vouch_for_purchases(either):
    found = reply(either, either.answering(product_ids=["A"], purchases_only=True))
    assert found.purchases_only == either.url.startswith("grpc")


def test_bytes_that_are_no_response_are_invalid_output(rpc):
    assert reply(rpc, lambda *_: b"\xff\xff") is Garbled


@pytest.mark.parametrize("source", ["fallback_bestseller", "presentation_fallback"])
def test_a_model_cannot_claim_a_fallback_source(rpc, source):
    assert reply(rpc, rpc.answering(product_ids=["A"], source=source)) is Garbled


def test_a_grpc_model_is_sent_the_session_only_while_it_asks_for_it(rpc):
    def sessions_sent(wanted):
        response = PredictResponse(predictions=[{}], wants_session=wanted)
        rpc.behaviour = lambda *_: response.SerializeToString()
        rpc.calls.clear()
        rpc.transport.predict([replace(QUERY, session=Session(["V"], ["C"], ["B"]))], 30)
        return [
            [*query.viewed_product_ids, *query.cart_product_ids, *query.purchased_product_ids]
            for (query,) in rpc.calls
        ]

    assert sessions_sent(wanted=False) == [[]]
    assert sessions_sent(wanted=True) == [[], ["V", "C", "B"]]
    assert sessions_sent(wanted=True) == [["V", "C", "B"]]
    sessions_sent(wanted=False)
    assert sessions_sent(wanted=False) == [[]]


def failure_of(transport, query=QUERY):
    with pytest.raises(ModelFailure) as raised:
        transport.predict([query], 30)
    return raised.value


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, "2", 2),
        (503, "0.5", 0.5),
        (429, "86400", 60),
        (429, "Fri, 31 Dec 2100 23:59:59 GMT", 60),
        *((429, header, 0) for header in ("0", "-1", "nan", "soon", formatdate(0, usegmt=True))),
        (400, "2", 0),
    ],
)
def test_retry_after_is_read(http, status, header, seconds):
    http.behaviour = http.sending(status, headers=[("retry-after", header)])
    assert failure_of(http.transport).retry_after == seconds


def test_retry_after_may_be_a_date(http):
    http.behaviour = http.sending(503, headers=[("Retry-After", formatdate(time.time() + 50))])
    assert 20 < failure_of(http.transport).retry_after <= 50


def test_metadata_is_read_first_and_again_a_second_after_a_refusal(http, monkeypatch):
    state = SimpleNamespace(shape=[-1, 1], reads=[], skipped=0)

    def metadata(handler):
        state.reads.append((handler.path, handler.headers["authorization"]))
        inputs = [{"name": "user_id", "datatype": "BYTES", "shape": state.shape}]
        handler.send(200, json.dumps({"inputs": inputs}).encode())

    def infer(handler):
        (sent,) = json.loads(handler.rfile.read(int(handler.headers["content-length"])))["inputs"]
        outputs = {"outputs": [{"name": "product_ids", "shape": [1, 1], "data": ["A"]}]}
        fits = len(sent["shape"]) == len(state.shape)
        handler.send(200 if fits else 400, json.dumps(outputs).encode())

    def is_answered():
        try:
            return bool(transport.predict([QUERY], 30, (("authorization", "Bearer t"),)))
        except ModelFailure:
            return False

    handler = http._server.RequestHandlerClass
    handler.do_GET, handler.do_POST = metadata, infer
    monkeypatch.setattr(http_model, "time", SimpleNamespace(monotonic=lambda: state.skipped))
    url = http.url.replace("/predict", "/v2/models/shop/versions/1/infer?key=k")
    transport = HttpModel(ReplicaAddress(url, "127.0.0.1"), "", Credentials(), "open-inference")

    assert is_answered() and is_answered()
    state.shape = [-1]
    assert not is_answered() and not is_answered()
    state.skipped = 2
    assert is_answered() and is_answered()
    assert state.reads == [("/v2/models/shop/versions/1?key=k", "Bearer t")] * 2


# These fail if gRPC changes the text of its own errors, as do the tests above of a refused
# connection and of a reply that is too large.


def test_a_request_that_grpc_finds_too_large_is_blamed_on_the_batch(rpc):
    failure = failure_of(rpc.transport, replace(QUERY, product_ids=["A" * 2**23]))
    assert (str(failure), failure.blame) == ("the request is too large", Blame.QUERIES)


@pytest.mark.parametrize("mistake", ["authority", "name"])
def test_a_certificate_that_grpc_does_not_trust_is_named(tmp_path, mistake):
    authority = trustme.CA()
    trusted = trustme.CA() if mistake == "authority" else authority
    trusted.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    issued = authority.issue_cert("other.test" if mistake == "name" else "127.0.0.1")
    identity = (issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes())
    with models.GrpcModel(grpc.ssl_server_credentials([identity])) as model:
        transport = GrpcModel(ReplicaAddress(model.url, "127.0.0.1"), "", Credentials(ca=ca))
        assert str(failure_of(transport)) == "cannot connect: its certificate is not trusted"


def test_a_model_that_says_it_is_unavailable_was_reached(rpc):
    rpc.behaviour = rpc.failing(grpc.StatusCode.UNAVAILABLE)
    assert failure_of(rpc.transport).blame is Blame.REPLICA


def test_a_name_that_has_not_resolved_is_known_without_grpc_s_text():
    address = ReplicaAddress("grpc://model.test:1", "model.test")
    failure = grpc_model._failure(grpc.StatusCode.UNAVAILABLE, "", address.is_resolved)
    assert str(failure) == "cannot connect: its name does not resolve"
