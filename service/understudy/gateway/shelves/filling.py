"""Fills one page's widgets in order, so that it shows no product and no list twice."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from understudy.core.outcomes import NOTHING
from understudy.core.placements import PLACEMENTS, RECENTLY_VIEWED
from understudy.gateway.pages import PageVisit, Shelf, WidgetRequest
from understudy.gateway.shelves.promotions import pins
from understudy.gateway.shelves.review import select
from understudy.gateway.shelves.sources import SOURCES, Ranking, Sources
from understudy_models.placements import BUY_AGAIN

_NONE: frozenset[str] = frozenset()


class PageFiller:
    def __init__(self, visit: PageVisit, sources: Sources, purchased: Sequence[str]) -> None:
        self._visit, self._sources, self._purchased = visit, sources, purchased
        self._shown = list(visit.in_view)
        # For each title on the page, the categories that widgets with that title asked for.
        self._categories_under: dict[str, set[str]] = {}
        # The answers of the `recently_viewed` widgets, by widget index. They are filled first, so
        # that no other widget takes their products.
        self.own_history: dict[int, Shelf] = {}
        if len(visit.page.widgets) > 1:
            for index, widget in enumerate(visit.page.widgets):
                if widget.placement == RECENTLY_VIEWED:
                    self.own_history[index] = self.asked_for(widget)
                elif not PLACEMENTS[widget.placement].asks_model:
                    self._reserve_title(widget)

    def from_ranking(self, ranking: Ranking, widget: WidgetRequest) -> Shelf | None:
        """The widget, filled from `ranking`. None if too few of its products may be shown.

        If `offset` is past the ranking's end, the widget is hidden instead, so that paging never
        continues with another source.
        """
        shop = self._visit.shop
        unwanted = self._unwanted(widget)
        kept = self._select(ranking, widget, unwanted)
        if len(kept) < widget.min_count:
            return None
        listed, promoted = list(kept), _NONE
        if (
            widget.allow_promoted
            and shop.promotions
            and (pinned := self._pins(ranking, widget, unwanted))
        ):
            promoted = frozenset(pinned.values())
            kept = self._select(ranking, widget, unwanted | promoted, promoted)
            if not kept:
                return Shelf(NOTHING)
            listed = list(kept)
            for position, product_id in sorted(pinned.items()):
                listed.insert(position - 1, product_id)
        product_ids = listed[widget.offset : widget.offset + widget.count]
        if len(product_ids) < widget.min_count:
            return Shelf(NOTHING)
        self._shown += product_ids
        title = self._visit.titles[ranking.title]
        shelf = Shelf(ranking.source, title, product_ids, promoted=promoted)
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
        """Fills the widget from the first fallback list in `chain` that has enough products and is
        not already on the page.
        """
        would_repeat = False
        for ranking in self._rankings(chain, widget):
            if self._repeats_a_title(ranking, widget):
                would_repeat = True
            elif shelf := self.from_ranking(ranking, widget):
                self._note_title(ranking, widget)
                return shelf
        return Shelf(NOTHING, would_repeat=would_repeat)

    def _pins(self, ranking: Ranking, widget: WidgetRequest, unwanted: set[str]) -> dict[int, str]:
        """Returns promoted products by position. A promotion never moves a product to a later page.

        The result must not depend on `offset`, or the pages would be cut from different lists.
        """
        wished = pins(ranking.product_ids, widget, self._visit, unwanted, self._sources)
        if (deepest := max(wished, default=0)) <= widget.count:
            return wished
        from_top = replace(widget, offset=0, count=deepest)
        listed = list(self._select(ranking, from_top, unwanted))
        return {
            position: product_id
            for position, product_id in wished.items()
            if product_id not in listed[: (position - 1) // widget.count * widget.count]
        }

    def _select(
        self,
        ranking: Ranking,
        widget: WidgetRequest,
        unwanted: set[str],
        beside: frozenset[str] = _NONE,
    ) -> dict[str, int]:
        shop = self._visit.shop
        return select(ranking.product_ids, widget, shop, unwanted, beside, ranking.category)

    def _unwanted(self, widget: WidgetRequest) -> set[str]:
        unwanted = {*self._shown, *self._visit.shop.served_ids(widget.exclude)}
        if widget.placement == BUY_AGAIN:
            unwanted.update(self._visit.session.refunded)
        return unwanted.union(self._purchased) if widget.exclude_purchased else unwanted

    def _reserve_title(self, widget: WidgetRequest) -> None:
        """Reserves the list that this widget asks for, so no other widget shows it as
        a fallback."""
        for ranking in self._rankings(PLACEMENTS[widget.placement].chain, widget):
            kept = self._select(ranking, widget, self._unwanted(widget))
            if len(kept) >= widget.min_count:
                self._note_title(ranking, widget)

    def _note_title(self, ranking: Ranking, widget: WidgetRequest) -> None:
        self._categories_under.setdefault(ranking.title, set()).add(widget.filters.category)

    def _repeats_a_title(self, ranking: Ranking, widget: WidgetRequest) -> bool:
        """Whether the page has this title already. Different categories may share a title."""
        others, category = self._categories_under.get(ranking.title), widget.filters.category
        return others is not None and (not category or not others.isdisjoint((category, "")))

    def _rankings(self, chain: Sequence[str], widget: WidgetRequest) -> Iterable[Ranking]:
        for source in chain:
            yield from SOURCES[source](self._sources, self._visit, widget)
