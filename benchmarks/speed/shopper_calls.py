"""`GetShopper` and `ForgetShopper`, with as many events as Redis may hold."""

import time

from benchmarks.speed.bench import show
from tests.support.processes import eventually
from understudy.shoppers.entries import (
    BROWSING,
    BUYING,
    PURCHASE,
    VIEW,
    Stream,
    StreamEntry,
    encode,
)
from understudy.shoppers.quota import MOST_ENTRIES
from understudy.shoppers.streams import list_spaces
from understudy.v1 import recommendation_pb2 as pb

_AT_ONCE = 10_000


def shopper_calls(bench):
    user_id, guest_visit = "to-be-forgotten", bench.guest_visits()[0]
    sign_in = pb.RecordEventsRequest(user_id=user_id)
    sign_in.MergeFrom(guest_visit)
    with bench.ours() as ours:
        stub = ours.gateway.stub
        _fill_streams(bench)
        ours.record([guest_visit, sign_in])
        viewed = {"user_id": user_id, "placement": "recently_viewed"}
        eventually(lambda: ours.gateway.recommend(**viewed).items, 300)  # It has read the streams.
        for name in ("GetShopper", "ForgetShopper"):
            began, cpu_before = time.perf_counter(), ours.cpu_seconds()
            getattr(stub, name)(getattr(pb, f"{name}Request")(user_id=user_id), 300)
            took, cpu = time.perf_counter() - began, ours.cpu_seconds() - cpu_before
            show(f"{name}, {2 * MOST_ENTRIES:,} entries", f"{took:7.1f} s, {cpu:.1f} s of CPU")


def _fill_streams(bench):
    """Written straight to Redis, since a million calls would take minutes."""
    redis, products = bench.redis.client, bench.products
    list_spaces(redis, ["default"])
    for kind, event_type in ((BROWSING, VIEW), (BUYING, PURCHASE)):
        key = Stream(kind, "default").key
        for first in range(0, MOST_ENTRIES, _AT_ONCE):
            with redis.pipeline(transaction=False) as pipeline:
                for n in range(first, first + _AT_ONCE):
                    events = [(event_type, products[n % len(products)])]
                    entry = StreamEntry("default", 2**63 + n // 5, None, events)
                    pipeline.xadd(key, {b"e": encode(entry)})
                pipeline.execute()
