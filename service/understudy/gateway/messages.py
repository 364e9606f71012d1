"""Requests checked against their limits, and answers as protobuf messages."""

from collections.abc import Sequence

from understudy.gateway.review import any_too_long
from understudy.gateway.vocabulary import MAX_ID_BYTES, Answer, Page, Reason, Widget
from understudy.store import shopper_events
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.placements import FOR_YOU, PLACEMENTS

MAX_COUNT = 100
MAX_PRODUCT_IDS = 100
MAX_EXCLUSIONS = 1000
MAX_WIDGETS = 10
MAX_EVENTS = 100
MAX_STORE_BYTES = 64

_REASONS = {reason: pb.FallbackReason.Value(f"FALLBACK_REASON_{reason.name}") for reason in Reason}
_EVENT_TYPES = {pb.EventType.Value(f"EVENT_TYPE_{t.upper()}"): t for t in shopper_events.TYPES}


class Malformed(Exception):
    """Its message begins with the field's name, and never quotes the caller's text."""


def read_request(request: pb.RecommendRequest) -> Page:
    return _page(request, [_widget(request)])


def read_batch(request: pb.BatchRecommendRequest) -> Page:
    if not 1 <= len(request.widgets) <= MAX_WIDGETS:
        raise Malformed(f"widgets must hold 1 to {MAX_WIDGETS} entries")
    widgets = []
    for index, widget in enumerate(request.widgets):
        try:
            widgets.append(_widget(widget))
        except Malformed as error:
            raise Malformed(f"widgets[{index}].{error}") from None
    return _page(request, widgets)


def read_events(request: pb.RecordEventsRequest) -> tuple[str, str, list[shopper_events.Event]]:
    """The store, the shopper (empty if nothing may be kept of them) and the events."""
    if not 1 <= len(request.events) <= MAX_EVENTS:
        raise Malformed(f"events must hold 1 to {MAX_EVENTS} entries")
    events = []
    for index, event in enumerate(request.events):
        kind = _EVENT_TYPES.get(event.type)
        if kind is None:
            raise Malformed(f"events[{index}].type must be set to a known type")
        if not event.product_id:
            raise Malformed(f"events[{index}].product_id is required")
        if kind == shopper_events.CLICK and not event.request_id:
            raise Malformed(f"events[{index}].request_id is required for a click")
        names = ("product_id", "request_id", "event_id")
        texts = (_text(f"events[{index}].{name}", getattr(event, name)) for name in names)
        events.append(shopper_events.Event(kind, *texts))
    user_id = _text("user_id", request.user_id)
    return _store(request.store), "" if request.opt_out else user_id, events


def write_answer(response: pb.RecommendResponse, request_id: str, answer: Answer) -> None:
    response.request_id, response.source, response.title = request_id, answer.source, answer.title
    add_item = response.items.add
    if answer.scores:
        for product_id, score in zip(answer.product_ids, answer.scores, strict=True):
            add_item(product_id=product_id, score=score)
    else:
        for product_id in answer.product_ids:
            add_item(product_id=product_id)
    if answer.reason is None:
        response.status = pb.STATUS_COMPLETED
        return
    response.status = pb.STATUS_COMPLETED_WITH_FALLBACK
    response.fallback_reason = _REASONS[answer.reason]  # type: ignore[assignment]
    if answer.list_as_of is not None:
        response.list_as_of.seconds, response.stale = int(answer.list_as_of), answer.stale


def _page(request: pb.RecommendRequest | pb.BatchRecommendRequest, widgets: list[Widget]) -> Page:
    user_id, locale = _text("user_id", request.user_id), _text("locale", request.locale)
    return Page(user_id, widgets, _store(request.store), locale, request.opt_out)


def _widget(request: pb.RecommendRequest | pb.Widget) -> Widget:
    placement = request.placement or FOR_YOU
    count, min_count = request.count or 10, request.min_count or 1
    if placement not in PLACEMENTS:
        raise Malformed(f"placement must be one of {', '.join(PLACEMENTS)}")
    if not 0 < count <= MAX_COUNT:
        raise Malformed(f"count must be from 0 to {MAX_COUNT}")
    if not 0 < min_count <= count:
        raise Malformed(f"min_count must be from 0 to the count, {count}")
    return Widget(
        placement,
        _ids("product_ids", request.product_ids, MAX_PRODUCT_IDS),
        count,
        min_count,
        _text("category", request.category),
        _ids("exclude_product_ids", request.exclude_product_ids, MAX_EXCLUSIONS),
    )


def _store(name: str) -> str:
    return _text("store", name, MAX_STORE_BYTES) or "default"


def _text(field: str, text: str, limit: int = MAX_ID_BYTES) -> str:
    if text and len(text.encode()) > limit:
        raise Malformed(f"{field} must be at most {limit} bytes")
    return text


def _ids(field: str, repeated: Sequence[str], limit: int) -> Sequence[str]:
    if not repeated:
        return ()
    if len(repeated) > limit:
        raise Malformed(f"{field} must hold at most {limit} ids")
    ids = repeated[:]
    if any_too_long(ids):
        raise Malformed(f"{field} must hold ids of at most {MAX_ID_BYTES} bytes")
    return ids
