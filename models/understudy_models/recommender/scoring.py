"""Answers queries from a trained model's tables. Needs numpy alone.

The neighbours of what a shopper bought, or of what is in a cart, add up to an affinity for some
products. A shortlist of those is then ranked by a learned blend of affinity, taste and demand.
"""

import threading
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from understudy_models.assortment import Assortment
from understudy_models.recommender.tables import TASTE, TRAITS, WIDTH, Floats, Indices, Tables

FOR_YOU, BUY_AGAIN, RELATED = PLACEMENTS = ("for_you", "buy_again", "related")
SHORTLIST = 128
_IN_DEMAND = 48  # So many of the products most in demand compete even with no affinity.
_TRACE = 1e-20  # The affinity that marks them as candidates.
_HEAD_START = 0.03  # Added to every affinity for the shortlist, as a share of the greatest.
_EVENT_WEIGHTS = (0.7 * 0.8 ** np.arange(12)).astype(np.float32)  # Latest first; a history has 1.
_LOOKALIKES = 2048
_LEAST_LIKENESS = 0.05

Mask = NDArray[np.bool_]


class Query(NamedTuple):
    shopper: int | None  # A pseudonym; None for a guest.
    placement: str
    product_ids: Sequence[str]
    count: int  # type: ignore[assignment]
    exclude: Sequence[str] = ()
    allowed: Mask | None = None  # Over `Model.product_ids`. Reuse it, and never change it.
    viewed: Sequence[str] = ()  # Recent views, cart adds and clicks, oldest first.
    bought: Sequence[str] = ()  # Purchases since training, oldest first.


class Result(NamedTuple):
    placement: str  # The one whose title is true of the items.
    product_ids: list[str]
    scores: list[float]  # Descending, and comparable only within one result.
    cold_start: bool


class Shortlist(NamedTuple):
    placement: str
    products: Indices
    affinity: NDArray[np.floating]
    vector: Floats  # The shopper's or the cart's.


