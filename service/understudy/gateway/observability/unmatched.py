"""Finds likely typos in a request: a store, category or brand that the shop does not have."""

from understudy.core.filters import Filters
from understudy.state.snapshot import Shop, is_real


def unmatched(store: str, shop: Shop, filters: Filters) -> tuple[str, str] | None:
    """Returns the store, category or brand that the shop lacks, such as `("brand", "Nikee")`."""
    lists, assortment = shop.lists, shop.assortment
    if not is_real(store, shop):
        return "store", store
    known = (lists.bestsellers if lists else (), assortment.categories if assortment else ())
    if filters.category and not any(filters.category in categories for categories in known):
        return "category", filters.category
    if filters.brand and not (assortment and filters.brand.casefold() in assortment.brands):
        return "brand", filters.brand
    priced = filters.min_price is not None or filters.max_price is not None
    return ("price", "") if priced and not (assortment and any(assortment.facts.prices)) else None
