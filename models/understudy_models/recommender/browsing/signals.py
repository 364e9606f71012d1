"""The features that predict which product is wanted after another, for training and scoring."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from understudy_models.rankings.similar import Similar
from understudy_models.recommender.trained_arrays import BrowsingTables, Floats, Indices, SparseRows

# The co-occurrence counts kept for a pair of products. All but "viewers" give less weight to old
# sessions, and to long sessions or distant views.
COUNTS = ("viewed after", "viewed before", "same session", "added to cart", "same buyer", "viewers")
# The ranking features ("signals"), with the default weights for a shop that has too little data to
# fit its own. A feature named "if rare" counts in full when the viewed product has no viewers or
# buyers, and fades as the product gains them.
SIGNALS = {
    **dict.fromkeys(COUNTS[:-1], 0.0),
    "together": 1.0,
    "together, if rare": 0.0,
    "neighbours' neighbour": 0.4,
    "neighbours' neighbour, if rare": 0.0,
    "title": 3.0,
    "category": 2.0,
    "brand": 0.5,
    "price": 0.5,
    "alike, if rare": 0.0,
    "alike, and together": 0.0,
    "demand": 0.4,  # This feature and the next four are the values from `demand_traits`.
    "trend": 0.0,
    "cart adds and purchases": 0.0,
    "past demand": 0.0,
    "no demand": 0.0,
    "demand, if rare": 0.0,
}
DEFAULT_WEIGHTS = np.array(list(SIGNALS.values()), np.float32)
# How many next products are stored for each product, and how many candidates each indirect source
# (neighbours of neighbours, catalogue similarity) adds.
KEPT = 100
# A product with this many viewers and buyers gains little from a search for similar titles.
_AMPLE_PEOPLE = 20
_LEAST_DEMAND = 0.3  # Added to every count of people, since 0 has no logarithm.
_NO_PRODUCTS, _NO_VALUES = np.zeros(0, np.int32), np.zeros(0, np.float32)


class Evidence(NamedTuple):
    """What sessions and orders say about one product."""

    people: int = 0
    direct: Indices = _NO_PRODUCTS  # Products that were viewed or bought with this product.
    # The `COUNTS` of each `direct` product.
    counts: Floats = np.zeros((len(COUNTS), 0), np.float32)
    # Products seen with the `direct` products, in ascending order.
    indirect: Indices = _NO_PRODUCTS
    indirect_shares: Floats = _NO_VALUES


def demand_traits(demand: Floats, lately: Floats, wanted: Floats, ever: Indices | Floats) -> Floats:
    """Returns a row of demand features for each product. Each argument counts people per
    product.
    """
    level, recent, intent, past = np.log(np.array([demand, lately, wanted, ever]) + _LEAST_DEMAND)
    return np.column_stack((level, recent - level, intent, past - level, ever == 0)).astype("f4")


NO_BROWSING = BrowsingTables(
    product_ids=np.frombuffer(b"[]", np.uint8),
    demand=_NO_VALUES,
    traits=demand_traits(_NO_VALUES, _NO_VALUES, _NO_VALUES, _NO_PRODUCTS),
    after=SparseRows.empty(0),
    also_viewed=SparseRows.empty(0),
    weights=DEFAULT_WEIGHTS,
    decay=np.array(0.8),
    power=np.array(1.0),
)


def signals(
    product: int, evidence: Evidence, traits: Floats, similar: Similar
) -> tuple[Indices, Floats]:
    """Returns the products that may be wanted after `product`, and their feature matrix: a row for
    each of `SIGNALS` and a column for each product.
    """
    indirect, shares = evidence.indirect, evidence.indirect_shares
    strongest = (-shares).argsort()[: min(KEPT, np.count_nonzero(shares))]
    others = np.concatenate((evidence.direct, indirect[strongest]))
    if evidence.people < _AMPLE_PEOPLE or len(strongest) < KEPT:
        others = np.concatenate((others, similar.best(product, KEPT)))
    others = summed(others, np.ones(len(others), np.float32))[0]
    others = others.compress(others != product)

    counts = np.zeros((len(COUNTS) - 1, len(others)), np.float32)
    counts[:, others.searchsorted(evidence.direct)] = evidence.counts[:-1]
    together, onward = np.log1p(5 * counts.sum(0)), np.zeros(len(others), np.float32)
    if len(indirect):
        places = indirect.searchsorted(others)
        found = indirect.take(places, mode="clip") == others
        onward = np.log1p(10_000 * shares.take(places, mode="clip") * found)
    likeness, rare = similar.likeness(product, others), 5 / (5 + evidence.people)
    alike, demand = likeness.title + likeness.category, traits.take(others, 0).T
    rows = (
        *np.log1p(2 * counts),
        *(together, together * rare, onward, onward * rare),
        *(*likeness, alike * rare, alike * (together > 0)),
        *(*demand, demand[0] * rare),
    )
    return others, np.array(rows, np.float32)


def likeliest(others: Indices, scores: Floats, power: float) -> tuple[Indices, Floats]:
    """Sorts products best first, and turns their `scores` (log odds) into probabilities raised to
    `power`.
    """
    order = (-scores).argsort()
    odds = np.exp(scores.take(order) - scores.take(order[:1]))
    return others.take(order), (odds / odds.sum()) ** power


def mixed(
    rows: Sequence[tuple[Indices, Floats]], weights: Sequence[float] | Floats
) -> tuple[Indices, Floats]:
    """Merges rankings by the weighted sum of each product's probabilities, best first."""
    products, chances = zip(*rows, strict=True)
    weighted = np.concatenate(chances) * np.array(weights, np.float32).repeat([*map(len, chances)])
    distinct, sums = summed(np.concatenate(products, dtype=np.int32), weighted)
    order = (-sums).argsort()
    return distinct.take(order), sums.take(order)


def summed(products: Indices, values: Floats) -> tuple[Indices, Floats]:
    """Returns the distinct products in ascending order, and the sum of each one's values."""
    order = products.argsort()
    products = products.take(order)
    is_first = np.ones(len(products), bool)
    np.not_equal(products[1:], products[:-1], out=is_first[1:])
    starts = is_first.nonzero()[0]
    return products.take(starts), np.add.reduceat(values.take(order), starts)
