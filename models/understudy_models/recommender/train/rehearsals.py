"""Backtests. A rehearsal builds a model from the orders before a recent fortnight, and compares
its answers with what was bought in that fortnight."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from understudy_models.placements import FOR_YOU
from understudy_models.purchases import GUEST, Purchases
from understudy_models.recommender.evaluate import baselines, holdout
from understudy_models.recommender.evaluate.holdout import Case, Estimate, Values
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.train import blend, repeats, tuning
from understudy_models.recommender.train.counting import counted_tables
from understudy_models.recommender.train.history import History, select, trading_age
from understudy_models.recommender.train.partners import ORDERS_PER_BUYER

REHEARSALS = 4
# Earlier test periods are added, up to `_MOST_REHEARSALS`, until they hold `_ENOUGH_ORDERS`.
_MOST_REHEARSALS, _ENOUGH_ORDERS = 8, 6000
_WINDOW_DAYS = 14
_WINDOW_ROWS = 3000  # A quiet shop gets longer test periods, to have this many order lines in each.
_CASES = 3000


class Settings(NamedTuple):
    ridge: float


class Lessons(NamedTuple):
    for_you: blend.Examples
    product: blend.Examples
    cart: blend.Examples
    buy_again: repeats.RepeatExamples
    bestsellers: Values  # The bestseller list's NDCG on each of the `for_you` examples.


class Check(NamedTuple):
    """The NDCG@10 of `for_you` and of the bestsellers in the backtests. Each backtest is scored
    with feature weights fitted on the other backtests.
    """

    cases: int
    model: float
    bestsellers: float
    difference: Estimate

    @property
    def clearly_worse(self) -> bool:
        return self.cases >= 30 and self.difference.high < 0 and self.model < 0.9 * self.bestsellers


def windows(purchases: Purchases) -> list[slice]:
    """Returns the range of purchase rows that each backtest holds out, latest first."""
    age = trading_age(purchases.time)
    days = min(max(_WINDOW_DAYS, age[-_WINDOW_ROWS:][0]), (age[0] + 1) / (REHEARSALS + 2))
    cuts = [int(np.count_nonzero(age >= days * i)) for i in range(REHEARSALS + 1)]
    for further in days * np.arange(REHEARSALS + 1, _MOST_REHEARSALS + 1):
        if further > age[0] * 2 / 3 or len(np.unique(purchases.order[cuts[-1] :])) > _ENOUGH_ORDERS:
            break
        cuts.append(int(np.count_nonzero(age >= further)))
    return [slice(start, end) for end, start in pairwise(cuts) if 0 < start < end]


def choose_settings(purchases: Purchases, window: slice) -> Settings:
    past, future = select(purchases, slice(window.start)), select(purchases, window)
    cases = holdout.shopper_cases(FOR_YOU, past, future, _CASES)
    return Settings(tuning.choose_ridge(History(past), cases))


def rehearse(purchases: Purchases, window: slice, ridge: float, with_carts: bool) -> Lessons:
    history, future = History(select(purchases, slice(window.start))), select(purchases, window)
    cases = holdout.shopper_cases(FOR_YOU, history.purchases, future, _CASES)
    orders = _CASES if with_carts else 0
    singles, halves = (
        _few_per_buyer(holdout.cart_cases(future, orders, half=half)) for half in (False, True)
    )
    shoppers = np.array([case.shopper for case in cases], np.intp)
    tables = counted_tables(history, shoppers, ridge, with_partners=bool(singles))
    model = TrainedModel(tables, history.product_ids)
    for_you = blend.examples(model, history, cases)
    answered = [cases[place] for place in for_you.cases]
    return Lessons(
        for_you,
        blend.examples(model, history, singles),
        blend.examples(model, history, [case for case in halves if len(case.given) > 1]),
        repeats.Habits(history, tables).examples(future),
        holdout.ndcg(answered, baselines.bestsellers(history, answered)),
    )


def _few_per_buyer(carts: list[Case]) -> list[Case]:
    """Keeps a few carts of each buyer, so that one wholesaler does not decide the weights."""
    seen, kept = Counter[int](), []
    for cart in carts:
        seen[cart.buyer] += 1
        if cart.buyer == GUEST or seen[cart.buyer] <= ORDERS_PER_BUYER:
            kept.append(cart)
    return kept


def check(lessons: Sequence[Lessons]) -> Check | None:
    """Compares the model with the bestsellers. Returns None if too few shoppers bought again."""
    marks = [
        held_out.for_you.ndcg(
            blend.fit([other.for_you for other in lessons if other is not held_out])
        )
        for held_out in lessons
    ]
    model = np.concatenate([[], *marks])
    bestsellers = np.concatenate([[], *(lesson.bestsellers for lesson in lessons)])
    difference = holdout.estimate([model - bestsellers])
    return difference and Check(
        len(model), float(model.mean()), float(bestsellers.mean()), difference
    )
