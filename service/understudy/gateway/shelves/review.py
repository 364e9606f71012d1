"""Picks the products of a ranking that may be shown, whether the model or a fallback
ranked them."""

from collections.abc import Collection, Container, Sequence

from understudy.core.filters import RULES, CategoryCap
from understudy.gateway.pages import WidgetRequest
from understudy.state.snapshot import Shop


def select(
    ranking: Sequence[str],
    widget: WidgetRequest,
    shop: Shop,
    unwanted: Container[str],
    beside: Collection[str] = (),
    category: str = "",
) -> dict[str, int]:
    """The first `offset + count` products that may be shown, each with its index in `ranking`.

    `beside` are other products of the widget, which count towards `max_per_category`. If the
    ranking is for one `category`, products that have since left that category are dropped.
    """
    assortment, conditions = shop.assortment, widget.filters.conditions()
    if not assortment and widget.filters.need_catalogue:
        return {}
    if category and category != widget.filters.category:
        conditions.append((RULES["category"], category))
    served_as, cap = assortment.served_as if assortment else {}, None
    if assortment and widget.max_per_category:
        cap = CategoryCap(assortment, widget.max_per_category)
        for product_id in beside:
            cap.admits(product_id)
    kept: dict[str, int] = {}
    wanted = widget.offset + widget.count
    for position, any_id in enumerate(ranking):
        product_id = served_as.get(any_id, any_id)
        if (
            product_id not in unwanted
            and product_id not in kept
            and shop.allows(product_id, conditions)
            and (cap is None or cap.admits(product_id))
        ):
            kept[product_id] = position
            if len(kept) == wanted:
                break
    return kept
