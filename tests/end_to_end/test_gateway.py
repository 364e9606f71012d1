"""One real gateway, a real Redis and a scripted HTTP model."""

import subprocess
import sys

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.support.gateway import Gateway, ids, publish, reason
from tests.support.models import PERSONAL, HttpModel
from tests.support.processes import RedisServer, eventually, understudy
from understudy.core.outcomes import Reason
from understudy.v1 import recommendation_pb2 as pb

BEST = [f"B{n}" for n in range(30)]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    with RedisServer(folder) as redis, HttpModel() as model:
        publish(redis.client, BEST)
        options = ["--model-name", "ours", "--model-timeout-ms", 1000]
        with Gateway(folder, redis.url, model.url, *options) as gateway:
            gateway.redis, gateway.model = redis, model
            yield gateway


@pytest.fixture
def gateway(stack):
    stack.model.behaviour = stack.model.answering(product_ids=PERSONAL, scores=[0.0] * 40)
    stack.until(lambda answer: answer.source == "ours", user_id="warm-up")
    return stack


def events_of(gateway, answer):
    def logged():
        found = [e for e in gateway.events() if e.get("request_id") == answer.request_id]
        return found if found and found[-1]["event"] == "run_completed" else None

    return eventually(logged)


def test_every_reason_has_its_series_from_the_start(gateway):
    assert all(gateway.metric("understudy_fallbacks_total", reason=r) is not None for r in Reason)


def test_a_personal_answer(gateway):
    answer = gateway.recommend(user_id="ann@example.com", count=3, locale="ko-KR")
    assert (ids(answer), answer.title, answer.source) == (PERSONAL[:3], "당신을 위한 추천", "ours")
    assert (answer.status, reason(answer)) == (pb.STATUS_COMPLETED, None)
    assert answer.items[0].HasField("score") and not answer.HasField("list_as_of")
    (event,) = events_of(gateway, answer)
    assert (event["source"], event["status"], event["verdict"]) == (
        "ours",
        "STATUS_COMPLETED",
        "ok",
    )
    assert "ann@" not in gateway.log.read_text()


@pytest.mark.parametrize(
    ("why", "behaviour"),
    [
        ("timeout", lambda model: model.hang),
        ("model_error", lambda model: model.sending(500)),
        ("empty_output", lambda model: model.answering(product_ids=[])),
    ],
)
def test_a_failure_becomes_an_honest_fallback(gateway, why, behaviour):
    series = {"name": "understudy_fallbacks_total", "reason": why, "source": "fallback_bestseller"}
    before = gateway.metric(**series)
    gateway.model.behaviour = behaviour(gateway.model)

    answer = gateway.recommend(user_id="u1")

    assert (ids(answer), answer.title) == (BEST[:10], "Most popular right now")
    assert (answer.source, reason(answer)) == ("fallback_bestseller", why)
    assert answer.status == pb.STATUS_COMPLETED_WITH_FALLBACK
    assert answer.list_as_of.seconds and not answer.stale
    assert not any(item.HasField("score") for item in answer.items)
    started, completed = events_of(gateway, answer)
    assert (started["event"], started["reason"]) == ("fallback_started", why)
    assert completed["source"] == "fallback_bestseller"
    assert gateway.metric(**series) == before + 1


def test_a_page_is_one_model_call_with_no_product_twice(gateway):
    calls = len(gateway.model.calls)
    widgets = [{"count": 4}, {"placement": "related"}, {"placement": "buy_again", "count": 4}]
    page = gateway.stub.BatchRecommend(pb.BatchRecommendRequest(user_id="u", widgets=widgets))
    assert [ids(widget) for widget in page.widgets] == [PERSONAL[:4], BEST[:10], PERSONAL[4:8]]
    assert [widget.source for widget in page.widgets] == ["ours", "fallback_bestseller", "ours"]
    assert len(gateway.model.calls) == calls + 1


