"""Counts which products were viewed or bought with each product, and how much each is in demand."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from understudy_models.recommender.browsing.sessions import GROUPS, Sessions
from understudy_models.recommender.browsing.signals import COUNTS, Evidence, demand_traits, summed
from understudy_models.recommender.train.history import fading, trading_age
from understudy_models.recommender.trained_arrays import Floats, Indices, Mask, starts_of

_HALF_LIFE, _TREND_HALF_LIFE = 60, 7  # In days.
_STEPS = 50  # Products further apart than this in a session are not counted together.
_LONG_SESSION = 40  # A session with more products than this counts as less than one viewer.
# Once this many people have viewed or bought a product, another product must appear with it in more
# than one session to count as related.
_WELL_KNOWN = 10
_DIRECT = 150  # The most neighbours (products viewed or bought with it) that a product keeps.
# Indirect neighbours are the top 50 neighbours of each of a product's top 20 neighbours.
_FOLLOWED, _EACH_LEADS_TO = 20, 50
_PAIRS_AT_ONCE = 5_000_000  # Product pairs per batch, to bound memory.


class _Pairs(NamedTuple):
    """Parallel arrays, with an entry for each time that two products were in one session."""

    key: Indices  # The first product's number in the upper 32 bits, the other's in the lower.
    steps: Indices  # How many views later the other product came; negative if it came first.
    in_cart: Mask  # Whether the other product was added to the cart.
    weight: Floats  # The pair's weight, which is lower for an older session.
    session_length: Indices


class _Index:
    """Finds the sessions that contain a product. People are hashed into groups, and only each
    group's latest such session counts.
    """

    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._counted = sessions, sessions.counted_rows()
        self._starts = sessions.starts()
        self._product = sessions.product[self._counted]
        self._age = trading_age(sessions.time[self._counted])
        self.people = np.bincount(self._product, minlength=len(sessions.product_ids))
        self._first = starts_of(self.people)

    def demand(self, half_life: float, *, in_cart: bool = False) -> Floats:
        """How many people viewed or bought each product, with older visits counting for less."""
        weights = fading(self._age, half_life)
        if in_cart:
            weights *= self._sessions.in_cart[self._counted]
        groups = np.bincount(self._product, weights, len(self.people))
        # Several people can hash to one group, so estimate people from groups (linear counting).
        return np.asarray(-GROUPS * np.log1p(-groups / (GROUPS + 1)), np.float32)

    def pairs(self, start: int, stop: int) -> _Pairs:
        """The pairs whose first product is numbered from `start` up to `stop`."""
        span = slice(self._first[start], self._first[stop])
        rows = self._counted[span]
        session = self._starts.searchsorted(rows, "right") - 1
        first, end = self._starts[session], self._starts[session + 1]
        low = np.maximum(first, rows - _STEPS)
        counts = np.minimum(end, rows + _STEPS + 1) - low - 1
        steps = np.arange(counts.sum()) + (low - rows - starts_of(counts)[:-1]).repeat(counts)
        steps += steps >= 0  # Skip step 0, which would pair a product with itself.
        keys = (self._product[span].astype(np.int64) << 32).repeat(counts)
        others = rows.repeat(counts) + steps
        keys |= self._sessions.product[others]
        weights, lengths = fading(self._age[span], _HALF_LIFE), end - first
        in_cart = self._sessions.in_cart[others]
        return _Pairs(keys, steps, in_cart, weights.repeat(counts), lengths.repeat(counts))


class Counts:
    """Each product's demand, and its neighbours: the products viewed or bought with it.

    `views` and `purchases` must have the same `product_ids`.
    """

    def __init__(self, views: Sessions, purchases: Sessions) -> None:
        self._views, self._purchases = _Index(views), _Index(purchases)
        self.people = self._views.people + self._purchases.people
        bought = self._purchases.demand(_HALF_LIFE)
        wanted = bought + self._views.demand(_HALF_LIFE, in_cart=True)
        self.demand = self._views.demand(_HALF_LIFE) + bought + wanted
        lately = self._views.demand(_TREND_HALF_LIFE) + self._purchases.demand(_TREND_HALF_LIFE)
        self.traits = demand_traits(self.demand, lately, wanted, self.people)

        parts = [self._count(start, stop) for start, stop in self._ranges()]
        self._starts = starts_of(np.concatenate([lengths for lengths, _, _ in parts]))
        self._others = np.concatenate([others for _, others, _ in parts])
        self._counts = np.concatenate([counts for _, _, counts in parts], axis=1)
        self._leads_to, self._shares = self._transitions()

    def evidence(self, product: int) -> Evidence:
        span = slice(self._starts[product], self._starts[product + 1])
        others = self._leads_to[product, :_FOLLOWED]
        shares = self._shares.take(others, 0) * self._shares[product, :_FOLLOWED, None]
        indirect = summed(self._leads_to.take(others, 0).ravel(), shares.ravel())
        counts = self._counts[:, span].astype(np.float32)
        return Evidence(self.people.item(product), self._others[span], counts, *indirect)

    def _ranges(self) -> Iterator[tuple[int, int]]:
        """Splits the product numbers into ranges whose product pairs fit in memory."""
        chunk = self.people.cumsum() * 2 * _STEPS // _PAIRS_AT_ONCE
        return pairwise([*np.flatnonzero(np.diff(chunk, prepend=-1)).tolist(), len(chunk)])

    def _count(self, start: int, stop: int) -> tuple[Indices, Indices, Floats]:
        """Counts the products seen with each product in the range. Returns the length of each
        product's list, the lists end to end, and the `COUNTS` of each entry.
        """
        viewed, bought = self._views.pairs(start, stop), self._purchases.pairs(start, stop)
        keys, pair = np.unique(np.concatenate((viewed.key, bought.key)), return_inverse=True)
        of_views, of_purchases = np.split(pair, [len(viewed.key)])
        near = viewed.weight / np.abs(viewed.steps) ** 0.7
        anywhere = viewed.weight / np.sqrt(viewed.session_length)
        sums = {
            "viewed after": (of_views, near * (viewed.steps > 0)),
            "viewed before": (of_views, near * (viewed.steps < 0)),
            "same session": (of_views, anywhere),
            "added to cart": (of_views, anywhere * viewed.in_cart),
            "same buyer": (of_purchases, bought.weight / np.sqrt(bought.session_length)),
            "viewers": (of_views, np.minimum(1, _LONG_SESSION / viewed.session_length)),
        }
        counts = np.array([np.bincount(*sums[name], len(keys)) for name in COUNTS], np.float32)
        product, strength = keys >> 32, counts[:-1].sum(0)
        kept = np.flatnonzero((np.bincount(pair) > 1) | (self.people[product] < _WELL_KNOWN))
        kept = kept[np.lexsort((-strength[kept], product[kept]))]
        kept = kept[_places(np.bincount(product[kept] - start)) < _DIRECT]
        lengths = np.bincount(product[kept] - start, minlength=stop - start)
        return lengths, keys[kept].astype(np.int32), counts[:, kept].astype(np.float16)

    def _transitions(self) -> tuple[Indices, Floats]:
        """Returns the products most often seen with each product, and their shares of its total
        strength. Short rows are padded with a share of 0.
        """
        lengths = np.diff(self._starts)
        product, place = np.arange(len(lengths)).repeat(lengths), _places(lengths)
        # Discount popular products, which appear with any other product partly by chance.
        strength = self._counts[:-1].sum(0, np.float32) / (self.demand[self._others] + 0.3) ** 0.25
        share = strength / (np.bincount(product, strength)[product] + 1)
        kept, shape = place < _EACH_LEADS_TO, (len(lengths), _EACH_LEADS_TO)
        others, shares = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        others[product[kept], place[kept]] = self._others[kept]
        shares[product[kept], place[kept]] = share[kept]
        return others, shares


def _places(lengths: Indices) -> Indices:
    """Returns each entry's position within its list: lengths [2, 3] give [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - starts_of(lengths)[:-1].repeat(lengths)
