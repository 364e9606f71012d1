"""The model beside the baselines, on weeks that none of them has seen."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.errors import UserError
from understudy_models.purchases import Purchases
from understudy_models.rankings.similar import Similar
from understudy_models.recommender.evaluate import baselines, holdout
from understudy_models.recommender.evaluate.baselines import Rankings
from understudy_models.recommender.evaluate.holdout import UNSOLD, Case, Estimate, Values
from understudy_models.recommender.train.history import DAY, History, between
from understudy_models.recommender.train.training import train
from understudy_models.recommender.trained_arrays import Mask

MODEL = "model"
HORIZON_DAYS = 14
_FEWEST_CASES = 20  # For each cut. With fewer, an interval would claim too much.
# Given the past and each task's cases: for each task, the rankings of each method.
Contender = Callable[[Purchases, dict[str, list[Case]]], dict[str, dict[str, Rankings]]]


class Score(NamedTuple):
    task: str
    method: str
    cases: int
    ndcg: Estimate
    behind_model: Estimate  # Case by case, and so much tighter than the two intervals suggest.
    coverage: float  # The share of the products sold so far that were in anyone's top 10.


def trained_model(
    past: Purchases, tasks: dict[str, list[Case]], assortment: Assortment | None = None
) -> dict[str, dict[str, Rankings]]:
    """A cold start counts as an empty list."""
    model = train(past, assortment=assortment).model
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
    """`similar` beside the bestsellers, if titles or categories are known. Any product that sold
    at any time may be shown."""
    ids, cases = past.product_ids, tasks.get(UNSOLD, [])
    titles = dict(zip(ids, past.titles, strict=False))
    prices = dict(zip(ids, past.prices.tolist(), strict=False))
    index = Similar(assortment or Assortment.of(map(Product, ids)), titles, prices)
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
    """Trains on all before each cut, and marks what was bought in the `days` after it.

    `known_at(cut)` gives all purchases, with no return after the cut taken off one before it.
    """
    marks: dict[str, dict[str, list[Values]]] = defaultdict(lambda: defaultdict(list))
    coverage: dict[tuple[str, str], list[float]] = defaultdict(list)
    for cut in cuts:
        purchases = known_at(cut)
        past, future = between(purchases, end=cut), between(purchases, cut, cut + days * DAY)
        tasks = {
            k: v
            for k, v in holdout.tasks(past, future, most_cases).items()
            if len(v) >= _FEWEST_CASES
        }
        if not tasks or not len(past.time):
            continue
        progress(cut)
        sold = len(set(past.product.tolist()))
        reported = {task: _reported(task, cases, past) for task, cases in tasks.items()}
        for contender in contenders:
            for task, methods in contender(past, tasks).items():
                for method, rankings in methods.items():
                    values = holdout.ndcg(tasks[task], rankings)
                    for name, chosen in reported[task].items():
                        marks[name][method].append(values[chosen])
                        shown = set().union(*compress(rankings, chosen))
                        coverage[name, method].append(len(shown) / sold)
    scores = []
    for task, by_method in marks.items():
        for method, by_cut in by_method.items():
            gaps = [ours - theirs for ours, theirs in zip(by_method[MODEL], by_cut, strict=True)]
            ndcg, behind = holdout.estimate(by_cut), holdout.estimate(gaps)
            assert ndcg and behind
            covered = sum(coverage[task, method]) / len(by_cut)
            scores.append(Score(task, method, sum(map(len, by_cut)), ndcg, behind, covered))
    if not scores:
        raise UserError(
            "there is too little to evaluate on: it takes orders before a cut and, after it, "
            f"{_FEWEST_CASES} returning shoppers or {_FEWEST_CASES} orders of several products"
        )
    return scores


def _reported(task: str, cases: list[Case], past: Purchases) -> dict[str, Mask]:
    """All of a task's cases, and each group of them that is large enough."""
    groups = holdout.groups(cases, past).items()
    apart = {f"{task}, {name}": chosen for name, chosen in groups if chosen.sum() >= _FEWEST_CASES}
    return {task: np.ones(len(cases), bool), **apart}


def latest_cuts(purchases: Purchases, count: int) -> tuple[list[int], int]:
    """Cuts that divide the latest weeks into windows, and the days in each.

    Windows are shorter where they would take up more than half of the history.
    """
    days_of_sale = sorted(set((purchases.time // DAY).tolist()))
    days = max(1, min(HORIZON_DAYS, len(days_of_sale) // (2 * count)))
    end = days_of_sale[-1] + 1
    return [(end - days * i) * DAY for i in range(count, 0, -1)], days
