"""The chain of sources that stand in for the model. The first with enough products answers."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from understudy.gateway.review import select
from understudy.gateway.titles import Titles
from understudy.gateway.vocabulary import (
    BESTSELLER,
    CURATED,
    NEW_ARRIVALS,
    NOTHING,
    Answer,
    Page,
    Reason,
    Widget,
)
from understudy.store.lists import Lists
from understudy.store.snapshot import Shop


@dataclass(frozen=True)
class Fallback:
    titles: Titles
    curated: Mapping[str, Sequence[str]]  # by store
    stale_after: float
    now: Callable[[], float]

    def answer(
        self, reason: Reason, page: Page, widget: Widget, shop: Shop, unwanted: Container[str]
    ) -> Answer:
        for answer, title, ranking in self._sources(page.store, widget.category, shop):
            if kept := select(ranking, widget, shop, unwanted):
                answer.product_ids = list(kept)
                answer.title, answer.reason = self.titles(page.locale)[title], reason
                return answer
        return Answer(NOTHING, reason=reason)

    def is_stale(self, lists: Lists) -> bool:
        return self.now() - lists.as_of > self.stale_after

    def _sources(
        self, store: str, category: str, shop: Shop
    ) -> Iterator[tuple[Answer, str, Sequence[str]]]:
        if lists := shop.lists:
            stale = self.is_stale(lists)
            title = "stale" if stale else "category" if category else "bestseller"
            ranking = lists.bestsellers.get(category, ())
            yield Answer(BESTSELLER, list_as_of=lists.as_of, stale=stale), title, ranking
        if shop.assortment:
            ranking = shop.assortment.new_arrivals.get(category, ())
            yield Answer(NEW_ARRIVALS), "new_arrivals", ranking
        if shop.assortment or not category:  # Only a catalogue knows a pick's category.
            yield Answer(CURATED), "curated", self.curated.get(store, ())
