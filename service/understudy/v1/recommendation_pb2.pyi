from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATUS_UNSPECIFIED: _ClassVar[Status]
    STATUS_COMPLETED: _ClassVar[Status]
    STATUS_COMPLETED_WITH_FALLBACK: _ClassVar[Status]

class FallbackReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FALLBACK_REASON_UNSPECIFIED: _ClassVar[FallbackReason]
    FALLBACK_REASON_TIMEOUT: _ClassVar[FallbackReason]
    FALLBACK_REASON_MODEL_ERROR: _ClassVar[FallbackReason]
    FALLBACK_REASON_RATE_LIMITED: _ClassVar[FallbackReason]
    FALLBACK_REASON_EMPTY_OUTPUT: _ClassVar[FallbackReason]
    FALLBACK_REASON_INVALID_OUTPUT: _ClassVar[FallbackReason]
    FALLBACK_REASON_REJECTED: _ClassVar[FallbackReason]
    FALLBACK_REASON_COLD_START: _ClassVar[FallbackReason]
    FALLBACK_REASON_CIRCUIT_OPEN: _ClassVar[FallbackReason]
    FALLBACK_REASON_OVERLOADED: _ClassVar[FallbackReason]
    FALLBACK_REASON_NO_TIME: _ClassVar[FallbackReason]
    FALLBACK_REASON_OPTED_OUT: _ClassVar[FallbackReason]
    FALLBACK_REASON_SWITCHED_OFF: _ClassVar[FallbackReason]
    FALLBACK_REASON_HELD_OUT: _ClassVar[FallbackReason]
    FALLBACK_REASON_NOT_READY: _ClassVar[FallbackReason]

class EventType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EVENT_TYPE_UNSPECIFIED: _ClassVar[EventType]
    EVENT_TYPE_VIEW: _ClassVar[EventType]
    EVENT_TYPE_CART_ADD: _ClassVar[EventType]
    EVENT_TYPE_PURCHASE: _ClassVar[EventType]
    EVENT_TYPE_CLICK: _ClassVar[EventType]
    EVENT_TYPE_CART_REMOVE: _ClassVar[EventType]
    EVENT_TYPE_REFUND: _ClassVar[EventType]
STATUS_UNSPECIFIED: Status
STATUS_COMPLETED: Status
STATUS_COMPLETED_WITH_FALLBACK: Status
FALLBACK_REASON_UNSPECIFIED: FallbackReason
FALLBACK_REASON_TIMEOUT: FallbackReason
FALLBACK_REASON_MODEL_ERROR: FallbackReason
FALLBACK_REASON_RATE_LIMITED: FallbackReason
FALLBACK_REASON_EMPTY_OUTPUT: FallbackReason
FALLBACK_REASON_INVALID_OUTPUT: FallbackReason
FALLBACK_REASON_REJECTED: FallbackReason
FALLBACK_REASON_COLD_START: FallbackReason
FALLBACK_REASON_CIRCUIT_OPEN: FallbackReason
FALLBACK_REASON_OVERLOADED: FallbackReason
FALLBACK_REASON_NO_TIME: FallbackReason
FALLBACK_REASON_OPTED_OUT: FallbackReason
FALLBACK_REASON_SWITCHED_OFF: FallbackReason
FALLBACK_REASON_HELD_OUT: FallbackReason
FALLBACK_REASON_NOT_READY: FallbackReason
EVENT_TYPE_UNSPECIFIED: EventType
EVENT_TYPE_VIEW: EventType
EVENT_TYPE_CART_ADD: EventType
EVENT_TYPE_PURCHASE: EventType
EVENT_TYPE_CLICK: EventType
EVENT_TYPE_CART_REMOVE: EventType
EVENT_TYPE_REFUND: EventType

class RecommendRequest(_message.Message):
    __slots__ = ("user_id", "product_ids", "count", "min_count", "placement", "category", "exclude_product_ids", "locale", "store", "opt_out", "visitor_id", "min_price", "max_price", "brand", "exclude_purchased", "max_per_category", "offset", "allow_promoted")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    MIN_COUNT_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    LOCALE_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    OPT_OUT_FIELD_NUMBER: _ClassVar[int]
    VISITOR_ID_FIELD_NUMBER: _ClassVar[int]
    MIN_PRICE_FIELD_NUMBER: _ClassVar[int]
    MAX_PRICE_FIELD_NUMBER: _ClassVar[int]
    BRAND_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_PURCHASED_FIELD_NUMBER: _ClassVar[int]
    MAX_PER_CATEGORY_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    ALLOW_PROMOTED_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    product_ids: _containers.RepeatedScalarFieldContainer[str]
    count: int
    min_count: int
    placement: str
    category: str
    exclude_product_ids: _containers.RepeatedScalarFieldContainer[str]
    locale: str
    store: str
    opt_out: bool
    visitor_id: str
    min_price: float
    max_price: float
    brand: str
    exclude_purchased: bool
    max_per_category: int
    offset: int
    allow_promoted: bool
    def __init__(self, user_id: _Optional[str] = ..., product_ids: _Optional[_Iterable[str]] = ..., count: _Optional[int] = ..., min_count: _Optional[int] = ..., placement: _Optional[str] = ..., category: _Optional[str] = ..., exclude_product_ids: _Optional[_Iterable[str]] = ..., locale: _Optional[str] = ..., store: _Optional[str] = ..., opt_out: bool = ..., visitor_id: _Optional[str] = ..., min_price: _Optional[float] = ..., max_price: _Optional[float] = ..., brand: _Optional[str] = ..., exclude_purchased: bool = ..., max_per_category: _Optional[int] = ..., offset: _Optional[int] = ..., allow_promoted: bool = ...) -> None: ...

