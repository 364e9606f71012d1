"""A real gateway in front of awkward stand-in models, with no setting but the timeout.

    python -m benchmarks.any_model [--over grpc] [--slower 4] [WORD]...

Requests arrive at random moments, whatever became of the last. Each row starts a fresh gateway, and
counts from its fourth second. `--slower` stretches every time and lowers every rate, for a machine
whose noise would hide the result. Exits with 1 if a row misses its goal.
"""

import asyncio
import random
import tempfile
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import click
import grpc
from aiohttp import web

from tests.support.gateway import Gateway, publish, reason
from tests.support.processes import RedisServer, free_port
from understudy.v1 import model_pb2, model_pb2_grpc
from understudy.v1.recommendation_pb2 import RecommendRequest
from understudy.v1.recommendation_pb2_grpc import RecommendationServiceStub

SETTLE_SECONDS, COUNTED_SECONDS = 3, 7
PRODUCTS = list(range(1, 21))


@dataclass(frozen=True)
class Model:
    fixed_ms: float = 0
    per_query_ms: float = 0
    jitter_ms: float = 0
    workers: int = 1000
    largest_batch: int = 1000
    integer_ids: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    replicas: tuple[Model, ...]
    rate: float
    timeout_ms: float = 200
    refused_share: float = 0  # Of the requests, for a store that the model refuses.
    capacity: float | None = None  # Where it is less than the rate.


ROWS = [
    Row("One batch at a time, 12-15 ms", (Model(12, jitter_ms=3, workers=1),), 200, 50),
    Row("Refuses one store's queries", (Model(20),), 200, refused_share=0.05),
    Row("One of two replicas takes 2 s", (Model(10), Model(2000)), 200),
    Row("32 ms a query, any number of calls", (Model(0, 32),), 400),
    Row("Refuses batches of more than 8", (Model(20, largest_batch=8),), 600),
    Row("Returns integer ids", (Model(5, integer_ids=True),), 200),
    Row("Overload: one worker, 5 ms a query", (Model(0, 5, workers=1),), 500, capacity=200),
    Row("Overload: four workers, 20 ms a query", (Model(0, 20, workers=4),), 500, capacity=200),
    Row("Overload: 8 at a time, 25 ms", (Model(25, 0, 0, 1, 8),), 600, capacity=320),
]


class StandIn:
    """Like most servers, it finishes a call even if the caller has gone."""

    def __init__(self, model, slower):
        self._model, self._slower = model, slower
        self._workers = asyncio.Semaphore(model.workers)
        self._products = PRODUCTS if model.integer_ids else list(map(str, PRODUCTS))

    async def accepts(self, stores):
        model = self._model
        if len(stores) > model.largest_batch:
            return False
        ms = model.fixed_ms + model.per_query_ms * len(stores) + random.random() * model.jitter_ms
        async with self._workers:
            await asyncio.sleep(ms * self._slower / 1000)
        return "refused" not in stores

    async def post(self, request):
        stores = [instance["store"] for instance in (await request.json())["instances"]]
        if not await self.accepts(stores):
            return web.json_response({"error": "unknown store, or too many"}, status=400)
        return web.json_response({"predictions": [{"product_ids": self._products}] * len(stores)})

    async def Predict(self, request, context):
        if not await asyncio.shield(self.accepts([query.store for query in request.queries])):
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "unknown store, or too many")
        prediction = model_pb2.Prediction(product_ids=map(str, PRODUCTS))
        return model_pb2.PredictResponse(predictions=[prediction] * len(request.queries))

    async def serve(self, over, stack):
        port = free_port()
        if over == "grpc":
            server = grpc.aio.server()
            model_pb2_grpc.add_ModelServiceServicer_to_server(self, server)
            server.add_insecure_port(f"127.0.0.1:{port}")
            await server.start()
            stack.push_async_callback(server.stop, 0)
        else:
            application = web.Application()
            application.router.add_post("/", self.post)
            runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", port).start()
            stack.push_async_callback(runner.cleanup)
        return f"{over}://127.0.0.1:{port}"


async def offer(stub, row, slower):
    """The outcomes of the counted requests, but for the refused store's."""
    loop, chance = asyncio.get_running_loop(), random.Random(1)
    outcomes, timeout = Counter(), row.timeout_ms * slower / 1000

    async def ask(store, counts):
        started = loop.time()
        request = RecommendRequest(user_id=f"shopper-{chance.randrange(10**6)}", store=store)
        outcome = reason(await stub.Recommend(request, timeout=30)) or "personal"
        if outcome == "overloaded" and loop.time() - started > timeout / 4:
            outcome = "overloaded late"
        outcomes[outcome] += counts

    start, at = loop.time(), 0.0
    async with asyncio.TaskGroup() as requests:
        while (at := at + chance.expovariate(row.rate)) < SETTLE_SECONDS + COUNTED_SECONDS:
            await asyncio.sleep(start + at * slower - loop.time())
            store = "refused" if chance.random() < row.refused_share else "default"
            requests.create_task(ask(store, store == "default" and at > SETTLE_SECONDS))
    return +outcomes


async def measure(row, over, slower, folder, redis):
    async with AsyncExitStack() as stack:
        first, *others = [await StandIn(m, slower).serve(over, stack) for m in row.replicas]
        options = [f"--model-url={url}" for url in others]
        options += [f"--model-timeout-ms={row.timeout_ms * slower}"]
        gateway = stack.enter_context(Gateway(folder, redis.url, first, *options))
        channel = grpc.aio.insecure_channel(f"127.0.0.1:{gateway.port}")
        await (await stack.enter_async_context(channel)).channel_ready()
        return await offer(RecommendationServiceStub(channel), row, slower)


async def report(rows, over, slower):
    met = True
    with tempfile.TemporaryDirectory() as name, RedisServer(folder := Path(name)) as redis:
        publish(redis.client, ["bestseller"])
        for row in rows:
            outcomes = await measure(row, over, slower, folder, redis)
            possible = row.capacity * COUNTED_SECONDS if row.capacity else outcomes.total()
            share = outcomes.pop("personal", 0) / possible
            met &= share >= (0.8 if row.capacity else 0.97)
            rest = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
            of = "of capacity" if row.capacity else "personal"
            click.echo(f"{row.name:<40}{share:>7.1%} {of:<13}{rest}")
    return met


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--over", type=click.Choice(["http", "grpc"]), default="http")
@click.option("--slower", type=click.FloatRange(1, 10), default=1)
def main(words, over, slower):
    rows = [row for row in ROWS if not words or any(word in row.name for word in words)]
    raise SystemExit(not asyncio.run(report(rows, over, slower)))


if __name__ == "__main__":
    main()
