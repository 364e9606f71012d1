"""A gRPC server with health, reflection, authentication and a graceful end."""

import hmac
import time
from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from understudy.runtime.listener import Listener
from understudy.runtime.supervisor import GRACE_SECONDS
from understudy.runtime.threads import Pool

LIVENESS = "liveness"  # A health service name that is SERVING for as long as the worker lives.
_SERVING = health_pb2.HealthCheckResponse.SERVING
_NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING


class GrpcServer:
    """Add the service's implementation, then enter."""

    def __init__(
        self, listener: Listener, service: ServiceDescriptor, pool: Pool, max_request_bytes: int
    ) -> None:
        self._listener, self._service = listener, service
        interceptors: list[Any] = [_TokenCheck(listener.tokens)] if listener.tokens else []
        if listener.otlp_endpoint:
            from understudy.runtime.tracing import ServerSpans

            interceptors.append(ServerSpans(service.full_name))
        options = {
            "grpc.max_receive_message_length": max_request_bytes,
            # A connection sticks to one worker, so ending it now and then evens the load.
            "grpc.max_connection_age_ms": int(listener.max_connection_age * 1000),
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.min_ping_interval_without_data_ms": 1000,
            "grpc.enable_channelz": 0,
        }
        self._server = grpc.server(cast(Any, pool), None, interceptors, list(options.items()))
        self._servers = [self._server]
        address = listener.address(listener.port)
        if listener.tls_cert and listener.tls_key:
            identity = (listener.tls_key.read_bytes(), listener.tls_cert.read_bytes())
            client_ca = listener.tls_client_ca.read_bytes() if listener.tls_client_ca else None
            tls = grpc.ssl_server_credentials([identity], client_ca, bool(client_ca))
            self._server.add_secure_port(address, tls)
        else:
            self._server.add_insecure_port(address)
        if listener.health_port:
            self._servers.append(grpc.server(cast(Any, Pool(4))))
            self._servers[-1].add_insecure_port(listener.address(listener.health_port))
        self._health = health.HealthServicer()
        self._health.set(LIVENESS, _SERVING)
        self.set_ready(False)
        for server in self._servers:
            health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        names = [service.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)

    def add(self, implementation: object) -> None:
        handlers = {
            method.name: grpc.unary_unary_rpc_method_handler(
                getattr(implementation, method.name),
                GetMessageClass(method.input_type).FromString,
                GetMessageClass(method.output_type).SerializeToString,
            )
            for method in self._service.methods
        }
        service = grpc.method_handlers_generic_handler(self._service.full_name, handlers)
        self._server.add_generic_rpc_handlers([service])

    def set_ready(self, ready: bool) -> None:
        for name in (health.OVERALL_HEALTH, self._service.full_name):
            self._health.set(name, _SERVING if ready else _NOT_SERVING)

    def __enter__(self) -> Self:
        for server in self._servers:
            server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._health.enter_graceful_shutdown()
        time.sleep(self._listener.drain_seconds)
        for stopped in [server.stop(GRACE_SECONDS) for server in self._servers]:
            stopped.wait()


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = [token.encode() for token in tokens]

    def intercept_service(
        self, continuation: Callable[[Any], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        header = str(dict(details.invocation_metadata).get("authorization", ""))
        scheme, _, offered = header.encode(errors="replace").partition(b" ")
        known = any(hmac.compare_digest(offered, token) for token in self._tokens)
        if (known and scheme.lower() == b"bearer") or details.method.startswith(
            f"/{health.SERVICE_NAME}/"
        ):
            return continuation(details)
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _refuse(_requests: object, context: grpc.ServicerContext) -> Any:
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "send `authorization: Bearer TOKEN`")
