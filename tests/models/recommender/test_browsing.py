"""What is learned from views, and what a session is answered."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.purchases import (
    AISLE,
    AISLES,
    START,
    aisles,
    planted_visits,
    purchases_of,
    sessions_of,
)
from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.errors import UserError
from understudy_models.purchases import NO_PURCHASES
from understudy_models.recommender.browsing import archive, counting
from understudy_models.recommender.browsing.scoring import SessionScorer, known_products
from understudy_models.recommender.browsing.sessions import from_events, joined
from understudy_models.recommender.evaluate import evaluation, guests
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.train.history import DAY
from understudy_models.recommender.train.training import train, with_browsing

PRODUCTS = [f"{aisle}-{n}" for aisle in range(AISLES) for n in range(AISLE)]
SOME = st.lists(st.sampled_from([*PRODUCTS, "unknown"]), max_size=25)


class Shop:
    def __init__(self, visits, catalog=None, model=None, purchases=NO_PURCHASES):
        views = sessions_of(visits)
        if model:
            self.model = with_browsing(model, purchases, views, catalog)
        else:
            self.model = train(purchases, assortment=catalog, views=views).model
        self.serve(catalog or known_products(self.model))

    def serve(self, catalog):
        self.ids, self.scorer = catalog.facts.ids, SessionScorer(self.model, catalog)

    def answer(self, *viewed, count=10, shopper=None, only="", **fields):
        """`viewed` is latest first."""
        allowed = np.array([product.startswith(only) for product in self.ids])
        query = ScoringQuery(shopper, "for_you", (), count, viewed=viewed, **fields)
        return self.scorer.for_you(query, allowed)

    def for_you(self, *viewed, **fields):
        return self.answer(*viewed, **fields).product_ids

    def also_viewed(self, *given):
        return self.scorer.also_viewed(given, 100, (), np.ones(len(self.ids), bool)).product_ids


def visits(products, times, first_visitor=10_000, day=1):
    return [(day, first_visitor + n, products) for n in range(times)]


def sessions_from(events):
    """Each event is (visitor, shopper or 0, one of the products a to e), a second apart."""
    visitor, shopper, products = zip(*events, strict=True)
    people = np.array(visitor, np.uint64), np.array(shopper, np.uint64)
    product = np.array(list(map("abcde".index, products)), np.int32)
    time = START + np.arange(len(events))
    return from_events(*people, product, time, np.zeros(len(events), bool), "abcde")


def listed(sessions):
    parts = np.split(sessions.product, sessions.starts()[1:-1])
    return ["".join(sessions.product_ids[product] for product in part) for part in parts]


@pytest.fixture(scope="module")
def shop():
    return Shop(planted_visits())


@pytest.fixture(scope="module")
def with_orders(model, orders):
    return Shop(planted_visits(), model=model, purchases=purchases_of(orders))


def test_a_pause_ends_a_session_and_a_product_counts_at_its_last_view():
    found = sessions_of([(0, 1, "abac"), (0.01, 1, "d"), (0.5, 1, "e"), (0.1, 2, "ba")])
    assert listed(found) == ["bacd", "ba", "e"]


def test_views_alone_make_a_model_that_follows_the_whole_session(shop):
    assert aisles(shop.for_you("3-1")) == aisles(shop.also_viewed("3-1")) == {3}
    both = shop.for_you("4-1", "2-1", count=70)
    assert aisles(both[:1]) == {4} and aisles(both) == {2, 4}
    assert aisles(shop.for_you(cart=["5-1"])) == {5}
    assert shop.answer("unknown").cold_start


def test_counting_in_small_parts_gives_the_same_table(shop, monkeypatch):
    monkeypatch.setattr(counting, "_PAIRS_AT_ONCE", 20_000)
    assert Shop(planted_visits()).answer("3-1", count=99) == shop.answer("3-1", count=99)


def test_also_viewed_needs_two_visitors_in_one_session_each():
    apart = [(day, visitor, [p]) for visitor in range(9) for day, p in ((1, "a"), (2, "e"))]
    shop = Shop([*visits("ab", 5), *visits("ac", 2, 20), *visits("ad", 1, 30), *apart])
    assert shop.also_viewed("a") == ["b", "c"]
    assert shop.also_viewed("e") == shop.also_viewed("unknown") == []


def test_a_restless_visitor_and_crawlers_change_no_shelf():
    restless = [(day / 3, 9999, ["3-1", "0-1"] * 20) for day in range(150)]
    crawlers = [(day, 9000 + day % 5, PRODUCTS[::-1]) for day in range(50)]
    shop = Shop([*planted_visits(), *restless, *crawlers])
    for product in ("3-1", "3-0", f"3-{AISLE - 1}"):
        assert aisles(shop.also_viewed(product)) == aisles(shop.for_you(product, count=99)) == {3}


def test_a_visitor_who_comes_every_hour_sways_neither_the_weights_nor_the_scores(shop):
    hourly = [(hour / 24, 9999, ["3-1", "3-2"]) for hour in range(60 * 24)]
    weights = Shop([*planted_visits(), *hourly]).model.browsing.weights
    assert weights == pytest.approx(shop.model.browsing.weights, abs=0.3)
    assert len(guests.tasks(sessions_of(hourly[:9]), 100)["guest_next_view"]) == 1


def test_a_signed_in_shopper_counts_once_whatever_their_visitor_ids():
    events = [(visitor, 7, product) for visitor in range(1, 9) for product in "ab"]
    assert listed(sessions_from(events).without_repeats()) == ["ab"]


def test_a_product_listed_twice_does_not_follow_a_view_of_itself():
    titles = {"85123A": "White heart", "85123a": "White heart", "21733": "Red heart"}
    catalog = Assortment.of(Product(name, title=title) for name, title in titles.items())
    assert Shop(visits(["21733"], 3), catalog).for_you("85123A") == ["21733"]


def test_without_a_catalogue_an_id_that_one_visitor_sent_is_never_shown():
    shop = Shop([*visits("ab", 3), (1, 7, ["a", "<script>"])])
    assert shop.for_you("a") == ["b"]


def test_a_product_with_no_data_goes_by_the_catalogue_and_demand():
    mugs = [Product(name, ("mugs",)) for name in ("unseen", "rare", "liked", "dusty")]
    products = [*mugs, Product("hose", ("garden",))]
    history = [*visits(["liked"], 9), *visits(["rare"], 1), *visits(["hose"], 50)]
    shop = Shop(history, Assortment.of(products))
    assert shop.for_you("unseen") == ["liked", "rare", "dusty"]
    assert shop.scorer.similar.among(None).rank(["unseen"], 3)[0] == ["liked", "rare", "dusty"]
    shop.serve(Assortment.of([*products, Product("launched", ("mugs",))]))
    assert shop.for_you("launched")[0] == "liked"
    assert shop.also_viewed("launched") == []


def test_similar_prefers_what_is_viewed_with_the_product():
    catalog = Assortment.of(Product(name, ("mugs",)) for name in "abcd")
    shop = Shop([*visits("ab", 5), *visits("c", 6, 20), *visits("d", 6, 40)], catalog)
    assert shop.scorer.similar.among(None).rank(["a"], 1)[0] == ["b"]


@pytest.mark.parametrize(("categories", "sign"), [(lambda p: p[0], 1), (lambda p: p[-1], -1)])
def test_each_shop_chooses_how_much_the_category_counts(categories, sign):
    catalog = Assortment.of(Product(p, (categories(p),)) for p in PRODUCTS)
    shop = Shop([(day, who, ids[:2]) for day, who, ids in planted_visits(500)], catalog)
    in_category = [categories(p) == categories("3-1") for p in shop.for_you("3-1")]
    assert sign * (np.mean(in_category) - 0.5) > 0


def test_variants_that_a_later_catalogue_groups_are_one_product():
    shop = Shop([*visits(["a-S", "b-S", "b-M"], 4), *visits(["a-S", "gone"], 3, 20)])
    served_as = {"a-S": "a", "b-S": "b", "b-M": "b"}
    shop.serve(Assortment.of(map(Product, "ab"), served_as))
    assert shop.for_you("a") == shop.also_viewed("a") == ["b"]


def test_a_regulars_session_counts_most_and_their_history_too(with_orders):
    found = with_orders.for_you("4-1", shopper=0, count=60)
    assert aisles(found) == {0, 4} and sum(product[0] == "4" for product in found[:30]) > 15


@given(st.sampled_from([None, 0, 7]), st.integers(1, 300), SOME, SOME, SOME, SOME)
def test_every_answer_keeps_its_promises(with_orders, shopper, count, viewed, cart, no, bought):
    fields = {"shopper": shopper, "cart": cart, "exclude": no, "bought": bought}
    answer = with_orders.answer(*viewed, count=count, **fields)
    found = answer.product_ids
    assert len(set(found)) == len(found) == len(answer.scores) <= count
    assert answer.scores == sorted(answer.scores, reverse=True)
    assert not set(found) & {*no, *bought, *with_orders.model.purchases_of(shopper)}
    assert with_orders.for_you(*viewed, count=count + 9, **fields)[:count] == found


def test_a_filter_binds_before_the_list_is_cut(shop):
    assert len(found := shop.for_you("3-1", "2-1", only="2-")) == 10
    assert aisles(found) == {2}


def test_guests_are_evaluated_beside_simple_methods():
    views = sessions_of(planted_visits())
    cuts = evaluation.latest_cuts(views.time, 1)
    scores = evaluation.evaluate_guests(lambda _: NO_PURCHASES, views, None, *cuts)
    by_name = {(score.task, score.method): score for score in scores}
    for task in ("guest_next_view", "guest_next_cart_add", "also_viewed"):
        assert by_name[task, "most viewed this week"].behind_model.low > 0
        assert by_name[task, "co-view counts"].hit_rate > 0.1


class TestArchive:
    def test_it_outlasts_redis_and_counts_no_session_twice(self, tmp_path):
        file, first, second = tmp_path / "s.npz", [(0, 1, "ab"), (1, 2, "ac")], [(2, 3, "ad")]
        for held_by_redis in (first, first, first[1:] + second, [(40, 4, "ae")]):
            archive.add(file, sessions_of(held_by_redis))
        assert listed(archive.read(file)) == ["ab", "ac", "ad", "ae"]

    def test_a_session_that_went_on_replaces_its_beginning(self, tmp_path):
        for products in ("ab", "abc"):
            archive.add(tmp_path / "s.npz", sessions_of([(0, 1, products)]))
        assert listed(archive.read(tmp_path / "s.npz")) == ["abc"]

    def test_a_sign_in_after_a_run_does_not_count_the_session_again(self, tmp_path):
        as_a_guest = [(1, 0, "a"), (1, 0, "b")]
        for events in (as_a_guest, [*as_a_guest, (1, 7, "c")]):
            archive.add(tmp_path / "s.npz", sessions_from(events))
        assert listed(archive.read(tmp_path / "s.npz")) == ["abc"]

    def test_a_visitor_who_returns_between_runs_counts_once(self, tmp_path):
        for day in range(0, 50, 5):
            archive.add(tmp_path / "s.npz", sessions_of([(day, 1, "ab")]))
        assert listed(archive.read(tmp_path / "s.npz")) == ["ab"]

    @pytest.mark.parametrize("id_in_the_log", [1, 99])
    def test_a_session_in_both_a_log_and_redis_counts_once(self, id_in_the_log):
        stored = sessions_of([(0, 1, "ab"), (0.01, 2, "bc"), (1, 3, "ab")])
        assert listed(joined(stored, sessions_of([(0, id_in_the_log, "ab")]))) == ["ab", "bc", "ab"]

    def test_it_is_bounded_and_holds_no_pseudonym_or_exact_time(self, tmp_path, monkeypatch):
        file, visitor = tmp_path / "s.npz", 0x1122334455667788
        archive.add(file, sessions_of([(0, 1, "xy"), (400.01, visitor, "ab")]))
        assert archive.read(file).product_ids == ["a", "b"]
        assert archive.read(file).time.tolist() == [START + 400 * DAY] * 2
        assert visitor.to_bytes(8, "little")[2:] not in file.read_bytes()
        monkeypatch.setattr(archive, "MOST_VIEWS", 4)
        archive.add(file, sessions_of([(401, 2, "cd"), (402, 3, "ef")]))
        assert listed(archive.read(file)) == ["cd", "ef"]

    def test_a_damaged_file_is_reported_and_left_alone(self, tmp_path):
        archive.add(file := tmp_path / "s.npz", views := sessions_of([(0, 1, "ab")]))
        file.write_bytes(damaged := file.read_bytes()[:-30])
        with pytest.raises(UserError, match="restore the file, or delete it"):
            archive.add(file, views)
        assert file.read_bytes() == damaged
