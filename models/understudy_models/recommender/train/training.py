"""Trains a model from purchases and sessions.

Backtests ("rehearsals") on the last few fortnights choose the ridge penalty and the ranking
features' weights ("blends"), and compare the model with the bestsellers. The final model is built
from all orders.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from understudy_models.catalog.assortment import Assortment
from understudy_models.placements import FOR_YOU, RELATED
from understudy_models.purchases import Purchases
from understudy_models.recommender.browsing.sessions import COLUMNS, NO_SESSIONS, Sessions
from understudy_models.recommender.browsing.training import train_browsing
from understudy_models.recommender.serve.scoring import ScoringQuery, TrainedModel
from understudy_models.recommender.train import blend, rehearsals, repeats, tuning
from understudy_models.recommender.train.counting import counted_tables
from understudy_models.recommender.train.history import History
from understudy_models.recommender.train.rehearsals import Check, Lessons, Settings
from understudy_models.recommender.train.stages import NOT_SAVED, Stages
from understudy_models.recommender.trained_arrays import (
    BrowsingTables,
    Floats,
    Indices,
    SparseRows,
    Tables,
)

_CART_REHEARSALS = 2  # Two backtests have enough orders to fit the feature weights for carts.
# Training precomputes the answers for the latest buyers and for the products most in demand.
_RANKED_SHOPPERS = 50_000
_RANKED_PRODUCTS = 20_000
_RANKED_DEPTH = 200  # Products in each precomputed answer.


class Trained(NamedTuple):
    model: TrainedModel
    settings: Settings
    check: Check | None  # The comparison with the bestsellers; None if too few shoppers returned.


def train(
    purchases: Purchases,
    progress: Callable[[str], None] = lambda _: None,
    assortment: Assortment | None = None,
    stages_folder: Path | None = None,
    views: Sessions = NO_SESSIONS,
) -> Trained:
    """Trains a model. The result is the same whether or not it resumes from `stages_folder`."""
    stages = Stages(stages_folder, partial(_contents, purchases, views, assortment), progress)
    trained = train_on_orders(purchases, assortment, stages)
    return trained._replace(
        model=with_browsing(trained.model, purchases, views, assortment, stages)
    )


def with_browsing(
    model: TrainedModel,
    purchases: Purchases,
    views: Sessions,
    assortment: Assortment | None,
    stages: Stages = NOT_SAVED,
) -> TrainedModel:
    titles, prices = _described(purchases)
    learn = partial(train_browsing, views, purchases, assortment, titles, prices)
    with threadpool_limits(1):
        browsing = stages.run("Learning what is wanted after each product", BrowsingTables, learn)
    return replace(model, assortment=assortment, titles=titles, prices=prices, browsing=browsing)


def _contents(purchases: Purchases, views: Sessions, assortment: Assortment | None) -> list[object]:
    names = msgspec.json.encode([purchases.product_ids, purchases.titles, views.product_ids])
    bought = purchases.shopper, purchases.order, purchases.product, purchases.time
    viewed = (getattr(views, name) for name in COLUMNS)
    catalog = assortment.encode() if assortment else b""
    return [names, *bought, purchases.pseudonyms, purchases.prices, *viewed, catalog]


def train_on_orders(
    purchases: Purchases, assortment: Assortment | None, stages: Stages = NOT_SAVED
) -> Trained:
    if not len(purchases.time):
        return Trained(TrainedModel(Tables.empty(), []), Settings(tuning.DEFAULT_RIDGE), None)
    if assortment:
        titles, _ = _described(purchases)
        named = [assortment.title_of(i) or titles.get(i, "") for i in purchases.product_ids]
        purchases = replace(purchases, titles=named)
    windows = rehearsals.windows(purchases)
    with threadpool_limits(1), _two_threads() as pool:
        whole_history = pool.submit(History, purchases)
        settings = Settings(tuning.DEFAULT_RIDGE)
        if windows:
            choose = partial(rehearsals.choose_settings, purchases, windows[0])
            chosen = stages.run("Choosing settings on the latest weeks", Settings, choose)
            settings = Settings(float(chosen.ridge))
        history = whole_history.result()
        shoppers = np.flatnonzero(history.breadth[: len(purchases.pseudonyms)])
        count = partial(counted_tables, history, shoppers, settings.ridge)
        counted = pool.submit(stages.run, "Fitting on all orders", Tables, count)

        def rehearse(number: int) -> Lessons:
            title = f"Rehearsing on held-out weeks, {number + 1} of {len(windows)}"
            given = purchases, windows[number], settings.ridge, number < _CART_REHEARSALS
            return stages.run(title, Lessons, partial(rehearsals.rehearse, *given))

        lessons = list(pool.map(rehearse, range(len(windows))))
        stages.progress("Ranking")
        with_repeats = pool.submit(_with_repeats, history, counted.result(), lessons)
        check = pool.submit(rehearsals.check, lessons)
        tables = _with_answers(history, shoppers, _with_blends(counted.result(), lessons))
        learned, checked = with_repeats.result(), check.result()
        tables = tables._replace(
            bought=learned.bought, bought_weights=learned.bought_weights, again=learned.again
        )
    return Trained(TrainedModel(tables, history.product_ids), settings, checked)


def _described(purchases: Purchases) -> tuple[dict[str, str], dict[str, float]]:
    """The titles and the prices that the orders give."""
    named = zip(purchases.product_ids, purchases.titles, strict=False)
    priced = zip(purchases.product_ids, purchases.prices.tolist(), strict=False)
    return {i: title for i, title in named if title}, {i: price for i, price in priced if price > 0}


@contextmanager
def _two_threads() -> Iterator[Executor]:
    """Yields a pool of up to two threads. Each task's numeric code stays on one thread, since a sum
    split over threads rounds unpredictably.
    """
    threads = min(2, os.cpu_count() or 1)
    pool = ThreadPoolExecutor(threads, initializer=threadpool_limits, initargs=(1, "openmp"))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _with_repeats(history: History, tables: Tables, lessons: Sequence[Lessons]) -> Tables:
    # Indices of known shoppers' purchases, which come before guests' in `history`.
    pairs = np.arange(len(tables.bought))
    latest = [each.buy_again for each in lessons[: rehearsals.REHEARSALS]]
    again = repeats.Habits(history, tables).scores(pairs, latest)
    order = np.lexsort((-again, history.pair_buyer[pairs]))
    return tables._replace(
        bought=tables.bought[order], bought_weights=tables.bought_weights[order], again=again[order]
    )


def _with_blends(tables: Tables, lessons: Sequence[Lessons]) -> Tables:
    return tables._replace(
        for_you_blend=blend.fit([each.for_you for each in lessons]),
        product_blend=blend.fit([each.product for each in lessons]),
        cart_blend=blend.fit([each.cart for each in lessons]),
    )


def _with_answers(history: History, shoppers: Indices, tables: Tables) -> Tables:
    ids = history.product_ids
    model = TrainedModel(tables, ids)

    def top(query: ScoringQuery, weights: Floats) -> tuple[Indices, Floats]:
        if (found := model.shortlist_for(query)) is None:
            return nothing
        products, scores = model.ranked(query.placement, found, weights)
        return products[:_RANKED_DEPTH], scores[:_RANKED_DEPTH]

    nothing = SparseRows.empty(1).row(0)
    for_shopper, for_product = [nothing] * len(shoppers), [nothing] * len(ids)
    for row in np.argsort(history.absence[shoppers], kind="stable")[:_RANKED_SHOPPERS].tolist():
        query = ScoringQuery(int(tables.pseudonyms[row]), FOR_YOU, (), _RANKED_DEPTH)
        for_shopper[row] = top(query, tables.for_you_blend)
    for row, product_id in enumerate(ids[:_RANKED_PRODUCTS]):
        query = ScoringQuery(None, RELATED, [product_id], _RANKED_DEPTH)
        for_product[row] = top(query, tables.product_blend)
    return tables._replace(
        ranked_for_shopper=SparseRows.of(for_shopper).narrowed(),
        ranked_for_product=SparseRows.of(for_product).narrowed(),
    )
