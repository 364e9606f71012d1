"""The client's argument and result types, and their conversion to and from protobuf."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NotRequired, Required, Self, TypedDict, TypeVar

from google.protobuf.message import Message

from understudy.v1 import recommendation_pb2 as pb

_Message = TypeVar("_Message", bound=Message)


class Widget(TypedDict, total=False):
    placement: Literal[
        "for_you",
        "buy_again",
        "related",
        "similar",
        "also_viewed",
        "recently_viewed",
        "bestsellers",
        "new_arrivals",
    ]
    product_ids: Sequence[str]
    count: int
    min_count: int
    category: str
    brand: str
    min_price: float
    max_price: float
    exclude_product_ids: Sequence[str]
    exclude_purchased: bool
    max_per_category: int
    offset: int
    allow_promoted: bool


class Shopper(TypedDict, total=False):
    user_id: str
    visitor_id: str
    store: str
    opt_out: bool


class Visit(Shopper, total=False):
    locale: str


class PageOptions(Visit, total=False):
    preview: bool


class Request(Visit, Widget, total=False):
    pass


class Event(TypedDict):
    type: Literal["view", "cart_add", "cart_remove", "purchase", "refund", "click"]
    product_id: str
    request_id: NotRequired[str]
    event_id: NotRequired[str]


class ProductUpdate(TypedDict, total=False):
    product_id: Required[str]
    parent_id: str
    title: str
    categories: Sequence[str]
    brand: str
    price: float
    stock: float
    published: bool


@dataclass(frozen=True)
class Answer:
    """The answer for one widget. If `product_ids` is empty, hide the widget."""

    source: str
    title: str = ""
    product_ids: tuple[str, ...] = ()
    # The model's score for each product, or empty if it gave none. A promoted product has None.
    scores: tuple[float | None, ...] = ()
    # Why a fallback was served, such as "timeout". None if the answer is not a fallback.
    fallback_reason: str | None = None
    request_id: str = ""
    list_as_of: datetime | None = None
    stale: bool = False
    promoted: frozenset[str] = frozenset()  # The `product_ids` to label as promoted.
    arm: str = ""

    @classmethod
    def of(cls, response: pb.RecommendResponse) -> Self:
        reason, items = response.fallback_reason, response.items
        scores = tuple(item.score if item.HasField("score") else None for item in items)
        return cls(
            response.source,
            response.title,
            tuple(item.product_id for item in items),
            scores if scores.count(None) < len(scores) else (),
            _REASONS.get(reason, "unknown") if reason else None,
            response.request_id,
            response.list_as_of.ToDatetime(UTC) if response.HasField("list_as_of") else None,
            response.stale,
            frozenset(item.product_id for item in items if item.promoted),
            response.arm,
        )


_REASONS = {
    n: name.removeprefix("FALLBACK_REASON_").lower() for name, n in pb.FallbackReason.items()
}
UNREACHABLE = Answer("presentation_fallback", fallback_reason="unreachable")


def page_request(widgets: Sequence[Widget], visit: PageOptions) -> pb.BatchRecommendRequest:
    built = [build(pb.Widget, widget) for widget in _listed("widgets", widgets)]
    return build(pb.BatchRecommendRequest, {**visit, "widgets": built})


def events_request(events: Sequence[Event], shopper: Shopper) -> pb.RecordEventsRequest:
    built = [
        build(pb.Event, {**event, "type": f"EVENT_TYPE_{event.get('type', '')}".upper()})
        for event in _listed("events", events)
    ]
    return build(pb.RecordEventsRequest, {**shopper, "events": built})


def products_request(products: Sequence[ProductUpdate], store: str) -> pb.UpdateProductsRequest:
    built = [build(pb.ProductUpdate, product) for product in _listed("products", products)]
    return build(pb.UpdateProductsRequest, {"store": store, "products": built})


def _listed(name: str, entries: Iterable[object]) -> Iterator[Mapping[str, Any]]:
    for entry in entries:
        if not isinstance(entry, Mapping):
            raise TypeError(f"{name} must be a list of dicts")
        yield entry


def build(kind: type[_Message], fields: Mapping[str, Any]) -> _Message:
    """Builds a message field by field, so that an error can name the field that is wrong."""
    message = kind()
    for name, value in fields.items():
        if name.endswith(("_ids", "categories")) and isinstance(value, str):
            # Protobuf would take each letter of the string as one entry.
            raise TypeError(f"{name} must be a list of {name.split('_')[-1]}, not one string")
        try:
            message.MergeFrom(kind(**{name: value}))
        except TypeError:
            hint = ": ids are strings" if name.endswith(("_id", "_ids")) else ""
            raise TypeError(f"{name} cannot be this {type(value).__name__}{hint}") from None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return message
