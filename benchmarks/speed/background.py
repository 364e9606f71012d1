"""The p99 of `Recommend` at 400 requests a second, while other work shares the servers' core."""

import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor

from benchmarks.speed import shop_files
from benchmarks.speed.bench import ANY_SOURCE, MODEL, Stack, show
from tests.support.gateway import Logged
from tests.support.processes import UNDERSTUDY, eventually, free_port
from understudy.v1 import recommendation_pb2 as pb

_SECONDS = 2
_MOST_STRETCHES = 60  # Of `_SECONDS` each.
_SETTINGS = """
orders = ["{}"]
catalog = "{}"
user_key = ""
[model.train]
out = "{}"
"""


def writers(bench):
    def updates(field):
        # The unknown id comes back in the answer, which tells a stored call from a failed one.
        return [
            pb.UpdateProductsRequest(
                products=[{"product_id": i, field: n} for i in (product, f"unknown-{product}")]
            )
            for n in (3, 0)
            for product in bench.products[1000:1500]
        ]

    loads = {
        "200 changes of stock/s": (updates("stock"), {"rate": lambda _: 200}),
        "200 changes of price/s": (updates("price"), {"rate": lambda _: 200}),
        "40 RecordEvents callers": (bench.visits(10), {"in_flight": 40}),
    }
    with bench.ours() as ours:
        show("quiet", quiet := _steady(bench, ours))
        for title, (requests, load) in loads.items():
            with ThreadPoolExecutor() as other_callers:
                send = ours.driver(requests)
                writing = other_callers.submit(send, _SECONDS + 0.5, deadline_ms=5000, **load)
                beside = _steady(bench, ours)
            run = writing.result()
            stored = sum(bool(body) for *_, body in run.calls)
            show(f"beside {title}: {beside.p99_ms / quiet.p99_ms:.1f}x p99", beside)
            show("  of those calls", f"{stored:7} of {run.sent} stored, in {run.seconds:.1f} s")


def jobs(bench):
    """`understudy run` runs each of its jobs at the start, while it serves the earlier model."""
    models, config = bench.folder / "run-models", bench.folder / "understudy.toml"
    shutil.copytree(bench.models, models)
    orders = bench.folder / "recent-orders.csv"
    shop_files.ending_yesterday(bench.orders).to_csv(orders, index=False)
    config.write_text(_SETTINGS.format(orders, bench.catalog, models))
    port = free_port()
    command = [*UNDERSTUDY, "run", "--config", config, "--port", port, "--metrics-port", 0]
    run = bench.start(Logged(command, port, bench.folder / "run.log"))
    stack, busy = Stack(run, None, None, MODEL), []
    eventually(lambda: run.events("model_loaded"), 120)
    while len(run.events("model_loaded")) < 2 and len(busy) < _MOST_STRETCHES:
        busy.append(_steady(bench, stack).p99_ms)
    show("its training has ended", "yes" if len(run.events("model_loaded")) > 1 else "NO")
    quiet = statistics.median(_steady(bench, stack).p99_ms for _ in range(3))
    usual, worst = statistics.median(busy) / quiet, max(busy) / quiet
    show(f"beside the jobs: {usual:.1f}x p99", f"{worst:7.1f}x in the worst {_SECONDS} s")
    show("  the quiet p99", f"{quiet:7.1f} ms")
    run.process.terminate()
    run.process.wait(60)


def _steady(bench, ours):
    return ours.measure(bench.requests(), _SECONDS, ANY_SOURCE, rate=lambda _: 400)
