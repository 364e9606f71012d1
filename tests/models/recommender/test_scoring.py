import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.purchases import AISLE, AISLES, aisles, staple
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.serve.shortlists import Allowed
from understudy_models.recommender.trained_arrays import SparseRows

NEWCOMER, LONER, STRANGER = 1000, 2**64 - 1, 5555
PRODUCTS = [f"{aisle}-{n}" for aisle in range(AISLES) for n in range(AISLE)]
SOME = st.lists(st.sampled_from([*PRODUCTS, "unknown"]), max_size=15)


def ask(model, shopper=None, placement="for_you", product_ids=(), count=5, **fields):
    return model.recommend([ScoringQuery(shopper, placement, product_ids, count, **fields)])[0]


def bought_by(orders, shopper):
    return {p for _, who, products in orders if who == shopper is not None for p in products}


def only(model, aisle):
    return Allowed(np.array([product.startswith(f"{aisle}-") for product in model.product_ids]))


def test_for_you_finds_the_taste_of_short_and_long_histories(model, orders):
    assert len(bought_by(orders, NEWCOMER)) == 2
    assert aisles(ask(model, NEWCOMER).product_ids) == {2}
    summarized = [s for s in range(300) if 20 < len(bought_by(orders, s)) < 30]
    assert summarized
    assert all(aisles(ask(model, s).product_ids) == {s % AISLES} for s in summarized)


def test_buy_again_leads_with_the_staple(model):
    leaders = [ask(model, shopper, "buy_again").product_ids[:1] for shopper in range(300)]
    assert np.mean([leader == [staple(s)] for s, leader in enumerate(leaders)]) > 0.5


def test_related_follows_the_product_or_the_whole_cart(model):
    assert aisles(ask(model, None, "related", ["3-1"]).product_ids) == {3}
    assert aisles(ask(model, None, "related", ["3-1", "4-1"], 60).product_ids) == {3, 4}


def test_a_pair_that_two_guests_bought_is_related(model):
    assert ask(model, None, "related", ["7-lock"]).product_ids == ["7-key"]


@pytest.mark.parametrize("shopper", [None, STRANGER])
def test_for_you_from_products_alone_is_called_related(model, shopper):
    assert ask(model, shopper, product_ids=["3-1"]) == ask(model, None, "related", ["3-1"])


@pytest.mark.parametrize(
    "query",
    [
        ScoringQuery(STRANGER, "for_you", (), 5),
        ScoringQuery(STRANGER, "for_you", ["unknown"], 5, viewed=["unknown"], bought=["unknown"]),
        ScoringQuery(STRANGER, "buy_again", ["3-1"], 5, viewed=["3-2"]),
        ScoringQuery(LONER, "for_you", (), 5),
        ScoringQuery(0, "related", (), 5),
        ScoringQuery(0, "related", ["8-alone"], 5),
    ],
)
def test_no_evidence_is_a_cold_start_and_never_popularity(model, query):
    assert model.recommend([query]) == [(query.placement, [], [], True)]


@pytest.mark.parametrize("kind", ["viewed", "bought"])
def test_events_make_a_stranger_known_and_steer_a_regular(model, kind):
    events = {kind: ["4-1", "4-2", "4-3"]}
    stranger = ask(model, STRANGER, **events)
    assert (stranger.placement, aisles(stranger.product_ids)) == ("for_you", {4})
    assert 4 in aisles(ask(model, 0, count=20, **events).product_ids)


def test_the_latest_views_count_most(model):
    viewed = [f"{aisle}-{n}" for aisle in (5, 1) for n in range(6)]
    assert aisles(ask(model, STRANGER, viewed=viewed).product_ids) == {5}


def test_buy_again_holds_purchases_since_training(model):
    answer = ask(model, NEWCOMER, "buy_again", bought=["5-5", "2-1", "5-5"])
    assert sorted(answer.product_ids) == ["2-1", "2-2", "5-5"]
    assert ask(model, STRANGER, "buy_again", bought=["5-5"]).product_ids == ["5-5"]


def test_a_category_far_from_the_shoppers_taste_still_fills(model):
    answer = ask(model, 0, count=AISLE, allowed=only(model, 5))
    assert (len(answer.product_ids), aisles(answer.product_ids)) == (AISLE, {5})


