"""Marks each answer on the caller's span. Imported only when an endpoint is configured."""

from opentelemetry import trace

from understudy.gateway.pages import Served


def annotate_span(served: Served) -> None:
    span = trace.get_current_span()
    for shelf in served.shelves:
        about = {"request_id": shelf.request_id, "source": shelf.source}
        if shelf.reason:
            span.add_event("fallback_started", about | {"reason": shelf.reason.value})
        span.add_event("run_completed", about)
