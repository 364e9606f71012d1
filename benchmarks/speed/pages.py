"""What a whole page costs: several widgets in one call, and the events that go with them."""

from functools import partial

from benchmarks.speed.bench import ANY_SOURCE, show
from understudy.v1 import recommendation_pb2 as pb


def pages(bench):
    with bench.ours() as ours:
        ours.record(bench.guest_visits())
        _product_page(bench, ours)
        _three_widgets(bench, ours)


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
