"""Carries each caller's trace across the batcher and into the model call."""

from collections.abc import Sequence
from contextlib import ExitStack

from opentelemetry import context, propagate, trace

from understudy.model_client.predictions import (
    Headers,
    Predictor,
    Query,
    Reply,
    Transport,
)
from understudy.runtime.tracing import tracer


class TracedModel:
    def __init__(self, model: Predictor) -> None:
        self._model = model

    def ask(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        return self._model.ask(_in_this_trace(queries), budget)

    async def ask_async(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        return await self._model.ask_async(_in_this_trace(queries), budget)


def _in_this_trace(queries: Sequence[Query]) -> Sequence[Query]:
    if trace.get_current_span().get_span_context().is_valid:
        queries[0].trace = context.get_current()
    return queries


class TracedTransport:
    """Adds a span for the model call to the trace of each query in the batch.

    A call has one set of headers, so the model continues only the first trace, and the other traces
    link to that trace's span.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        carrier: dict[str, str] = dict(headers)
        links: list[trace.Link] = []
        callers = [query.trace for query in queries if query.trace]
        with ExitStack() as spans:
            # An unsampled trace is passed on too, or the model would start a trace of its own.
            for caller in list(filter(_is_sampled, callers)) or callers[:1]:
                attributes = {"understudy.batch_size": len(queries)}
                span = spans.enter_context(
                    tracer.start_as_current_span(
                        "model call", caller, trace.SpanKind.CLIENT, attributes, links
                    )
                )
                if not links:
                    links = [trace.Link(span.get_span_context())]
                    # The caller's baggage is left out, because the call serves other shoppers too.
                    propagate.inject(carrier, trace.set_span_in_context(span, context.Context()))
            return self._transport.predict(queries, timeout, tuple(carrier.items()))

    def close(self) -> None:
        self._transport.close()


def _is_sampled(caller: context.Context) -> bool:
    return trace.get_current_span(caller).get_span_context().trace_flags.sampled
