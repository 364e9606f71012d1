"""Purchases in, a model out.

Training rehearses: it goes back to the start of each of the last few fortnights, builds a model
from what was known then, and sees what was bought next. The settings, the blends and the
comparison with the bestsellers all come from those rehearsals.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from understudy_models.placements import FOR_YOU, RELATED
from understudy_models.purchases import Purchases
from understudy_models.recommender import baselines, blend, features, holdout, repeats, tuning
from understudy_models.recommender.history import History, select, trading_age
from understudy_models.recommender.holdout import Estimate, Values
from understudy_models.recommender.neighbours import Affinity
from understudy_models.recommender.scoring import TrainedModel
from understudy_models.recommender.trained_arrays import Indices, Tables
from understudy_models.recommender.tuning import Settings

_REHEARSALS = 4
_CART_REHEARSALS = 2  # Carts are plentiful.
_WINDOW_DAYS = 14
_WINDOW_ROWS = 3000  # A quiet shop gets longer windows, to have this many in each.
_CASES = 3000
_LONG_HISTORY = 20  # Products. Beyond it, a shopper's neighbours are summed in training.


class Check(NamedTuple):
    """NDCG@10 of `for_you` in the rehearsals, each with a blend fitted on the others."""

    cases: int
    model: float
    bestsellers: float
    difference: Estimate

    @property
    def clearly_worse(self) -> bool:
        return self.cases >= 30 and self.difference.high < 0 and self.model < 0.9 * self.bestsellers


class Trained(NamedTuple):
    model: TrainedModel
    settings: dict[str, Settings]
    check: Check | None  # None where too few shoppers came back.


@dataclass
class _Lessons:
    for_you: list[list[blend.Example]] = field(default_factory=list)
    product: list[list[blend.Example]] = field(default_factory=list)
    cart: list[list[blend.Example]] = field(default_factory=list)
    buy_again: list[repeats.Examples] = field(default_factory=list)
    bestsellers: list[Values] = field(default_factory=list)  # Their marks on `for_you`'s cases.


def train(
    purchases: Purchases,
    progress: Callable[[str], None] = lambda _: None,
) -> Trained:
    """The same purchases give the same model."""
    # One thread, because sums that are split between threads differ from machine to machine.
    with threadpool_limits(1):
        settings, lessons = _rehearse(purchases, progress)
        progress("Fitting on all orders")
        return Trained(
            _final_model(History(purchases), settings, lessons), settings, _check(lessons)
        )


def _windows(purchases: Purchases) -> list[slice]:
    """The rows of each rehearsal's future, latest first."""
    age = trading_age(purchases.time)
    days = min(max(_WINDOW_DAYS, age[-_WINDOW_ROWS:][0]), (age[0] + 1) / (_REHEARSALS + 2))
    cuts = [int(np.count_nonzero(age >= days * i)) for i in range(_REHEARSALS + 1)]
    return [slice(start, end) for end, start in pairwise(cuts) if 0 < start < end]


def _rehearse(
    purchases: Purchases, progress: Callable[[str], None]
) -> tuple[dict[str, Settings], _Lessons]:
    settings, lessons = {FOR_YOU: Settings(), RELATED: Settings()}, _Lessons()
    windows = _windows(purchases)
    for i, window in enumerate(windows):
        history, future = History(select(purchases, slice(window.start))), select(purchases, window)
        cases = holdout.shopper_cases(FOR_YOU, history.purchases, future, _CASES)
        orders = _CASES if i < _CART_REHEARSALS else 0
        singles, carts = (holdout.cart_cases(future, orders, half=half) for half in (False, True))
        if i == 0:
            progress("Choosing settings on the latest weeks")
            settings[FOR_YOU] = tuning.choose(history, cases)
            settings[RELATED] = tuning.choose(history, carts)
        progress(f"Rehearsing on held-out weeks, {i + 1} of {len(windows)}")
        shoppers = np.array([case.shopper for case in cases], np.intp)
        model = TrainedModel(_tables(history, shoppers, settings, bool(carts)), history.product_ids)
        lessons.for_you.append(blend.examples(model, history, cases))
        related = blend.examples(model, history, singles + carts)
        lessons.product.append([example for example in related if len(example.case.given) == 1])
        lessons.cart.append([example for example in related if len(example.case.given) > 1])
        habits = _habits(history, settings, model.tables)
        lessons.buy_again.append(habits.examples(future))
        answered = [example.case for example in lessons.for_you[-1]]
        lessons.bestsellers.append(holdout.ndcg(answered, baselines.bestsellers(history, answered)))
    return settings, lessons


