"""The model server without its transport: filters, controls, variants and what a change costs."""

import gc
import shutil
import weakref
from collections import Counter
from dataclasses import replace

import pytest

from tests.support.purchases import AISLE, AISLES, aisles, planted_orders, purchases_of
from understudy.model_server.live_models import LiveModels
from understudy.model_server.scorer import Scorer
from understudy.state.redis.history import ALL_STORES
from understudy.state.snapshot import Shop, Snapshot
from understudy.v1 import model_pb2 as pb
from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder
from understudy_models.recommender.train.training import train

KEY = Pseudonyms()
CATALOG = Assortment.of(
    Product(f"{aisle}-{n}", (f"aisle {aisle}",), brand=f"Brand {n % 4}", price=n)
    for aisle in range(AISLES)
    for n in range(AISLE)
)


def trained(orders):
    model = train(purchases_of((day, KEY(f"u{who}"), ids) for day, who, ids in orders)).model
    return replace(model, key_fingerprint=KEY.fingerprint)


@pytest.fixture(scope="module")
def model():
    return trained(planted_orders())


class Served:
    def __init__(self, root, model):
        folder.save(root, "default", model, {}, "ann", make_live=True)
        self.root, self.shop = root, Shop()
        self.models = LiveModels(root, lambda: Snapshot({ALL_STORES: self.shop}), KEY)
        self.change()

    def change(self, **shop):
        self.shop = replace(self.shop, **shop)
        self.models.poll()
        return self.models.by_store["default"]

    def predict(self, placement="for_you", count=10, **fields):
        query = pb.Query(placement=placement, store="default", count=count, **fields)
        return Scorer(self.models, KEY).predict([query]).predictions[0]

    def ids(self, *arguments, **fields):
        return list(self.predict(*arguments, **fields).product_ids)


@pytest.fixture
def served(tmp_path, model):
    served = Served(tmp_path / "models", model)
    served.change(assortment=CATALOG)
    return served


def test_price_and_brand_bind_and_the_list_still_fills(served):
    found = served.ids(user_id="u0", min_price=30, max_price=37, brand="brand 1")
    assert len(found) == 10
    assert {CATALOG.price_of(product) for product in found} == {33, 37}
    assert "0-0" not in served.ids(user_id="u6", max_price=5, count=100)  # Its price is unknown.


def test_a_new_price_binds_at_once_and_keeps_the_index(served):
    before, (first, *_) = served.change(), served.ids(user_id="u0", max_price=50)
    dearer = Product(first, CATALOG.categories_of(first), price=500)
    after = served.change(assortment=CATALOG.with_products([dearer], {}))
    assert first not in served.ids(user_id="u0", max_price=50)
    assert served.ids(user_id="u0", min_price=400) == [first]
    assert after.sessions is before.sessions


