"""What of a ranking may be shown. Every source, the model included, passes through here."""

from collections.abc import Container, Sequence

from understudy.gateway.pages import WidgetRequest
from understudy.store.snapshot import Shop


def select(
    ranking: Sequence[str], widget: WidgetRequest, shop: Shop, unwanted: Container[str]
) -> dict[str, int]:
    """The products to show, with their places in the ranking; nothing if they are too few."""
    kept: dict[str, int] = {}
    served_as = shop.assortment.served_as if shop.assortment else {}
    conditions = widget.filters.conditions()
    for position, any_id in enumerate(ranking):
        product_id = served_as.get(any_id, any_id)
        if product_id not in unwanted and shop.allows(product_id, conditions):
            kept.setdefault(product_id, position)
            if len(kept) == widget.count:
                break
    return kept if len(kept) >= widget.min_count else {}
