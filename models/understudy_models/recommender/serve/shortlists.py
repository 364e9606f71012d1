"""Builds a shortlist: the candidate products that are worth ranking for one query.

A product's affinity is how strongly it is linked, by other people's purchases, to what the shopper
bought or has in the cart. Filters apply to every linked product, and only then are the best
candidates kept.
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

# Added to each candidate's strength (0 to 1), so that a product unrelated to the shopper can still
# be chosen for its demand.
_HEAD_START = 0.05
# Weights of recent views or purchases, latest first. The whole purchase history weighs 1.
_EVENT_WEIGHTS = (0.8 ** np.arange(1, 13)).astype(np.float32)
# The best candidate from recent events gets this share of the strength of the best candidate from
# the purchase history.
_EVENT_PEAK = 0.8
_SMALL_CATALOGUE = 20_000
_NOBODY = np.zeros(WIDTH, np.float32)
_NOBODY[TRAITS] = 1
NO_PRODUCTS: Indices = np.zeros(0, np.intp)


class Allowed:
    """The products that pass a request's filters. Reuse it for requests with the same filters."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask

    @cached_property
    def products(self) -> Indices:
        """The numbers of the allowed products, most in demand first."""
        return self.mask.nonzero()[0]


class Wanted:
    """The products that may still be added to one answer."""

    def __init__(self, allowed: Allowed) -> None:
        self.allowed, self.mask, self.struck_out = allowed, allowed.mask.copy(), 0

    def strike_out(self, products: Indices) -> None:
        self.mask[products] = False
        self.struck_out += len(products)


class Reach(NamedTuple):
    """Limits on one search for candidate products. They do not depend on the requested count, so
    that pages of one ranking are consistent.
    """

    length: int  # The most candidate products to keep.
    in_demand: int  # This many popular products are candidates even if unrelated to the shopper.
    partners: int | None  # How many co-ordered products to take for each cart item; None for all.


IN_TRAINING = Reach(256, 100, 100)
REACHES = (Reach(160, 70, 100), Reach(1280, 1280, None), Reach(10_000, 10_000, None))


class Interest(NamedTuple):
    """The products that a shopper's history or a cart suggests, before any filter."""

    affinity: Floats  # Each product's strength of link to the history or cart; 0 for most.
    pointed_to: Indices  # The products whose `affinity` is above 0.
    vector: Floats
    is_personal: bool  # If true, popular products are candidates too, even with an `affinity` of 0.
    is_whole: bool = True  # True if a wider search would suggest no more products.


class Shortlist(NamedTuple):
    products: Indices
    affinity: Floats
    vector: Floats  # The shopper's or cart's vector, to multiply with the product vectors.
    is_whole: bool  # True if a wider search would find no more candidates.


def shopper_interest(
    tables: Tables, shopper: int | None, owned: Indices, events: Sequence[Sequence[int]] = ()
) -> Interest | None:
    """Finds the products that a shopper's purchases and recent events suggest, or None if there are
    no new ones. Each list in `events` holds product numbers, latest first.
    """
    affinity = np.zeros(len(tables.momentum), np.float32)
    by_history, vector = NO_PRODUCTS, _NOBODY
    if shopper is not None:
        vector = tables.shopper_vectors[shopper].astype(np.float32)
        by_history, strengths = _from_history(tables, shopper)
        np.add.at(affinity, by_history, strengths)
        affinity[owned] = 0
    touched = [by_history]
    if any(events):
        # Scale recent events to the purchase history's strength, or a long history would drown
        # them.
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
    """Finds the products that have been ordered with the cart's items, or None if there are
    none.
    """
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
    """Returns the products whose `affinity` is above 0, sorted. `touched` must include them all."""
    if len(affinity) <= _SMALL_CATALOGUE:
        return (affinity > 0).nonzero()[0]
    products = np.concatenate(touched, dtype=np.int32)
    products.sort()  # Sorting and comparing adjacent values is 3 times as fast as `np.unique`.
    is_wanted = affinity.take(products) > 0
    is_wanted[1:] &= products[1:] != products[:-1]
    return products.compress(is_wanted).astype(np.intp)
