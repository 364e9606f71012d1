"""Which of a model's products may be shown, so that filters apply before the top is cut."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from understudy.store.snapshot import Shop

_CACHE_BYTES = 32 * 2**20


class Masks:
    """Built off the request path; a category then costs one array look-up, and is cached."""

    def __init__(self, product_ids: Sequence[str], shop: Shop) -> None:
        self._shop = shop
        served = shop.served_ids(product_ids)
        self._allowed = np.fromiter(map(shop.allows, served), bool, len(served))
        self._everything = bool(self._allowed.all())
        on_sale = shop.assortment.on_sale if shop.assortment else {}
        sets = shop.assortment.category_sets if shop.assortment else {}
        numbers = {key: number for number, key in enumerate(sets, start=1)}
        self._set_of_product = np.fromiter(
            (numbers[on_sale[p]] if p in on_sale else 0 for p in served), np.int32, len(served)
        )
        self._sets_with: dict[str, list[int]] = defaultdict(list)
        for key, categories in sets.items():
            for category in categories:
                self._sets_with[category].append(numbers[key])
        self._set_count = len(sets) + 1
        self._cached: dict[str, NDArray[np.bool_]] = {}

    def suits(self, shop: Shop) -> bool:
        return shop.assortment is self._shop.assortment and shop.blocked == self._shop.blocked

    def allowed(self, category: str) -> NDArray[np.bool_] | None:
        """None allows everything."""
        if not category:
            return None if self._everything else self._allowed
        if (mask := self._cached.get(category)) is None:
            wanted = np.zeros(self._set_count, bool)
            wanted[self._sets_with.get(category, [])] = True
            if len(self._cached) * len(self._allowed) > _CACHE_BYTES or len(self._cached) > 4096:
                self._cached = {}
            mask = self._cached[category] = wanted[self._set_of_product] & self._allowed
        return mask