class RecommendResponse(_message.Message):
    __slots__ = ("items", "title", "source", "status", "fallback_reason", "request_id", "list_as_of", "stale", "arm")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_REASON_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    LIST_AS_OF_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    ARM_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    title: str
    source: str
    status: Status
    fallback_reason: FallbackReason
    request_id: str
    list_as_of: _timestamp_pb2.Timestamp
    stale: bool
    arm: str
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., title: _Optional[str] = ..., source: _Optional[str] = ..., status: _Optional[_Union[Status, str]] = ..., fallback_reason: _Optional[_Union[FallbackReason, str]] = ..., request_id: _Optional[str] = ..., list_as_of: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., stale: bool = ..., arm: _Optional[str] = ...) -> None: ...

class Item(_message.Message):
    __slots__ = ("product_id", "score", "promoted")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    PROMOTED_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    score: float
    promoted: bool
    def __init__(self, product_id: _Optional[str] = ..., score: _Optional[float] = ..., promoted: bool = ...) -> None: ...

class BatchRecommendRequest(_message.Message):
    __slots__ = ("user_id", "widgets", "locale", "store", "opt_out", "visitor_id", "preview")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    WIDGETS_FIELD_NUMBER: _ClassVar[int]
    LOCALE_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    OPT_OUT_FIELD_NUMBER: _ClassVar[int]
    VISITOR_ID_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    widgets: _containers.RepeatedCompositeFieldContainer[Widget]
    locale: str
    store: str
    opt_out: bool
    visitor_id: str
    preview: bool
    def __init__(self, user_id: _Optional[str] = ..., widgets: _Optional[_Iterable[_Union[Widget, _Mapping]]] = ..., locale: _Optional[str] = ..., store: _Optional[str] = ..., opt_out: bool = ..., visitor_id: _Optional[str] = ..., preview: bool = ...) -> None: ...

class Widget(_message.Message):
    __slots__ = ("product_ids", "count", "min_count", "placement", "category", "exclude_product_ids", "min_price", "max_price", "brand", "exclude_purchased", "max_per_category", "offset", "allow_promoted")
    PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    MIN_COUNT_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    MIN_PRICE_FIELD_NUMBER: _ClassVar[int]
    MAX_PRICE_FIELD_NUMBER: _ClassVar[int]
    BRAND_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_PURCHASED_FIELD_NUMBER: _ClassVar[int]
    MAX_PER_CATEGORY_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    ALLOW_PROMOTED_FIELD_NUMBER: _ClassVar[int]
    product_ids: _containers.RepeatedScalarFieldContainer[str]
    count: int
    min_count: int
    placement: str
    category: str
    exclude_product_ids: _containers.RepeatedScalarFieldContainer[str]
    min_price: float
    max_price: float
    brand: str
    exclude_purchased: bool
    max_per_category: int
    offset: int
    allow_promoted: bool
    def __init__(self, product_ids: _Optional[_Iterable[str]] = ..., count: _Optional[int] = ..., min_count: _Optional[int] = ..., placement: _Optional[str] = ..., category: _Optional[str] = ..., exclude_product_ids: _Optional[_Iterable[str]] = ..., min_price: _Optional[float] = ..., max_price: _Optional[float] = ..., brand: _Optional[str] = ..., exclude_purchased: bool = ..., max_per_category: _Optional[int] = ..., offset: _Optional[int] = ..., allow_promoted: bool = ...) -> None: ...

class BatchRecommendResponse(_message.Message):
    __slots__ = ("widgets",)
    WIDGETS_FIELD_NUMBER: _ClassVar[int]
    widgets: _containers.RepeatedCompositeFieldContainer[RecommendResponse]
    def __init__(self, widgets: _Optional[_Iterable[_Union[RecommendResponse, _Mapping]]] = ...) -> None: ...

