"""The storefront's Python client. In an outage it returns empty widgets instead of raising."""

import json
import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Self, Unpack, cast

import grpc
from google.protobuf.message import Message

from understudy.channels import Credentials, open_channel
from understudy.client_messages import (
    UNREACHABLE,
    Answer,
    Event,
    PageOptions,
    ProductUpdate,
    Request,
    Shopper,
    Visit,
    Widget,
    build,
    events_request,
    page_request,
    products_request,
)
from understudy.core.defaults import GATEWAY_PORT, LOOPBACK
from understudy.v1 import recommendation_pb2 as pb

__all__ = [
    "UNREACHABLE",
    "Answer",
    "AsyncClient",
    "Client",
    "Event",
    "ProductUpdate",
    "Refused",
    "Request",
    "Shopper",
    "Visit",
    "Widget",
]

_log = logging.getLogger(__name__)
_SERVICE = "understudy.v1.RecommendationService"
_ERASURE_SECONDS = 10.0
_UPDATE_SECONDS = 5.0
# A server that is stopping cancels the calls that it has not yet begun.
_WORTH_RETRYING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_HEALTHY_ONLY = json.dumps({"healthCheckConfig": {"serviceName": _SERVICE}})
# Retries ignore health checks, since a gateway that is shutting down reports unhealthy but still
# answers. That gateway may be the only one known so far, or a proxy may have reported its health as
# that of all gateways.
_ANY_GATEWAY = json.dumps(
    {
        # gRPC can crash when two round_robin channels start to watch a connection that they share.
        "loadBalancingConfig": [{"pick_first": {"shuffleAddressList": True}}],
        "methodConfig": [
            {
                "name": [{"service": _SERVICE}],
                "retryPolicy": {
                    "retryableStatusCodes": [code.name for code in _WORTH_RETRYING],
                    "maxAttempts": 4,
                    "initialBackoff": "0.004s",
                    "maxBackoff": "0.02s",
                    "backoffMultiplier": 3,
                },
            }
        ],
    }
)
_MISTAKES = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNIMPLEMENTED,
}
# TLS misconfiguration and oversized messages have the same status codes as an outage, and differ
# only in gRPC's error text. That text is not a public interface, so test_client.py provokes each of
# these errors against real gRPC.
_MISTAKE_WORDS = re.compile(
    "CERTIFICATE|UNKNOWN_CA|WRONG_VERSION_NUMBER|verification check failed"
    "|create security handshaker|message larger than max"
)
# Under TLS 1.3, a server refuses a client certificate by closing the connection after the
# handshake.
_HUNG_UP = re.compile(r"last error: UNAVAILABLE: \S+ (Socket closed|recvmsg|sendmsg)")


class Refused(Exception):
    """The request, token or certificate is wrong, so that calling again would not help."""

    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        super().__init__(code, details)
        self.code, self.details = code, details

    def __str__(self) -> str:
        return f"{self.code.name}: {self.details}"


def _stored(response: pb.UpdateProductsResponse) -> bool:
    if unknown := response.unknown_product_ids:
        _log.warning("%d updated products are not in the catalogue: %r", len(unknown), unknown[:10])
    return True


class _Connection:
    _api: ModuleType

    def __init__(
        self,
        target: str = f"{LOOPBACK}:{GATEWAY_PORT}",
        *,
        timeout: float = 0.15,
        token: str = "",
        tls: bool = False,
        ca: Path | str | None = None,
        cert: Path | str | None = None,
        key: Path | str | None = None,
    ) -> None:
        """Calls are spread over all addresses that `target` resolves to. `timeout` is the total
        seconds for a call, including retries.
        """
        if target.startswith(("http://", "https://", "grpc://", "grpcs://")):
            raise ValueError("the target is not a URL, but the gateway's gRPC address: host:port")
        if not re.fullmatch("[!-~]*", token):
            raise ValueError("the token must be printable ASCII, with no spaces or line ends")
        self._target, self._timeout = target, timeout
        self._credentials = Credentials(token, tls, ca, cert, key)
        self._channels: dict[str, Any] = {}  # Open channels, by gRPC service config.
        self._failing: set[str] = set()
        self._unproven_cert = bool(cert)

    def _send(self, service_config: str, method: str, request: Message, deadline: float) -> Any:
        # The channel is opened on first use, so that it belongs to the process and event loop that
        # use it.
        if not (channel := self._channels.get(service_config)):
            # A unique option stops gRPC from sharing this client's connections with other clients.
            options = [("grpc.service_config", service_config), ("understudy.id", f"{id(self)}")]
            channel = open_channel(self._api, self._target, self._credentials, options)
            channel = self._channels.setdefault(service_config, channel)
        response = getattr(pb, f"{method}Response")
        call = channel.unary_unary(f"/{_SERVICE}/{method}", None, response.FromString)
        seconds = deadline - time.monotonic()
        return call(
            request.SerializeToString(), timeout=seconds, metadata=self._credentials.metadata
        )

    def _deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else timeout)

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
            # Log once for each outage, not once for each failed call.
            if what not in self._failing:
                self._failing.add(what)
                _log.warning("%s at %s are failing: %s: %s", what, self._target, code.name, details)
        else:
            self._failing.discard(what)
            self._unproven_cert = False

    def _take_channels(self) -> Iterable[Any]:
        opened, self._channels = self._channels, {}
        return opened.values()


