"""What a promotion would do to the live lists, and why it might not be shown."""

import time
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from understudy.core.session import NO_SESSION
from understudy.gateway.pages import Page, PageVisit, WidgetRequest
from understudy.gateway.shelves.filling import PageFiller
from understudy.gateway.shelves.sources import Sources
from understudy.gateway.shelves.titles import BUILT_IN
from understudy.state.records.kinds import Promotion
from understudy.state.snapshot import Shop


def preview(shop: Shop, promotion: Promotion) -> list[dict[str, object]]:
    """Returns the bestsellers with the promotion applied, as on the day that it begins."""
    others = [other for other in shop.promotions if other.subject != promotion.subject]
    shop = replace(shop, promotions=(promotion, *others))
    begins = max(time.time(), promotion.starts or 0)
    count = max(10, promotion.position)
    widget = WidgetRequest(promotion.placement or "bestsellers", count=count, allow_promoted=True)
    visit = PageVisit(
        Page("", [widget], promotion.store),
        shop,
        "",
        "",
        NO_SESSION,
        (),
        False,
        titles=BUILT_IN["en"],
    )
    filler = PageFiller(visit, Sources({}, inf, inf, lambda: begins), ())
    shelf = filler.fallback(["bestsellers"], widget)
    return [{"product_id": p, "promoted": p in shelf.promoted} for p in shelf.product_ids]


def remarks(shop: Shop, promotion: Promotion) -> Iterator[str]:
    assortment = shop.assortment
    if product_id := promotion.product_id:
        if assortment and not assortment.knows(product_id):
            yield f"{product_id!r} is not in the catalogue, so it is not shown until it is."
        elif not shop.allows(shop.served_ids([product_id])[0]):
            yield f"{product_id!r} is blocked or not on sale, so it is not shown for now."
        elif not (assortment or (shop.lists and product_id in shop.lists.bestsellers[""])):
            yield f"{product_id!r} is in no live list, and will be shown as spelled: check it."
    elif not assortment or not (
        promotion.brand.casefold() in assortment.brands
        or promotion.category in assortment.categories
    ):
        yield f"The catalogue has no {promotion.brand or promotion.category!r}, so nothing matches."
    for other in shop.promotions:
        if other.subject == promotion.subject:
            yield f"It replaces the same promotion at position {other.position}."
        elif _clash(other, promotion):
            yield f"While both run, it takes position {other.position} from {target_of(other)}."


def target_of(promotion: Promotion) -> str:
    if promotion.product_id:
        return repr(promotion.product_id)
    return f"brand {promotion.brand!r}" if promotion.brand else f"category {promotion.category!r}"


def _clash(one: Promotion, other: Promotion) -> bool:
    return (
        one.position == other.position
        and len({one.placement, other.placement} - {""}) <= 1
        and max(one.starts or 0, other.starts or 0, time.time())
        < min(one.ends or inf, other.ends or inf)
    )