def _tables(
    history: History, shoppers: Indices, settings: dict[str, Settings], with_related: bool = True
) -> Tables:
    """All that can be counted from the past alone. What has to be learned has its default."""
    half_life, ridge = settings[FOR_YOU]
    # Which products appeal to the same people changes more slowly than who wants what.
    vectors = features.product_vectors(history, tuning.evidence(FOR_YOU, history, 4 * half_life))
    momentum = features.momentum(history)
    profiles = features.profiles(history, half_life)[shoppers]
    related = personal = Affinity(tuning.evidence(FOR_YOU, history, half_life), ridge)
    if with_related:
        half_life, ridge = settings[RELATED]
        related = Affinity(tuning.evidence(RELATED, history, half_life), ridge)
    long = history.breadth[shoppers] > _LONG_HISTORY
    summary_products, summary_strengths = personal.summaries(profiles[long], momentum)
    return Tables(
        pseudonyms=history.purchases.pseudonyms[shoppers],
        shopper_vectors=features.shopper_vectors(history, shoppers, profiles, vectors),
        starts=profiles.indptr,
        bought=profiles.indices,
        bought_weights=profiles.data,
        again=profiles.data,
        summary_row=np.where(long, long.cumsum() - 1, -1),
        summary_products=summary_products,
        summary_strengths=summary_strengths,
        product_vectors=vectors,
        momentum=momentum,
        for_you_neighbours=personal.neighbours,
        for_you_strengths=personal.strengths,
        related_neighbours=related.neighbours,
        related_strengths=related.strengths,
        for_you_blend=blend.DEFAULT,
        product_blend=blend.DEFAULT,
        cart_blend=blend.DEFAULT,
    )


def _habits(history: History, settings: dict[str, Settings], tables: Tables) -> repeats.Habits:
    return repeats.Habits(history, features.profiles(history, settings[FOR_YOU].half_life), tables)


def _final_model(
    history: History, settings: dict[str, Settings], lessons: _Lessons
) -> TrainedModel:
    shoppers = np.flatnonzero(history.breadth[: len(history.purchases.pseudonyms)])
    tables = _tables(history, shoppers, settings)
    pairs = np.arange(len(tables.bought))  # Guests' pairs come after these.
    habits = _habits(history, settings, tables)
    again = habits.scores(pairs, lessons.buy_again)
    order = np.lexsort((-again, history.pair_buyer[pairs]))
    learned = tables._replace(
        bought=tables.bought[order],
        bought_weights=tables.bought_weights[order],
        again=again[order],
        for_you_blend=blend.fit(lessons.for_you),
        product_blend=blend.fit(lessons.product),
        cart_blend=blend.fit(lessons.cart),
    )
    return TrainedModel(learned, history.product_ids)


def _check(lessons: _Lessons) -> Check | None:
    marks = []
    for held_out in lessons.for_you:
        weights = blend.fit([window for window in lessons.for_you if window is not held_out])
        marks.append(
            holdout.ndcg([e.case for e in held_out], [e.ranking(weights) for e in held_out])
        )
    model, bestsellers = np.concatenate([[], *marks]), np.concatenate([[], *lessons.bestsellers])
    difference = holdout.estimate([model - bestsellers])
    return difference and Check(
        len(model), float(model.mean()), float(bestsellers.mean()), difference
    )
