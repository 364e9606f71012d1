"""Understudy, over gRPC and over HTTP, beside the textbook stack."""

from contextlib import contextmanager
from functools import partial

from benchmarks.speed.bench import FALLBACK, Stack, show


def headline(bench):
    """CPU per answer."""
    with _side_by_side(bench) as (textbook, ours):
        compare = partial(_compare, bench, textbook, ours, "cpu_us")
        ours.record(bench.guest_visits())
        compare("a guest with five views", bench.guest_requests())
        compare("a shopper with no events")
        ours.record(bench.visits())
        compare("a shopper with five views and a purchase")
        with textbook.frozen(), ours.frozen():
            nothing_recorded = bench.requests()
            for request in nothing_recorded:
                request.user_id += "-without-events"
            compare("model frozen", nothing_recorded, source=FALLBACK)


def latency(bench):
    empty = Stack(bench.script("textbook", "empty", "{}"), None, bench.redis, "empty")
    show("empty grpcio handler", empty.measure(bench.requests()))
    empty.gateway.kill()
    with _side_by_side(bench) as (textbook, ours):
        compare = partial(_compare, bench, textbook, ours)
        compare("p50_ms", "a lone request", in_flight=1)
        with textbook.frozen(), ours.frozen():
            compare("per_second", "model frozen", source=FALLBACK)
            compare("p99_ms", "model frozen, 400/s", source=FALLBACK, rate=lambda _: 400)


@contextmanager
def _side_by_side(bench):
    textbook = bench.textbook()
    with bench.ours() as ours:
        yield textbook, ours
    textbook.gateway.kill()
    textbook.model.kill()


def _compare(bench, textbook, ours, figure, title, requests=None, **load):
    """The textbook stack knows neither guests nor events, so it always gets plain requests."""
    plain, transports = bench.requests(), ours.transports()
    theirs, *mine = bench.in_turns(
        partial(textbook.measure, plain, **load),
        *(partial(stack.measure, requests or plain, **load) for stack in transports.values()),
    )
    print(f"{title}, by {figure}")
    show("  textbook", theirs)
    for name, figures in zip(transports, mine, strict=True):
        ratio = getattr(theirs, figure) / getattr(figures, figure)
        show(f"  {name}: {1 / ratio if figure == 'per_second' else ratio:.1f}x", figures)
