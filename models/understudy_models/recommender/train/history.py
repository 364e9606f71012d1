"""Indexes past purchases by buyer and by product, for training."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from understudy_models.purchases import GUEST, Purchases
from understudy_models.recommender.trained_arrays import Floats

DAY = 86_400
Matrix = Any  # scipy's `csr_array`, which has no type information.


def select(purchases: Purchases, rows: slice | NDArray[np.bool_]) -> Purchases:
    columns = ("shopper", "order", "product", "time")
    return replace(purchases, **{name: getattr(purchases, name)[rows] for name in columns})


def between(purchases: Purchases, start: float = -np.inf, end: float = np.inf) -> Purchases:
    return select(purchases, slice(*purchases.time.searchsorted([start, end])))


def without(purchases: Purchases, pseudonyms: Collection[int]) -> Purchases:
    shoppers = np.flatnonzero(np.isin(purchases.pseudonyms, np.fromiter(pseudonyms, np.uint64)))
    return select(purchases, ~np.isin(purchases.shopper, shoppers)) if len(shoppers) else purchases


def trading_age(time: NDArray[np.int64]) -> Floats:
    """Returns each timestamp's age, counted in days on which the shop sold something.

    A day with few sales counts as part of a day. So a holiday closure, a gap in the export or one
    mistyped date does not make everything before it look old.
    """
    if not len(time):
        return np.zeros(0, np.float32)
    days_ago = (time.max() - time) // DAY
    days, sales = np.unique(days_ago, return_counts=True)
    worth = np.minimum(1, 2 * sales / np.median(sales))
    return np.asarray((worth.cumsum() - worth)[days.searchsorted(days_ago)], np.float32)


def fading(age: Floats, half_life: float) -> Floats:
    # The lower limit lets old purchases count a little, and avoids slow subnormal floats.
    return np.asarray(np.exp2(-np.minimum(age / half_life, 12)), np.float32)


class History:
    """Purchases indexed for training. Products are numbered by demand, highest first, and each
    guest order counts as a separate buyer.

    A pair is a buyer and a product that they bought. Pairs are sorted by buyer.
    """

    def __init__(self, purchases: Purchases) -> None:
        self.purchases = purchases
        self.age = trading_age(purchases.time)
        demand = np.bincount(
            purchases.product,
            fading(self.age, 3) + fading(self.age, 60) / 8,
            len(purchases.product_ids),
        )
        # `sold` maps this class's product numbers to those of `purchases`. `number` maps back, with
        # -1 for an unsold product.
        self.sold = np.argsort(-demand, kind="stable")[: np.count_nonzero(demand)]
        self.number = np.full(len(demand), -1, np.int32)
        self.number[self.sold] = np.arange(len(self.sold))
        self.product_ids = [purchases.product_ids[i] for i in self.sold.tolist()]
        self.products = len(self.sold)
        self.product = self.number[purchases.product]
        self.buyer = np.where(
            purchases.shopper == GUEST,
            len(purchases.pseudonyms) + purchases.order,
            purchases.shopper,
        )
        self.buyers = max(len(purchases.pseudonyms), int(self.buyer.max()) + 1)

        keys = self.buyer.astype(np.int64) * self.products + self.product
        self._rows_by_pair = keys.argsort(kind="stable")
        self._pair_starts = np.flatnonzero(np.diff(keys[self._rows_by_pair], prepend=-1))
        self.times_bought = np.diff(self._pair_starts, append=len(keys))
        self.first_row = self._rows_by_pair[self._pair_starts]
        self.last_row = self._rows_by_pair[self._pair_starts + self.times_bought - 1]
        self.pair_buyer, self.pair_product = self.buyer[self.last_row], self.product[self.last_row]
        self.breadth = np.bincount(self.pair_buyer, minlength=self.buyers)
        # Trading days since each buyer's last order.
        self.absence = np.full(self.buyers, np.inf, np.float32)
        np.minimum.at(self.absence, self.buyer, self.age)

    @cached_property
    def pair_of_row(self) -> NDArray[np.int32]:
        pairs = np.empty(len(self.age), np.int32)
        pairs[self._rows_by_pair] = np.repeat(np.arange(len(self.times_bought)), self.times_bought)
        return pairs

    @property
    def titles(self) -> list[str]:
        titles = self.purchases.titles
        return [titles[i] for i in self.sold.tolist()] if titles else [""] * self.products

    def sum_by_pair(self, row_values: Floats) -> Floats:
        return np.add.reduceat(row_values[self._rows_by_pair], self._pair_starts)

    def sum_by_product(self, pair_values: Floats | None = None) -> NDArray[Any]:
        return np.bincount(self.pair_product, pair_values, self.products)

    def by_buyer(self, pair_values: NDArray[Any]) -> Matrix:
        starts = np.concatenate(([0], self.breadth.cumsum())).astype(np.int32)
        content = (pair_values.astype(np.float32), self.pair_product, starts)
        return sparse.csr_array(content, (self.buyers, self.products))

    def by_order(self, row_values: Floats) -> Matrix:
        order = self.purchases.order
        return sparse.csr_array(
            (row_values, (order, self.product)), (order.max() + 1, self.products)
        )
