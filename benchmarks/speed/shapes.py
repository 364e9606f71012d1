"""Each placement and filter as a multiple of the plain request's CPU."""

import statistics

from benchmarks.speed.bench import ANY_SOURCE, show
from understudy.v1 import recommendation_pb2 as pb


def shapes(bench):
    def about(placement, products=1, **fields):
        """Each shopper looks at other products, so that nothing gains from a cache."""
        return [
            pb.RecommendRequest(
                user_id=user,
                placement=placement,
                product_ids=bench.products[n % 3000 :][:products],
                **fields,
            )
            for n, user in enumerate(bench.shoppers)
        ]

    def price_bands(width):
        return [
            pb.RecommendRequest(user_id=user, min_price=n / 400, max_price=n / 400 + width)
            for n, user in enumerate(bench.shoppers)
        ]

    plain, narrow = bench.requests(), {"category": "c7", "max_price": 1}
    filters = {
        "count 100": bench.requests(count=100),
        "1,000 exclusions": bench.requests(exclude_product_ids=bench.products[:1000]),
        "a category of 1%": bench.requests(category="c7"),
        "a brand of 1%": bench.requests(brand="b7"),
        "max_price, half the products": bench.requests(max_price=2),
        "min_price, under 1%": bench.requests(min_price=25),
        "another price band in each request": price_bands(1),
        "a category of 1% and max_price": bench.requests(**narrow),
        "a filter that nothing passes": bench.requests(brand="b7", min_price=10_000),
        "max_per_category 1": bench.requests(max_per_category=1),
        "offset 10": bench.requests(offset=10),
    }
    placements = {
        "offset 100": bench.requests(offset=100),
        "exclude_purchased": bench.requests(exclude_purchased=True),
        "allow_promoted": bench.requests(allow_promoted=True),
        "buy_again": bench.requests(placement="buy_again"),
        "related": about("related"),
        "related to a cart of 5": about("related", 5),
        "related, exclude_purchased": about("related", exclude_purchased=True),
        "similar": about("similar"),
        "similar, a brand of 1%": about("similar", brand="b7"),
        "bestsellers": bench.requests(placement="bestsellers"),
        "bestsellers, a brand of 1%": bench.requests(placement="bestsellers", brand="b7"),
        "new_arrivals": bench.requests(placement="new_arrivals"),
    }
    placements["also_viewed"] = about("also_viewed")
    in_outage = filters | {name: placements[name] for name in ("related", "similar")}
    after_views = {
        "recently_viewed": bench.guest_requests(placement="recently_viewed"),
        "1,000 exclusions": bench.guest_requests(exclude_product_ids=bench.products[:1000]),
        "a category of 1%": bench.guest_requests(category="c7"),
        "max_price, half the products": bench.guest_requests(max_price=2),
        "max_per_category 1": bench.guest_requests(max_per_category=1),
    }
    with bench.ours() as ours:
        ours.record(bench.guest_visits())
        for name, stack in ours.transports().items():
            print(f"{name}, shoppers with no events")
            _beside(bench, plain, stack, filters | placements)
            print(f"{name}, guests with five views")
            _beside(bench, bench.guest_requests(), stack, after_views)
        with ours.frozen():
            for name, stack in ours.transports().items():
                print(f"{name}, model frozen")
                _beside(bench, plain, stack, in_outage)


def _beside(bench, plain, ours, others):
    """Every answer counts, since a narrow request rightly ends with fewer sources or none."""

    def measure(requests):
        return ours.measure(requests, bench.seconds / 2, ANY_SOURCE)

    before = measure(plain)
    figures = {title: measure(requests) for title, requests in others.items()}
    plain_us = statistics.mean([before.cpu_us, measure(plain).cpu_us])
    show("  plain", f"{plain_us:7.0f} µs")
    for title, each in figures.items():
        answers = [ours.gateway.stub.Recommend(request, 30) for request in others[title][:20]]
        source = statistics.mode(answer.source for answer in answers)
        show(f"  {title}: {each.cpu_us / plain_us:.2f}x", f"{each.cpu_us:7.0f} µs  mostly {source}")
