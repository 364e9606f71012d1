"""Access and erasure, through the gateway and from the command line."""

import json

import grpc
import pytest

from tests.support.gateway import PATIENT, Gateway, ModelServer, ids, publish, reason
from tests.support.models import GrpcModel
from tests.support.processes import understudy
from tests.support.shop import SHOPPER, trained
from understudy.shoppers.entries import BROWSING, Stream, StreamEntry, encode
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.pseudonyms import Pseudonyms


def record(gateway, kind, product_id, **who):
    events = [{"type": f"EVENT_TYPE_{kind}", "product_id": product_id}]
    return gateway.stub.RecordEvents(pb.RecordEventsRequest(events=events, **who)).recorded


def test_a_shopper_is_shown_what_is_held_and_is_then_forgotten(
    tmp_path, tmp_path_factory, redis_server
):
    models, url = trained(tmp_path_factory), ("--redis-url", redis_server.url)
    publish(redis_server.client, ["lamp"])
    with (
        ModelServer(tmp_path, models, *url) as model,
        Gateway(tmp_path, redis_server.url, model.url, *PATIENT) as gateway,
    ):
        gateway.until(lambda answer: not reason(answer), user_id=SHOPPER)
        record(gateway, "VIEW", "item-2-7", visitor_id="cookie")
        gateway.until(lambda answer: not reason(answer), visitor_id="cookie")
        record(gateway, "CART_ADD", "item-2-8", visitor_id="cookie", user_id=SHOPPER)
        assert not record(gateway, "VIEW", "private", visitor_id="cookie", opt_out=True)
        viewed = {"placement": "recently_viewed"}
        gateway.until(lambda answer: ids(answer) == ["item-2-7"], user_id=SHOPPER, **viewed)

        again = {"placement": "buy_again", "user_id": SHOPPER}
        returned = ids(gateway.recommend(**again))[0]
        record(gateway, "REFUND", returned, user_id=SHOPPER)
        assert not reason(gateway.until(lambda answer: returned not in ids(answer), **again))

        held = gateway.stub.GetShopper(pb.GetShopperRequest(user_id=SHOPPER))
        assert held.refunded_product_ids == [returned]
        assert (held.viewed_product_ids, held.cart_product_ids) == (["item-2-7"], ["item-2-8"])
        shown = json.loads(
            understudy("shopper", SHOPPER, "--models", models, "--json", *url).stdout
        )
        assert [(e["type"], e["signed_in"]) for e in shown["events"]] == [
            ("view", False),
            ("cart_add", True),
            ("refund", True),
        ]
        assert set(held.model_product_ids) == set(shown["models"]["reco_model_v1"])

        forgotten = gateway.stub.ForgetShopper(pb.ForgetShopperRequest(user_id=SHOPPER))
        assert forgotten.events_removed == 3
        assert not ids(gateway.recommend(visitor_id="cookie", **viewed))
        assert reason(gateway.recommend(user_id=SHOPPER, placement="buy_again")) == "cold_start"
        after = gateway.stub.GetShopper(pb.GetShopperRequest(user_id=SHOPPER))
        assert after == pb.GetShopperResponse(forgotten=True)

        redis_server.kill()
        for user_id, code in [("", "INVALID_ARGUMENT"), ("u", "UNAVAILABLE")]:
            with pytest.raises(grpc.RpcError) as refused:
                gateway.stub.ForgetShopper(pb.ForgetShopperRequest(user_id=user_id))
            assert refused.value.code().name == code


def test_forget_says_whether_anything_was_held(tmp_path_factory, redis_server):
    place = ("--models", trained(tmp_path_factory), "--redis-url", redis_server.url)
    assert "Nothing was held" in understudy("forget", "nobody", *place).stdout
    assert "are in reco_model_v1" in understudy("forget", f" {SHOPPER}", *place).stdout
    assert "has been forgotten" in understudy("shopper", SHOPPER, *place).stdout


def test_a_gateways_first_answer_knows_every_cart(tmp_path, redis_server):
    redis, key = redis_server.client, Stream(BROWSING, "default").key
    publish(redis, ["lamp", "mug"])
    with redis.pipeline(transaction=False) as pipeline:
        for visitor in range(20_000):
            pipeline.xadd(
                key, {"e": encode(StreamEntry("default", None, visitor, [("view", "A")]))}
            )
        last = StreamEntry("default", Pseudonyms()("u"), None, [("cart_add", "lamp")])
        pipeline.xadd(key, {"e": encode(last)})
        pipeline.execute()
    with (
        GrpcModel() as model,
        Gateway(tmp_path, redis_server.url, model.url, "--ready-timeout", 0.1) as gateway,
    ):
        answer = gateway.until(ids, user_id="u", placement="bestsellers")
        assert ids(answer) == ["mug"]
