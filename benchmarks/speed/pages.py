"""What a whole page costs: several widgets in one call, and the events that go with them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.speed.bench import ANY_SOURCE, show
from understudy.v1 import recommendation_pb2 as pb


def pages(bench):
    with bench.ours() as ours:
        ours.record(bench.guest_visits())
        _product_page(bench, ours)
        _three_widgets(bench, ours)
        _beside_writers(bench, ours)


def _product_page(bench, ours):
    """A guest with five views opens a product: one `RecordEvents`, and one call for the widgets."""
    widgets = []
    for n, guest in enumerate(bench.guests):
        product_id = bench.products[n % 1000]
        shown = [{"placement": p, "product_ids": [product_id]} for p in ("also_viewed", "related")]
        shown.append({"placement": "recently_viewed"})
        widgets.append(pb.BatchRecommendRequest(visitor_id=guest, widgets=shown))
    for name, stack in ours.transports().items():
        plain, view, page = bench.in_turns(
            partial(stack.measure, bench.requests()),
            lambda seconds, stack=stack: stack.measure(bench.single_views(), seconds),
            partial(stack.measure, widgets, source=ANY_SOURCE),
        )
        cost = (view.cpu_us + page.cpu_us) / plain.cpu_us
        print(f"a product page, {name}: {cost:.2f} plain answers")
        show("  a plain answer", plain)
        show("  RecordEvents, one view", view)
        show("  also_viewed, related, recently_viewed", page)


def _three_widgets(bench, ours):
    def widgets(n):
        viewed = [bench.products[n % 1000]]
        return [{}, {"placement": "buy_again"}, {"placement": "related", "product_ids": viewed}]

    # The keenest shoppers, who have enough to buy again that every widget is personal.
    shoppers = list(enumerate(bench.shoppers[:2000]))
    batches = [pb.BatchRecommendRequest(user_id=user, widgets=widgets(n)) for n, user in shoppers]
    calls = [pb.RecommendRequest(user_id=user, **w) for n, user in shoppers for w in widgets(n)]
    for name, stack in ours.transports().items():
        call, page = bench.in_turns(partial(stack.measure, calls), partial(stack.measure, batches))
        print(f"three widgets in one call, {name}: {page.cpu_us / 3 / call.cpu_us:.2f} of three")
        show("  one of the three calls", call)
        show("  the page", page)


def _beside_writers(bench, ours):
    def updates(field):
        changes = [{"product_id": p, field: n} for n in (3, 0) for p in bench.products[1000:1500]]
        return [pb.UpdateProductsRequest(products=[change]) for change in changes]

    steady = partial(ours.measure, bench.requests(), source=ANY_SOURCE, rate=lambda _: 400)
    writers = {
        "200 changes of stock a second": (updates("stock"), {"rate": lambda _: 200}),
        "200 changes of price a second": (updates("price"), {"rate": lambda _: 200}),
        "40 RecordEvents callers": (bench.visits(10), {"in_flight": 40}),
    }
    show("Recommend at 400/s", quiet := steady(2))
    for title, (requests, load) in writers.items():
        with ThreadPoolExecutor() as other_callers:
            writing = other_callers.submit(ours.driver(requests), 2.5, deadline_ms=5000, **load)
            beside = steady(2)
        slowest = max(latency for _, latency, _ in writing.result().calls)
        show(f"  beside {title}: {beside.p99_ms / quiet.p99_ms:.1f}x p99", beside)
        show("    the slowest of those calls", f"{slowest * 1000:7.0f} ms")