@pytest.mark.parametrize("placement", ["for_you", "buy_again", "related"])
def test_filters_that_leave_nothing_are_no_cold_start(model, placement):
    nothing = Allowed(np.zeros(len(model.product_ids), bool))
    assert ask(model, 0, placement, ["0-1"], allowed=nothing) == (placement, [], [], False)


def test_an_exclusion_leaves_the_rest_in_order(model):
    first, *rest = ask(model, NEWCOMER, count=6).product_ids
    assert ask(model, NEWCOMER, exclude=[first]).product_ids == rest


@given(
    st.sampled_from([None, STRANGER, NEWCOMER, LONER, *range(20)]),
    st.sampled_from(["for_you", "buy_again", "related"]),
    st.integers(1, 1100),
    st.tuples(SOME, SOME, SOME, SOME),
    st.none() | st.integers(0, AISLES),
)
def test_every_answer_keeps_its_promises(model, orders, shopper, placement, count, lists, aisle):
    cart, exclude, viewed, bought = lists
    allowed = None if aisle is None else only(model, aisle)
    query = ScoringQuery(shopper, placement, cart, count, exclude, allowed, viewed, bought)
    [answer] = model.recommend([query])
    found, owned = set(answer.product_ids), bought_by(orders, shopper) | set(bought)
    assert len(found) == len(answer.product_ids) == len(answer.scores) <= count
    assert np.isfinite(answer.scores).all()
    assert answer.scores == sorted(answer.scores, reverse=True)
    assert not found & {*cart, *exclude}
    assert aisle is None or aisles(found) <= {aisle}
    assert placement != "for_you" or not found & owned
    assert placement != "buy_again" or found <= owned


@pytest.mark.parametrize("placement", ["for_you", "buy_again", "related"])
def test_many_exclusions_leave_the_rest_in_order(model, placement):
    first, *rest = ask(model, 0, placement, ["0-1"], count=4).product_ids
    exclude = [first, *(f"unknown {n}" for n in range(999))]
    assert ask(model, 0, placement, ["0-1"], count=3, exclude=exclude).product_ids == rest


def test_a_large_catalogue_is_searched_to_the_same_effect(model, monkeypatch):
    queries = [
        ScoringQuery(shopper, placement, ["0-1", "1-1"], 50, viewed=["2-1"])
        for shopper in range(20)
        for placement in ("for_you", "related")
    ]
    as_a_small_one = model.recommend(queries)
    monkeypatch.setattr("understudy_models.recommender.serve.shortlists._SMALL_CATALOGUE", 0)
    assert model.recommend(queries) == as_a_small_one


def test_threads_get_the_same_answers(model):
    queries = [ScoringQuery(shopper, "for_you", ["1-1"], 20) for shopper in range(300)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.recommend, [queries] * 4)) == [model.recommend(queries)] * 4


def test_serving_needs_neither_scikit_learn_nor_duckdb():
    code = "import sys, understudy_models.recommender.folder; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not {"sklearn", "scipy", "duckdb"} & set(loaded)


@pytest.mark.parametrize("placement", ["for_you", "related"])
def test_answers_ranked_in_training_are_those_that_scoring_would_give(model, placement):
    unranked = model.tables._replace(
        ranked_for_shopper=SparseRows.empty(len(model.tables.pseudonyms)),
        ranked_for_product=SparseRows.empty(len(model.product_ids)),
    )
    live = replace(model, tables=unranked)
    for shopper, product in enumerate(PRODUCTS[::10]):
        query = shopper, placement, [product] * (placement == "related"), 5
        assert ask(model, *query).product_ids == ask(live, *query).product_ids != []


@pytest.mark.parametrize("viewed", [(), ["4-1"]])
@pytest.mark.parametrize("aisle", [None, 5])
def test_a_longer_answer_begins_with_the_shorter_one(model, viewed, aisle):
    fields = {"viewed": viewed, "allowed": None if aisle is None else only(model, aisle)}
    whole = ask(model, 0, count=1200, **fields).product_ids
    assert len(whole) > 200 if aisle is None else len(whole) == AISLE
    for count in (3, 30, 101, 170):
        assert ask(model, 0, count=count, **fields).product_ids == whole[:count]
