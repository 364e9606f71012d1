"""Understudy beside the textbook stack, in turns."""

import time

from benchmarks.speed.bench import FALLBACK, Stack, median
from understudy.v1 import recommendation_pb2 as pb


def headline(bench, rounds):
    requests, textbook = bench.requests(), bench.textbook()
    empty = Stack(bench.script("textbook", "empty", "{}"), None, bench.redis, "empty")
    print(f"{'empty grpcio handler':<42}{median(empty.measure(requests) for _ in range(rounds))}")
    with bench.ours() as ours:

        def compare(title, figure, **load):
            turns = [[s.measure(requests, **load) for s in (textbook, ours)] for _ in range(rounds)]
            theirs, mine = (median(side) for side in zip(*turns, strict=True))
            ratio = getattr(theirs, figure) / getattr(mine, figure)
            print(f"{title}: {1 / ratio if figure == 'per_second' else ratio:.1f}x by {figure}")
            print(f"{'  textbook':<42}{theirs}\n{'  understudy':<42}{mine}")

        compare("healthy", "cpu_us")
        compare("healthy, a lone request", "p50_ms", in_flight=1)
        with textbook.frozen(), ours.frozen():
            compare("model frozen", "per_second", source=FALLBACK)
            compare("model frozen, 400/s", "p99_ms", source=FALLBACK, rate=lambda _: 400)
        time.sleep(5)  # The textbook's model works off what was sent to it while frozen.
        _page(bench, ours, rounds)
        _record_events(bench, ours)
        compare("healthy, every shopper with 5 views and a purchase", "cpu_us")
        bench.redis.client.delete(*bench.redis.client.keys("*:events:*"))
    for server in (textbook.gateway, textbook.model, empty.gateway):
        server.kill()


def _page(bench, ours, rounds):
    def widgets(n):
        viewed = [bench.products[n % 1000]]
        return [{}, {"placement": "buy_again"}, {"placement": "related", "product_ids": viewed}]

    # The keenest shoppers, who have enough to buy again that every widget is personal.
    shoppers = list(enumerate(bench.shoppers[:2000]))
    pages = [pb.BatchRecommendRequest(user_id=user, widgets=widgets(n)) for n, user in shoppers]
    calls = [pb.RecommendRequest(user_id=user, **w) for n, user in shoppers for w in widgets(n)]
    turns = [(ours.measure(calls), ours.measure(pages)) for _ in range(rounds)]
    call, page = (median(side) for side in zip(*turns, strict=True))
    print(f"three widgets in one call: {page.cpu_us / (3 * call.cpu_us):.2f} of three calls' CPU")
    print(f"{'  one of the three calls':<42}{call}\n{'  the page':<42}{page}")
    call, page = (ours.measure(requests, in_flight=1) for requests in (calls, pages))
    print(f"the same, one at a time: {page.cpu_us / (3 * call.cpu_us):.2f} of three calls' CPU")


def _record_events(bench, ours):
    def event(kind, n):
        return {"type": kind, "product_id": bench.products[n % 2000]}

    visits = [
        pb.RecordEventsRequest(
            user_id=user,
            events=[event(pb.EVENT_TYPE_VIEW, 7 * n + k) for k in range(5)]
            + [event(pb.EVENT_TYPE_PURCHASE, n)],
        )
        for n, user in enumerate(bench.shoppers)
    ]
    before = ours.cpu_seconds()
    for visit in visits:
        ours.gateway.stub.RecordEvents(visit, timeout=10)
    cpu_us = (ours.cpu_seconds() - before) * 1e6 / len(visits)
    print(f"{'RecordEvents, six events, one at a time':<42}{cpu_us:7.0f} µs")
