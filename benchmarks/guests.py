"""The hit rate of `for_you` for new guests, through the real gateway with default settings.

    python -m benchmarks.guests FOLDER...

Each folder holds orders.csv.gz, events.csv.gz, perhaps catalog.csv.gz, and cases.jsonl.gz with
later sessions. docs/measurements.md has the protocol. Needs redis-server.
"""

import gzip
import json
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np

from tests.support.gateway import Gateway, ModelServer, ids, reason
from tests.support.processes import RedisServer, eventually, understudy
from understudy.v1 import recommendation_pb2 as pb


def measure(shop, scratch):
    with gzip.open(shop / "cases.jsonl.gz") as lines:
        cases = list(map(json.loads, lines))
    orders, models = shop / "orders.csv.gz", scratch / "models"
    catalog = [word for file in shop.glob("catalog.*") for word in ("--catalog", file)]
    with RedisServer(scratch) as redis:
        url = "--redis-url", redis.url
        understudy("bestsellers", "refresh", orders, *catalog, "--as-of", "latest", *url)
        events = "--events", shop / "events.csv.gz"
        understudy("model", "train", orders, *events, "--out", models, *url)
        with (
            ModelServer(scratch, models, *url) as model,
            Gateway(scratch, redis.url, model.url) as gateway,
        ):
            for number, case in enumerate(cases):
                views = [{"type": "EVENT_TYPE_VIEW", "product_id": i} for i in case["viewed"]]
                request = pb.RecordEventsRequest(visitor_id=f"guest-{number}", events=views)
                gateway.stub.RecordEvents(request, wait_for_ready=True)
            time.sleep(2)  # For every worker to have the events.
            hits, reasons = defaultdict(list), Counter()
            for number, case in enumerate(cases):
                answer = settled(gateway, f"guest-{number}", case["viewed"])
                hits[case["task"]].append(case["next"] in ids(answer))
                reasons[reason(answer) or "model"] += 1
    for task, found in hits.items():
        error = 1.96 * np.std(found) / len(found) ** 0.5
        print(f"{shop.name}, {task}: {np.mean(found):.3f} ± {error:.3f} of {len(found):,} cases")
    print(f"{shop.name}, answers: {dict(reasons)}", flush=True)


def settled(gateway, visitor_id, viewed):
    """A cold start counts as it is served. A fallback that a busy machine caused is asked again."""

    def ask():
        answer = gateway.recommend(visitor_id=visitor_id, exclude_product_ids=viewed, count=10)
        return reason(answer) in (None, "cold_start", "rejected", "empty_output") and answer

    return eventually(ask)


@click.command(help=__doc__, no_args_is_help=True)
@click.argument("shops", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(shops):
    for shop in shops:
        with tempfile.TemporaryDirectory() as scratch:
            measure(shop, Path(scratch))


if __name__ == "__main__":
    main()
