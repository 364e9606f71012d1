"""Which products a shop's promotions put where in one widget's list."""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from understudy.core.filters import Filters
from understudy.gateway.pages import PageVisit, WidgetRequest
from understudy.gateway.shelves.review import select
from understudy.gateway.shelves.sources import Sources, can_filter
from understudy.state.records.kinds import Promotion

DEPTH = 100  # A brand or category promotion looks for its product among a widget's top 100.


def depth_needed(visit: PageVisit, widget: WidgetRequest) -> int:
    """How many ranked products are needed to place the promotions, whatever the `offset`."""
    if not (widget.allow_promoted and visit.shop.promotions):
        return 0
    return max(p.position if p.product_id else DEPTH for p in visit.shop.promotions)


def pins(
    ranking: Sequence[str],
    widget: WidgetRequest,
    visit: PageVisit,
    unwanted: set[str],
    sources: Sources,
) -> dict[int, str]:
    """Product ids by position, from 1. Of two promotions at one position, the later wins."""
    pinned: dict[int, str] = {}
    now, first_only = sources.now(), replace(widget, offset=0, count=1)
    for promotion in visit.shop.promotions if can_filter(visit, widget) else ():
        if (
            promotion.runs_at(now)
            and promotion.placement in ("", widget.placement)
            and promotion.position not in pinned
        ):
            taken = pinned.values()
            for matches in _matches(promotion, ranking, visit, sources):
                if found := select(matches, first_only, visit.shop, {*unwanted, *taken}, taken):
                    (pinned[promotion.position],) = found
                    break
    return pinned


def _matches(
    promotion: Promotion, ranking: Sequence[str], visit: PageVisit, sources: Sources
) -> Iterator[Sequence[str]]:
    """Lists to pick the promoted product from: the widget's own, bestsellers, then new arrivals."""
    if promotion.product_id:
        yield [promotion.product_id]
    elif visit.shop.assortment:
        matching = WidgetRequest(filters=Filters(promotion.category, brand=promotion.brand))
        conditions = matching.filters.conditions()
        yield [
            p for p in visit.shop.served_ids(ranking[:DEPTH]) if visit.shop.allows(p, conditions)
        ]
        for other in chain(
            sources.bestsellers(visit, matching), sources.new_arrivals(visit, matching)
        ):
            yield other.product_ids
