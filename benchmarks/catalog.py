"""What a stock feed, a catalogue update and a pushed change cost, by the size of the catalogue."""

import gc
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import click
from redis import Redis

from tests.support.processes import RedisServer
from tests.support.purchases import planted_orders, purchases_of
from understudy.commands.catalog.update import update
from understudy.gateway.product_updates import ProductUpdates
from understudy.model_server.stocked_model import stocked
from understudy.state.replica.follower import Follower
from understudy.state.replica.state_folder import StateFolder
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.recommender.train.training import train
from understudy_models.tables.inputs import Inputs


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def pushes(redis: Redis, follower: Follower, store: str) -> dict[str, float]:
    """One product in each UpdateProducts call, and what every server then has to do."""
    updates, found = ProductUpdates(lambda: redis, follower), {}
    follower.poll()
    trained = train(purchases_of((day, who + 1, ids) for day, who, ids in planted_orders())).model
    live = stocked(trained, follower.snapshot.shop(store), None)

    def follow_in_model() -> None:
        nonlocal live
        live = stocked(trained, follower.snapshot.shop(store), live)

    changes: dict[str, Callable[[int], dict[str, Any]]] = {
        "sold out": lambda n: {"product_id": f"P{10 * n + 1}", "stock": 0},
        "unpublished": lambda n: {"product_id": f"P{10 * n + 2}", "published": False},
        "price": lambda n: {"product_id": f"P{n}", "price": 99},
        "title": lambda n: {"product_id": f"P{n}", "title": "Teapot"},
        "new product": lambda n: {"product_id": f"N{n}", "title": "Jug", "categories": ["C1"]},
    }
    for what, change in changes.items():
        runs = []
        for n in range(9):
            request = pb.UpdateProductsRequest(store=store, products=[change(n)])
            steps = partial(updates.update, request, 5), follower.poll, follow_in_model
            runs.append([milliseconds(step) for step in steps])
        for where, costs in zip(("call", "worker", "model"), zip(*runs, strict=True), strict=True):
            found[f"pushed, {what}: {where}"] = statistics.median(costs)
    return found


def measure(redis: Redis, folder: Path, products: int) -> dict[str, float]:
    store, numbers = str(products), count()

    def job(header: str, rows: list[str], full: bool = False) -> float:
        (path := folder / f"{next(numbers)}.csv").write_text("\n".join([header, *rows]))
        inputs = Inputs(catalog=path)
        return milliseconds(
            partial(update, redis, store, inputs, full=full, dry_run=False, approve=False)
        )

    described = "sku,title,category,brand,price,stock"
    rows = [f"P{n},Mug number {n},C{n % 500},B{n % 900},{1 + n % 90},5" for n in range(products)]
    found = {"whole catalogue: job": job(described, rows, full=True)}
    follower = Follower(lambda: redis, StateFolder(folder / "state"), patience=60)
    follow = follower.poll
    follow()
    everything = [f"P{n},{n % 10}" for n in range(products)]
    for what in ("feed of every product", "the same again"):
        found[f"{what}: job"] = job("sku,stock", everything)
        found[f"{what}: worker"] = milliseconds(follow)
    runs = [(job("sku,stock", [f"P7,{n % 2}"]), milliseconds(follow)) for n in range(21)]
    found["one row: job"], found["one row: worker"] = map(
        statistics.median, zip(*runs, strict=True)
    )
    found["one new product: job"] = job(described, ["NEW,Blue mug,C1,B1,5,5"])
    found |= pushes(redis, follower, store)
    return found


@click.command()
@click.argument("sizes", nargs=-1, type=int)
def main(sizes: tuple[int, ...]) -> None:
    """Prints milliseconds of CPU, without the start of a process."""
    gc.set_threshold(100_000, 1000)  # As the command does.
    for products in sizes or (200, 500_000):
        with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
            for what, cost in measure(server.client, Path(folder), products).items():
                click.echo(f"{products:>9,} products, {what}: {cost:,.1f} ms")


if __name__ == "__main__":
    main()
