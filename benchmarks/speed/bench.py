"""Online Retail behind both stacks, with every server on one core and the client on the other."""

import json
import os
import statistics
import sys
import zlib
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pandas as pd
import psutil

from benchmarks.speed.load import drive
from tests.support.gateway import Gateway, ModelServer
from tests.support.processes import RedisServer, Server, free_port, understudy
from understudy.v1 import recommendation_pb2 as pb

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
SHOPPERS = 4000
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
FALLBACK = "fallback_bestseller"


@dataclass
class Figures:
    cpu_us: float  # of all the stack's processes, per answer with the expected source
    per_second: float
    p50_ms: float
    p99_ms: float
    share: float  # of calls that got such an answer

    def __str__(self):
        return (
            f"{self.cpu_us:7.0f} µs {self.per_second:7.0f}/s  p50 {self.p50_ms:6.2f} ms  "
            f"p99 {self.p99_ms:6.2f} ms  {self.share:6.1%} as expected"
        )


def median(runs):
    return Figures(*map(statistics.median, zip(*(vars(r).values() for r in runs), strict=True)))


@dataclass
class Stack:
    gateway: Server
    model: Server | None
    redis: Server
    source: str

    def cpu_seconds(self):
        servers = [
            psutil.Process(s.process.pid) for s in (self.gateway, self.model, self.redis) if s
        ]
        family = [p for server in servers for p in (server, *server.children(recursive=True))]
        return sum(sum(process.cpu_times()[:2]) for process in family)

    def measure(self, requests, seconds=3.0, source=None, **load):
        method = type(requests[0]).__name__.removesuffix("Request")
        messages = [request.SerializeToString() for request in requests]
        drive(self.gateway.port, messages, 0.5, method=method, **load)
        before = self.cpu_seconds()
        run = drive(self.gateway.port, messages, seconds, method=method, **load)
        cpu = self.cpu_seconds() - before
        expected = sum(_expected(method, body, source or self.source) for *_, body in run.calls)
        cuts = statistics.quantiles([latency * 1000 for _, latency, _ in run.calls], n=100)
        cpu_us = cpu * 1e6 / expected if expected else float("inf")
        return Figures(cpu_us, expected / run.seconds, cuts[49], cuts[98], expected / run.sent)

    @contextmanager
    def frozen(self):
        self.model.freeze()
        try:
            yield
        finally:
            self.model.thaw()


def _expected(method, body, source):
    response = getattr(pb, f"{method}Response").FromString(body)
    if method == "RecordEvents":
        return response.recorded > 0
    widgets = response.widgets if method == "BatchRecommend" else [response]
    return bool(widgets) and all(widget.source == source for widget in widgets)


class Bench(ExitStack):
    def __init__(self, orders, folder):
        super().__init__()
        self.orders, self.folder, self.models = orders, folder, folder / "models"

    def prepare(self):
        lines = pd.read_csv(self.orders, dtype=str).dropna(subset="CustomerID")
        lines = lines[~lines["Quantity"].str.startswith("-") & lines["StockCode"].str.match(r"\d")]
        purchases = pd.DataFrame(
            {"user": lines["CustomerID"].str.removesuffix(".0"), "product": lines["StockCode"]}
        )
        purchases.to_csv(self.folder / "purchases.csv", index=False)
        self.shoppers = list(purchases["user"].value_counts().index[:SHOPPERS])
        self.products = list(purchases["product"].value_counts().index)
        # The data has no catalogue. This one gives review real work: 1 in 20 is out of stock.
        catalog = self.folder / "catalog.csv"
        rows = [(p, zlib.crc32(p.encode())) for p in self.products]
        text = "".join(f"{p},c{n % 101},{str(n % 20 > 0).lower()}\n" for p, n in rows)
        catalog.write_text("product_id,category,in_stock\n" + text)
        self.redis = self.start(RedisServer(self.folder))
        inputs = (self.orders, "--catalog", catalog)
        place = ("--redis-url", self.redis.url, "--as-of", "latest", "--json")
        ranking = json.loads(understudy("bestsellers", "refresh", *inputs, *place).stdout)
        self.redis.client.set("textbook:bestsellers", json.dumps(ranking["product_ids"][:100]))
        if not self.models.exists():
            understudy("model", "train", *inputs, "--out", self.models)
        os.sched_setaffinity(0, {CLIENT_CORE})

    def requests(self, **fields):
        return [pb.RecommendRequest(user_id=user, **fields) for user in self.shoppers]

    def start(self, server, cores=(SERVER_CORE,)):
        server.command[:0] = ["taskset", "-c", ",".join(map(str, cores))]
        return self.enter_context(server)

    def script(self, module, *arguments):
        """`{}` among the arguments stands for a free port."""
        port = free_port()
        command = [sys.executable, "-m", f"benchmarks.speed.{module}"]
        command += [port if word == "{}" else word for word in arguments]
        return self.start(Server(command, port, self.folder / f"{port}.log", ONE_THREAD))

    def gateway(self, model_url, *options, cores=(SERVER_CORE,)):
        return self.start(Gateway(self.folder, self.redis.url, model_url, *options), cores)

    @contextmanager
    def ours(self, models=None):
        server = ModelServer(self.folder, models or self.models, "--redis-url", self.redis.url)
        model = self.start(server)
        gateway = self.gateway(model.url)
        yield Stack(gateway, model, self.redis, "reco_model_v1")
        gateway.kill()
        model.kill()

    def textbook(self):
        model = self.script("textbook", "model", "{}", self.folder / "purchases.csv")
        gateway = self.script("textbook", "gateway", "{}", model.port, self.redis.url)
        return Stack(gateway, model, self.redis, "als")
