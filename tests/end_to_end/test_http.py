"""The HTTP port: Connect's rules, and the same service as gRPC's."""

import gzip
import json
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from google.protobuf.json_format import MessageToDict

from tests.support.gateway import PATIENT, Gateway, publish
from tests.support.http import SERVICE, connect, post
from tests.support.models import PERSONAL, GrpcModel
from tests.support.processes import RedisServer, eventually, listening
from understudy.v1 import recommendation_pb2 as pb

GZIP = {"Content-Encoding": "gzip"}
PROTO = {"Content-Type": "application/proto"}
LATIN_1 = {"Content-Type": "application/json; charset=iso-8859-1"}
TOO_LARGE = b" " * (4 * 2**20 + 1)


@pytest.fixture(scope="module")
def model():
    with GrpcModel() as model:
        model.behaviour = model.answering(product_ids=PERSONAL, scores=[0.0, *[0.5] * 39])
        yield model


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("http")
    with RedisServer(folder) as redis:
        publish(redis.client, ["A", "B"])
        with Gateway(folder, redis.url, model.url, *PATIENT) as gateway:
            gateway.until(lambda answer: answer.items)
            yield gateway
            assert not gateway.events("internal_error")


def without_ids(answer):
    for widget in answer.get("widgets", [answer]):
        assert widget.pop("requestId")
    return answer


@pytest.mark.parametrize(
    "sent",
    [
        pb.RecommendRequest(user_id="u", count=3),
        pb.RecommendRequest(user_id="u", opt_out=True, locale="ko"),
        pb.RecommendRequest(store="unknown"),
        pb.BatchRecommendRequest(user_id="u", widgets=[{"count": 2}, {"placement": "bestsellers"}]),
    ],
)
def test_json_in_both_spellings_and_binary_give_grpcs_answer(gateway, sent):
    call = type(sent).__name__.removesuffix("Request")
    over_grpc = getattr(gateway.stub, call)(sent, timeout=30)
    expected = without_ids(MessageToDict(over_grpc))

    for as_in_proto in (False, True):
        body = MessageToDict(sent, preserving_proto_field_name=as_in_proto)
        reply = post(gateway.http_port, body, call)
        assert reply.headers["Content-Type"] == "application/json"
        assert without_ids(reply.json) == expected
    reply = post(gateway.http_port, sent.SerializeToString(), call, PROTO)
    assert reply.headers["Content-Type"] == "application/proto"
    assert without_ids(MessageToDict(over_grpc.FromString(reply.body))) == expected


def test_every_call_of_the_service_is_there(gateway):
    for method in pb.DESCRIPTOR.services_by_name["RecommendationService"].methods:
        error = post(gateway.http_port, {"typo": 1}, method.name).json
        assert error["message"] == f"typo is not a field of {method.input_type.name}"


def test_an_answer_is_logged_counted_and_can_be_clicked(gateway):
    before = gateway.metric("understudy_requests_total")
    request_id = post(gateway.http_port, {"userId": "u"}).json["requestId"]
    click = {"type": "EVENT_TYPE_CLICK", "productId": "P0", "requestId": request_id}

    assert post(gateway.http_port, {"events": [click]}, "RecordEvents").json == {"recorded": 1}
    assert gateway.metric("understudy_requests_total") == before + 1
    eventually(lambda: request_id in [e["request_id"] for e in gateway.events("run_completed")])


def test_a_misspelt_opt_out_never_reaches_the_model(gateway, model):
    reply = post(gateway.http_port, {"userId": "shy", "optout": True})

    assert (reply.status, reply.json["code"]) == (400, "invalid_argument")
    assert "did you mean opt" in reply.json["message"]
    assert "shy" not in [query.user_id for query in model.queries]