class RecordEventsRequest(_message.Message):
    __slots__ = ("user_id", "events", "store", "opt_out", "visitor_id")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    OPT_OUT_FIELD_NUMBER: _ClassVar[int]
    VISITOR_ID_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    events: _containers.RepeatedCompositeFieldContainer[Event]
    store: str
    opt_out: bool
    visitor_id: str
    def __init__(self, user_id: _Optional[str] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., store: _Optional[str] = ..., opt_out: bool = ..., visitor_id: _Optional[str] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("type", "product_id", "request_id", "event_id")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    type: EventType
    product_id: str
    request_id: str
    event_id: str
    def __init__(self, type: _Optional[_Union[EventType, str]] = ..., product_id: _Optional[str] = ..., request_id: _Optional[str] = ..., event_id: _Optional[str] = ...) -> None: ...

class RecordEventsResponse(_message.Message):
    __slots__ = ("recorded",)
    RECORDED_FIELD_NUMBER: _ClassVar[int]
    recorded: int
    def __init__(self, recorded: _Optional[int] = ...) -> None: ...

class GetShopperRequest(_message.Message):
    __slots__ = ("user_id", "store")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    store: str
    def __init__(self, user_id: _Optional[str] = ..., store: _Optional[str] = ...) -> None: ...

class GetShopperResponse(_message.Message):
    __slots__ = ("forgotten", "viewed_product_ids", "cart_product_ids", "purchased_product_ids", "model_product_ids", "model_answered", "refunded_product_ids")
    FORGOTTEN_FIELD_NUMBER: _ClassVar[int]
    VIEWED_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    CART_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    PURCHASED_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    MODEL_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    MODEL_ANSWERED_FIELD_NUMBER: _ClassVar[int]
    REFUNDED_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    forgotten: bool
    viewed_product_ids: _containers.RepeatedScalarFieldContainer[str]
    cart_product_ids: _containers.RepeatedScalarFieldContainer[str]
    purchased_product_ids: _containers.RepeatedScalarFieldContainer[str]
    model_product_ids: _containers.RepeatedScalarFieldContainer[str]
    model_answered: bool
    refunded_product_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, forgotten: bool = ..., viewed_product_ids: _Optional[_Iterable[str]] = ..., cart_product_ids: _Optional[_Iterable[str]] = ..., purchased_product_ids: _Optional[_Iterable[str]] = ..., model_product_ids: _Optional[_Iterable[str]] = ..., model_answered: bool = ..., refunded_product_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class ForgetShopperRequest(_message.Message):
    __slots__ = ("user_id", "store")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    store: str
    def __init__(self, user_id: _Optional[str] = ..., store: _Optional[str] = ...) -> None: ...

class ForgetShopperResponse(_message.Message):
    __slots__ = ("events_removed", "was_held")
    EVENTS_REMOVED_FIELD_NUMBER: _ClassVar[int]
    WAS_HELD_FIELD_NUMBER: _ClassVar[int]
    events_removed: int
    was_held: bool
    def __init__(self, events_removed: _Optional[int] = ..., was_held: bool = ...) -> None: ...

class UpdateProductsRequest(_message.Message):
    __slots__ = ("store", "products")
    STORE_FIELD_NUMBER: _ClassVar[int]
    PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    store: str
    products: _containers.RepeatedCompositeFieldContainer[ProductUpdate]
    def __init__(self, store: _Optional[str] = ..., products: _Optional[_Iterable[_Union[ProductUpdate, _Mapping]]] = ...) -> None: ...

class ProductUpdate(_message.Message):
    __slots__ = ("product_id", "parent_id", "title", "categories", "brand", "price", "stock", "published")
    PRODUCT_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    CATEGORIES_FIELD_NUMBER: _ClassVar[int]
    BRAND_FIELD_NUMBER: _ClassVar[int]
    PRICE_FIELD_NUMBER: _ClassVar[int]
    STOCK_FIELD_NUMBER: _ClassVar[int]
    PUBLISHED_FIELD_NUMBER: _ClassVar[int]
    product_id: str
    parent_id: str
    title: str
    categories: _containers.RepeatedScalarFieldContainer[str]
    brand: str
    price: float
    stock: float
    published: bool
    def __init__(self, product_id: _Optional[str] = ..., parent_id: _Optional[str] = ..., title: _Optional[str] = ..., categories: _Optional[_Iterable[str]] = ..., brand: _Optional[str] = ..., price: _Optional[float] = ..., stock: _Optional[float] = ..., published: bool = ...) -> None: ...

class UpdateProductsResponse(_message.Message):
    __slots__ = ("unknown_product_ids",)
    UNKNOWN_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    unknown_product_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, unknown_product_ids: _Optional[_Iterable[str]] = ...) -> None: ...
