"""Test cases from guests' held-out sessions, and the model's and the baselines' answers."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from understudy_models.placements import ALSO_VIEWED, FOR_YOU
from understudy_models.purchases import GUEST, Purchases
from understudy_models.recommender.browsing.scoring import SessionScorer
from understudy_models.recommender.browsing.sessions import Sessions, from_purchases
from understudy_models.recommender.evaluate.baselines import BESTSELLERS, Rankings
from understudy_models.recommender.evaluate.holdout import TOP, Case
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.train.history import DAY
from understudy_models.recommender.trained_arrays import Floats, Indices

_GIVEN = 5  # How many of the latest views a test case gets as input.


def tasks(future: Sessions, most: int) -> dict[str, list[Case]]:
    """Takes at most one test case per task from each session. `Case.given` is latest view first."""
    future = future.without_repeats()  # Otherwise one very active visitor would dominate.
    random, starts = np.random.default_rng(0), future.starts()
    next_view, next_cart_add, also_viewed = [], [], []

    def case(products: list[int], place: int) -> Case:
        return Case(FOR_YOU, GUEST, products[:place][::-1][:_GIVEN], {products[place]})

    for session in random.permutation(np.flatnonzero(np.diff(starts) > 1))[:most]:
        rows = slice(starts[session], starts[session + 1])
        products = future.product[rows].tolist()
        next_view.append(case(products, int(random.integers(1, len(products)))))
        if len(carted := np.flatnonzero(future.in_cart[rows][1:])):
            next_cart_add.append(case(products, carted[0] + 1))
        also_viewed.append(Case(ALSO_VIEWED, GUEST, products[:1], set(products[1:])))
    return {
        "guest_next_view": next_view,
        "guest_next_cart_add": next_cart_add,
        ALSO_VIEWED: also_viewed,
    }


def model_rankings(scorer: SessionScorer, ids: Sequence[str], cases: Sequence[Case]) -> Rankings:
    """Ranks each test case with the model. The cases' product numbers are indices into `ids`."""
    number = dict(zip(ids, range(len(ids)), strict=True))
    everything = np.ones(len(scorer.similar.product_ids), bool)

    def answer(case: Case) -> list[str]:
        given = [ids[product] for product in case.given]
        if case.placement == ALSO_VIEWED:
            return scorer.also_viewed(given, TOP, (), everything).product_ids
        query = ScoringQuery(None, FOR_YOU, (), TOP, exclude=given, viewed=given)
        return scorer.for_you(query, everything).product_ids

    return [[number[name] for name in answer(case)] for case in cases]


def simple_methods(views: Sessions, purchases: Purchases) -> dict[str, Callable[[Case], list[int]]]:
    """Returns each baseline's ranking function, keyed by the baseline's name.

    `views.product_ids` must include every product that was sold.
    """
    content = np.ones(len(views), np.float32), (views.session, views.product)
    by_session = sparse.csr_array(content, (views.session[-1] + 1, len(views.product_ids)))
    by_product = by_session.T.tocsr()

    def co_views(case: Case) -> list[int]:
        counts = (
            sparse.csr_array(np.ones((1, len(case.given)))) @ by_product[case.given] @ by_session
        )
        return _first_new(_ranked(counts.indices, counts.data), case)

    def most_this_week(sessions: Sessions) -> Callable[[Case], list[int]]:
        week = sessions.select(sessions.time > sessions.time.max() - 7 * DAY)
        ranking = _ranked(*np.unique(week.product, return_counts=True))
        return lambda case: _first_new(ranking, case)

    methods = {"most viewed this week": most_this_week(views), "co-view counts": co_views}
    if bought := from_purchases(purchases).within(views.product_ids):
        methods[BESTSELLERS] = most_this_week(bought)
    return methods


def _ranked(products: Indices, counts: Indices | Floats) -> Indices:
    return products[np.argsort(-counts, kind="stable")]


def _first_new(ranking: Indices, case: Case) -> list[int]:
    return [p for p in ranking[: TOP + len(case.given)].tolist() if p not in case.given][:TOP]
