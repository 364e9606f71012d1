"""Converts protobuf requests to `Page`s, and widgets' answers (`Shelf`s) to response fields."""

from collections.abc import Iterable

from understudy.core.defaults import DEFAULT_STORE
from understudy.core.filters import Filters
from understudy.core.outcomes import Reason
from understudy.gateway.limits import MAX_WIDGETS
from understudy.gateway.pages import Page, Shelf, WidgetRequest
from understudy.runtime.calls import Fields
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.placements import FOR_YOU

_REASONS = {reason: pb.FallbackReason.Value(f"FALLBACK_REASON_{reason.name}") for reason in Reason}


def read_request(request: pb.RecommendRequest) -> Page:
    return _page(request, [_widget(request)])


def read_batch(request: pb.BatchRecommendRequest) -> Page:
    enough_to_refuse = request.widgets[: MAX_WIDGETS + 1]
    page = _page(request, [*map(_widget, enough_to_refuse)])
    page.preview = request.preview
    return page


def write_batch(shelves: Iterable[Shelf]) -> Fields:
    return {"widgets": [*map(write_shelf, shelves)]}


def write_shelf(shelf: Shelf) -> Fields:
    items: list[Fields]
    if shelf.scores:
        scored = zip(shelf.product_ids, shelf.scores, strict=True)
        items = [{"product_id": product_id, "score": score} for product_id, score in scored]
    else:
        items = [{"product_id": product_id} for product_id in shelf.product_ids]
    if shelf.promoted:
        for item in items:
            item["promoted"] = item["product_id"] in shelf.promoted
    response = {
        "items": items,
        "title": shelf.title,
        "source": shelf.source,
        "status": pb.STATUS_COMPLETED_WITH_FALLBACK if shelf.reason else pb.STATUS_COMPLETED,
        "request_id": shelf.request_id,
        "arm": shelf.arm,
    }
    if shelf.reason:
        response["fallback_reason"] = _REASONS[shelf.reason]
    if shelf.list_as_of is not None:
        response["list_as_of"], response["stale"] = {"seconds": int(shelf.list_as_of)}, shelf.stale
    return response


def _page(
    request: pb.RecommendRequest | pb.BatchRecommendRequest, widgets: list[WidgetRequest]
) -> Page:
    store = request.store or DEFAULT_STORE
    return Page(
        request.user_id, widgets, store, request.locale, request.opt_out, request.visitor_id
    )


def _widget(message: pb.RecommendRequest | pb.Widget) -> WidgetRequest:
    return WidgetRequest(
        message.placement or FOR_YOU,
        message.product_ids[:],
        message.count or 10,
        message.min_count or 1,
        Filters.of(message),
        message.exclude_product_ids[:],
        message.exclude_purchased,
        message.max_per_category,
        message.offset,
        message.allow_promoted,
    )
