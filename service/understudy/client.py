"""The storefront's client. A service that is out of reach hides widgets; it never breaks a page."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NotRequired, Self, TypedDict, Unpack

import grpc

from understudy.channels import Credentials, open_channel
from understudy.v1 import recommendation_pb2 as pb
from understudy.v1.recommendation_pb2_grpc import RecommendationServiceStub

_log = logging.getLogger(__name__)
_SERVICE = "understudy.v1.RecommendationService"
_SERVICE_CONFIG = {
    "healthCheckConfig": {"serviceName": _SERVICE},
    "methodConfig": [
        {
            "name": [{"service": _SERVICE}],
            "retryPolicy": {
                # A server that is stopping cancels the calls that it has not yet begun.
                "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
                "maxAttempts": 4,
                "initialBackoff": "0.004s",
                "maxBackoff": "0.02s",
                "backoffMultiplier": 2,
            },
        }
    ],
}
_MISTAKES = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNIMPLEMENTED,
}
# These mistakes share their code with an outage, and differ only in gRPC's words.
_MISTAKE_WORDS = re.compile(
    "CERTIFICATE|UNKNOWN_CA|WRONG_VERSION_NUMBER|verification check failed"
    "|create security handshaker|message larger than max"
)
# Under TLS 1.3, a server refuses our certificate only by hanging up after the handshake.
_HUNG_UP = re.compile(r"last error: UNAVAILABLE: \S+ (Socket closed|recvmsg|sendmsg)")


class Widget(TypedDict, total=False):
    placement: Literal["for_you", "buy_again", "related"]
    product_ids: Sequence[str]
    count: int
    min_count: int
    category: str
    exclude_product_ids: Sequence[str]


class Shopper(TypedDict, total=False):
    user_id: str
    store: str
    opt_out: bool


class Visit(Shopper, total=False):
    locale: str


class Request(Visit, Widget, total=False):
    pass


class Event(TypedDict):
    type: Literal["view", "cart_add", "purchase", "click"]
    product_id: str
    request_id: NotRequired[str]
    event_id: NotRequired[str]


@dataclass(frozen=True)
class Answer:
    """One widget. With no `product_ids`, hide it."""

    source: str
    title: str = ""
    product_ids: tuple[str, ...] = ()
    scores: tuple[float, ...] = ()  # One for each product, if the model gave them.
    fallback_reason: str | None = None  # Such as "timeout"; None if the products are the model's.
    request_id: str = ""
    list_as_of: datetime | None = None
    stale: bool = False

    @classmethod
    def of(cls, response: pb.RecommendResponse) -> Self:
        reason, items = response.fallback_reason, response.items
        return cls(
            response.source,
            response.title,
            tuple(item.product_id for item in items),
            tuple(item.score for item in items if item.HasField("score")),
            _REASONS.get(reason, "unknown") if reason else None,
            response.request_id,
            response.list_as_of.ToDatetime(UTC) if response.HasField("list_as_of") else None,
            response.stale,
        )


_REASONS = {
    n: name.removeprefix("FALLBACK_REASON_").lower() for name, n in pb.FallbackReason.items()
}
UNREACHABLE = Answer("presentation_fallback", fallback_reason="unreachable")


class Refused(Exception):
    """The request, token or certificate is wrong, so that calling again would not help."""

    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        super().__init__(code, details)
        self.code, self.details = code, details

    def __str__(self) -> str:
        return f"{self.code.name}: {self.details}"


class _Connection:
    _api: ModuleType

    def __init__(
        self,
        target: str = "127.0.0.1:50051",
        *,
        timeout: float = 0.15,
        token: str = "",
        tls: bool = False,
        ca: Path | str | None = None,
        cert: Path | str | None = None,
        key: Path | str | None = None,
    ) -> None:
        """Calls spread over all addresses of `target`. `timeout` is seconds, retries included."""
        if not re.fullmatch("[!-~]*", token):
            raise ValueError("the token must be printable ASCII, with no spaces or line ends")
        self._target, self._timeout = target, timeout
        self._credentials = Credentials(token, tls, ca, cert, key)
        self._opened: tuple[Any, Any] | None = None
        self._failing: set[str] = set()
        self._unproven_cert = bool(cert)

    def _call(self, method: str, request: object, timeout: float | None) -> Any:
        # Opened on first use, and so in the process and the event loop that will use it.
        if not (opened := self._opened):
            options = [("grpc.service_config", json.dumps(_SERVICE_CONFIG))]
            channel = open_channel(self._api, self._target, self._credentials, options)
            opened = self._opened = channel, RecommendationServiceStub(channel)  # type: ignore[no-untyped-call]
        seconds = self._timeout if timeout is None else timeout
        return getattr(opened[1], method)(
            request, timeout=seconds, metadata=self._credentials.metadata
        )

    @contextmanager
    def _surviving_outages(self, what: str) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            if code in _MISTAKES or _MISTAKE_WORDS.search(details):
                raise Refused(code, details) from None
            if self._unproven_cert and _HUNG_UP.search(details):
                raise Refused(code, f"the client certificate was refused: {details}") from None
            if what not in self._failing:  # One line for an outage, not one for each page.
                self._failing.add(what)
                _log.warning("%s at %s are failing: %s: %s", what, self._target, code.name, details)
        else:
            self._failing.discard(what)
            self._unproven_cert = False

    def _take_channel(self) -> Any:
        opened, self._opened = self._opened, None
        return opened and opened[0]


class Client(_Connection):
    """Make one for each process, and share it between threads."""

    _api = grpc

    def recommend(self, *, timeout: float | None = None, **request: Unpack[Request]) -> Answer:
        with self._surviving_outages("recommendations"):
            return Answer.of(self._call("Recommend", _one(request), timeout))
        return UNREACHABLE

    def page(
        self, widgets: Sequence[Widget], *, timeout: float | None = None, **visit: Unpack[Visit]
    ) -> list[Answer]:
        """An answer for each widget, under one deadline, with no product twice."""
        with self._surviving_outages("recommendations"):
            response = self._call("BatchRecommend", _page(widgets, visit), timeout)
            return [Answer.of(widget) for widget in response.widgets]
        return [UNREACHABLE] * len(widgets)

    def record_events(
        self, events: Sequence[Event], *, timeout: float | None = None, **shopper: Unpack[Shopper]
    ) -> bool:
        """Whether they are known to be stored. After False, sending them again is safe."""
        with self._surviving_outages("events"):
            self._call("RecordEvents", _events(events, shopper), timeout)
            return True
        return False

    def close(self) -> None:
        if channel := self._take_channel():
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection):
    """`Client` for asyncio. Make one for each event loop."""

    _api = grpc.aio

    async def recommend(
        self, *, timeout: float | None = None, **request: Unpack[Request]
    ) -> Answer:
        with self._surviving_outages("recommendations"):
            return Answer.of(await self._call("Recommend", _one(request), timeout))
        return UNREACHABLE

    async def page(
        self, widgets: Sequence[Widget], *, timeout: float | None = None, **visit: Unpack[Visit]
    ) -> list[Answer]:
        with self._surviving_outages("recommendations"):
            response = await self._call("BatchRecommend", _page(widgets, visit), timeout)
            return [Answer.of(widget) for widget in response.widgets]
        return [UNREACHABLE] * len(widgets)

    async def record_events(
        self, events: Sequence[Event], *, timeout: float | None = None, **shopper: Unpack[Shopper]
    ) -> bool:
        with self._surviving_outages("events"):
            await self._call("RecordEvents", _events(events, shopper), timeout)
            return True
        return False

    async def close(self) -> None:
        if channel := self._take_channel():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _one(request: Request) -> pb.RecommendRequest:
    return pb.RecommendRequest(**_with_lists(request))


def _page(widgets: Sequence[Widget], visit: Visit) -> pb.BatchRecommendRequest:
    return pb.BatchRecommendRequest(widgets=[_with_lists(widget) for widget in widgets], **visit)


def _events(events: Sequence[Event], shopper: Shopper) -> pb.RecordEventsRequest:
    named = [{**event, "type": f"EVENT_TYPE_{event['type'].upper()}"} for event in events]
    return pb.RecordEventsRequest(events=named, **shopper)


def _with_lists(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in ("product_ids", "exclude_product_ids"):
        if isinstance(fields.get(name), str):  # Protobuf would take each letter for an id.
            raise TypeError(f"{name} must be a list of ids, not one string")
    return fields
