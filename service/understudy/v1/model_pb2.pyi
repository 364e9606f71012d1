from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PredictRequest(_message.Message):
    __slots__ = ("queries",)
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    queries: _containers.RepeatedCompositeFieldContainer[Query]
    def __init__(self, queries: _Optional[_Iterable[_Union[Query, _Mapping]]] = ...) -> None: ...

class Query(_message.Message):
    __slots__ = ("user_id", "product_ids", "placement", "store", "category", "count", "exclude_product_ids", "min_price", "max_price", "brand", "exclude_purchased", "max_per_category", "visitor_id", "purchases_only", "viewed_product_ids", "cart_product_ids", "purchased_product_ids")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    MIN_PRICE_FIELD_NUMBER: _ClassVar[int]
    MAX_PRICE_FIELD_NUMBER: _ClassVar[int]
    BRAND_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_PURCHASED_FIELD_NUMBER: _ClassVar[int]
    MAX_PER_CATEGORY_FIELD_NUMBER: _ClassVar[int]
    VISITOR_ID_FIELD_NUMBER: _ClassVar[int]
    PURCHASES_ONLY_FIELD_NUMBER: _ClassVar[int]
    VIEWED_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    CART_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    PURCHASED_PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    product_ids: _containers.RepeatedScalarFieldContainer[str]
    placement: str
    store: str
    category: str
    count: int
    exclude_product_ids: _containers.RepeatedScalarFieldContainer[str]
    min_price: float
    max_price: float
    brand: str
    exclude_purchased: bool
    max_per_category: int
    visitor_id: str
    purchases_only: bool
    viewed_product_ids: _containers.RepeatedScalarFieldContainer[str]
    cart_product_ids: _containers.RepeatedScalarFieldContainer[str]
    purchased_product_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, user_id: _Optional[str] = ..., product_ids: _Optional[_Iterable[str]] = ..., placement: _Optional[str] = ..., store: _Optional[str] = ..., category: _Optional[str] = ..., count: _Optional[int] = ..., exclude_product_ids: _Optional[_Iterable[str]] = ..., min_price: _Optional[float] = ..., max_price: _Optional[float] = ..., brand: _Optional[str] = ..., exclude_purchased: bool = ..., max_per_category: _Optional[int] = ..., visitor_id: _Optional[str] = ..., purchases_only: bool = ..., viewed_product_ids: _Optional[_Iterable[str]] = ..., cart_product_ids: _Optional[_Iterable[str]] = ..., purchased_product_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class PredictResponse(_message.Message):
    __slots__ = ("predictions", "wants_session")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    WANTS_SESSION_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    wants_session: bool
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., wants_session: bool = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("product_ids", "scores", "cold_start", "source", "from_products", "purchases_only")
    PRODUCT_IDS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    COLD_START_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    FROM_PRODUCTS_FIELD_NUMBER: _ClassVar[int]
    PURCHASES_ONLY_FIELD_NUMBER: _ClassVar[int]
    product_ids: _containers.RepeatedScalarFieldContainer[str]
    scores: _containers.RepeatedScalarFieldContainer[float]
    cold_start: bool
    source: str
    from_products: bool
    purchases_only: bool
    def __init__(self, product_ids: _Optional[_Iterable[str]] = ..., scores: _Optional[_Iterable[float]] = ..., cold_start: bool = ..., source: _Optional[str] = ..., from_products: bool = ..., purchases_only: bool = ...) -> None: ...
