"""Answers queries from a trained model's tables. Needs numpy alone."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np

from understudy_models.assortment import Assortment
from understudy_models.placements import BUY_AGAIN, FOR_YOU, RELATED
from understudy_models.recommender.shortlists import (
    NEAR,
    NO_PRODUCTS,
    REACHES,
    Allowed,
    Interest,
    Shortlist,
    cart_interest,
    shopper_interest,
    shortlist,
)
from understudy_models.recommender.signals import signals
from understudy_models.recommender.trained_arrays import Floats, Indices, Tables
from understudy_models.recommender.variety import varied

# What a look-alike above it takes from a product's score, which is the logarithm of its odds.
LOOK_ALIKE_PENALTY = {FOR_YOU: 0.25, RELATED: 0.1}


class ScoringQuery(NamedTuple):
    shopper: int | None  # A pseudonym; None for a guest.
    placement: str
    product_ids: Sequence[str]
    count: int  # type: ignore[assignment]
    exclude: Sequence[str] = ()
    allowed: Allowed | None = None  # Over `TrainedModel.product_ids`.
    viewed: Sequence[str] = ()  # Recent views and cart adds, latest first.
    bought: Sequence[str] = ()  # Purchases since training, latest first.


class Result(NamedTuple):
    placement: str  # The one whose title is true of the items.
    product_ids: list[str]
    scores: list[float]  # Descending, and comparable only within one result.
    cold_start: bool

    def extend(self, product_ids: list[str], scores: list[float]) -> None:
        """Adds products that were ranked apart, below those that it has."""
        if self.scores and scores and (excess := scores[0] - self.scores[-1]) >= 0:
            scores = [score - excess - 0.01 for score in scores]
        self.product_ids.extend(product_ids)
        self.scores.extend(scores)


@dataclass(eq=False)
class TrainedModel:
    """Safe to use from several threads at once. A longer answer begins with the shorter one."""

    tables: Tables
    product_ids: list[str]
    name: str = ""
    key_fingerprint: str = ""
    trained_at: float = 0.0
    assortment: Assortment | None = None
    # What the orders say of products, for shops whose catalogue does not.
    titles: Mapping[str, str] = field(default_factory=dict)
    prices: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.numbers = dict(zip(self.product_ids, range(len(self.product_ids)), strict=True))
        self._everything = Allowed(np.ones(len(self.product_ids), bool))
        self._pseudonyms = self.tables.pseudonyms.data  # Quicker to search than the array.

    def recommend(self, queries: Sequence[ScoringQuery]) -> list[Result]:
        return [self.answer(query) for query in queries]

    def answer(self, query: ScoringQuery) -> Result:
        if query.placement == RELATED:
            found = self._related(query)
        elif query.placement == BUY_AGAIN:
            found = self._buy_again(query)
        elif (found := self._for_you(query)) is None and query.product_ids:
            unwanted = [*query.exclude, *query.bought, *self.purchases_of(query.shopper)]
            found = self._related(query._replace(exclude=unwanted))
        return found or Result(query.placement, [], [], True)

    def purchases_of(self, pseudonym: int | None) -> list[str]:
        bought = self.tables.bought[self.tables.history(self._row_of(pseudonym))]
        return [self.product_ids[product] for product in bought.tolist()]

    def shortlist_for(self, query: ScoringQuery) -> Shortlist | None:
        """What a plain query would rank first. Training fits the blends on these."""
        tables, owned = self.tables, NO_PRODUCTS
        if query.placement == FOR_YOU:
            shopper = self._row_of(query.shopper)
            owned = tables.bought[tables.history(shopper)]
            interest = shopper_interest(tables, shopper, owned)
        else:
            cart = self._known(query.product_ids)
            interest = cart_interest(tables, cart, NEAR) if cart else None
        return interest and shortlist(tables, interest, self._everything, owned, NEAR)

    def ranked(self, placement: str, found: Shortlist, blend: Floats) -> tuple[Indices, Floats]:
        scores = blend.dot(signals(self.tables.product_vectors, found))
        order = scores.argsort()[::-1]
        best = found.products.take(order), scores.take(order)
        return varied(*best, self.tables.title_vectors, LOOK_ALIKE_PENALTY[placement])

    def _for_you(self, query: ScoringQuery) -> Result | None:
        tables, shopper = self.tables, self._row_of(query.shopper)
        bought, viewed = self._known(query.bought), self._known(query.viewed)
        if shopper is None and not (bought or viewed):
            return None
        result = Result(FOR_YOU, [], [], False)
        if shopper is not None and not (bought or viewed):
            result = self._filtered(FOR_YOU, *tables.ranked_for_shopper.row(shopper), query)
            if len(result.product_ids) == query.count:
                return result
        owned = tables.bought[tables.history(shopper)]
        if bought:
            owned = np.concatenate((owned, bought))
        interest = shopper_interest(tables, shopper, owned, (bought, viewed))
        if interest is None:
            return None
        for reach in REACHES:
            unwanted = np.concatenate((owned, self._unwanted(query, result)))
            found = shortlist(tables, interest, query.allowed or self._everything, unwanted, reach)
            if self._fill(result, found, tables.for_you_blend, query.count):
                break
        return result

    def _related(self, query: ScoringQuery) -> Result | None:
        tables, cart = self.tables, self._known(query.product_ids)
        if not cart:
            return None
        result, blend = Result(RELATED, [], [], False), tables.cart_blend
        if len(cart) == 1:
            blend = tables.product_blend
            result = self._filtered(RELATED, *tables.ranked_for_product.row(cart[0]), query)
            if len(result.product_ids) == query.count:
                return result
        interest: Interest | None
        for reach in REACHES:
            if (interest := cart_interest(tables, cart, reach)) is None:
                return None
            unwanted = self._unwanted(query, result)
            found = shortlist(tables, interest, query.allowed or self._everything, unwanted, reach)
            if self._fill(result, found, blend, query.count):
                break
        return result

    def _buy_again(self, query: ScoringQuery) -> Result | None:
        span = self.tables.history(self._row_of(query.shopper))
        products, scores = self.tables.bought[span], self.tables.again[span]
        if fresh := self._known(query.bought):
            # Bought for the first time just now, a product goes amid the shopper's others.
            before, middle = set(products.tolist()), len(products) // 2
            new = [product for product in fresh if product not in before]
            scores = np.insert(scores, [middle] * len(new), scores[middle] if len(scores) else 0)
            products = np.insert(products, middle, new)
        return self._filtered(BUY_AGAIN, products, scores, query) if len(products) else None

    def _filtered(
        self, placement: str, products: Indices, scores: Floats, query: ScoringQuery
    ) -> Result:
        """The first of a finished ranking that the query lets through."""
        if query.allowed:
            kept = query.allowed.mask.take(products)
            products, scores = products[kept], scores[kept]
        enough = query.count + len(query.exclude) + len(query.product_ids)
        ids, values = self._ids(products[:enough]), scores[:enough].tolist()
        if enough > query.count:
            wanted = dict(zip(ids, values, strict=True))
            for product_id in set(ids).intersection([*query.exclude, *query.product_ids]):
                del wanted[product_id]
            ids, values = list(wanted)[: query.count], list(wanted.values())[: query.count]
        return Result(placement, ids, values, False)

    def _fill(self, result: Result, found: Shortlist, blend: Floats, count: int) -> bool:
        """Adds the best of a shortlist, and says whether the search is over."""
        if len(found.products):
            products, scores = self.ranked(result.placement, found, blend)
            room = count - len(result.product_ids)
            result.extend(self._ids(products[:room]), scores[:room].tolist())
        return found.is_whole or len(result.product_ids) == count

    def _row_of(self, pseudonym: int | None) -> int | None:
        if pseudonym is None:
            return None
        row = bisect_left(self._pseudonyms, pseudonym)
        return row if row < len(self._pseudonyms) and self._pseudonyms[row] == pseudonym else None

    def _known(self, ids: Sequence[str]) -> list[int]:
        """Their numbers, each once."""
        if not ids:
            return []
        return [i for i in map(self.numbers.get, dict.fromkeys(ids)) if i is not None]

    def _unwanted(self, query: ScoringQuery, so_far: Result) -> Indices:
        """Unlike `_known`, it has no loop in Python: there can be a thousand."""
        if not (ids := (*query.product_ids, *query.exclude, *so_far.product_ids)):
            return NO_PRODUCTS
        numbers = np.fromiter(map(self.numbers.get, ids, repeat(-1)), np.intp, len(ids))
        return numbers[numbers >= 0]

    def _ids(self, products: Indices) -> list[str]:
        ids = self.product_ids
        return [ids[product] for product in products.tolist()]
