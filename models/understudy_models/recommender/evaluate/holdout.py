"""Builds test cases from held-out later orders, and scores rankings against them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from understudy_models.placements import BUY_AGAIN, FOR_YOU, RELATED, SIMILAR
from understudy_models.purchases import GUEST, Purchases
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.trained_arrays import Indices, Mask

TOP = 10
UNSOLD = "similar_to_unsold"
_SMALL_BASKET = 5
DISCOUNT = 1 / np.log2(np.arange(TOP) + 2)
Values = NDArray[np.float64]


class Case(NamedTuple):
    """One query and its right answers. Products and shoppers are numbered as in `Purchases`."""

    placement: str
    shopper: int  # GUEST if the query is about a cart rather than a shopper.
    given: list[int]  # What the shopper had bought, or what is in the cart.
    truth: set[int]
    buyer: int = GUEST  # Who placed the order that a cart is taken from.

    def query(self, purchases: Purchases) -> ScoringQuery:
        if self.shopper == GUEST:
            return ScoringQuery(
                None, self.placement, [purchases.product_ids[i] for i in self.given], TOP
            )
        return ScoringQuery(int(purchases.pseudonyms[self.shopper]), self.placement, (), TOP)


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


def shopper_cases(placement: str, past: Purchases, future: Purchases, most: int) -> list[Case]:
    """Makes a test case for each shopper who bought in both `past` and `future`. The right answers
    are the later purchases: all for `buy_again`, otherwise only the new products.
    """
    returning = np.intersect1d(np.unique(future.shopper), past.shopper[past.shopper != GUEST])
    chosen = _sample(returning, most)
    before, after = (_groups(part.shopper, part.product, chosen) for part in (past, future))
    cases = (
        Case(placement, shopper, had, set(got) if placement == BUY_AGAIN else set(got) - set(had))
        for shopper, had, got in zip(chosen.tolist(), before, after, strict=True)
    )
    return [case for case in cases if case.truth]


def cart_cases(future: Purchases, most: int, *, half: bool) -> list[Case]:
    """Makes test cases that give one product of an order (or half), and expect the rest."""
    orders, sizes = np.unique(future.order, return_counts=True)
    random, cases = np.random.default_rng(0), []
    for products, buyer in _carts(future, _sample(orders[sizes > 1], most)):
        random.shuffle(products)
        given = max(1, len(products) // 2) if half else 1
        cases.append(Case(RELATED, GUEST, products[:given], set(products[given:]), buyer))
    return [case for case in cases if case.truth]


def launch_cases(past: Purchases, future: Purchases, most: int) -> list[Case]:
    """Makes test cases that give a product with no past sales, and expect the rest of its order."""
    is_unsold = np.bincount(past.product, minlength=len(past.product_ids)) == 0
    orders = np.unique(future.order[is_unsold[future.product]])
    random, cases = np.random.default_rng(0), []
    for cart in _carts(future, _sample(orders, most)):
        given = random.choice([product for product in cart.products if is_unsold[product]]).item()
        cases.append(Case(SIMILAR, GUEST, [given], set(cart.products) - {given}, cart.buyer))
    return [case for case in cases if case.truth]


def tasks(past: Purchases, future: Purchases, most: int) -> dict[str, list[Case]]:
    return {
        FOR_YOU: shopper_cases(FOR_YOU, past, future, most),
        BUY_AGAIN: shopper_cases(BUY_AGAIN, past, future, most),
        "related_to_one": cart_cases(future, most, half=False),
        "related_to_half": cart_cases(future, most, half=True),
        UNSOLD: launch_cases(past, future, most),
    }


def groups(cases: Sequence[Case], past: Purchases) -> dict[str, Mask]:
    """Returns masks for first-time buyers and small baskets, which an overall average would
    hide.
    """
    known = past.shopper != GUEST
    first_rows = np.unique(past.order[known], return_index=True)[1]
    orders = np.bincount(past.shopper[known][first_rows], minlength=len(past.pseudonyms))
    if cases[0].shopper != GUEST:
        return {"first-time buyers": orders[[case.shopper for case in cases]] == 1}
    return {
        "first-time buyers": np.array([c.buyer != GUEST and not orders[c.buyer] for c in cases]),
        "small baskets": np.array([len(c.given) + len(c.truth) <= _SMALL_BASKET for c in cases]),
    }


def ideal(case: Case) -> float:
    return float(DISCOUNT[: len(case.truth)].sum())


def ndcg(cases: Sequence[Case], rankings: Sequence[Sequence[int]]) -> Values:
    gains = (
        sum(DISCOUNT[rank] for rank, product in enumerate(ranking[:TOP]) if product in case.truth)
        for case, ranking in zip(cases, rankings, strict=True)
    )
    return np.array([gain / ideal(case) for gain, case in zip(gains, cases, strict=True)])


def estimate(cuts: Sequence[Values]) -> Estimate | None:
    """Averages the mean scores of the train/test splits. The 95% interval covers the sampling of
    test cases, not the choice of splits.
    """
    cuts = [values for values in cuts if len(values) > 1]
    if not cuts:
        return None
    mean = float(np.mean([values.mean() for values in cuts]))
    error = sum(values.var(ddof=1) / len(values) for values in cuts) ** 0.5 / len(cuts)
    return Estimate(mean, mean - 1.96 * float(error), mean + 1.96 * float(error))


def _sample(values: Indices, most: int) -> Indices:
    return np.sort(np.random.default_rng(0).permutation(values)[:most])


class _Cart(NamedTuple):
    products: list[int]
    buyer: int


def _carts(purchases: Purchases, orders: Indices) -> list[_Cart]:
    buyer_of = np.zeros(purchases.order.max(initial=0) + 1, np.int32)
    buyer_of[purchases.order] = purchases.shopper
    products = _groups(purchases.order, purchases.product, orders)
    return list(map(_Cart, products, buyer_of[orders].tolist()))


def _groups(keys: Indices, products: Indices, chosen: Indices) -> list[list[int]]:
    groups: dict[int, dict[int, None]] = {key: {} for key in chosen.tolist()}
    rows = np.isin(keys, chosen)
    for key, product in zip(keys[rows].tolist(), products[rows].tolist(), strict=True):
        groups[key][product] = None
    return [list(group) for group in groups.values()]
