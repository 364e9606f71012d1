"""What a team's own HTTP model gets from a real gateway."""

from tests.support.gateway import Gateway, publish, reason
from tests.support.models import HttpModel
from understudy.v1 import recommendation_pb2 as pb


def test_it_is_sent_the_session_and_left_alone_after_retry_after(tmp_path, redis_server):
    publish(redis_server.client, ["bestseller"])
    options = ("--model-send-session", "--model-timeout-ms", 5000)
    with HttpModel() as model, Gateway(tmp_path, redis_server.url, model.url, *options) as gateway:
        gateway.until(lambda answer: not reason(answer), user_id="ana")
        views = [{"type": "EVENT_TYPE_VIEW", "product_id": "tea"}]
        gateway.stub.RecordEvents(pb.RecordEventsRequest(events=views, visitor_id="cookie"))
        gateway.until(lambda answer: not reason(answer), visitor_id="cookie")
        assert model.queries[-1]["viewed_product_ids"] == ["tea"]

        model.behaviour = model.sending(429, headers=[("Retry-After", "60")])
        model.calls.clear()
        reasons = [reason(gateway.recommend(user_id="ana")) for _ in range(3)]
    assert (reasons, len(model.calls)) == (["rate_limited", "circuit_open", "circuit_open"], 1)
