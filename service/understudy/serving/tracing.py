"""OpenTelemetry spans for a server's calls. Imported only when an endpoint is configured."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

tracer = trace.get_tracer("understudy")


@contextmanager
def exporting(endpoint: str, service_name: str) -> Iterator[None]:
    provider = TracerProvider(resource=Resource.create({SERVICE_NAME: service_name}))
    url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=1)))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()


class ServerSpans(grpc.ServerInterceptor):
    """Continues the caller's trace through each unary method of one service."""

    def __init__(self, service: str) -> None:
        self._service = service

    def intercept_service(
        self, continuation: Callable[[Any], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        handler = continuation(details)
        if handler is None or not details.method.startswith(f"/{self._service}/"):
            return handler

        def traced(request: object, context: grpc.ServicerContext) -> Any:
            caller = propagate.extract(dict(details.invocation_metadata))
            name = details.method.lstrip("/")
            with tracer.start_as_current_span(
                name, caller, trace.SpanKind.SERVER, {"rpc.system": "grpc"}, record_exception=False
            ):
                return handler.unary_unary(request, context)

        return grpc.unary_unary_rpc_method_handler(
            traced, handler.request_deserializer, handler.response_serializer
        )
