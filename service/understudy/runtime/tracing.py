"""OpenTelemetry spans for a server's calls. Imported only when an endpoint is configured."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import grpc
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from understudy.runtime.event_log import EventLog

tracer = trace.get_tracer("understudy")


@contextmanager
def exporting(endpoint: str, service_name: str) -> Iterator[None]:
    provider = TracerProvider(resource=Resource.create({SERVICE_NAME: service_name}))
    url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    # Its lines quote the URL, which can hold a secret, and some are written on a request's thread.
    logging.getLogger("opentelemetry").addHandler(logging.NullHandler())
    with EventLog() as log:
        provider.add_span_processor(BatchSpanProcessor(_Exporter(url, log)))
        trace.set_tracer_provider(provider)
        try:
            yield
        finally:
            provider.shutdown()


class _Exporter(OTLPSpanExporter):
    def __init__(self, url: str, log: EventLog) -> None:
        super().__init__(url, timeout=1)
        self._log = log

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        problem = {"tracing": "--otlp-endpoint is out of reach, or refuses the spans"}
        self._log.track("tracing", {} if result is SpanExportResult.SUCCESS else problem)
        return result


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
