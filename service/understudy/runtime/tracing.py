"""OpenTelemetry spans for a server's calls. Imported only when an endpoint is configured."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from understudy.runtime.calls import CallError, Code
from understudy.runtime.event_log import EventLog
from understudy.runtime.methods import Method

tracer = trace.get_tracer("understudy")
# The codes that OpenTelemetry counts as errors of a server.
_OUR_FAULT = {Code.DEADLINE_EXCEEDED, Code.UNIMPLEMENTED, Code.INTERNAL, Code.UNAVAILABLE}


@contextmanager
def exporting(endpoint: str, service_name: str) -> Iterator[None]:
    provider = TracerProvider(resource=Resource.create({SERVICE_NAME: service_name}))
    url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    # Silence OpenTelemetry's log. It quotes the URL, which can hold a secret, and can block a
    # request.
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


@contextmanager
def server_span(system: str, method: Method, headers: Mapping[str, Any]) -> Iterator[None]:
    """Continues the caller's trace through one call, which ends with CallError or with OK."""
    about = {"rpc.system": system, "rpc.service": method.service, "rpc.method": method.name}
    with tracer.start_as_current_span(
        f"{method.service}/{method.name}",
        propagate.extract(headers),
        trace.SpanKind.SERVER,
        about,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        code = Code.CANCELLED
        try:
            yield
            code = Code.OK
        except CallError as refusal:
            code = refusal.code
            raise
        finally:
            span.set_attribute("rpc.grpc.status_code", code.value)
            if code in _OUR_FAULT:
                span.set_status(trace.StatusCode.ERROR, code.name)
