"""Which of a model's products may be shown, so that filters apply before the top is cut."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from understudy.store.filters import RULES, Filters
from understudy.store.snapshot import Shop

_CACHE_BYTES = 32 * 2**20


class Masks:
    """Built off the request path; a filter then costs one array look-up, and is cached."""

    def __init__(self, product_ids: Sequence[str], shop: Shop) -> None:
        self._shop = shop
        served = shop.served_ids(product_ids)
        self._on_sale = np.fromiter(map(shop.allows, served), bool, len(served))
        self._columns = {
            fact: _Column([fact(shop.assortment, p) for p in compress(served, self._on_sale)])
            for fact in {rule.fact for rule in RULES.values()}
            if shop.assortment
        }
        self.allowed = lru_cache(min(4096, _CACHE_BYTES // (len(served) + 1)))(self._allowed)

    def suits(self, shop: Shop) -> bool:
        return shop.assortment is self._shop.assortment and shop.blocked == self._shop.blocked

    def _allowed(self, filters: Filters) -> NDArray[np.bool_] | None:
        """None allows everything."""
        mask = self._on_sale.copy()
        for rule, wanted in filters.conditions():
            if (column := self._columns.get(rule.fact)) is None:
                return np.zeros_like(mask)
            passes = np.array([rule.holds(fact, wanted) for fact in column.facts], bool)
            mask[self._on_sale] &= passes[column.of_product]
        return None if mask.all() else mask


class _Column:
    """One fact of every product, as numbers into the distinct facts."""

    def __init__(self, facts: Sequence[Hashable]) -> None:
        self.facts = {fact: number for number, fact in enumerate(dict.fromkeys(facts))}
        self.of_product = np.fromiter(map(self.facts.get, facts), np.int32, len(facts))
