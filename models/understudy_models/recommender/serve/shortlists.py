"""Finds the products worth ranking.

The neighbours of what a shopper bought, or the partners of what is in a cart, add up to an
affinity for some products. Filters apply to all of those, and only then are the best kept.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from understudy_models.recommender.trained_arrays import (
    TASTE,
    TRAITS,
    WIDTH,
    Floats,
    Indices,
    Mask,
    Tables,
)

_HEAD_START = 0.05  # Added to each relative affinity, so that demand alone can earn a place.
_EVENT_WEIGHTS = (0.8 ** np.arange(1, 13)).astype(np.float32)  # Latest first; a history has 1.
_EVENT_PEAK = 0.8  # An event's strongest neighbour, as a share of the history's.
_SMALL_CATALOGUE = 20_000
_NOBODY = np.zeros(WIDTH, np.float32)
_NOBODY[TRAITS] = 1
NO_PRODUCTS: Indices = np.zeros(0, np.intp)


class Allowed:
    """The products that pass a request's filters. Keep it for the next request with the same."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask

    @cached_property
    def products(self) -> Indices:
        """The most in demand first."""
        return self.mask.nonzero()[0]


class Wanted:
    """The products that may still be added to one answer."""

    def __init__(self, allowed: Allowed) -> None:
        self.allowed, self.mask, self.struck_out = allowed, allowed.mask.copy(), 0

    def strike_out(self, products: Indices) -> None:
        self.mask[products] = False
        self.struck_out += len(products)


class Reach(NamedTuple):
    """The size of a search. It ignores the requested count, so that pages are consistent."""

    length: int  # Of the shortlist.
    in_demand: int  # This many popular products are candidates even with no affinity.
    partners: int | None  # Of each product in a cart.


IN_TRAINING = Reach(256, 100, 100)
REACHES = (Reach(160, 70, 100), Reach(1280, 1280, None), Reach(10_000, 10_000, None))


class Interest(NamedTuple):
    """The products that a shopper's history or a cart suggests, before any filter."""

    affinity: Floats  # For every product; 0 for most.
    pointed_to: Indices  # Those for which it is above 0.
    vector: Floats
    is_personal: bool  # If so, products with no affinity can be shortlisted by taste and demand.
    is_whole: bool = True  # A longer reach would point to nothing more.


class Shortlist(NamedTuple):
    products: Indices
    affinity: Floats
    vector: Floats  # The shopper's or the cart's.
    is_whole: bool  # A longer reach would find nothing more.


def shopper_interest(
    tables: Tables, shopper: int | None, owned: Indices, events: Sequence[Sequence[int]] = ()
) -> Interest | None:
    """Each list of `events` holds products, latest first. None if nothing new is pointed to."""
    affinity = np.zeros(len(tables.momentum), np.float32)
    by_history, vector = NO_PRODUCTS, _NOBODY
    if shopper is not None:
        vector = tables.shopper_vectors[shopper].astype(np.float32)
        by_history, strengths = _from_history(tables, shopper)
        np.add.at(affinity, by_history, strengths)
        affinity[owned] = 0
    touched = [by_history]
    if any(events):
        # Events are scaled to the history's strength, so that a long history does not drown them.
        peak = _EVENT_PEAK * (_greatest(affinity.take(by_history)) or 1)
        for products in filter(None, events):
            seeds = np.array(products[: len(_EVENT_WEIGHTS)])
            weights = _EVENT_WEIGHTS[: len(seeds)]
            neighbours, strengths = _neighbours(tables, seeds, weights)
            np.add.at(affinity, neighbours, strengths * (peak / (_greatest(strengths) or 1)))
            touched.append(neighbours)
            vector = _steered(tables, vector, seeds, weights)
        affinity[owned] = 0
    pointed_to = _above_zero(affinity, touched)
    return Interest(affinity, pointed_to, vector, is_personal=True) if len(pointed_to) else None


def cart_interest(tables: Tables, cart: list[int], reach: Reach) -> Interest | None:
    """None if nothing else has been ordered with any of the cart."""
    rows = [tables.partners.row(product) for product in cart]
    most = reach.partners if len(cart) > 1 else None
    touched = np.concatenate([partners[:most] for partners, _ in rows], dtype=np.intp)
    strengths = np.concatenate([strengths[:most] for _, strengths in rows], dtype=np.float32)
    affinity, seeds = np.zeros(len(tables.momentum), np.float32), np.array(cart)
    np.add.at(affinity, touched, strengths)
    affinity[seeds] = 0
    if not len(pointed_to := _above_zero(affinity, [touched])):
        return None
    vector = _steered(tables, _NOBODY, seeds, np.ones(len(cart), np.float32))
    is_whole = len(touched) == sum(len(partners) for partners, _ in rows)
    return Interest(affinity, pointed_to, vector, is_personal=False, is_whole=is_whole)


def shortlist(tables: Tables, interest: Interest, wanted: Wanted, reach: Reach) -> Shortlist:
    products, is_whole = interest.pointed_to, interest.is_whole
    greatest = _greatest(interest.affinity.take(products))
    if interest.is_personal:
        popular = wanted.allowed.products[: reach.in_demand + wanted.struck_out]
        # On arrays as short as these, `compress` takes a fraction of the time of a boolean index.
        others = popular.compress(interest.affinity.take(popular) <= 0)
        products = np.concatenate((products, others))
        is_whole = len(popular) == len(wanted.allowed.products)
    products = products.compress(wanted.mask.take(products))
    affinity = interest.affinity.take(products) / greatest
    if (surplus := len(products) - reach.length) > 0:
        promise = (affinity + _HEAD_START) * tables.momentum.take(products)
        best = promise.argpartition(surplus)[surplus:]
        products, affinity, is_whole = products.take(best), affinity.take(best), False
    return Shortlist(products, np.log1p(20 * affinity), interest.vector, is_whole)


def _from_history(tables: Tables, shopper: int) -> tuple[Indices, Floats]:
    if (row := tables.summary_row.item(shopper)) >= 0:
        products, strengths = tables.summary_products[row], tables.summary_strengths[row]
        return products.astype(np.intp), strengths.astype(np.float32)
    span = tables.history(shopper)
    return _neighbours(tables, tables.bought[span], tables.bought_weights[span])


def _neighbours(tables: Tables, seeds: Indices, weights: Floats) -> tuple[Indices, Floats]:
    strengths = tables.for_you_strengths.take(seeds, 0) * weights[:, None]
    return tables.for_you_neighbours.take(seeds, 0).ravel().astype(np.intp), strengths.ravel()


def _steered(tables: Tables, vector: Floats, seeds: Indices, weights: Floats) -> Floats:
    taste = vector[TASTE] + weights.dot(tables.product_vectors.take(seeds, 0))[TASTE]
    steered = vector.copy()
    steered[TASTE] = taste / (float(taste.dot(taste)) ** 0.5 + 1e-3)
    return steered


def _greatest(values: Floats) -> float:
    """The maximum, or 0. On a short array this is three times as fast as `max`."""
    return float(values.item(values.argmax())) if len(values) else 0


def _above_zero(affinity: Floats, touched: list[Indices]) -> Indices:
    """The products with a positive affinity, in ascending order. All are among `touched`."""
    if len(affinity) <= _SMALL_CATALOGUE:
        return (affinity > 0).nonzero()[0]
    products = np.concatenate(touched, dtype=np.int32)
    products.sort()  # With what follows, a third of the time that `np.unique` takes.
    is_wanted = affinity.take(products) > 0
    is_wanted[1:] &= products[1:] != products[:-1]
    return products.compress(is_wanted).astype(np.intp)
