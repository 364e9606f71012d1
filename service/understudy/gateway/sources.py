"""The sources that stand in for the model. Each offers a ranking, or None if it has none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from understudy.gateway.pages import Page, WidgetRequest
from understudy.outcomes import BESTSELLER, CURATED, NEW_ARRIVALS
from understudy.store.filters import NO_FILTERS
from understudy.store.lists import Lists
from understudy.store.snapshot import Shop


class Ranking(Struct):
    title: str  # The title's name.
    product_ids: Sequence[str]
    as_of: float | None = None
    stale: bool = False


@dataclass(frozen=True)
class Sources:
    picks: Mapping[str, Sequence[str]]  # by store
    stale_after: float
    now: Callable[[], float]

    def is_stale(self, lists: Lists) -> bool:
        return self.now() - lists.as_of > self.stale_after

    def bestsellers(self, page: Page, widget: WidgetRequest, shop: Shop) -> Ranking | None:
        if not (lists := shop.lists):
            return None
        stale, category = self.is_stale(lists), widget.filters.category
        title = "stale" if stale else "category" if category else "bestseller"
        return Ranking(title, lists.bestsellers.get(category, ()), lists.as_of, stale)

    def new_arrivals(self, page: Page, widget: WidgetRequest, shop: Shop) -> Ranking | None:
        newest = shop.assortment.new_arrivals if shop.assortment else {}
        return Ranking("new_arrivals", newest.get(widget.filters.category, ()))

    def curated(self, page: Page, widget: WidgetRequest, shop: Shop) -> Ranking | None:
        if widget.filters != NO_FILTERS and not shop.assortment:
            return None  # Only a catalogue knows a pick's category.
        return Ranking("curated", self.picks.get(page.store, ()))


SOURCES = {
    BESTSELLER: Sources.bestsellers,
    NEW_ARRIVALS: Sources.new_arrivals,
    CURATED: Sources.curated,
}
