"""Ranks products from a visitor's recent views, for `for_you` and `also_viewed` widgets."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import repeat

import msgspec
import numpy as np

from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.placements import ALSO_VIEWED, FOR_YOU
from understudy_models.rankings.similar import Similar
from understudy_models.recommender.browsing.signals import (
    KEPT,
    Evidence,
    demand_traits,
    likeliest,
    mixed,
    signals,
)
from understudy_models.recommender.serve.scoring import Result, ScoringQuery, TrainedModel
from understudy_models.recommender.trained_arrays import Floats, Indices, Mask, SparseRows
from understudy_models.table_lines import Pause, no_pause

_MOST_VIEWS, _MOST_FROM_CART, _MOST_GIVEN = 20, 6, 20
_HISTORY_WEIGHT = 0.5  # The weight of the purchase history. The latest view weighs 1.
_FROM_HISTORY = 50  # How many products the purchase history adds to a ranking.
_ROWS_CACHED = 20_000
_HISTORIES_CACHED = 10_000  # Cached rankings by purchase history, of about 800 bytes each.
_AT_ONCE = 1000  # Products to process before pausing to let request threads run.
Row = tuple[Indices, Floats]  # Rows of the catalogue, and the probability of each.


class SessionScorer:
    """Ranks products by browsing data, using the product ids of the current catalogue.

    An `allowed` mask has one flag per catalogue row. The scorer is thread-safe.
    """

    def __init__(
        self,
        model: TrainedModel,
        assortment: Assortment,
        previous: Similar | None = None,
        pause: Pause = no_pause,
    ) -> None:
        self._model, self._tables = model, model.browsing
        self._facts = facts = assortment.facts
        self._ids, self._row_of = facts.ids, facts.row_of
        self._decays = (self._tables.decay ** np.arange(_MOST_VIEWS + 1)).tolist()
        # `_rows` maps the model's product numbers to catalogue rows, and `_numbers` maps back. -1
        # means none. Variants that are now one product use the data of the one most in demand.
        self._rows = _catalog_rows(_browsed_ids(model), assortment, pause)
        by_demand = self._tables.demand.argsort(kind="stable")
        numbers = np.full(len(self._ids) + 1, -1, np.int32)
        numbers[self._rows[by_demand]] = by_demand
        numbers = numbers[:-1]
        # A product launched since training has no data yet, so it is given the median demand.
        demand = self._tables.demand
        usual = np.median(demand[demand > 0]) if demand.any() else 0
        people = np.full(1, usual, np.float32)
        new_traits = demand_traits(people, people, np.zeros_like(people), people)
        self._traits = np.vstack((self._tables.traits, new_traits)).take(numbers, 0)
        self._numbers = np.where(np.append(demand, 0).take(numbers) > 0, numbers, -1)

        index = Similar(assortment, model.titles, model.prices, previous, pause)
        rows, also_viewed = (self._numbers, self._rows), self._tables.also_viewed
        self.similar = index.with_demand(
            np.append(demand, people).take(numbers), lambda row: _row(also_viewed, row, *rows)[0]
        )
        # These closures do not hold `self`, so a scorer that is replaced is freed at once.
        traits, similar, weights = self._traits, self.similar, self._tables.weights
        self._power = power = self._tables.power.item()

        @lru_cache(_ROWS_CACHED)
        def from_catalog(row: int) -> Row:
            others, values = signals(row, Evidence(), traits, similar)
            others, chances = likeliest(others, weights @ values, power)
            return others[:KEPT], chances[:KEPT]

        self._from_catalog: Callable[[int], Row] = from_catalog
        self._histories: dict[bytes, Row] = {}

    def for_you(self, query: ScoringQuery, allowed: Mask) -> Result:
        """Answers a `for_you` query that has recent views or a cart."""
        rows, weights = [], []
        seeds = (
            *zip(query.viewed[:_MOST_VIEWS], self._decays, strict=False),
            *zip(query.cart[:_MOST_FROM_CART], self._decays[1:], strict=False),
        )
        for product_id, weight in seeds:
            if row := self._after(product_id):
                rows.append(row)
                weights.append(weight)
        result = Result(FOR_YOU, [], [], True)
        owned = [*query.bought, *self._model.purchases_of(query.shopper)]
        unwanted = {*query.exclude, *query.product_ids, *owned}
        if rows:
            if owned:
                rows.append(self._from_history(query))
                weights.append(_HISTORY_WEIGHT**self._power)
            result = self._best(FOR_YOU, mixed(rows, weights), query.count, unwanted, allowed)
        if len(result.product_ids) == query.count:
            return result
        return self._completed(result, query, unwanted, allowed)

    def also_viewed(
        self, product_ids: Sequence[str], count: int, exclude: Iterable[str], allowed: Mask
    ) -> Result:
        given = map(self._row_of.get, dict.fromkeys(product_ids[:_MOST_GIVEN]))
        table, places = self._tables.also_viewed, (self._numbers, self._rows)
        if not (rows := [_row(table, row, *places) for row in given if row is not None]):
            return Result(ALSO_VIEWED, [], [], True)
        ranking = mixed(rows, [1] * len(rows))
        return self._best(ALSO_VIEWED, ranking, count, {*exclude, *product_ids}, allowed)

    def clear_histories(self) -> None:
        """Drops all that was cached from shoppers' purchases."""
        self._histories = {}

    def _after(self, product_id: str) -> Row | None:
        if (row := self._row_of.get(product_id)) is None:
            return None
        if self._numbers.item(row) >= 0:
            found = _row(self._tables.after, row, self._numbers, self._rows)
        # The product has sold, so the purchase model ranks better than catalogue similarity would.
        elif product_id in self._model.numbers:
            return None
        else:
            found = self._from_catalog(row)
        return found if len(found[0]) else None

    def _from_history(self, query: ScoringQuery) -> Row:
        """Ranks by the shopper's purchases alone. Cached, as shoppers view many pages per purchase.

        A new purchase makes a new key. The key is a hash, so that the cache holds no purchases.
        """
        key = blake2b(msgspec.json.encode((query.shopper, query.bought)), digest_size=16).digest()
        if (found := self._histories.get(key)) is None:
            if len(self._histories) >= _HISTORIES_CACHED:
                self.clear_histories()
            found = self._histories[key] = self._scored_history(query)
        return found

    def _scored_history(self, query: ScoringQuery) -> Row:
        past = ScoringQuery(query.shopper, FOR_YOU, (), _FROM_HISTORY, bought=query.bought)
        answer = self._model.answer(past)
        rows = np.array([*map(self._row_of.get, answer.product_ids, repeat(-1))], np.int32)
        return likeliest(rows, np.array(answer.scores, np.float32), self._power)

    def _best(
        self, placement: str, ranking: Row, count: int, unwanted: set[str], allowed: Mask
    ) -> Result:
        rows, scores = ranking
        kept = (allowed.take(rows) & (rows >= 0)).nonzero()[0][: count + len(unwanted)]
        ids: list[str] = []
        values: list[float] = []
        # Unlike `tolist`, `data` converts only the numbers that are read.
        for row, score in zip(rows.take(kept).data, scores.take(kept).data, strict=True):
            if (product_id := self._ids[row]) not in unwanted:
                ids.append(product_id)
                values.append(score)
                if len(ids) == count:
                    break
        return Result(placement, ids, values, not len(rows))

    def _completed(
        self, result: Result, query: ScoringQuery, unwanted: set[str], allowed: Mask
    ) -> Result:
        """Tops up a short result from the purchase model. If both are empty, returns products
        similar to those viewed or in the cart.
        """
        missing, exclude = query.count - len(result.product_ids), [*unwanted, *result.product_ids]
        more = self._model.answer(query._replace(count=missing, exclude=exclude))
        if not (result.product_ids or more.product_ids):
            given = [*query.viewed[:_MOST_FROM_CART], *query.cart[:_MOST_FROM_CART]]
            alike, scores = self.similar.among(allowed).rank(given, missing, exclude)
            return Result(
                FOR_YOU, alike, scores, not alike and result.cold_start and more.cold_start
            )
        if not result.product_ids:
            return more
        if more.placement == FOR_YOU:
            result.extend(more.product_ids, more.scores)
        return result


