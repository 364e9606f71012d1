"""The gRPC transport, with health, reflection and authentication."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf
from pathlib import Path
from threading import Event
from typing import Any, NoReturn, cast

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection, reflection_pb2

from understudy.runtime.calls import CallError, Code
from understudy.runtime.health import HEALTH, Health
from understudy.runtime.methods import PROTO, Method, Tokens, parse, serialize
from understudy.runtime.slow_peers import SlowPeers
from understudy.runtime.threads import Pool

_NO_DEADLINE = 1e9  # For a call without a deadline, gRPC reports 9e18 seconds left.
_LONGEST_NAME = 200  # Limits the service name that an open health Watch keeps in memory.
_OPTIONS = {
    # A client may send this many bytes before its call is handled. Turning off `bdp_probe` stops
    # gRPC from raising that limit.
    "grpc.http2.lookahead_bytes": 64 * 2**10,
    "grpc.http2.bdp_probe": 0,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
    "grpc.enable_channelz": 0,
}


class GrpcTransport:
    """A gRPC server that runs calls in `pool`. It answers health checks from the start."""

    def __init__(
        self,
        pool: Pool,
        slow_peers: SlowPeers,
        health: Health,
        max_request_bytes: int,
        max_connection_age: float,
        tokens: Sequence[str] = (),
    ) -> None:
        self._slow_peers, self._health = slow_peers, health
        self._has_answered = False
        options = _OPTIONS | {
            "grpc.max_receive_message_length": max_request_bytes,
            # A connection stays with one worker, so closing old connections evens the load.
            "grpc.max_connection_age_ms": int(max_connection_age * 1000),
        }
        interceptors: list[Any] = [_TokenCheck(Tokens(tokens))] if tokens else []
        self._server = grpc.server(cast(Any, pool), None, interceptors, list(options.items()))
        watch = _refusing(self._watch)
        # This attribute is undocumented, but gRPC's own health service uses it, and
        # test_grpc_internals.py checks it.
        watch.experimental_non_blocking = True
        self._add_handlers(
            HEALTH.full_name,
            Check=grpc.stream_unary_rpc_method_handler(_refusing(self._check)),
            Watch=grpc.stream_stream_rpc_method_handler(
                watch, response_serializer=HealthCheckResponse.SerializeToString
            ),
        )

    def add(self, methods: Sequence[Method], traced: bool) -> None:
        service = methods[0].service
        # Unary methods are registered as client streams, so that a handler starts before the
        # request has arrived and can limit how long it waits for a slow client.
        handlers: dict[str, Any] = {
            method.name: grpc.stream_unary_rpc_method_handler(self._handler(method, traced))
            for method in methods
        }
        self._add_handlers(service, **handlers)
        names = [service, HEALTH.full_name, reflection.SERVICE_NAME]
        self._add_handlers(
            reflection.SERVICE_NAME,
            ServerReflectionInfo=grpc.stream_stream_rpc_method_handler(
                partial(self._reflect, reflection.ReflectionServicer(names)),
                reflection_pb2.ServerReflectionRequest.FromString,
                reflection_pb2.ServerReflectionResponse.SerializeToString,
            ),
        )

    def listen(self, address: str, credentials: grpc.ServerCredentials | None = None) -> None:
        if credentials:
            self._server.add_secure_port(address, credentials)
        else:
            self._server.add_insecure_port(address)

    def listen_privately(self, path: Path) -> Callable[[float], bool]:
        """Listens on a Unix socket. Returns a probe of whether this process answers in time."""
        self._server.add_insecure_port(f"unix:{path}")
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 500)]
        channel = grpc.insecure_channel(f"unix:{path}", options)

        def answers(within: float) -> bool:
            if self._has_answered:
                # A recent answer to a real caller proves liveness. Under overload a probe might be
                # lost.
                self._has_answered = False
                return True
            check: Any = channel.unary_unary(f"/{HEALTH.full_name}/Check")
            try:
                check(b"", within, wait_for_ready=True)
            except grpc.RpcError:
                return self._has_answered
            return True

        return answers

    def start(self) -> None:
        self._server.start()

    def stop(self, grace: float) -> Event:
        return self._server.stop(grace)

    def _add_handlers(self, service: str, **handlers: Any) -> None:
        generic = grpc.method_handlers_generic_handler(service, handlers)
        self._server.add_generic_rpc_handlers([generic])
        self._server.add_registered_method_handlers(service, handlers)

    def _handler(self, method: Method, traced: bool) -> Any:
        begin, end = self._slow_peers.begin, self._slow_peers.end

        def answer(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            if not context.is_active():
                # Skip calls whose client has gone, so that they add nothing to an overload.
                return b""
            size = 0
            begin(context)
            try:
                size = len(body := _only(messages))
            finally:
                end(context, size)
            request = method.read(PROTO, body)
            del body
            time_left = context.time_remaining()
            answer = method.answer(request, size, inf if time_left > _NO_DEADLINE else time_left)
            self._has_answered = True
            return serialize(answer, method.response_type)

        def answer_in_span(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            from understudy.runtime.tracing import server_span

            with server_span("grpc", method, dict(context.invocation_metadata())):
                return answer(messages, context)

        return _refusing(answer_in_span if traced else answer)

    def _check(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        return self._health.check(self._asked_about(messages, context)).SerializeToString()

    def _watch(
        self, messages: Iterator[bytes], context: grpc.ServicerContext, send: Callable[[Any], None]
    ) -> None:
        self._health.watch(self._asked_about(messages, context), context, send)

    def _asked_about(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> str:
        with self._slow_peers.expected(context):
            body = _only(messages)
        name: str = parse(body, HealthCheckRequest).service
        return name[:_LONGEST_NAME]

    def _reflect(
        self, servicer: Any, requests: Iterator[Any], context: grpc.ServicerContext
    ) -> Iterator[Any]:
        with self._slow_peers.expected(context):
            yield from servicer.ServerReflectionInfo(requests, context)


def _only(messages: Iterator[bytes]) -> bytes:
    try:
        return next(messages)
    except StopIteration:
        raise CallError(Code.UNIMPLEMENTED, "send exactly one message") from None
    except grpc.RpcError:
        raise CallError(Code.CANCELLED, "no message arrived") from None


def _refusing(handler: Callable[..., Any]) -> Any:
    def handle(messages: object, context: grpc.ServicerContext, *rest: object) -> Any:
        try:
            return handler(messages, context, *rest)
        except CallError as refusal:
            _abort(context, refusal)

    return handle


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def intercept_service(
        self, continuation: Callable[[Any], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        if not details.method.startswith(f"/{HEALTH.full_name}/"):
            try:
                self._tokens.check(str(dict(details.invocation_metadata).get("authorization", "")))
            except CallError as refusal:
                return grpc.stream_stream_rpc_method_handler(partial(_refuse, refusal))
        return continuation(details)


def _refuse(refusal: CallError, _requests: object, context: grpc.ServicerContext) -> NoReturn:
    _abort(context, refusal)


def _abort(context: grpc.ServicerContext, refusal: CallError) -> NoReturn:
    context.abort(grpc.StatusCode[refusal.code.name], str(refusal))
