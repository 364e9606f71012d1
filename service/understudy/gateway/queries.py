"""Builds the query that the model is sent for a widget."""

from understudy.core.filters import NO_FILTERS
from understudy.core.placements import PLACEMENTS
from understudy.gateway.pages import PageVisit, WidgetRequest
from understudy.gateway.shelves import promotions
from understudy.model_client.predictions import MAX_PRODUCTS, Query
from understudy_models.placements import ALSO_VIEWED, BUY_AGAIN, SIMILAR


def placement_to_ask(visit: PageVisit, widget: WidgetRequest) -> str | None:
    """The placement to ask the model for. None if there is no shopper or product to base it on."""
    name, placement = widget.placement, PLACEMENTS[widget.placement]
    if placement.needs_shopper and not visit.user_id:
        session = visit.session
        if session.bought or (name != BUY_AGAIN and (session.viewed or session.cart)):
            return name
        if not placement.for_new_guests:
            return None
        name = placement.for_new_guests
    elif name == ALSO_VIEWED and placement.title not in visit.titles:
        name = SIMILAR
    return None if PLACEMENTS[name].needs_products and not widget.product_ids else name


def query_for(visit: PageVisit, widget: WidgetRequest, placement: str, taken: int) -> Query:
    """Builds a widget's model query. `taken` counts the products that earlier widgets show."""
    shop = visit.shop
    # Ask for extra products, since some will be filtered out and earlier widgets take others.
    spare = 10 + min(len(shop.blocked), 100) + taken
    count = max(widget.offset + widget.count, promotions.depth_needed(visit, widget)) + spare
    product_ids, exclude = shop.served_ids(widget.product_ids), shop.served_ids(widget.exclude)
    if len(visit.in_view) > len(product_ids):
        exclude = [*exclude, *set(visit.in_view).difference(product_ids)]
    if placement == BUY_AGAIN and visit.session.refunded:
        exclude = [*exclude, *visit.session.refunded]
    return Query(
        visit.user_id,
        product_ids,
        placement,
        visit.page.store,
        widget.filters,
        count,
        exclude,
        visitor_id=visit.visitor_id,
        session=visit.session,
        exclude_purchased=widget.exclude_purchased,
        max_per_category=widget.max_per_category,
    )


def purchases_query(store: str, user_id: str) -> Query:
    """Builds a query for a shopper's past purchases, which only the model knows in full."""
    return Query(user_id, (), BUY_AGAIN, store, NO_FILTERS, MAX_PRODUCTS, (), purchases_only=True)
