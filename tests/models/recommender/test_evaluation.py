from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from tests.support.purchases import START, purchases_of
from understudy_models.recommender.evaluate import baselines, evaluation, holdout
from understudy_models.recommender.train.history import DAY, History, between


@pytest.mark.parametrize("truths", [1, 4, 15])
def test_ndcg_agrees_with_scikit_learn(truths):
    scores = np.random.default_rng(truths).random(20)
    case = holdout.Case("for_you", 0, [], set(range(truths)))
    expected = ndcg_score([np.arange(20) < truths], [scores], k=10)
    assert holdout.ndcg([case], [np.argsort(-scores).tolist()]) == pytest.approx([expected])


def test_the_cases_follow_the_protocol():
    before = [(0, 1, "ab"), (0, 2, "a"), (0, 3, "a"), (0, None, "c")]
    purchases = purchases_of([*before, (9, 1, "bcd"), (9, 2, "a"), (9, 4, "b"), (9, None, "d")])
    cut = START + 9 * DAY
    tasks = holdout.tasks(between(purchases, end=cut), between(purchases, cut), 100)
    assert tasks["for_you"] == [holdout.Case("for_you", 0, [0, 1], {2, 3})]
    assert [case.truth for case in tasks["buy_again"]] == [{1, 2, 3}, {0}]
    [cart] = tasks["related_to_one"]
    assert (len(cart.given), {*cart.given, *cart.truth}) == (1, {1, 2, 3})


def test_the_bestsellers_count_the_weeks_distinct_buyers():
    old, keen = [(0, s, "a") for s in range(9)], [(20, 1, "b")] * 5
    history = History(purchases_of([*old, *keen, (21, 2, "c"), (22, None, "c")]))
    cases = [holdout.Case("for_you", 0, given, {0}) for given in ([], [2])]
    assert baselines.bestsellers(history, cases) == [[2, 1], [1]]


def test_co_purchases_count_the_last_thirteen_weeks_orders():
    orders = [*[(0, 1, "ad")] * 5, (100, 1, "ab"), (100, 2, "ac"), (101, 3, "ac")]
    case = holdout.Case("related", -1, [0], {1})
    found = baselines.every_baseline(History(purchases_of(orders)), [case])
    assert found["co-purchase counts"] == [[2, 1]]


def test_first_time_buyers_and_small_baskets_are_told_apart():
    before = [(0, 1, "a"), (1, 1, "b"), (0, 2, "ab")]
    purchases = purchases_of([*before, (9, 1, "abcdefg"), (9, 2, "cd"), (9, 3, "ab")])
    past, future = between(purchases, end=START + 9 * DAY), between(purchases, START + 9 * DAY)
    tasks = holdout.tasks(past, future, 100)
    assert holdout.groups(tasks["for_you"], past)["first-time buyers"].tolist() == [False, True]
    carts = holdout.groups(tasks["related_to_one"], past)
    assert carts["first-time buyers"].tolist() == [False, False, True]
    assert carts["small baskets"].tolist() == [False, True, True]


def test_every_task_has_the_model_ahead_of_the_bestsellers(orders):
    purchases = purchases_of(orders)
    scores = evaluation.evaluate(lambda _: purchases, *evaluation.latest_cuts(purchases.time, 2))
    popular = [score for score in scores if score.method == baselines.BESTSELLERS]
    assert "related_to_one, small baskets" in {score.task for score in popular}
    popular = [score for score in popular if "," not in score.task]
    assert len(popular) == 4
    assert all(score.behind_model.low > 0 for score in popular)
    assert all(s.ndcg.low < s.ndcg.mean < s.ndcg.high and 0 < s.coverage <= 1 for s in scores)


def test_similar_is_marked_on_products_that_had_not_sold():
    launch = [(9, None, ["new lamp", "old lamp"])] * 30
    purchases = purchases_of([(0, None, ["old lamp"]), *[(0, None, ["mug"])] * 5, *launch])
    named, cuts = replace(purchases, titles=purchases.product_ids), [START + DAY]
    scores = evaluation.evaluate(lambda _: named, cuts, contenders=[evaluation.alternatives])
    marks = {score.method: score.ndcg.mean for score in scores if score.task == holdout.UNSOLD}
    assert marks == pytest.approx({"model": 1, baselines.BESTSELLERS: 1 / np.log2(3)})


def test_nothing_after_the_cut_reaches_a_contender(orders):
    cut, seen = START + 60 * DAY, []

    def spy(past, tasks):
        seen.append(past.time.max())
        return {"for_you": {"model": [[] for _ in tasks["for_you"]]}}

    evaluation.evaluate(lambda _: purchases_of(orders), [cut], contenders=[spy])
    assert cut - DAY < seen[0] < cut


def test_too_little_to_evaluate_gives_no_scores():
    purchases = purchases_of([(0, 1, "ab"), (0, 2, "ab")])
    assert not evaluation.evaluate(lambda _: purchases, *evaluation.latest_cuts(purchases.time, 3))
