import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.purchases import AISLES, aisles, planted_orders, purchases_of
from understudy_models.recommender.evaluate.holdout import Estimate
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.train import logit, neighbours
from understudy_models.recommender.train.history import DAY, trading_age, without
from understudy_models.recommender.train.rehearsals import Check, windows
from understudy_models.recommender.train.training import train
from understudy_models.recommender.trained_arrays import PRICE, flattened


def same_arrays(one, other):
    return all(
        map(np.array_equal, flattened(one.tables).values(), flattened(other.tables).values())
    )


def share_in_own_aisle(model, shoppers):
    answers = model.recommend([ScoringQuery(shopper, "for_you", (), 3) for shopper in shoppers])
    pairs = zip(shoppers, answers, strict=True)
    return np.mean([aisles(answer.product_ids) == {s % AISLES} for s, answer in pairs])


def test_the_same_orders_give_the_same_model(orders, model):
    again = train(purchases_of(orders)).model
    assert again.product_ids == model.product_ids
    assert same_arrays(again, model)


def test_a_forgotten_shopper_leaves_no_trace(orders):
    model = train(without(purchases_of(orders), {2**64 - 1, 7, 123456})).model
    never_seen = train(purchases_of(o for o in orders if o[1] not in (2**64 - 1, 7))).model
    assert model.product_ids == never_seen.product_ids
    assert same_arrays(model, never_seen)


def test_held_out_weeks_show_the_lead_over_bestsellers(trained):
    assert trained.check.difference.low > 0
    assert not trained.check.clearly_worse


@pytest.mark.parametrize(
    ("check", "worse"),
    [
        (Check(500, 0.05, 0.10, Estimate(-0.05, -0.07, -0.03)), True),
        (Check(500, 0.05, 0.10, Estimate(-0.05, -0.11, 0.01)), False),
        (Check(9000, 0.097, 0.10, Estimate(-0.003, -0.005, -0.001)), False),
        (Check(5, 0.05, 0.10, Estimate(-0.05, -0.07, -0.03)), False),
    ],
)
def test_clearly_worse_takes_a_sure_and_sizeable_gap(check, worse):
    assert check.clearly_worse == worse


@pytest.mark.parametrize(("count", "days"), [(600, 21), (50, 60), (100, 0.01)])
def test_a_young_or_tiny_shop_gets_a_working_model(count, days):
    purchases = purchases_of(planted_orders(count, days, shoppers=count // 3))
    assert share_in_own_aisle(train(purchases).model, purchases.pseudonyms.tolist()) > 0.8


def test_products_beyond_the_dense_head_are_learned_and_recommended(orders, monkeypatch):
    monkeypatch.setattr(neighbours, "HEAD", 50)
    monkeypatch.setattr(neighbours, "_MOST_PRODUCTS_OF_PAIRS", 100_000)
    model = train(purchases_of(orders)).model
    assert share_in_own_aisle(model, range(100)) > 0.9
    answers = model.recommend([ScoringQuery(s, "for_you", (), 10) for s in range(300)])
    assert len({p for a in answers for p in a.product_ids} - set(model.product_ids[:50])) > 100


def test_the_inverse_agrees_with_numpys():
    rows = np.random.default_rng(0).random((400, 301), np.float32)
    inverse = np.linalg.inv(rows.T @ rows + 50 * np.eye(301))
    expected = np.eye(301) - inverse / inverse.diagonal()
    assert abs(neighbours.ease(rows.T @ rows, 50) - expected).max() < 1e-5


def test_a_killed_run_resumes_from_private_stages_to_the_same_arrays(orders, model, tmp_path):
    def die_at_ranking(step):
        if step == "Ranking":
            raise KeyboardInterrupt

    stages, steps = tmp_path / "stages", []
    with pytest.raises(KeyboardInterrupt):
        train(purchases_of(orders), die_at_ranking, stages_folder=stages)
    assert not any(path.stat().st_mode & 0o077 for path in [stages, *stages.iterdir()])
    damaged = next(stages.glob("*3 of 4*"))
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert same_arrays(train(purchases_of(orders), steps.append, stages_folder=stages).model, model)
    redone = [step for step in steps if "earlier run" not in step]
    assert redone == [
        "Rehearsing on held-out weeks, 3 of 4",
        "Ranking",
        "Learning what is wanted after each product",
    ]


def test_stages_of_other_orders_are_neither_used_nor_kept(tmp_path):
    orders, steps = list(planted_orders(100)), []
    train(purchases_of(orders), stages_folder=tmp_path)
    before = set(tmp_path.iterdir())
    train(purchases_of(orders[1:]), steps.append, stages_folder=tmp_path)
    assert "earlier run" not in str(steps)
    assert before and not before & set(tmp_path.iterdir())


def test_a_gap_in_trade_does_not_age_what_came_before():
    days = np.repeat([0, 1, 2, 400, 401], 10)
    assert trading_age(days * DAY)[::10].tolist() == [4, 3, 2, 1, 0]


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 100),
            st.none() | st.integers(0, 4),
            st.lists(st.sampled_from("abcdef"), min_size=1, max_size=4),
        ),
        min_size=1,
        max_size=25,
    )
)
@pytest.mark.filterwarnings("error")
def test_any_handful_of_orders_trains_to_finite_numbers(orders):
    model = train(purchases_of(orders)).model
    assert all(np.isfinite(table).all() for table in flattened(model.tables).values())
    for _, shopper, products in orders:
        [answer] = model.recommend([ScoringQuery(shopper, "buy_again", (), 10)])
        assert shopper is None or set(products) <= set(answer.product_ids)


def test_a_shop_with_few_orders_rehearses_further_back():
    def rehearsals(count, days):
        return len(windows(purchases_of(planted_orders(count, days))))

    assert [rehearsals(1500, 90), rehearsals(18_000, 300), rehearsals(18_000, 150)] == [4, 8, 4]


def test_a_shopper_has_the_price_level_of_their_purchases():
    rng = random.Random(0)
    orders = [
        (rng.uniform(0, 90), n % 600, [f"{n % 2}-{p}" for p in rng.sample(range(40), 2)])
        for n in range(1500)
    ]
    plain = purchases_of(orders)
    prices = [np.nan if i == "0-0" else 50.0 if i[0] == "1" else 2.0 for i in plain.product_ids]
    model = train(replace(plain, prices=np.array(prices))).model
    levels = model.tables.product_vectors[:, PRICE]
    assert levels[model.numbers["0-1"]] < levels[model.numbers["0-0"]] == 0
    assert (model.tables.shopper_vectors[:, PRICE] > 0).tolist() == [False, True] * 300


def test_the_logit_finds_planted_weights_in_lists_of_any_length():
    rng = np.random.default_rng(0)
    lengths, planted = rng.integers(1, 9, 4000), np.array([1.5, -0.5])
    features = rng.normal(size=(2, lengths.sum())).astype(np.float32)
    appeal = np.split(planted @ features + rng.gumbel(size=lengths.sum()), lengths.cumsum()[:-1])
    chosen = np.concatenate([each == each.max() for each in appeal], dtype=np.float32)
    weights = logit.fit(features, lengths, chosen, np.zeros(2, np.float32), pull=1)
    assert weights == pytest.approx(planted, abs=0.1)
