"""The real model behind the real gateway: versions, filters, events and forgetting."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.gateway import PATIENT, Gateway, ModelServer, assortment, ids, publish, reason
from tests.support.processes import eventually, understudy
from tests.support.shop import SHOPPER, train, trained
from understudy.shoppers.stored_events import stored_events
from understudy.state.redis import keys
from understudy.v1 import recommendation_pb2 as pb


@pytest.fixture
def gateway(tmp_path, tmp_path_factory, redis_server):
    models = shutil.copytree(trained(tmp_path_factory), tmp_path / "models")
    publish(redis_server.client, ["lamp"])
    with (
        ModelServer(tmp_path, models, "--redis-url", redis_server.url) as model,
        Gateway(tmp_path, redis_server.url, model.url, *PATIENT) as gateway,
    ):
        gateway.models, gateway.model, gateway.redis = models, model, redis_server
        gateway.until(lambda answer: answer.source == "reco_model_v1", user_id=SHOPPER)
        yield gateway


def record(gateway, user_id, kind, product_id):
    events = [{"type": f"EVENT_TYPE_{kind}", "product_id": product_id}]
    return gateway.stub.RecordEvents(pb.RecordEventsRequest(user_id=user_id, events=events))


def test_strangers_and_other_stores_are_cold_starts_and_carts_are_related(gateway):
    assert reason(gateway.recommend(user_id="stranger")) == "cold_start"
    assert reason(gateway.recommend(user_id=SHOPPER, store="other")) == "cold_start"
    assert reason(gateway.recommend(user_id=SHOPPER, category="unheard of")) == "cold_start"
    answer = gateway.recommend(user_id="stranger", product_ids=["item-3-0"])
    assert (answer.source, answer.title) == ("reco_model_v1", "Often bought together")


def test_a_narrow_category_fills_and_stock_binds_with_redis_down(gateway):
    narrow = {f"item-4-{n}": "narrow" for n in range(10)}
    publish(gateway.redis.client, assortment({f"item-0-{n}": "wide" for n in range(40)} | narrow))
    asked = {"user_id": SHOPPER, "category": "narrow"}
    gateway.until(lambda a: a.source == "reco_model_v1" and set(ids(a)) == set(narrow), **asked)
    gateway.redis.kill()
    assert set(ids(gateway.recommend(**asked))) == set(narrow)


def test_a_purchase_leaves_for_you_and_enters_buy_again(gateway):
    first = ids(gateway.recommend(user_id=SHOPPER))[0]
    record(gateway, SHOPPER, "PURCHASE", first)
    assert reason(gateway.until(lambda a: first not in ids(a), user_id=SHOPPER)) is None
    assert first in ids(gateway.recommend(user_id=SHOPPER, placement="buy_again", count=100))


def test_a_view_gives_a_new_shopper_personal_answers(gateway):
    record(gateway, "newcomer", "VIEW", "item-2-7")
    answer = gateway.until(lambda answer: reason(answer) is None, user_id="newcomer")
    assert answer.title == "Recommended for you"
    assert sum(product.startswith("item-2-") for product in ids(answer)) >= 8


def test_versions_change_with_no_failed_request_and_a_forgotten_shopper_stays_so(gateway):
    record(gateway, "shopper-1", "VIEW", "item-2-7")
    forget = understudy("forget", "shopper-1", "--redis-url", gateway.redis.url)
    assert "Removed 1 events" in forget.stdout
    done, sources = Event(), set()

    def traffic():
        while not done.wait(0.005):
            sources.add(gateway.recommend(user_id=SHOPPER).source)

    def reach(source):
        gateway.until(lambda answer: answer.source == source, user_id=SHOPPER)
        gateway.until(
            lambda a: reason(a) == "cold_start", user_id="shopper-1", placement="buy_again"
        )

    with ThreadPoolExecutor(1) as threads:
        calls = threads.submit(traffic)
        try:
            train(gateway.models)
            reach("reco_model_v2")
            understudy("model", "rollback", gateway.models)
            reach("reco_model_v1")
        finally:
            done.set()
        calls.result()
    assert sources == {"reco_model_v1", "reco_model_v2"}
    assert record(gateway, "shopper-1", "VIEW", "item-2-8").recorded == 0


def test_a_corrupt_version_leaves_the_old_one_serving_even_after_a_restart(gateway):
    gateway.model.freeze()
    train(gateway.models)
    (gateway.models / "default/reco_model_v2/products.json").write_text("[]")
    gateway.model.thaw()
    eventually(lambda: "checksum" in str(gateway.model.events("problem_started")))
    gateway.until(lambda answer: answer.source == "reco_model_v1", user_id=SHOPPER)
    gateway.model.kill()
    gateway.model.start()
    gateway.until(lambda answer: answer.source == "reco_model_v1", user_id=SHOPPER)


def test_the_wrong_user_key_stops_start_up(tmp_path_factory):
    models = trained(tmp_path_factory)
    done = understudy("model", "serve", models, "--port", 0, "--user-key", "other", check=False)
    assert done.returncode == 1 and "--user-key" in done.stderr


def test_recorded_views_alone_make_shelves_that_outlast_redis(tmp_path, redis_server):
    models, url = tmp_path / "models", ("--redis-url", redis_server.url)
    publish(redis_server.client, ["lamp"])
    with (
        ModelServer(tmp_path, models, *url) as model,  # The folder does not exist yet.
        Gateway(tmp_path, redis_server.url, model.url, *PATIENT) as gateway,
    ):

        def view(visitor_id, *product_ids):
            events = [{"type": "EVENT_TYPE_VIEW", "product_id": i} for i in product_ids]
            request = pb.RecordEventsRequest(visitor_id=visitor_id, events=events)
            gateway.stub.RecordEvents(request, wait_for_ready=True)

        def train_and_count_sessions():
            done = understudy("model", "train", "--out", models, *url, "--json")
            return json.loads(done.stdout)["sessions"]

        for number in range(5):
            view(f"visitor-{number}", "tent", "stove", "mat", "torch")
        view("newcomer", "tent")
        eventually(lambda: len(list(stored_events(redis_server.client, "default", ()))) == 21)
        assert train_and_count_sessions() == train_and_count_sessions() == 6
        personal = gateway.until(lambda answer: not reason(answer), visitor_id="newcomer")
        assert set(ids(personal)) == {"stove", "mat", "torch"}

        redis_server.client.delete(*redis_server.client.keys(f"{keys.VIEWS}*"))
        assert train_and_count_sessions() == 6
        asked = {"placement": "also_viewed", "product_ids": ["tent"]}
        answer = gateway.until(lambda answer: answer.source == "reco_model_v3", **asked)
        assert (answer.title, set(ids(answer))) == ("Customers also viewed", set(ids(personal)))
    assert not any(b"visitor-" in file.read_bytes() for file in models.rglob("*.*"))
