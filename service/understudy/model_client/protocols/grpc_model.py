"""Calls one replica of a model over gRPC (ModelService)."""

import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from msgspec.structs import asdict

from understudy.channels import Credentials, open_channel
from understudy.core.filters import NO_FILTERS
from understudy.core.session import NO_SESSION
from understudy.model_client.predictions import (
    MAX_REPLY_BYTES,
    Blame,
    Garbled,
    Headers,
    ModelFailure,
    Prediction,
    Query,
    Reply,
    Throttled,
    TooSlow,
    checked,
)
from understudy.model_client.protocols.discovery import ReplicaAddress
from understudy.v1.model_pb2 import PredictRequest, PredictResponse

_Code = grpc.StatusCode
_FAILURES = {_Code.DEADLINE_EXCEEDED: TooSlow, _Code.RESOURCE_EXHAUSTED: Throttled}
_BLAME = {
    _Code.CANCELLED: Blame.CONNECTION,  # A replica that is stopping cancels new calls unread.
    _Code.INVALID_ARGUMENT: Blame.QUERIES,
    _Code.OUT_OF_RANGE: Blame.QUERIES,
    _Code.NOT_FOUND: Blame.QUERIES,
    _Code.FAILED_PRECONDITION: Blame.UNCLEAR,
    _Code.PERMISSION_DENIED: Blame.UNCLEAR,
    _Code.UNIMPLEMENTED: Blame.UNCLEAR,
    _Code.INTERNAL: Blame.UNCLEAR,
    _Code.UNKNOWN: Blame.UNCLEAR,
}
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_REPLY_BYTES,
    # A default gRPC server hangs up on keepalive pings that come while idle, or less than five
    # minutes apart. Rare pings are enough, because the circuit breaker detects a frozen replica.
    "grpc.keepalive_time_ms": 360_000,
    "grpc.keepalive_permit_without_calls": 0,
    "grpc.http2.ping_timeout_ms": 60_000,
}


class GrpcModel:
    def __init__(
        self, address: ReplicaAddress, name: str, tls: Credentials, send_session: bool = False
    ) -> None:
        self._name, self._send_session, self._is_resolved = name, send_session, address.is_resolved
        # Whether the model's latest response asked for shoppers' recent activity.
        self._wants_session = False
        # The channel connects to one replica's address, while TLS checks the URL's host name.
        options = _OPTIONS | {"grpc.default_authority": urlsplit(address.url).netloc}
        self._channel = open_channel(grpc, str(address), tls, list(options.items()))
        self._predict = self._channel.unary_unary("/understudy.v1.ModelService/Predict")
        with suppress(grpc.RpcError):
            # Make a throwaway call to open the connection, so that the first shopper need not wait.
            self._channel.unary_unary("/grpc.health.v1.Health/Check")(b"", 0.02)

    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        started, with_session = time.monotonic(), self._send_session or self._wants_session
        response = self._call(to_request(queries, with_session), timeout, headers)
        self._wants_session = response.wants_session
        withheld = not with_session and any(query.session != NO_SESSION for query in queries)
        if withheld and response.wants_session:
            time_left = timeout - (time.monotonic() - started)
            response = self._call(to_request(queries, with_session=True), time_left, headers)
        return to_replies(response, self._name)

    def _call(self, request: PredictRequest, timeout: float, headers: Headers) -> PredictResponse:
        try:
            body = self._predict(request.SerializeToString(), timeout, headers)
            return PredictResponse.FromString(body)
        except grpc.RpcError as error:
            raise _failure(error.code(), error.details() or "", self._is_resolved) from None
        except DecodeError:
            raise Garbled("not a PredictResponse") from None

    def close(self) -> None:
        self._channel.close()


def to_request(queries: Sequence[Query], with_session: bool) -> PredictRequest:
    """Builds the request. Fields at their defaults are skipped, since setting each costs CPU."""
    request = PredictRequest()
    for query in queries:
        sent = request.queries.add()
        sent.user_id, sent.store = query.user_id, query.store
        sent.placement, sent.count = query.placement, query.count
        if query.product_ids:
            sent.product_ids.extend(query.product_ids)
        if query.exclude_product_ids:
            sent.exclude_product_ids.extend(query.exclude_product_ids)
        if query.visitor_id:
            sent.visitor_id = query.visitor_id
        if with_session and (session := query.session) is not NO_SESSION:
            sent.viewed_product_ids.extend(session.viewed)
            if session.cart:
                sent.cart_product_ids.extend(session.cart)
            if session.bought:
                sent.purchased_product_ids.extend(session.bought)
        if query.exclude_purchased or query.max_per_category or query.purchases_only:
            sent.exclude_purchased = query.exclude_purchased
            sent.max_per_category = query.max_per_category
            sent.purchases_only = query.purchases_only
        if query.filters != NO_FILTERS:
            for name, wanted in asdict(query.filters).items():
                if wanted is not None:
                    setattr(sent, name, wanted)
    return request


def to_replies(response: PredictResponse, name: str = "") -> list[Reply]:
    return [
        checked(
            Prediction(
                name or p.source or "model",
                p.product_ids[:],
                p.scores[:],
                p.from_products,
                p.cold_start,
                p.purchases_only,
            )
        )
        for p in response.predictions
    ]


def _failure(code: grpc.StatusCode, said: str, is_resolved: bool) -> ModelFailure:
    """Classifies a gRPC error. Only its text shows whether gRPC or the model raised the error.

    That text is not part of gRPC's API: test_transports.py checks each phrase against the library.
    """
    details = said.lower()
    if code is _Code.RESOURCE_EXHAUSTED and "received message larger" in details:
        if f"vs. {MAX_REPLY_BYTES}" in details:
            return Garbled("the reply is too large", Blame.UNCLEAR)
        return ModelFailure("the request is too large", Blame.QUERIES)
    if code is _Code.UNAVAILABLE and not is_resolved:
        return ModelFailure("cannot connect: its name does not resolve", Blame.CONNECTION)
    if code is _Code.UNAVAILABLE and ("failed to connect" in details or "all backends" in details):
        hint = ": its certificate is not trusted" if "verif" in details else ""
        return ModelFailure(f"cannot connect{hint}", Blame.CONNECTION)
    kind = _FAILURES.get(code, ModelFailure)
    return kind(f"gRPC {code.name}", _BLAME.get(code, Blame.REPLICA), said)
