"""Understudy, over gRPC and over HTTP, beside the textbook stack."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.speed.bench import FALLBACK, Stack, in_turns, show
from understudy.v1 import recommendation_pb2 as pb


def headline(bench, rounds):
    requests, textbook = bench.requests(), bench.textbook()
    empty = Stack(bench.script("textbook", "empty", "{}"), None, bench.redis, "empty")
    show("empty grpcio handler", empty.measure(requests))
    with bench.ours() as ours:
        stacks = {"textbook": textbook, "gRPC": ours, "HTTP": ours.over_http()}

        def compare(title, figure, rounds=rounds, **load):
            measurements = [partial(stack.measure, requests, **load) for stack in stacks.values()]
            theirs, *mine = in_turns(rounds, *measurements)
            print(f"{title}, by {figure}")
            show("  textbook", theirs)
            for name, figures in zip(["gRPC", "HTTP"], mine, strict=True):
                ratio = getattr(theirs, figure) / getattr(figures, figure)
                show(f"  {name}: {1 / ratio if figure == 'per_second' else ratio:.1f}x", figures)

        compare("healthy", "cpu_us")
        compare("healthy, a lone request", "p50_ms", rounds=1, in_flight=1)
        with textbook.frozen(), ours.frozen():
            compare("model frozen", "per_second", source=FALLBACK)
            compare("model frozen, 400/s", "p99_ms", rounds=1, source=FALLBACK, rate=lambda _: 400)
        time.sleep(4)  # The textbook's model works off what was sent to it while frozen.
        _page(bench, ours, rounds)
        with bench.with_visits(ours):
            compare("healthy, every shopper with 5 views and a purchase", "cpu_us", rounds=1)
    for server in (textbook.gateway, textbook.model, empty.gateway):
        server.kill()
    _record_events(bench)


def _page(bench, ours, rounds):
    def widgets(n):
        viewed = [bench.products[n % 1000]]
        return [{}, {"placement": "buy_again"}, {"placement": "related", "product_ids": viewed}]

    # The keenest shoppers, who have enough to buy again that every widget is personal.
    shoppers = list(enumerate(bench.shoppers[:2000]))
    pages = [pb.BatchRecommendRequest(user_id=user, widgets=widgets(n)) for n, user in shoppers]
    calls = [pb.RecommendRequest(user_id=user, **w) for n, user in shoppers for w in widgets(n)]
    for name, stack in {"gRPC": ours, "HTTP": ours.over_http()}.items():
        measurements = [partial(stack.measure, requests, 1) for requests in (calls, pages)]
        call, page = in_turns(rounds, *measurements)
        print(f"three widgets in one call, {name}: {page.cpu_us / 3 / call.cpu_us:.2f} of three")
        show("  one of the three calls", call)
        show("  the page", page)


def _record_events(bench):
    """The model server's work of following the events counts too."""
    with bench.ours() as ours:
        stacks = {"gRPC": ours, "HTTP": ours.over_http()}
        personal = {name: stack.measure(bench.requests()) for name, stack in stacks.items()}
        print("RecordEvents, six events")
        for name, stack in stacks.items():
            figures = stack.measure(bench.visits(10), 2)
            show(
                f"  {name}: {figures.cpu_us / personal[name].cpu_us:.2f} personal answers", figures
            )
        show("  gRPC, one call at a time", ours.measure(bench.visits(), 1, in_flight=1))
        with ThreadPoolExecutor() as other_callers:
            other_callers.submit(ours.driver(bench.visits(10)), 2.5, in_flight=40)
            beside = ours.measure(bench.requests(), rate=lambda _: 400)
        show("  Recommend at 400/s beside 40 such callers", beside)
    bench.forget_events()
