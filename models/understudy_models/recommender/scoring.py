"""Answers queries from a trained model's tables. Needs numpy alone."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from understudy_models.assortment import Assortment
from understudy_models.placements import BUY_AGAIN, FOR_YOU, RELATED
from understudy_models.recommender.shortlists import Mask, Shortlist, Shortlists, Wanted
from understudy_models.recommender.signals import signals
from understudy_models.recommender.trained_arrays import Floats, Indices, Tables

_NONE = np.empty(0, np.intp)


class ScoringQuery(NamedTuple):
    shopper: int | None  # A pseudonym; None for a guest.
    placement: str
    product_ids: Sequence[str]
    count: int  # type: ignore[assignment]
    exclude: Sequence[str] = ()
    allowed: Mask | None = None  # Over `TrainedModel.product_ids`. Reuse it, and never change it.
    viewed: Sequence[str] = ()  # Recent views, cart adds and clicks, oldest first.
    bought: Sequence[str] = ()  # Purchases since training, oldest first.


class Result(NamedTuple):
    placement: str  # The one whose title is true of the items.
    product_ids: list[str]
    scores: list[float]  # Descending, and comparable only within one result.
    cold_start: bool


class Candidates(NamedTuple):
    placement: str
    shortlist: Shortlist
    blend: Floats
    wanted: Wanted


class TrainedModel:
    def __init__(
        self,
        tables: Tables,
        product_ids: list[str],
        name: str = "",
        key_fingerprint: str = "",
        trained_at: float = 0.0,
        assortment: Assortment | None = None,
    ) -> None:
        self.tables, self.product_ids, self.name = tables, product_ids, name
        self.key_fingerprint, self.trained_at = key_fingerprint, trained_at
        self.assortment = assortment
        self._numbers = {product_id: i for i, product_id in enumerate(product_ids)}
        self._shortlists = Shortlists(tables)

    def recommend(self, queries: Sequence[ScoringQuery]) -> list[Result]:
        """Safe to call from several threads at once."""
        return [self._buy_again(q) if q.placement == BUY_AGAIN else self._rank(q) for q in queries]

    def candidates(self, query: ScoringQuery) -> Candidates | None:
        """None where there is no evidence. Training fits the blends on these very shortlists."""
        t, cart = self.tables, self._known(query.product_ids)
        owned, excluded = t.bought[:0], self._excluded(query)
        if query.placement == FOR_YOU:
            shopper, bought = self._shopper(query), self._known(query.bought)
            owned = t.bought[t.history(shopper)]
            if bought:
                owned = np.concatenate((owned, bought))
            wanted = Wanted(query.count, owned, excluded, query.allowed)
            events = bought, self._known(query.viewed)
            if found := self._shortlists.personal(shopper, events, wanted):
                return Candidates(FOR_YOU, found, t.for_you_blend, wanted)
        if cart:
            wanted = Wanted(query.count, np.concatenate((owned, cart)), excluded, query.allowed)
            if found := self._shortlists.related(cart, wanted):
                blend = t.cart_blend if len(cart) > 1 else t.product_blend
                return Candidates(RELATED, found, blend, wanted)
        return None

    def _rank(self, query: ScoringQuery) -> Result:
        candidates = self.candidates(query)
        if candidates is None:
            return Result(query.placement, [], [], True)
        placement, found, blend, wanted = candidates
        vectors = self.tables.product_vectors
        products, scores = found.products, blend.dot(signals(vectors, found))
        if placement == RELATED and len(products) < query.count:
            rest = wanted._replace(owned=np.concatenate((wanted.owned, products)))
            if more := self._shortlists.related(self._known(query.product_ids), rest, further=True):
                below = blend.dot(signals(vectors, more))
                below += scores.min(initial=0) - below.max(initial=0) - 1
                products = np.concatenate((products, more.products))
                scores = np.concatenate((scores, below))
        best = scores.argsort()[::-1][: query.count]
        return self._result(placement, products[best], scores[best])

    def _buy_again(self, query: ScoringQuery) -> Result:
        span = self.tables.history(self._shopper(query))
        products, scores = self.tables.bought[span], self.tables.again[span]
        if fresh := self._known(query.bought):
            # Bought for the first time just now, a product goes amid the shopper's others.
            new, middle = np.array(fresh)[~np.isin(fresh, products)], len(products) // 2
            scores = np.insert(scores, [middle] * len(new), scores[middle] if len(scores) else 0)
            products = np.insert(products, middle, new)
        if not len(products):
            return Result(BUY_AGAIN, [], [], True)
        if query.allowed is not None:
            kept = query.allowed.take(products)
            products, scores = products[kept], scores[kept]
        if len(excluded := self._excluded(query)):
            kept = ~np.isin(products, excluded)
            products, scores = products[kept], scores[kept]
        return self._result(BUY_AGAIN, products[: query.count], scores[: query.count])

    def _shopper(self, query: ScoringQuery) -> int | None:
        if query.shopper is None:
            return None
        pseudonyms, pseudonym = self.tables.pseudonyms, np.uint64(query.shopper)
        row = int(pseudonyms.searchsorted(pseudonym))
        return row if row < len(pseudonyms) and pseudonyms[row] == pseudonym else None

    def _known(self, ids: Sequence[str]) -> list[int]:
        """Their numbers, each once, the last first."""
        if not ids:
            return []
        return [i for i in map(self._numbers.get, dict.fromkeys(reversed(ids))) if i is not None]

    def _excluded(self, query: ScoringQuery) -> Indices:
        """Unlike `_known`, it has no loop in Python: there can be a thousand."""
        if not (ids := (*query.product_ids, *query.exclude)):
            return _NONE
        numbers = np.fromiter(map(self._numbers.get, ids, repeat(-1)), np.intp, len(ids))
        return numbers[numbers >= 0]

    def _result(self, placement: str, products: Indices, scores: Floats) -> Result:
        ids = self.product_ids
        return Result(placement, [ids[i] for i in products.tolist()], scores.tolist(), False)
