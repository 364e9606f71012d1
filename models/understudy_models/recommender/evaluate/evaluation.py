"""Compares the model with simple baselines, on later weeks that were held out from training."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.purchases import Purchases
from understudy_models.recommender.browsing.scoring import SessionScorer, known_products
from understudy_models.recommender.browsing.sessions import NO_SESSIONS, Sessions
from understudy_models.recommender.evaluate import baselines, guests, holdout
from understudy_models.recommender.evaluate.baselines import Rankings
from understudy_models.recommender.evaluate.holdout import UNSOLD, Case, Estimate, Values
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.train.history import DAY, History, between
from understudy_models.recommender.train.training import train_on_orders, with_browsing
from understudy_models.recommender.trained_arrays import Indices, Mask, Tables

MODEL = "model"
HORIZON_DAYS = 14
FEWEST_CASES = 20  # Test cases needed at each train/test split, for a trustworthy interval.
# A function that takes past purchases and each task's test cases, and returns rankings by task and
# then by method.
Contender = Callable[[Purchases, dict[str, list[Case]]], dict[str, dict[str, Rankings]]]


class Score(NamedTuple):
    task: str
    method: str
    cases: int
    ndcg: Estimate
    hit_rate: float  # The share of test cases with a right answer in the top 10.
    behind_model: Estimate  # The model's NDCG minus this method's, on the same test cases.
    coverage: float  # The share of the products known so far that were in anyone's top 10.


def trained_model(
    past: Purchases, tasks: dict[str, list[Case]], assortment: Assortment | None = None
) -> dict[str, dict[str, Rankings]]:
    """Trains the model and ranks each test case. A case with no answer gets an empty ranking."""
    model = train_on_orders(past, assortment).model
    number = {name: i for i, name in enumerate(past.product_ids)}

    def rankings(cases: list[Case]) -> Rankings:
        results = model.recommend([case.query(past) for case in cases])
        return [[number[name] for name in result.product_ids] for result in results]

    return {task: {MODEL: rankings(cases)} for task, cases in tasks.items() if task != UNSOLD}


def simple_methods(past: Purchases, tasks: dict[str, list[Case]]) -> dict[str, dict[str, Rankings]]:
    history = History(past)
    return {
        task: baselines.every_baseline(history, cases)
        for task, cases in tasks.items()
        if task != UNSOLD
    }


def alternatives(
    past: Purchases, tasks: dict[str, list[Case]], assortment: Assortment | None = None
) -> dict[str, dict[str, Rankings]]:
    """Ranks alternatives to products that had not sold yet, by similarity and by bestsellers.

    Needs titles or categories. Any product that sold at any time may be ranked.
    """
    ids, cases = past.product_ids, tasks.get(UNSOLD, [])
    if not cases:
        return {}
    index = _sessions(past, NO_SESSIONS, assortment or Assortment.of(map(Product, ids))).similar
    if not any(index.knows(ids[case.given[0]]) for case in cases):
        return {}
    number = {name: i for i, name in enumerate(ids)}
    shelves = index.among(np.array([name in number for name in index.product_ids]))
    found = (shelves.rank([ids[case.given[0]]], holdout.TOP)[0] for case in cases)
    rankings = [[number[name] for name in names] for names in found]
    popular = baselines.bestsellers(History(past), cases)
    return {UNSOLD: {MODEL: rankings, baselines.BESTSELLERS: popular}}


def evaluate(
    known_at: Callable[[int], Purchases],
    cuts: Sequence[int],
    days: float = HORIZON_DAYS,
    most_cases: int = 5000,
    contenders: Sequence[Contender] = (trained_model, simple_methods, alternatives),
    progress: Callable[[int], None] = lambda _: None,
) -> list[Score]:
    """Trains on the orders before each time in `cuts`, and tests on the following `days` days.

    `known_at(cut)` returns all purchases, without subtracting returns made after `cut` from earlier
    purchases, which would leak the future into training.
    """
    marks = _Marks()
    for cut in cuts:
        purchases = known_at(cut)
        past, future = between(purchases, end=cut), between(purchases, cut, cut + days * DAY)
        if not (len(past.time) and (tasks := _enough(holdout.tasks(past, future, most_cases)))):
            continue
        progress(cut)
        sold = len(np.unique(past.product))
        reported = {task: _reported(task, cases, past) for task, cases in tasks.items()}
        for contender in contenders:
            for task, methods in contender(past, tasks).items():
                for method, rankings in methods.items():
                    for name, chosen in reported[task].items():
                        cases = list(compress(tasks[task], chosen))
                        marks.add(name, method, cases, list(compress(rankings, chosen)), sold)
    return marks.scores()


def evaluate_guests(
    known_at: Callable[[int], Purchases],
    views: Sessions,
    assortment: Assortment | None,
    cuts: Sequence[int],
    days: float = HORIZON_DAYS,
    most_cases: int = 5000,
    progress: Callable[[int], None] = lambda _: None,
) -> list[Score]:
    """Like `evaluate`, for what guests viewed and put in their carts."""
    marks = _Marks()
    for cut in cuts if views else ():
        purchases = between(known_at(cut), end=cut)
        listed = assortment.facts.ids if assortment else ()
        ids = list(dict.fromkeys([*views.product_ids, *purchases.product_ids, *listed]))
        past = replace(views.select(views.time < cut), product_ids=ids)
        future = views.select((views.time >= cut) & (views.time < cut + days * DAY))
        if not (past and (tasks := _enough(guests.tasks(future, most_cases)))):
            continue
        progress(cut)
        scorer = _sessions(purchases, past, assortment)
        known, simple = len(scorer.similar.product_ids), guests.simple_methods(past, purchases)
        for task, cases in tasks.items():
            marks.add(task, MODEL, cases, guests.model_rankings(scorer, ids, cases), known)
            for method, rank in simple.items():
                marks.add(task, method, cases, list(map(rank, cases)), known)
    return marks.scores()


class _Marks:
    """Collects each task's and method's NDCG values and catalogue coverage, per train/test
    split.
    """

    def __init__(self) -> None:
        self._ndcg: dict[str, dict[str, list[Values]]] = defaultdict(lambda: defaultdict(list))
        self._gaps: dict[tuple[str, str], list[Values]] = defaultdict(list)
        self._coverage: dict[tuple[str, str], list[float]] = defaultdict(list)

    def add(
        self, task: str, method: str, cases: list[Case], rankings: Rankings, products: int
    ) -> None:
        """Records one method's results. For each train/test split, add the model's results
        first.
        """
        self._ndcg[task][method].append(values := holdout.ndcg(cases, rankings))
        self._gaps[task, method].append(self._ndcg[task][MODEL][-1] - values)
        self._coverage[task, method].append(len(set().union(*rankings)) / max(products, 1))

    def scores(self) -> list[Score]:
        scores = []
        for task, by_method in self._ndcg.items():
            for method, by_cut in by_method.items():
                ndcg, behind = holdout.estimate(by_cut), holdout.estimate(self._gaps[task, method])
                assert ndcg and behind
                hits = fmean(float((values > 0).mean()) for values in by_cut)
                cases, covered = sum(map(len, by_cut)), fmean(self._coverage[task, method])
                scores.append(Score(task, method, cases, ndcg, hits, behind, covered))
        return scores


def _sessions(
    purchases: Purchases, views: Sessions, assortment: Assortment | None
) -> SessionScorer:
    model = with_browsing(TrainedModel(Tables.empty(), []), purchases, views, assortment)
    return SessionScorer(model, assortment or known_products(model))


def _enough(tasks: dict[str, list[Case]]) -> dict[str, list[Case]]:
    return {task: cases for task, cases in tasks.items() if len(cases) >= FEWEST_CASES}


def _reported(task: str, cases: list[Case], past: Purchases) -> dict[str, Mask]:
    """Returns named masks of the test cases to report on: all, and each large enough subgroup."""
    groups = holdout.groups(cases, past).items()
    apart = {f"{task}, {name}": chosen for name, chosen in groups if chosen.sum() >= FEWEST_CASES}
    return {task: np.ones(len(cases), bool), **apart}


def latest_cuts(time: Indices, count: int) -> tuple[list[int], int]:
    """Returns the start times of `count` test windows in the latest weeks, and the days in each.

    Windows are shorter where they would take up more than half of the history.
    """
    active_days = np.unique(time // DAY).tolist()
    if not active_days:
        return [], HORIZON_DAYS
    days = max(1, min(HORIZON_DAYS, len(active_days) // (2 * count)))
    end = active_days[-1] + 1
    return [(end - days * i) * DAY for i in range(count, 0, -1)], days