def known_products(model: TrainedModel, pause: Pause = no_pause) -> Assortment:
    """Builds a substitute catalogue from the products sold or viewed, with the titles and prices
    found in the orders.
    """

    def product(product_id: str) -> Product:
        pause()
        title, price = model.titles.get(product_id, ""), model.prices.get(product_id, 0.0)
        return Product(product_id, title=title, price=price)

    return Assortment.of(map(product, dict.fromkeys([*model.product_ids, *_browsed_ids(model)])))


def _browsed_ids(model: TrainedModel) -> list[str]:
    return msgspec.json.decode(model.browsing.product_ids.tobytes(), type=list[str])


def _catalog_rows(product_ids: list[str], assortment: Assortment, pause: Pause) -> Indices:
    rows, row_of = np.zeros(len(product_ids), np.int32), assortment.facts.row_of
    for start in range(0, len(product_ids), _AT_ONCE):
        part = product_ids[start : start + _AT_ONCE]
        served = map(assortment.served_as.get, part, part)
        rows[start : start + _AT_ONCE] = list(map(row_of.get, served, repeat(-1)))
        pause()
    return rows


def _row(table: SparseRows, row: int, numbers: Indices, rows: Indices) -> Row:
    """Looks up the product at catalogue `row` in `table`. Returns the related products' catalogue
    rows and probabilities.
    """
    if (number := numbers.item(row)) < 0:
        return rows[:0], table.values[:0]
    products, chances = table.row(number)
    return rows.take(products), chances
