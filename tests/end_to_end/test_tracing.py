"""Traces, as an OTLP collector receives them."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.gateway import PATIENT, Gateway, ModelServer, publish, reason
from tests.support.http import post
from tests.support.models import HttpModel
from tests.support.processes import RedisServer, eventually, free_port
from tests.support.shop import SHOPPER, trained
from understudy.v1 import recommendation_pb2 as pb

PROMPTLY = {"OTEL_BSP_SCHEDULE_DELAY": "50"}
RECOMMEND = "understudy.v1.RecommendationService/Recommend"
PREDICT = "understudy.v1.ModelService/Predict"


class Collector(ThreadingHTTPServer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/traces"
            body = self.rfile.read(int(self.headers["content-length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += [s for scope in resource.scope_spans for s in scope.spans]
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.spans = []
        self.option = ("--otlp-endpoint", f"http://127.0.0.1:{self.server_port}")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def span(self, caller, name):
        def arrived():
            return [s for s in self.spans if (s.trace_id.hex(), s.name) == (caller.trace, name)]

        [span] = eventually(arrived)
        return span


class Caller:
    def __init__(self, sampled=True):
        self.trace, self.span = secrets.token_hex(16), secrets.token_hex(8)
        self.headers = [("traceparent", f"00-{self.trace}-{self.span}-0{sampled:d}")]

    def recommend(self, gateway, user_id=SHOPPER):
        request = pb.RecommendRequest(user_id=user_id)
        return gateway.stub.Recommend(request, 30, self.headers, wait_for_ready=True)


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    folder, collector = tmp_path_factory.mktemp("traced"), Collector()
    with (
        RedisServer(folder) as redis,
        ModelServer(folder, trained(tmp_path_factory), *collector.option, env=PROMPTLY) as model,
    ):
        publish(redis.client, ["A"])
        options = (*PATIENT, *collector.option)
        with Gateway(folder, redis.url, model.url, *options, env=PROMPTLY) as gateway:
            yield SimpleNamespace(collector=collector, gateway=gateway, redis=redis)
    collector.shutdown()
    collector.server_close()


@pytest.fixture
def over_http(tmp_path, traced):
    options = (*PATIENT, *traced.collector.option)
    with (
        HttpModel() as model,
        Gateway(tmp_path, traced.redis.url, model.url, *options, env=PROMPTLY) as gateway,
    ):
        yield model, gateway


def events(span):
    return {e.name: {a.key: a.value.string_value for a in e.attributes} for e in span.events}


def test_the_callers_trace_continues_into_the_model_server(traced):
    caller = Caller()
    assert reason(caller.recommend(traced.gateway)) is None

    served, called, predicted = (
        traced.collector.span(caller, name) for name in (RECOMMEND, "model call", PREDICT)
    )

    assert served.parent_span_id.hex() == caller.span
    assert called.parent_span_id == served.span_id
    assert predicted.parent_span_id == called.span_id
    assert list(events(served)) == ["run_completed"]
    assert SHOPPER not in f"{served}{called}{predicted}"


def about(span):
    return {a.key: a.value.string_value or a.value.int_value for a in span.attributes}


def test_spans_name_the_method_and_the_status_over_both_transports(traced):
    good, bad, over_http, events_over_http = (Caller() for _ in range(4))
    good.recommend(traced.gateway)
    with pytest.raises(grpc.RpcError):
        bad.recommend(traced.gateway, "x" * 1000)
    port = traced.gateway.http_port
    post(port, {"userId": SHOPPER}, headers=dict(over_http.headers))
    post(port, {}, "RecordEvents", dict(events_over_http.headers))

    for caller, name, system, code in [
        (good, RECOMMEND, "grpc", 0),
        (good, PREDICT, "grpc", 0),
        (bad, RECOMMEND, "grpc", 3),
        (over_http, RECOMMEND, "connect_rpc", 0),
        (over_http, PREDICT, "grpc", 0),
        (events_over_http, RECOMMEND.replace("/Recommend", "/RecordEvents"), "connect_rpc", 3),
    ]:
        service, method = name.split("/")
        assert about(traced.collector.span(caller, name)) == {
            "rpc.system": system,
            "rpc.service": service,
            "rpc.method": method,
            "rpc.grpc.status_code": code,
        }
    assert list(events(traced.collector.span(over_http, RECOMMEND))) == ["run_completed"]


def test_a_fallback_is_a_span_event(traced):
    caller = Caller()
    answer = caller.recommend(traced.gateway, "a stranger")

    assert events(traced.collector.span(caller, RECOMMEND))["fallback_started"] == {
        "reason": "cold_start",
        "source": "fallback_bestseller",
        "request_id": answer.request_id,
    }


def test_a_call_that_the_caller_does_not_sample_leaves_no_span_anywhere(traced):
    def flush():
        (caller := Caller()).recommend(traced.gateway)
        return {traced.collector.span(caller, name).trace_id for name in (RECOMMEND, PREDICT)}

    known = flush() | {span.trace_id for span in traced.collector.spans}
    Caller(sampled=False).recommend(traced.gateway)
    known |= flush()

    assert {span.trace_id for span in traced.collector.spans} == known


def test_an_http_model_gets_the_trace_without_baggage_and_its_failure_shows(traced, over_http):
    model, gateway = over_http
    model.behaviour = model.sending(503)
    caller = Caller()
    caller.headers.append(("baggage", "email=someone"))

    caller.recommend(gateway)

    called = traced.collector.span(caller, "model call")
    assert model.headers[0]["traceparent"].split("-")[1:3] == [caller.trace, called.span_id.hex()]
    assert "baggage" not in model.headers[0]
    assert called.status.code == called.status.STATUS_CODE_ERROR
    assert "HTTP 503" in called.status.message


def test_each_caller_in_a_batch_sees_the_model_call(traced, over_http):
    model, gateway = over_http
    answer, callers = model.behaviour, [Caller() for _ in range(8)]
    model.behaviour = lambda *call: (model.released.wait(0.5), answer(*call))

    with ThreadPoolExecutor(len(callers)) as pool:
        list(pool.map(lambda caller: caller.recommend(gateway), callers))

    spans = [traced.collector.span(caller, "model call") for caller in callers]
    continued = {headers["traceparent"].split("-")[2] for headers in model.headers}
    assert len(continued) < len(callers)
    for span in spans:
        assert (span.links[0] if span.links else span).span_id.hex() in continued


def test_a_collector_out_of_reach_costs_no_answer_and_no_secret(tmp_path, traced):
    option = ("--otlp-endpoint", f"http://me:hunter2@127.0.0.1:{free_port()}/hunter2")
    with (
        HttpModel() as model,
        Gateway(tmp_path, traced.redis.url, model.url, *PATIENT, *option, env=PROMPTLY) as gateway,
    ):
        assert reason(Caller().recommend(gateway)) is None
        gateway.process.terminate()
        assert gateway.process.wait(30) == 0

    assert "hunter2" not in gateway.log.read_text()
    assert [event["problem"] for event in gateway.events("problem_started")] == ["tracing"]
