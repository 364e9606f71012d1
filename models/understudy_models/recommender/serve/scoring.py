"""Answers recommendation queries from the arrays learned from orders. Needs only NumPy."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, repeat
from typing import NamedTuple

import numpy as np

from understudy_models.catalog.assortment import Assortment
from understudy_models.placements import BUY_AGAIN, FOR_YOU, RELATED
from understudy_models.recommender.browsing.signals import NO_BROWSING
from understudy_models.recommender.serve.shortlists import (
    IN_TRAINING,
    NO_PRODUCTS,
    REACHES,
    Allowed,
    Interest,
    Reach,
    Shortlist,
    Wanted,
    cart_interest,
    shopper_interest,
    shortlist,
)
from understudy_models.recommender.serve.signals import signals
from understudy_models.recommender.serve.variety import varied
from understudy_models.recommender.trained_arrays import BrowsingTables, Floats, Indices, Tables

# Taken from a product's score (its log odds) for each higher-ranked product with a similar title.
LOOK_ALIKE_PENALTY = {FOR_YOU: 0.35, RELATED: 0.05}
_FROM_CART = 6  # Only this many of the latest cart additions are used, to leave room for views.
# With more excluded products than this, a boolean mask is the faster way to filter, except in a
# large catalogue.
_FEW = 200


class ScoringQuery(NamedTuple):
    shopper: int | None  # The hash of the shopper's id, or None for a guest.
    placement: str
    product_ids: Sequence[str]
    count: int  # type: ignore[assignment]
    exclude: Sequence[str] = ()
    # Which of `TrainedModel.product_ids` may be shown; None for all.
    allowed: Allowed | None = None
    viewed: Sequence[str] = ()  # Recent views, latest first.
    bought: Sequence[str] = ()  # Purchases since training, latest first.
    cart: Sequence[str] = ()  # Products in the cart, latest first.


class Result(NamedTuple):
    placement: str  # Decides the widget's title. It can differ from the query's placement.
    product_ids: list[str]
    scores: list[float]  # Descending, and comparable only within one result.
    cold_start: bool

    def extend(self, product_ids: list[str], scores: list[float]) -> None:
        """Appends a separate ranking, with its scores lowered so that all scores descend."""
        if self.scores and scores and (excess := scores[0] - self.scores[-1]) >= 0:
            scores = [score - excess - 0.01 for score in scores]
        self.product_ids.extend(product_ids)
        self.scores.extend(scores)


@dataclass(eq=False)
class TrainedModel:
    """A trained model that answers queries, and is thread-safe. Asking for more products only adds
    to the end of an answer.
    """

    tables: Tables
    product_ids: list[str]
    name: str = ""
    key_fingerprint: str = ""
    trained_at: float = 0.0
    assortment: Assortment | None = None
    # Product titles and prices from the orders, used where the catalogue has none.
    titles: Mapping[str, str] = field(default_factory=dict)
    prices: Mapping[str, float] = field(default_factory=dict)
    browsing: BrowsingTables = NO_BROWSING  # The arrays that `SessionScorer` ranks from.

    def __post_init__(self) -> None:
        self.numbers = dict(zip(self.product_ids, range(len(self.product_ids)), strict=True))
        self._everything = Allowed(np.ones(len(self.product_ids), bool))
        # A memoryview, which `bisect` searches faster than the array.
        self._pseudonyms = self.tables.pseudonyms.data

    def recommend(self, queries: Sequence[ScoringQuery]) -> list[Result]:
        return [self.answer(query) for query in queries]

    def answer(self, query: ScoringQuery) -> Result:
        if len(query.exclude) > max(_FEW, len(self.product_ids) // 20):
            mask = (query.allowed or self._everything).mask.copy()
            mask[self._numbers_of(query.exclude)] = False
            query = query._replace(exclude=(), allowed=Allowed(mask))
        if query.placement == RELATED:
            found = self._related(query)
        elif query.placement == BUY_AGAIN:
            found = self._buy_again(query)
        elif (found := self._for_you(query)) is None and query.product_ids:
            unwanted = [*query.exclude, *query.bought, *self.purchases_of(query.shopper)]
            found = self._related(query._replace(exclude=unwanted))
        return found or Result(query.placement, [], [], True)

    def purchases_of(self, pseudonym: int | None) -> list[str]:
        row = self._row_of(pseudonym)
        return [] if row is None else self._ids(self.tables.bought[self.tables.history(row)])

    def shortlist_for(self, query: ScoringQuery) -> Shortlist | None:
        """Returns the candidate products for a query, ignoring its filters and recent events.

        Training fits the ranking features' weights on these candidates.
        """
        tables, owned = self.tables, NO_PRODUCTS
        if query.placement == FOR_YOU:
            shopper = self._row_of(query.shopper)
            owned = tables.bought[tables.history(shopper)]
            interest = shopper_interest(tables, shopper, owned)
        else:
            cart = self._known(query.product_ids)
            interest = cart_interest(tables, cart, IN_TRAINING) if cart else None
        wanted = Wanted(self._everything)
        wanted.strike_out(owned)
        return interest and shortlist(tables, interest, wanted, IN_TRAINING)

    def ranked(self, placement: str, found: Shortlist, blend: Floats) -> tuple[Indices, Floats]:
        scores = blend.dot(signals(self.tables.product_vectors, found))
        order = scores.argsort()[::-1]
        best = found.products.take(order), scores.take(order)
        return varied(*best, self.tables.title_vectors, LOOK_ALIKE_PENALTY[placement])

    def _for_you(self, query: ScoringQuery) -> Result | None:
        tables, shopper = self.tables, self._row_of(query.shopper)
        bought = self._known(query.bought)
        viewed = self._known([*query.cart[:_FROM_CART], *query.viewed])
        result = Result(FOR_YOU, [], [], False)
        if not (bought or viewed):
            if shopper is None:
                return None
            result = self._filtered(FOR_YOU, *tables.ranked_for_shopper.row(shopper), query)
            if len(result.product_ids) == query.count:
                return result
        owned = tables.bought[tables.history(shopper)]
        if bought:
            owned = np.concatenate((owned, bought))
        interest = shopper_interest(tables, shopper, owned, (bought, viewed))
        return self._completed(result, lambda _: interest, tables.for_you_blend, owned, query)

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
        interest = partial(cart_interest, tables, cart)
        return self._completed(result, interest, blend, NO_PRODUCTS, query)

    def _completed(
        self,
        result: Result,
        interest_within: Callable[[Reach], Interest | None],
        blend: Floats,
        owned: Indices,
        query: ScoringQuery,
    ) -> Result | None:
        """Adds products to `result` from ever wider searches, until `result` is full or the
        widest search has been made.
        """
        wanted = Wanted(query.allowed or self._everything)
        wanted.strike_out(owned)
        if unwanted := (*query.product_ids, *query.exclude, *result.product_ids):
            wanted.strike_out(self._numbers_of(unwanted))
        for reach in REACHES:
            if (interest := interest_within(reach)) is None:
                return None
            found = shortlist(self.tables, interest, wanted, reach)
            if len(found.products):
                products, scores = self.ranked(result.placement, found, blend)
                room = query.count - len(result.product_ids)
                result.extend(self._ids(products[:room]), scores[:room].tolist())
            if found.is_whole or len(result.product_ids) == query.count:
                break
            wanted.strike_out(found.products)
        return result

    def _buy_again(self, query: ScoringQuery) -> Result | None:
        span = self.tables.history(self._row_of(query.shopper))
        products, scores = self.tables.bought[span], self.tables.again[span]
        if fresh := self._known(query.bought):
            # A product first bought since training has no score, so it goes in the middle.
            before, middle = set(products.tolist()), len(products) // 2
            new = [product for product in fresh if product not in before]
            scores = np.insert(scores, [middle] * len(new), scores[middle] if len(scores) else 0)
            products = np.insert(products, middle, new)
        return self._filtered(BUY_AGAIN, products, scores, query) if len(products) else None

    def _filtered(
        self, placement: str, products: Indices, scores: Floats, query: ScoringQuery
    ) -> Result:
        """The top of a precomputed ranking, after the query's filters and exclusions."""
        if query.allowed:
            kept = query.allowed.mask.take(products)
            products, scores = products.compress(kept), scores.compress(kept)
        enough = query.count + len(query.exclude) + len(query.product_ids)
        ids, values = self._ids(products[:enough]), scores[:enough].tolist()
        if enough > query.count:
            wanted = set(ids).difference(query.exclude, query.product_ids)
            is_wanted = list(map(wanted.__contains__, ids))
            ids = list(compress(ids, is_wanted))[: query.count]
            values = list(compress(values, is_wanted))[: query.count]
        return Result(placement, ids, values, False)

    def _row_of(self, pseudonym: int | None) -> int | None:
        if pseudonym is None:
            return None
        row = bisect_left(self._pseudonyms, pseudonym)
        return row if row < len(self._pseudonyms) and self._pseudonyms[row] == pseudonym else None

    def _known(self, ids: Sequence[str]) -> list[int]:
        """The model's numbers for these ids, without repeats or unknown ids."""
        if not ids:
            return []
        return [i for i in map(self.numbers.get, dict.fromkeys(ids)) if i is not None]

    def _numbers_of(self, ids: Sequence[str]) -> Indices:
        """Like `_known`, but keeps repeats, and is fast enough for a thousand exclusions."""
        numbers = np.fromiter(map(self.numbers.get, ids, repeat(-1)), np.intp, len(ids))
        return numbers.compress(numbers >= 0)

    def _ids(self, products: Indices) -> list[str]:
        ids = self.product_ids
        return [ids[product] for product in products.tolist()]