def test_a_replaced_catalogue_is_freed_without_the_garbage_collector(served, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    served.change(assortment=Assortment.decode(CATALOG.encode()))
    old = weakref.ref(served.shop.assortment.facts)
    for placement in ("for_you", "similar"):
        served.predict(placement, user_id="u0", product_ids=["0-1"], brand="brand 1")
    served.change(assortment=CATALOG)
    assert old() is None


def test_a_filter_with_no_catalogue_is_a_cold_start(served):
    served.change(assortment=None)
    assert served.predict(user_id="u0", max_price=5).cold_start


def test_a_cap_on_categories_is_filled_from_other_categories(served):
    answer = served.predict(user_id="u0", max_per_category=2, count=12)
    by_aisle = Counter(product[0] for product in answer.product_ids)
    assert len(by_aisle) == AISLES and min(by_aisle.values()) >= 2
    assert answer.product_ids[:2] == served.ids(user_id="u0")[:2]
    assert len(set(answer.product_ids)) == len(answer.product_ids)
    assert list(answer.scores) == sorted(answer.scores, reverse=True)


def test_cached_histories_change_no_answer_and_a_purchase_counts_at_once(served):
    asked = [
        {"user_id": user, "viewed_product_ids": ["4-1"], "purchased_product_ids": bought}
        for user in ("u0", "u1", "")
        for bought in ([], ["2-1"], ["3-1", "2-1"], ["2-1", "3-1"])
    ]
    sessions, uncached = served.change().sessions, []
    for fields in asked:
        sessions.clear_histories()
        uncached.append(served.predict(count=100, **fields))
    assert len({tuple(answer.scores) for answer in uncached}) == len(asked)
    assert [served.predict(count=100, **fields) for fields in asked * 2] == uncached * 2


def test_a_history_is_scored_once_and_an_erasure_drops_it(served, monkeypatch):
    model, scored = served.change().model, []
    answer = model.answer
    monkeypatch.setattr(model, "answer", lambda query: scored.append(query) or answer(query))

    def times_scored(viewed):
        served.predict(user_id="u0", viewed_product_ids=[viewed], purchased_product_ids=["2-1"])
        return len(scored)

    assert times_scored("4-1") == times_scored("4-2") == 1
    served.change(assortment=CATALOG.with_products([Product("1-1", ("aisle 1",), price=9)], {}))
    assert times_scored("4-3") == 1
    served.change(forgotten={KEY("u1")}, forgotten_under=KEY.fingerprint)
    assert times_scored("4-3") == 2


def test_exclude_purchased_covers_training_and_events(served):
    asked = {"user_id": "u0", "product_ids": ["0-1"], "count": 100}
    bought, usual = (
        set(served.ids("buy_again", user_id="u0", count=100)),
        served.ids("related", **asked),
    )
    lately = next(product for product in usual if product not in bought)
    asked["purchased_product_ids"] = [lately]
    assert bought & set(usual)
    assert set(served.ids("related", exclude_purchased=True, **asked)) == set(usual) - bought - {
        lately
    }


def test_purchases_only_gives_all_whatever_is_blocked(served, model):
    bought = model.purchases_of(KEY("u0"))
    served.change(blocked=frozenset(bought))
    assert served.ids("buy_again", user_id="u0", purchases_only=True) == bought != []
    nothing = served.predict("buy_again", user_id="nobody", purchases_only=True)
    assert nothing.cold_start and nothing.purchases_only


def test_a_visitors_views_and_cart_steer_and_the_cart_is_not_shown(served):
    assert served.predict(visitor_id="v").cold_start
    first = served.ids(viewed_product_ids=["3-1", "3-2"])[0]
    found = served.ids(viewed_product_ids=["3-1", "3-2"], cart_product_ids=[first])
    assert aisles(found) == {3} and first not in found


def test_a_block_or_a_stock_row_binds_and_rebuilds_nothing_else(served):
    first, second, *rest = served.ids(user_id="u0")
    before = served.change()
    assert served.change().masks is before.masks
    served.change(blocked=frozenset([first]))
    after = served.change(assortment=CATALOG.restocked({second: False}))
    assert served.ids(user_id="u0", count=8) == rest
    assert after.masks.columns is before.masks.columns
    assert after.masks.placing is before.masks.placing
    served.change(blocked=frozenset(), assortment=CATALOG)
    assert served.ids(user_id="u0") == [first, second, *rest]


def test_a_model_of_variants_goes_on_answering_under_a_later_catalogue(tmp_path):
    orders = [
        (day, who, [f"{product}-{'SM'[(number + len(product)) % 2]}" for product in products])
        for number, (day, who, products) in enumerate(planted_orders())
    ]
    served = Served(tmp_path, trained(orders))
    bought = {product[:-2] for _, who, products in orders if who == 0 for product in products}
    variants = {f"{product}-{size}": product for product in CATALOG.facts.ids for size in "SM"}
    served.change(assortment=replace(CATALOG, served_as=variants))

    related = served.ids("related", product_ids=["2-10"], count=5)
    assert len(set(related)) == 5 and aisles(related) == {2} and "2-10" not in related
    assert (
        served.ids("related", product_ids=["2-10"], exclude_product_ids=related[:1], count=4)
        == related[1:]
    )
    assert sorted(served.ids("buy_again", user_id="u0", count=100)) == sorted(bought)
    personal = served.ids(user_id="u0", count=300)
    assert sorted(personal) == sorted(set(CATALOG.facts.ids) - bought)
    newcomer = {"user_id": "new", "viewed_product_ids": ["4-1"], "purchased_product_ids": ["4-2"]}
    assert aisles(served.ids(**newcomer)) == {4}
    assert served.ids("buy_again", **newcomer) == ["4-2"]


def test_a_half_copied_version_is_taken_up_only_once_it_is_whole(served, model, tmp_path):
    other = shutil.copytree(served.root, tmp_path / "other")
    folder.save(other, "default", model, {}, "ann", make_live=True)
    shutil.copytree(other, served.root, dirs_exist_ok=True)
    unfinished = served.root / "default/reco_model_v2/bought.npy"
    unfinished.write_bytes(unfinished.read_bytes()[:500])
    assert served.change().model.name == "reco_model_v1"
    assert "bought.npy" in served.models.problems["default"]
    shutil.copytree(other, served.root, dirs_exist_ok=True)
    assert (served.change().model.name, served.models.problems) == ("reco_model_v2", {})


def test_similar_takes_up_a_launch_and_obeys_stock_and_filters(served):
    lamps = [Product(f"lamp-{n}", ("lamps",), title="Brass desk lamp", price=n) for n in (1, 2, 3)]
    assert served.predict("similar", product_ids=["lamp-1"]).cold_start
    launched = Assortment.of([*lamps, Product("0-1", ("mugs",), title="Tin mug")])
    served.change(assortment=launched)
    assert served.ids("similar", product_ids=["lamp-1"]) == ["lamp-2", "lamp-3"]
    assert served.ids("similar", product_ids=["lamp-1"], min_price=3) == ["lamp-3"]
    served.change(assortment=launched.restocked({"lamp-1": False, "lamp-2": False}))
    assert served.ids("similar", product_ids=["lamp-1"]) == ["lamp-3"]


def test_similar_goes_by_the_orders_titles_where_there_is_no_catalogue(tmp_path, model):
    titles = {"0-1": "Red tin mug", "5-5": "Blue tin mug", "0-2": "Oak clock"}
    served = Served(tmp_path, replace(model, titles=titles))
    assert served.ids("similar", product_ids=["0-1"]) == ["5-5"]
