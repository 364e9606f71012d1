"""Finds the products worth ranking, at a cost that does not grow with the catalogue.

The neighbours of what a shopper bought, or of what is in a cart, add up to an affinity for some
products. Filters apply to all of those, and only then are the most promising kept.
"""

import threading
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from understudy_models.recommender.trained_arrays import (
    TASTE,
    TRAITS,
    WIDTH,
    Floats,
    Indices,
    Tables,
)

_LENGTH = 160
_IN_DEMAND = 48  # So many of the products most in demand compete even with no affinity.
_TRACE = 1e-20  # The affinity that marks them as candidates.
_HEAD_START = 0.05  # Added to every affinity in that competition, as a share of the greatest.
_EVENT_WEIGHTS = (0.8 ** np.arange(1, 13)).astype(np.float32)  # Latest first; a history has 1.
_EVENT_PEAK = 0.8  # An event's strongest neighbour, as a share of the history's.
_CLOSEST = 48
_NOBODY = (np.arange(WIDTH) >= TRAITS.start).astype(np.float32)

Mask = NDArray[np.bool_]


class Wanted(NamedTuple):
    count: int  # type: ignore[assignment]
    owned: Indices  # Never returned, and no evidence either.
    excluded: Indices  # Never returned, with no effect on the others.
    allowed: Mask | None


class Shortlist(NamedTuple):
    products: Indices
    affinity: Floats
    vector: Floats  # The shopper's or the cart's.


class Shortlists:
    """Each method returns None where it has no evidence, whatever the filters."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._every_product = np.arange(len(tables.momentum))
        self._traces = np.full(len(tables.momentum), _TRACE, np.float32)
        self._allowed_products: dict[int, Indices] = {}
        self._scratch = threading.local()

    def personal(
        self, shopper: int | None, events: tuple[list[int], ...], wanted: Wanted
    ) -> Shortlist | None:
        """Each list of `events` holds products, latest first."""
        t, parts, vector = self._tables, [], _NOBODY
        table = t.for_you_neighbours, t.for_you_strengths
        if shopper is not None:
            vector = t.shopper_vectors[shopper]
            if (row := t.summary_row[shopper]) >= 0:
                parts.append((t.summary_products[row], t.summary_strengths[row]))
            else:
                span = t.history(shopper)
                parts.append(_neighbours(*table, t.bought[span], t.bought_weights[span]))
        if any(events):
            # Events are scaled to the history, so that they are felt however long that is.
            peak = float(self._added_up(*parts[0], wanted)[0].max()) if parts else 0
        for products in filter(None, events):
            seeds = np.array(products[: len(_EVENT_WEIGHTS)])
            weights = _EVENT_WEIGHTS[: len(seeds)]
            pointed_to, strengths = _neighbours(*table, seeds, weights)
            scale = _EVENT_PEAK * (peak or 1) / max(float(strengths.max()), _TRACE)
            parts.append((pointed_to, strengths * scale))
            vector = self._steered(vector, seeds, weights)
        if not parts:
            return None
        # Enough of them to fill the answer, whatever is then struck out.
        room = len(wanted.owned) + len(wanted.excluded) + wanted.count + _IN_DEMAND
        in_demand = self._allowed(wanted.allowed)[:room]
        parts.append((in_demand, self._traces[: len(in_demand)]))
        candidates, strengths = map(np.concatenate, zip(*parts, strict=True))
        return self._strongest(candidates, strengths, vector, wanted)

    def related(
        self, cart: list[int], wanted: Wanted, *, further: bool = False
    ) -> Shortlist | None:
        """The cart's neighbours or, `further`, the neighbours of its closest ones."""
        table = self._tables.related_neighbours, self._tables.related_strengths
        seeds, weights = np.array(cart), np.ones(len(cart), np.float32)
        products, strengths = _neighbours(*table, seeds, weights)
        if further:
            closest = strengths.argsort()[-_CLOSEST:]
            products, strengths = _neighbours(*table, products[closest], strengths[closest])
        vector = self._steered(_NOBODY, seeds, weights)
        return self._strongest(products.astype(np.intp), strengths, vector, wanted)

    def _strongest(
        self, products: Indices, strengths: Floats, vector: Floats, wanted: Wanted
    ) -> Shortlist | None:
        sums, position = self._added_up(products, strengths, wanted)
        greatest = sums[sums.argmax()]
        if greatest < 2 * _TRACE:
            return None
        if len(wanted.excluded):
            sums[position[wanted.excluded]] = 0
        eligible = sums[:-1] > 0
        if wanted.allowed is not None:
            eligible &= wanted.allowed.take(products)
        kept = eligible.nonzero()[0]
        if (surplus := len(kept) - max(_LENGTH, wanted.count)) > 0:
            promise = sums.take(kept) + _HEAD_START * greatest
            promise *= self._tables.momentum.take(products.take(kept))
            kept = kept.take(promise.argpartition(surplus)[surplus:])
        affinity = np.log1p(sums.take(kept) * (20 / greatest), dtype=np.float32)
        return Shortlist(products.take(kept), affinity, vector)

    def _added_up(
        self, products: Indices, strengths: Floats, wanted: Wanted
    ) -> tuple[NDArray[Any], Indices]:
        """The sums, and where each product's is: at one of its own positions in `products`.

        This takes neither a sort nor a zeroed array. An extra, last sum takes what is thrown away.
        """
        try:
            position = self._scratch.position
        except AttributeError:
            position = self._scratch.position = np.empty_like(self._every_product)
        end = len(products)
        if len(wanted.excluded):
            position[wanted.excluded] = end
        position[products] = np.arange(end)
        position.put(wanted.owned, end)
        sums = np.bincount(position.take(products), strengths, end + 1)
        sums[end] = 0
        return sums, position

    def _steered(self, vector: Floats, seeds: Indices, weights: Floats) -> Floats:
        taste = vector[TASTE] + weights.dot(self._tables.product_vectors.take(seeds, 0))[TASTE]
        steered = vector.copy()
        steered[TASTE] = taste / (float(taste.dot(taste)) ** 0.5 + 1e-3)
        return steered

    def _allowed(self, mask: Mask | None) -> Indices:
        """The most in demand first."""
        if mask is None:
            return self._every_product
        if (products := self._allowed_products.get(id(mask))) is None:
            products = self._allowed_products[id(mask)] = mask.nonzero()[0]
            weakref.finalize(mask, self._allowed_products.pop, id(mask), None)
        return products


def _neighbours(
    neighbours: Indices, strengths: Floats, seeds: Indices, weights: Floats
) -> tuple[Indices, Floats]:
    return neighbours.take(seeds, 0).ravel(), (strengths.take(seeds, 0) * weights[:, None]).ravel()
