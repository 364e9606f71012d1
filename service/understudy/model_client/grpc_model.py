"""A model that speaks ModelService."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from msgspec.structs import asdict

from understudy.channels import Credentials, open_channel
from understudy.model_client.batcher import Headers
from understudy.model_client.predictions import (
    MAX_REPLY_BYTES,
    Garbled,
    ModelFailure,
    Prediction,
    Query,
    Reply,
    Throttled,
    TooSlow,
    checked,
)
from understudy.v1.model_pb2 import PredictRequest, PredictResponse

_FAILURES = {
    grpc.StatusCode.DEADLINE_EXCEEDED: TooSlow,
    grpc.StatusCode.RESOURCE_EXHAUSTED: Throttled,
}


class GrpcModel:
    def __init__(self, url: str, name: str, credentials: Credentials) -> None:
        self._name, self._metadata = name, credentials.metadata
        self._channel = open_channel(
            grpc,
            urlsplit(url).netloc,
            credentials,
            [("grpc.max_receive_message_length", MAX_REPLY_BYTES)],
        )
        self._predict = self._channel.unary_unary("/understudy.v1.ModelService/Predict")
        self._channel.subscribe(_ignore, try_to_connect=True)  # Spares the first shopper the wait.
        self._channel.unsubscribe(_ignore)

    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        request = PredictRequest()
        for query in queries:
            request.queries.add(
                user_id=query.user_id,
                product_ids=query.product_ids,
                placement=query.placement,
                store=query.store,
                **asdict(query.filters),
                count=query.count,
                exclude_product_ids=query.exclude_product_ids,
                visitor_id=query.visitor_id,
                exclude_purchased=query.exclude_purchased,
                max_per_category=query.max_per_category,
                purchases_only=query.purchases_only,
            )
        try:
            body = self._predict(request.SerializeToString(), timeout, self._metadata + headers)
            predictions = PredictResponse.FromString(body).predictions
        except grpc.RpcError as error:
            raise _failure(error.code(), (error.details() or "").lower()) from None
        except DecodeError:
            raise Garbled("not a PredictResponse") from None
        return [
            checked(
                Prediction(
                    self._name or p.source or "model",
                    p.product_ids[:],
                    p.scores[:],
                    p.from_products,
                    p.cold_start,
                )
            )
            for p in predictions
        ]


def _failure(code: grpc.StatusCode, details: str) -> ModelFailure:
    """The model's own text is left out of it: that could quote a shopper's id."""
    if code is grpc.StatusCode.RESOURCE_EXHAUSTED and "received message larger" in details:
        return Garbled("the reply is too large")
    if code is grpc.StatusCode.UNAVAILABLE and re.search("failed to connect|all backends", details):
        hint = ": its certificate is not trusted" if re.search("certif|verif", details) else ""
        return ModelFailure(f"cannot connect{hint}", retryable=True)
    if code is grpc.StatusCode.CANCELLED:  # How a replica that is stopping turns new calls away.
        return ModelFailure("gRPC CANCELLED", retryable=True)
    return _FAILURES.get(code, ModelFailure)(f"gRPC {code.name}")


def _ignore(_state: grpc.ChannelConnectivity) -> None:
    """A channel connects ahead of its first call only for a subscriber."""