class Client(_Connection):
    """The blocking client. Make one for each process, and share it between threads."""

    _api = grpc

    def recommend(self, *, timeout: float | None = None, **request: Unpack[Request]) -> Answer:
        with self._surviving_outages("recommendations"):
            return Answer.of(self._call("Recommend", build(pb.RecommendRequest, request), timeout))
        return UNREACHABLE

    def page(
        self,
        widgets: Sequence[Widget],
        *,
        timeout: float | None = None,
        **visit: Unpack[PageOptions],
    ) -> list[Answer]:
        """Returns an answer for each widget, under one deadline, with no product shown twice."""
        with self._surviving_outages("recommendations"):
            response = self._call("BatchRecommend", page_request(widgets, visit), timeout)
            return [Answer.of(widget) for widget in response.widgets]
        return [UNREACHABLE] * len(widgets)

    def record_events(
        self, events: Sequence[Event], *, timeout: float | None = None, **shopper: Unpack[Shopper]
    ) -> bool:
        """Returns True if the events were stored. After False, sending them again is safe."""
        with self._surviving_outages("events"):
            self._call("RecordEvents", events_request(events, shopper), timeout)
            return True
        return False

    def update_products(
        self,
        products: Sequence[ProductUpdate],
        *,
        store: str = "",
        timeout: float = _UPDATE_SECONDS,
    ) -> bool:
        """Returns True if the changes were stored. After False, sending them again is safe."""
        with self._surviving_outages("product updates"):
            return _stored(self._call("UpdateProducts", products_request(products, store), timeout))
        return False

    def get_shopper(
        self, user_id: str, *, store: str = "", timeout: float = _ERASURE_SECONDS
    ) -> pb.GetShopperResponse:
        """Returns the shopper's stored data. An outage raises grpc.RpcError, never "no data"."""
        request = build(pb.GetShopperRequest, {"user_id": user_id, "store": store})
        return cast(pb.GetShopperResponse, self._call("GetShopper", request, timeout))

    def forget_shopper(
        self, user_id: str, *, store: str = "", timeout: float = _ERASURE_SECONDS
    ) -> pb.ForgetShopperResponse:
        """Erases the shopper permanently. After grpc.RpcError, calling again is safe."""
        request = build(pb.ForgetShopperRequest, {"user_id": user_id, "store": store})
        return cast(pb.ForgetShopperResponse, self._call("ForgetShopper", request, timeout))

    def _call(self, method: str, request: Message, timeout: float | None) -> Any:
        deadline = self._deadline(timeout)
        try:
            return self._send(_HEALTHY_ONLY, method, request, deadline)
        except grpc.RpcError as error:
            if error.code() not in _WORTH_RETRYING:
                raise
        return self._send(_ANY_GATEWAY, method, request, deadline)

    def close(self) -> None:
        for channel in self._take_channels():
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection):
    """The asyncio version of `Client`. Make one instance for each event loop."""

    _api = grpc.aio

    async def recommend(
        self, *, timeout: float | None = None, **request: Unpack[Request]
    ) -> Answer:
        with self._surviving_outages("recommendations"):
            return Answer.of(
                await self._call("Recommend", build(pb.RecommendRequest, request), timeout)
            )
        return UNREACHABLE

    async def page(
        self,
        widgets: Sequence[Widget],
        *,
        timeout: float | None = None,
        **visit: Unpack[PageOptions],
    ) -> list[Answer]:
        with self._surviving_outages("recommendations"):
            response = await self._call("BatchRecommend", page_request(widgets, visit), timeout)
            return [Answer.of(widget) for widget in response.widgets]
        return [UNREACHABLE] * len(widgets)

    async def record_events(
        self, events: Sequence[Event], *, timeout: float | None = None, **shopper: Unpack[Shopper]
    ) -> bool:
        with self._surviving_outages("events"):
            await self._call("RecordEvents", events_request(events, shopper), timeout)
            return True
        return False

    async def update_products(
        self,
        products: Sequence[ProductUpdate],
        *,
        store: str = "",
        timeout: float = _UPDATE_SECONDS,
    ) -> bool:
        with self._surviving_outages("product updates"):
            request = products_request(products, store)
            return _stored(await self._call("UpdateProducts", request, timeout))
        return False

    async def get_shopper(
        self, user_id: str, *, store: str = "", timeout: float = _ERASURE_SECONDS
    ) -> pb.GetShopperResponse:
        request = build(pb.GetShopperRequest, {"user_id": user_id, "store": store})
        return cast(pb.GetShopperResponse, await self._call("GetShopper", request, timeout))

    async def forget_shopper(
        self, user_id: str, *, store: str = "", timeout: float = _ERASURE_SECONDS
    ) -> pb.ForgetShopperResponse:
        request = build(pb.ForgetShopperRequest, {"user_id": user_id, "store": store})
        return cast(pb.ForgetShopperResponse, await self._call("ForgetShopper", request, timeout))

    async def _call(self, method: str, request: Message, timeout: float | None) -> Any:
        deadline = self._deadline(timeout)
        try:
            return await self._send(_HEALTHY_ONLY, method, request, deadline)
        except grpc.RpcError as error:
            if error.code() not in _WORTH_RETRYING:
                raise
        return await self._send(_ANY_GATEWAY, method, request, deadline)

    async def close(self) -> None:
        for channel in self._take_channels():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
