"""Where products come from, other than the model. Each source offers rankings, best first."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from understudy.core.filters import NO_FILTERS, Filters
from understudy.core.outcomes import BESTSELLER, BOUGHT_TOGETHER, CURATED, NEW_ARRIVALS
from understudy.gateway.pages import PageVisit, WidgetRequest
from understudy.state.lists import Lists
from understudy_models.catalog.assortment import Assortment

_CART_PRODUCTS = 20  # At most this many of a cart's products are looked up.
_MOST_KEPT = 512
# A filtered list is cached once its filter has been used this many times. Many price ranges are
# used only once.
_WORTH_NARROWING = 4


class Ranking(Struct):
    source: str
    title: str  # The key of the widget's title in the table of translations.
    product_ids: Sequence[str]
    scores: Sequence[float] = ()
    as_of: float | None = None
    stale: bool = False
    category: str = ""  # The category that was ranked. Products may have left it since.


class _Narrowed(Struct):
    uses: int = 0
    passing: Sequence[str] | None = None


Rankings = Iterator[Ranking]


@dataclass(frozen=True)
class Sources:
    picks: Mapping[str, Sequence[str]]  # Each store's curated product ids.
    stale_after: float
    new_for: float
    now: Callable[[], float]

    def is_stale(self, lists: Lists) -> bool:
        return self.now() - lists.as_of > self.stale_after

    def bought_together(self, visit: PageVisit, widget: WidgetRequest) -> Rankings:
        if not ((lists := visit.shop.lists) and can_filter(visit, widget)):
            return
        cart = widget.product_ids[:_CART_PRODUCTS]
        # Look up the cart's own ids too: bought-together lists that are older than the catalogue
        # may be keyed by a variant's id rather than its product's.
        asked = dict.fromkeys([*visit.shop.served_ids(cart), *cart])
        if found := [*filter(None, map(lists.bought_together.get, asked))]:
            ranked, stale = _merged(found), self.is_stale(lists)
            yield Ranking(BOUGHT_TOGETHER, "bought_together", ranked, (), lists.as_of, stale)

    def same_category(self, visit: PageVisit, widget: WidgetRequest) -> Rankings:
        """Yields the bestsellers of the first product's category, then of each parent category."""
        if (assortment := visit.shop.assortment) and widget.product_ids:
            categories = assortment.categories_of(assortment.served_id(widget.product_ids[0]))
            for category in sorted(categories, key=lambda path: -path.count(" > ")):
                yield from self._bestsellers_of(category, visit, widget.filters)

    def bestsellers(self, visit: PageVisit, widget: WidgetRequest) -> Rankings:
        return self._bestsellers_of(widget.filters.category, visit, widget.filters)

    def new_arrivals(self, visit: PageVisit, widget: WidgetRequest) -> Rankings:
        if assortment := visit.shop.assortment:
            listed = assortment.new_arrivals.get(widget.filters.category, ())
            newest = self._passing(listed, NEW_ARRIVALS, visit, widget.filters)
            yield Ranking(NEW_ARRIVALS, "new_arrivals", self._still_new(newest, assortment))

    def curated(self, visit: PageVisit, widget: WidgetRequest) -> Rankings:
        if can_filter(visit, widget):
            yield Ranking(CURATED, "curated", self.picks.get(visit.page.store, ()))

    def recently_viewed(self, visit: PageVisit, widget: WidgetRequest) -> Rankings:
        if can_filter(visit, widget):
            yield Ranking("recently_viewed", "recently_viewed", visit.session.viewed)

    def _bestsellers_of(self, category: str, visit: PageVisit, filters: Filters) -> Rankings:
        if lists := visit.shop.lists:
            stale = self.is_stale(lists)
            title = "stale" if stale else "category" if category else "bestseller"
            listed = lists.bestsellers.get(category, ())
            ranked = self._passing(listed, (BESTSELLER, category), visit, filters)
            yield Ranking(BESTSELLER, title, ranked, (), lists.as_of, stale, category)

    def _still_new(self, newest: Sequence[str], assortment: Assortment) -> Sequence[str]:
        oldest = self.now() - self.new_for
        return newest[: bisect_left(newest, True, key=lambda p: assortment.added_at(p) < oldest)]

    def _passing(
        self, ranked: Sequence[str], name: object, visit: PageVisit, filters: Filters
    ) -> Sequence[str]:
        """Filters a list by price and brand once the filter is in repeated use, and caches that."""
        if not (filters.need_catalogue and (assortment := visit.shop.assortment) and ranked):
            return ranked
        cache, key = visit.shop.cache, (name, filters)
        kept: _Narrowed | None = cache.get(key)
        if kept is None:
            if len(cache) >= _MOST_KEPT:
                cache.clear()
            kept = cache[key] = _Narrowed()
        kept.uses += 1
        if kept.passing is None and kept.uses >= _WORTH_NARROWING:
            passing = visit.shop.served_ids(ranked)
            for rule, wanted in filters.conditions():
                passing = [p for p in passing if rule.holds(rule.fact(assortment, p), wanted)]
            kept.passing = passing
        return ranked if kept.passing is None else kept.passing


FALLBACKS = {
    "bought_together": Sources.bought_together,
    "same_category": Sources.same_category,
    "bestsellers": Sources.bestsellers,
    "new_arrivals": Sources.new_arrivals,
    "curated": Sources.curated,
}
SOURCES = FALLBACKS | {"recently_viewed": Sources.recently_viewed}


def can_filter(visit: PageVisit, widget: WidgetRequest) -> bool:
    """Whether the widget's filters can be applied to a store-wide list. That needs a catalogue."""
    return bool(visit.shop.assortment) or widget.filters == NO_FILTERS


def _merged(rankings: list[list[str]]) -> list[str]:
    """Merges rankings, so that products that are high in several of them come first."""
    if len(rankings) == 1:
        return rankings[0]
    weights: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for place, product_id in enumerate(ranking):
            weights[product_id] += 1 / (5 + place)
    return sorted(weights, key=weights.__getitem__, reverse=True)
