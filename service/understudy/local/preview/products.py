"""Product names, categories and search for the preview page, from Redis's current state."""

import threading
from collections.abc import Callable, Iterable, Mapping
from heapq import nsmallest
from itertools import chain

from understudy.state.configured import ConfiguredRestrictions
from understudy.state.redis.connection import on_first_use
from understudy.state.replica.follower import Follower
from understudy.state.snapshot import Shop
from understudy_models.catalog.assortment import EVERY_CATEGORY

_LONGEST_TEXT = 200


class Products:
    def __init__(
        self,
        redis_url: str,
        store: str,
        configured: Callable[[], ConfiguredRestrictions] | None = None,
    ) -> None:
        self.store = store
        # Product names from the orders, by product id, with the most often sold first.
        self.sold: Mapping[str, str] = {}
        self._follower = Follower(on_first_use(redis_url), None, configured)
        self._lock = threading.Lock()

    def shop(self) -> Shop:
        with self._lock:
            self._follower.poll()
        return self._follower.snapshot.shop(self.store)

    def describe(self, product_ids: Iterable[str], shop: Shop) -> list[dict[str, str]]:
        categories = shop.assortment.leaf_categories_of if shop.assortment else lambda _: ()
        return [
            {
                "id": product_id,
                "name": self.name(product_id, shop)[:_LONGEST_TEXT],
                "category": ", ".join(categories(product_id))[:_LONGEST_TEXT],
                "unavailable": _why_unavailable(product_id, shop),
            }
            for product_id in product_ids
        ]

    def name(self, product_id: str, shop: Shop) -> str:
        title = shop.assortment and shop.assortment.title_of(product_id)
        return title or self.sold.get(product_id, product_id)

    def search(self, text: str, count: int, shop: Shop) -> list[str]:
        """Finds products whose name or id contains every word of `text`. An exact id match comes
        first, then the best-selling matches.
        """
        words = text.casefold().split()
        exact = shop.assortment.served_id(text.strip()) if shop.assortment else text.strip()
        bestsellers = shop.lists.bestsellers.get(EVERY_CATEGORY, ()) if shop.lists else ()
        listed = shop.assortment.facts.ids if shop.assortment else ()

        def matches(product_id: str) -> bool:
            searched = f"{product_id} {self.name(product_id, shop)}".casefold()
            return product_id == exact or all(word in searched for word in words)

        found = filter(matches, dict.fromkeys(chain(self.sold, bestsellers, listed)))
        return nsmallest(count, found, key=lambda p: p != exact) if words else []


def _why_unavailable(product_id: str, shop: Shop) -> str:
    if product_id in shop.blocked:
        return "Blocked"
    return "" if shop.allows(product_id) else "Sold out or unpublished"