class Model:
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
        self._index = {product_id: i for i, product_id in enumerate(product_ids)}
        self._every_product = np.arange(len(product_ids))
        self._traces = np.full(len(product_ids), _TRACE, np.float32)
        self._allowed_products: dict[int, Indices] = {}
        self._scratch = threading.local()

    def recommend(self, queries: Sequence[Query]) -> list[Result]:
        """Safe to call from several threads at once."""
        return [self._buy_again(q) if q.placement == BUY_AGAIN else self._rank(q) for q in queries]

    def shortlist(self, query: Query) -> Shortlist | None:
        """None where there is no evidence. Training fits the blends on these very shortlists."""
        personal = self._personal_shortlist(query) if query.placement == FOR_YOU else None
        return personal or self._related_shortlist(query)

    def _rank(self, query: Query) -> Result:
        found, t = self.shortlist(query), self.tables
        if found is None:
            return Result(query.placement, [], [], True)
        blend = t.for_you_blend if found.placement == FOR_YOU else t.related_blend
        products = found.products
        scores = t.product_vectors.take(products, 0).dot(found.vector * blend[:WIDTH])
        scores += blend[WIDTH] * found.affinity
        if found.placement == RELATED and len(products) < query.count:
            products, scores = self._with_lookalikes(query, found, scores)
        best = scores.argsort()[::-1][: query.count]
        return Result(found.placement, self._ids(products[best]), scores[best].tolist(), False)

    def _personal_shortlist(self, query: Query) -> Shortlist | None:
        t, shopper = self.tables, self._shopper(query)
        parts, owned = [], self._owned(query, shopper)
        if shopper is None:
            vector = _NOBODY
        else:
            vector = t.shopper_vectors[shopper]
            if (row := t.summary_row[shopper]) >= 0:
                parts.append((t.summary_products[row], t.summary_strengths[row]))
            else:
                span = slice(t.starts[shopper], t.starts[shopper + 1])
                parts.append(self._neighbours(FOR_YOU, t.bought[span], t.bought_weights[span]))
        for events in (query.bought, query.viewed):
            if events and (latest := self._known(events)[::-1][: len(_EVENT_WEIGHTS)]):
                seeds, weights = np.array(latest), _EVENT_WEIGHTS[: len(latest)]
                parts.append(self._neighbours(FOR_YOU, seeds, weights))
                vector = self._steered(vector, seeds, weights)
        if not parts:
            return None
        # Enough of them to fill the answer, whatever is then struck out.
        room = len(owned) + len(query.exclude) + len(query.product_ids) + query.count
        in_demand = self._allowed(query.allowed)[: room + _IN_DEMAND]
        parts.append((in_demand, self._traces[: len(in_demand)]))
        products, strengths = zip(*parts, strict=True)
        found = self._strongest(query, np.concatenate(products), np.concatenate(strengths), owned)
        return found and Shortlist(FOR_YOU, *found, vector)

    def _related_shortlist(self, query: Query) -> Shortlist | None:
        seeds = np.array(self._known(query.product_ids), np.intp)
        if not len(seeds):
            return None
        weights = np.ones(len(seeds), np.float32)
        products, strengths = self._neighbours(RELATED, seeds, weights)
        owned = np.concatenate((seeds, self._never_again(query)))
        found = self._strongest(query, products.astype(np.intp), strengths, owned)
        return found and Shortlist(RELATED, *found, self._steered(_NOBODY, seeds, weights))

    def _neighbours(
        self, placement: str, seeds: Indices, weights: Floats
    ) -> tuple[Indices, Floats]:
        t = self.tables
        products, strengths = (
            (t.for_you_neighbours, t.for_you_strengths)
            if placement == FOR_YOU
            else (t.related_neighbours, t.related_strengths)
        )
        return products.take(seeds, 0).ravel(), (
            strengths.take(seeds, 0) * weights[:, None]
        ).ravel()

    def _steered(self, vector: Floats, seeds: Indices, weights: Floats) -> Floats:
        taste = vector[TASTE] + weights.dot(self.tables.product_vectors.take(seeds, 0))[TASTE]
        steered = vector.copy()
        steered[TASTE] = taste / (float(taste.dot(taste)) ** 0.5 + 1e-3)
        return steered

    def _strongest(
        self, query: Query, products: Indices, strengths: Floats, owned: Indices
    ) -> tuple[Indices, NDArray[np.floating]] | None:
        """Adds up the strengths of each product, filters, and only then cuts to a shortlist."""
        # Each product is given one of its positions to add up in, so that the cost does not grow
        # with the catalogue. The position past the end collects what is thrown away.
        try:
            position = self._scratch.position
        except AttributeError:
            position = self._scratch.position = np.empty(len(self.product_ids), np.intp)
        end, unwanted = len(products), self._unwanted(query)
        if unwanted:
            position[unwanted] = end
        position[products] = np.arange(end)
        position.put(owned, end)
        sums = np.bincount(position.take(products), strengths, end + 1)
        sums[end] = 0
        greatest = sums[sums.argmax()]
        if greatest < 2 * _TRACE:
            return None
        if unwanted:
            sums[position[unwanted]] = 0
        wanted = sums[:end] > 0
        if query.allowed is not None:
            wanted &= query.allowed.take(products)
        kept = wanted.nonzero()[0]
        if (surplus := len(kept) - max(SHORTLIST, query.count)) > 0:
            promise = sums.take(kept) + _HEAD_START * greatest
            promise *= self.tables.momentum.take(products.take(kept))
            kept = kept.take(promise.argpartition(surplus)[surplus:])
        return products.take(kept), np.log1p(sums.take(kept) * (5 / greatest), dtype=np.float32)

    def _with_lookalikes(
        self, query: Query, found: Shortlist, scores: Floats
    ) -> tuple[Indices, Floats]:
        """Continues a short list with products that the same kind of shopper buys."""
        others = self._allowed(query.allowed)[:_LOOKALIKES]
        likeness = self.tables.product_vectors.take(others, 0)[:, TASTE].dot(found.vector[TASTE])
        taken = np.zeros(len(self.product_ids), bool)
        taken[found.products] = taken[self._never_again(query)] = True
        taken[self._unwanted(query)] = True
        fits = (likeness > _LEAST_LIKENESS) & ~taken[others]
        below = likeness[fits] + (scores.min(initial=0) - 2)
        return np.concatenate((found.products, others[fits])), np.concatenate((scores, below))

    def _buy_again(self, query: Query) -> Result:
        t, shopper = self.tables, self._shopper(query)
        span = slice(0) if shopper is None else slice(t.starts[shopper], t.starts[shopper + 1])
        products, scores = t.bought[span], t.again[span]
        if query.bought:
            # Bought once and just now, a product ranks with the middle of the shopper's others.
            fresh = np.array(self._known(query.bought[::-1]), np.intp)
            fresh, middle = fresh[~np.isin(fresh, products)], len(products) // 2
            scores = np.insert(scores, middle, np.full(len(fresh), [*scores[middle:][:1], 0][0]))
            products = np.insert(products, middle, fresh)
        if not len(products):
            return Result(BUY_AGAIN, [], [], True)
        if query.allowed is not None:
            wanted = query.allowed.take(products)
            products, scores = products[wanted], scores[wanted]
        if unwanted := self._unwanted(query):
            wanted = ~np.isin(products, unwanted)
            products, scores = products[wanted], scores[wanted]
        count = query.count
        return Result(BUY_AGAIN, self._ids(products[:count]), scores[:count].tolist(), False)

    def _shopper(self, query: Query) -> int | None:
        if query.shopper is None:
            return None
        pseudonyms, wanted = self.tables.pseudonyms, np.uint64(query.shopper)
        row = int(pseudonyms.searchsorted(wanted))
        return row if row < len(pseudonyms) and pseudonyms[row] == wanted else None

    def _owned(self, query: Query, shopper: int | None) -> Indices:
        t = self.tables
        owned = (
            t.bought[:0] if shopper is None else t.bought[t.starts[shopper] : t.starts[shopper + 1]]
        )
        return np.array([*owned, *self._known(query.bought)], np.intp) if query.bought else owned

    def _never_again(self, query: Query) -> Indices:
        """What `for_you` leaves out even when it is answered from the cart."""
        if query.placement == FOR_YOU:
            return self._owned(query, self._shopper(query))
        return self.tables.bought[:0]

    def _unwanted(self, query: Query) -> list[int]:
        ids = (*query.product_ids, *query.exclude)
        return self._known(ids) if ids else []

    def _allowed(self, mask: Mask | None) -> Indices:
        if mask is None:
            return self._every_product
        if (products := self._allowed_products.get(id(mask))) is None:
            products = self._allowed_products[id(mask)] = mask.nonzero()[0]
            weakref.finalize(mask, self._allowed_products.pop, id(mask), None)
        return products

    def _known(self, ids: Sequence[str]) -> list[int]:
        return [i for i in map(self._index.get, dict.fromkeys(ids)) if i is not None]

    def _ids(self, products: Indices) -> list[str]:
        ids = self.product_ids
        return [ids[i] for i in products.tolist()]


_NOBODY = np.zeros(WIDTH, np.float32)
_NOBODY[TRAITS] = 1
