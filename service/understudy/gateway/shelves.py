"""Fills one page's widgets in order, so that it shows no product and no list twice."""

from collections.abc import Iterable, Mapping, Sequence

from understudy.gateway.pages import Shelf, Visit, WidgetRequest
from understudy.gateway.promotions import pins
from understudy.gateway.review import select
from understudy.gateway.sources import SOURCES, Ranking, Sources
from understudy.outcomes import NOTHING
from understudy.placements import PLACEMENTS


class Shelver:
    def __init__(
        self, visit: Visit, sources: Sources, titles: Mapping[str, str], purchased: Sequence[str]
    ) -> None:
        self._visit, self._sources, self._titles = visit, sources, titles
        self._purchased = purchased
        self._shown = list(visit.in_view)
        self._lists_shown: set[tuple[str, str]] = set()
        if len(visit.page.widgets) > 1:  # A list that is asked for is no other widget's fallback.
            for widget in visit.page.widgets:
                if not (placement := PLACEMENTS[widget.placement]).asks_model:
                    rankings = self._rankings(placement.chain, widget)
                    self._lists_shown.update(_as_seen(ranking, widget) for ranking in rankings)

    def from_ranking(self, ranking: Ranking, widget: WidgetRequest) -> Shelf | None:
        """None if it has too few products. A list that only ends before `offset` is hidden, so
        that paging never runs on into another source."""
        shop = self._visit.shop
        unwanted = {*self._shown, *shop.served_ids(widget.exclude)}
        if widget.exclude_purchased:
            unwanted.update(self._purchased)
        kept = select(ranking.product_ids, widget, shop, unwanted)
        if len(kept) < widget.min_count:
            return None
        listed, pinned = list(kept), {}
        if widget.allow_promoted and shop.promotions:
            pinned = pins(ranking.product_ids, widget, self._visit, unwanted, self._sources)
        if promoted := set(pinned.values()):
            kept = select(ranking.product_ids, widget, shop, unwanted | promoted, promoted)
            listed = list(kept)
            for position, product_id in sorted(pinned.items()):
                listed.insert(position - 1, product_id)
        product_ids = listed[widget.offset : widget.offset + widget.count]
        if len(product_ids) < widget.min_count or promoted.issuperset(listed):
            return Shelf(NOTHING)
        self._shown += product_ids
        shelf = Shelf(ranking.source, self._titles[ranking.title], product_ids, promoted=promoted)
        if scores := ranking.scores:
            shelf.scores = [None if p in promoted else scores[kept[p]] for p in product_ids]
        shelf.list_as_of, shelf.stale = ranking.as_of, ranking.stale
        return shelf

    def asked_for(self, widget: WidgetRequest) -> Shelf:
        for ranking in self._rankings(PLACEMENTS[widget.placement].chain, widget):
            ranking.source = widget.placement
            if shelf := self.from_ranking(ranking, widget):
                return shelf
        return Shelf(NOTHING)

    def fallback(self, chain: Sequence[str], widget: WidgetRequest) -> Shelf:
        """The first ranking in the chain that has enough products, and is not on the page."""
        would_repeat = False
        for ranking in self._rankings(chain, widget):
            if (seen := _as_seen(ranking, widget)) in self._lists_shown:
                would_repeat = True
            elif shelf := self.from_ranking(ranking, widget):
                self._lists_shown.add(seen)
                return shelf
        return Shelf(NOTHING, would_repeat=would_repeat)

    def _rankings(self, chain: Sequence[str], widget: WidgetRequest) -> Iterable[Ranking]:
        for source in chain:
            yield from SOURCES[source](self._sources, self._visit, widget)


def _as_seen(ranking: Ranking, widget: WidgetRequest) -> tuple[str, str]:
    """A storefront that asks for two categories tells those widgets apart itself."""
    return ranking.title, widget.filters.category