@pytest.mark.parametrize(
    ("method", "fields", "named"),
    [
        ("Recommend", {"count": 101}, "count"),
        ("Recommend", {"count": -1}, "count"),
        ("Recommend", {"min_count": 11}, "min_count"),
        ("Recommend", {"placement": "home"}, "placement"),
        ("Recommend", {"user_id": "가" * 86}, "user_id"),
        ("Recommend", {"store": "s" * 65}, "store"),
        ("Recommend", {"product_ids": ["A"] * 101}, "product_ids"),
        ("Recommend", {"exclude_product_ids": ["A"] * 1001}, "exclude_product_ids"),
        ("Recommend", {"exclude_product_ids": ["A" * 257]}, "exclude_product_ids"),
        ("BatchRecommend", {}, "widgets"),
        ("BatchRecommend", {"widgets": [{}] * 11}, "widgets"),
        ("BatchRecommend", {"widgets": [{}, {"count": 101}]}, "widgets[1].count"),
        ("RecordEvents", {}, "events"),
        ("RecordEvents", {"events": [{"product_id": "A"}]}, "events[0].type"),
        ("RecordEvents", {"events": [{"type": 1}]}, "events[0].product_id"),
        ("RecordEvents", {"events": [{"type": 4, "product_id": "A"}]}, "events[0].request_id"),
    ],
)
def test_a_malformed_request_is_refused_by_field(gateway, method, fields, named):
    with pytest.raises(grpc.RpcError) as raised:
        getattr(gateway.stub, method)(getattr(pb, f"{method}Request")(**fields))
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert raised.value.details().startswith(f"{named} ")


def test_a_block_and_the_switch_reach_the_gateway_and_can_be_lifted(gateway):
    place = ("--redis-url", gateway.redis.url)
    understudy("block", "P0", "B0", *place)
    assert ids(gateway.until(lambda a: "P0" not in ids(a), user_id="u")) == PERSONAL[1:11]
    understudy("switch", "off", *place)
    assert ids(gateway.until(lambda a: reason(a) == "switched_off", user_id="u")) == BEST[1:11]
    understudy("unblock", "P0", "B0", "--all-stores", *place)
    understudy("switch", "on", *place)
    gateway.until(lambda answer: ids(answer) == PERSONAL[:10], user_id="u")


def test_a_click_counts_once_for_the_cohort_that_was_shown_the_widget(gateway):
    click = {"type": "EVENT_TYPE_CLICK", "product_id": "B0"}
    request = pb.RecordEventsRequest(
        events=[click | {"request_id": gateway.recommend().request_id}]
    )
    assert [gateway.stub.RecordEvents(request).recorded for _ in range(2)] == [1, 0]
    clicked = "understudy_clicked_widgets_total"
    assert gateway.metric(clicked) == gateway.metric(clicked, shopper="guest", model="none") == 1


def test_nothing_is_kept_of_a_shopper_who_opted_out(gateway):
    before = gateway.redis.client.dbsize()
    events = [{"type": "EVENT_TYPE_PURCHASE", "product_id": "A"}]
    request = pb.RecordEventsRequest(user_id="u", events=events, opt_out=True)
    assert gateway.stub.RecordEvents(request).recorded == 0
    assert gateway.redis.client.dbsize() == before


def test_events_that_redis_did_not_store_get_an_error_while_pages_go_on(gateway):
    request = pb.RecordEventsRequest(user_id="u", events=[{"type": 1, "product_id": "A"}])
    gateway.redis.freeze()
    try:
        calls = [gateway.stub.RecordEvents.future(request, timeout=30) for _ in range(200)]
        assert gateway.recommend().source == "fallback_bestseller"
        assert {call.code() for call in calls} == {grpc.StatusCode.UNAVAILABLE}
    finally:
        gateway.redis.thaw()


def test_health_and_reflection(gateway):
    health = health_pb2_grpc.HealthStub(gateway.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    services = ProtoReflectionDescriptorDatabase(gateway.channel).get_services()
    assert "understudy.v1.RecommendationService" in services


def test_the_gateway_imports_no_data_library():
    script = "import sys, understudy.cli, understudy.gateway.worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "scipy", "sklearn", "duckdb", "pandas"} & set(loaded)