@pytest.mark.parametrize(
    ("sent", "status", "code", "says"),
    [
        ({"body": {"count": 101}}, 400, "invalid_argument", "count"),
        ({"body": {"userId": 15221}}, 400, "invalid_argument", "userId must be a string"),
        ({"body": {}, "call": "RecordEvents"}, 400, "invalid_argument", "events"),
        ({"body": b""}, 400, "invalid_argument", "not JSON"),
        ({"body": b"\xff", "headers": PROTO}, 400, "invalid_argument", "RecommendRequest"),
        ({"call": "Nothing"}, 404, "unimplemented", f"{SERVICE}/Recommend"),
        ({"method": "GET"}, 405, "unimplemented", "POST"),
        ({"method": "OPTIONS"}, 405, "unimplemented", "POST"),
        ({"headers": {"Content-Type": "text/plain"}}, 415, "invalid_argument", "Content-Type"),
        ({"headers": LATIN_1}, 415, "invalid_argument", "UTF-8"),
        ({"body": b'{"optOut": true, "optOut": null}'}, 400, "invalid_argument", "optOut"),
        ({"headers": {"Content-Encoding": "br"}}, 501, "unimplemented", "gzip"),
        ({"headers": GZIP}, 400, "invalid_argument", "gzip"),
        ({"body": gzip.compress(b"{}")[:-1], "headers": GZIP}, 400, "invalid_argument", "gzip"),
        ({"body": gzip.compress(TOO_LARGE), "headers": GZIP}, 429, "resource_exhausted", "bytes"),
        ({"body": TOO_LARGE}, 429, "resource_exhausted", "bytes"),
        ({"body": [TOO_LARGE]}, 429, "resource_exhausted", "bytes"),  # A list goes in chunks.
        ({"headers": {"Connect-Protocol-Version": "2"}}, 400, "invalid_argument", "Version"),
        ({"headers": {"Connect-Timeout-Ms": "0.5"}}, 400, "invalid_argument", "Timeout"),
        ({"headers": {"Connect-Timeout-Ms": "1" * 11}}, 400, "invalid_argument", "Timeout"),
        ({"headers": {"Connect-Timeout-Ms": "0"}}, 504, "deadline_exceeded", ""),
        ({"headers": {"Origin": "https://a.example"}}, 403, "permission_denied", "web page"),
        ({"headers": {"Host": "a.example"}}, 403, "permission_denied", "web page"),
        ({"headers": {"Host": "localhost.a.example:80"}}, 403, "permission_denied", "web page"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_refusal_has_connects_status_and_body(gateway, sent, status, code, says):
    reply = post(gateway.http_port, **{"body": {}} | sent)

    assert (reply.status, reply.json["code"]) == (status, code)
    assert says in reply.json["message"]
    assert reply.headers["Content-Type"] == "application/json"
    assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (gzip.compress(b"{}"), GZIP),
        (b"", PROTO | GZIP),
        ([b"{", b"}"], {}),
        (b"{}" + b" " * 2**20, {}),
        ({}, {"Content-Type": "Application/JSON; charset=UTF-8"}),
        ({}, {"Content-Type": 'application/json; charset="utf-8"'}),
        ({}, {"Connect-Protocol-Version": "1", "Accept-Encoding": "br"}),
        ({}, {"Host": "localhost:1"}),
        ({}, {"Host": "[::1]:1"}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_other_ways_to_send_a_call(gateway, body, headers):
    assert post(gateway.http_port, body, headers=headers).status == 200


def test_a_caller_who_waits_to_be_asked_for_the_body_is_asked(gateway):
    head = f"POST {SERVICE}/Recommend HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    with socket.create_connection(("127.0.0.1", gateway.http_port), timeout=30) as link:
        link.sendall(f"{head}Content-Type: application/json\r\nContent-Length: 2\r\n\r\n".encode())
        assert link.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        link.sendall(b"{}")
        assert link.recv(100).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    ("version", "header", "answers"),
    [("1.1", "", 2), ("1.1", "Connection: close\r\n", 1), ("1.0", "", 1)],
)
def test_a_connection_stays_open_as_http_says(gateway, version, header, answers):
    def call(version, header):
        head = f"POST {SERVICE}/Recommend HTTP/{version}\r\nHost: localhost\r\n{header}"
        return f"{head}Content-Type: application/json\r\nContent-Length: 2\r\n\r\n{{}}".encode()

    with socket.create_connection(("127.0.0.1", gateway.http_port), timeout=30) as link:
        link.sendall(call(version, header) + call("1.1", "Connection: close\r\n") * (answers - 1))
        assert link.makefile("rb").read().count(b" 200 OK\r\n") == answers


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl(gateway):
    url = f"http://localhost:{gateway.http_port}{SERVICE}/Recommend"
    command = ["curl", "-sf", "--noproxy", "*", "-H", "Content-Type: application/json", url]
    output = subprocess.check_output([*command, "-d", '{"user_id": "u", "count": 1}'])

    assert json.loads(output)["items"] == [{"productId": "P0", "score": 0}]


def test_the_timeout_header_bounds_the_wait_for_the_model(tmp_path, redis_server):
    publish(redis_server.client, ["A"])
    options = ("--model-timeout-ms", 10_000, "--reserve-ms", 1000)
    with GrpcModel() as model, Gateway(tmp_path, redis_server.url, model.url, *options) as gateway:
        model.behaviour = model.hang
        gateway.recommend()
        for milliseconds, why in (("900", "NO_TIME"), ("1300", "TIMEOUT")):
            headers = {"Connect-Timeout-Ms": milliseconds}
            answer = post(gateway.http_port, {"userId": "u"}, headers=headers).json
            assert answer["fallbackReason"] == f"FALLBACK_REASON_{why}"


def test_the_timeout_header_bounds_the_wait_for_redis(tmp_path, redis_server, model):
    view = {"userId": "u", "events": [{"type": "EVENT_TYPE_VIEW", "productId": "A"}]}
    with Gateway(tmp_path, redis_server.url, model.url) as gateway:
        redis_server.freeze()
        hurried = post(gateway.http_port, view, "RecordEvents", {"Connect-Timeout-Ms": "1"})
        patient = post(gateway.http_port, view, "RecordEvents")

    assert (hurried.status, hurried.json["code"]) == (504, "deadline_exceeded")
    assert (patient.status, patient.json["code"]) == (503, "unavailable")


def test_an_old_connection_is_told_to_close(tmp_path, redis_server, model):
    with Gateway(tmp_path, redis_server.url, model.url, "--max-connection-age", 1) as gateway:
        connection = connect(gateway.http_port)
        eventually(lambda: post(connection, {}).headers["Connection"] == "close")
        assert post(connection, {}).status == 200
        connection.close()


def test_draining_answers_on_and_finishes_the_call_in_flight(tmp_path, redis_server):
    def probe(path):
        return post(gateway.http_port, None, path, method="GET").status

    publish(redis_server.client, ["A"])
    options = ("--model-timeout-ms", 10_000, "--drain-seconds", 2)
    with GrpcModel() as model, Gateway(tmp_path, redis_server.url, model.url, *options) as gateway:
        prompt = model.behaviour
        model.behaviour = lambda *call: model.hang() or prompt(*call)
        eventually(lambda: probe("/readyz") == 200)
        in_flight = ThreadPoolExecutor().submit(post, gateway.http_port, {"userId": "u"})
        eventually(lambda: model.calls)
        gateway.process.terminate()
        eventually(lambda: probe("/readyz") == 503)
        late = post(gateway.http_port, {})
        assert (late.status, late.headers["Connection"], probe("/livez")) == (200, "close", 200)
        eventually(lambda: not listening(gateway.http_port))
        model.released.set()
        assert in_flight.result().json["source"] == "model"
        assert gateway.process.wait(30) == 0


def test_a_preview_is_answered_but_not_counted(gateway):
    before = gateway.metric("understudy_requests_total")
    page = {"userId": "u", "widgets": [{}], "preview": True}
    (widget,) = post(gateway.http_port, page, "BatchRecommend").json["widgets"]
    assert widget["source"] == "model" and "requestId" not in widget
    assert gateway.metric("understudy_requests_total") == before


def test_requests_past_a_count_limit_are_refused_in_little_memory(gateway):
    empty_events = b"\x12\x00" * 2_000_000
    as_json = b'{"events": [%s{}]}' % (b"{}," * 1_300_000)

    def over_grpc(_):
        with pytest.raises(grpc.RpcError) as refused:
            gateway.channel.unary_unary(f"{SERVICE}/RecordEvents")(empty_events, timeout=60)
        return refused.value.details()

    def over_http(n):
        body, headers = (empty_events, PROTO) if n % 2 else (as_json, {})
        return post(gateway.http_port, body, "RecordEvents", headers).json["message"]

    with ThreadPoolExecutor(12) as pool:
        messages = [*pool.map(over_grpc, range(12)), *pool.map(over_http, range(12))]

    assert all(message.startswith("events holds too many entries") for message in messages)
    workers = psutil.Process(gateway.process.pid).children()
    assert max(worker.memory_info().rss for worker in workers) < 400 * 2**20
