"""Online Retail behind both stacks, with every server on one core and the client on the other."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, cycle

import msgspec
import numpy as np
import pandas as pd
import psutil

from benchmarks.speed import shop_files
from benchmarks.speed.load import drive, drive_http
from tests.support.gateway import Gateway, ModelServer
from tests.support.processes import UNDERSTUDY, RedisServer, Server, free_port
from understudy.runtime.http.proto_json import write_json
from understudy.v1 import recommendation_pb2 as pb

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
SHOPPERS = 4000
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
MODEL, FALLBACK, ANY_SOURCE = "reco_model_v1", "fallback_bestseller", "*"
WARM_UP = 0.3
CATALOG_SIZES = {"small": 0, "large": 200_000}  # 0 is what the orders have.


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
    redis: Server | None
    source: str
    speaks_http: bool = False

    def cpu_seconds(self):
        servers = [
            psutil.Process(s.process.pid) for s in (self.gateway, self.model, self.redis) if s
        ]
        family = [p for server in servers for p in (server, *server.children(recursive=True))]
        seconds = 0
        for process in family:
            with suppress(psutil.NoSuchProcess):  # A job of `run` has just ended.
                seconds += sum(process.cpu_times()[:2])
        return seconds

    def over_http(self):
        return replace(self, speaks_http=True)

    def transports(self):
        return {"gRPC": self, "HTTP": self.over_http()}

    def driver(self, requests):
        """Sends these requests over and over, for as long as it is told."""
        method = _method(requests)
        if self.speaks_http:
            messages = cycle([write_json(request, type(request)) for request in requests])
            return partial(drive_http, self.gateway.http_port, messages, method=method)
        messages = cycle([request.SerializeToString() for request in requests])
        return partial(drive, self.gateway.port, messages, method=method)

    def measure(self, requests, seconds=2.0, source=None, **load):
        """`source` is what each widget is expected to have: the model's name unless given."""
        method = _method(requests)
        send = partial(self.driver(requests), **load)
        send(WARM_UP)
        before = self.cpu_seconds()
        run = send(seconds)
        cpu = self.cpu_seconds() - before
        expected = sum(
            self._expected(method, body, source or self.source) for *_, body in run.calls
        )
        p50, p99 = np.percentile([latency * 1000 for _, latency, _ in run.calls], [50, 99])
        cpu_us = cpu * 1e6 / expected if expected else float("inf")
        return Figures(cpu_us, expected / run.seconds, p50, p99, expected / run.sent)

    def _expected(self, method, body, source):
        if not body:
            return False
        if self.speaks_http:
            answer = msgspec.json.decode(body, type=_Answer)
        else:
            answer = getattr(pb, f"{method}Response").FromString(body)
        if method == "RecordEvents":
            return answer.recorded > 0
        widgets = answer.widgets if method == "BatchRecommend" else [answer]
        return bool(widgets) and all(source in (ANY_SOURCE, widget.source) for widget in widgets)

    def record(self, visits):
        for first in range(0, len(visits), 32):
            batch = visits[first : first + 32]
            for call in [self.gateway.stub.RecordEvents.future(visit, 30) for visit in batch]:
                call.result()
        time.sleep(1)  # For the gateway to follow them.

    @contextmanager
    def frozen(self):
        self.model.freeze()
        try:
            yield
        finally:
            self.model.thaw()


def _method(requests):
    return type(requests[0]).__name__.removesuffix("Request")


class _Answer(msgspec.Struct):
    source: str = ""
    recorded: int = 0
    widgets: list["_Answer"] = []


def _run(*arguments):
    command = [*UNDERSTUDY, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def show(title, figures):
    print(f"{title:<46}{figures}", flush=True)


class Bench(ExitStack):
    def __init__(self, folder, rounds=3, seconds=1):
        super().__init__()
        self.folder, self.rounds, self.seconds = folder, rounds, seconds
        self._visits = self._single_views = 0

    def prepare(self, orders, catalog_size, models):
        """Publishes the shop, and trains its model unless the folder `models` exists."""
        lines, self.models = shop_files.order_lines(orders), models
        purchases = pd.DataFrame(
            {"user": lines["CustomerID"].str.removesuffix(".0"), "product": lines["StockCode"]}
        )
        purchases.to_csv(self.folder / "purchases.csv", index=False)
        self.shoppers = list(purchases["user"].value_counts().index[:SHOPPERS])
        self.guests = [f"guest-{n}" for n in range(SHOPPERS)]
        self.products = list(purchases["product"].value_counts().index)
        catalog, views = self.folder / "catalog.csv", self.folder / "views.csv"
        shop_files.catalog(lines, catalog_size).to_csv(catalog, index=False)
        self.redis = self.start(RedisServer(self.folder))
        self.orders, self.catalog = orders, catalog
        inputs = (orders, "--catalog", catalog)
        place = ("--redis-url", self.redis.url, "--as-of", "latest", "--json")
        ranking = json.loads(_run("bestsellers", "refresh", *inputs, *place))
        self.redis.client.set("textbook:bestsellers", json.dumps(ranking["product_ids"][:100]))
        if not models.exists():
            shop_files.views(lines).to_csv(views, index=False)
            _run("model", "train", *inputs, "--events", views, "--out", models)
        self.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {CLIENT_CORE})

    def in_turns(self, *measurements):
        """The median of each measurement, taken in turns so that all see the same machine."""
        turns = [[measure(self.seconds) for measure in measurements] for _ in range(self.rounds)]
        return [median(side) for side in zip(*turns, strict=True)]

    def requests(self, **fields):
        return [pb.RecommendRequest(user_id=user, **fields) for user in self.shoppers]

    def guest_requests(self, **fields):
        return [pb.RecommendRequest(visitor_id=guest, **fields) for guest in self.guests]

    def guest_visits(self):
        """Five views for each guest."""
        return [
            pb.RecordEventsRequest(visitor_id=guest, events=self._five_views(n))
            for n, guest in enumerate(self.guests)
        ]

    def visits(self, each=1):
        """For each shopper in turn, five views and a purchase that no earlier call had."""
        first = self._visits
        self._visits += each * len(self.shoppers)
        return [
            pb.RecordEventsRequest(
                user_id=user, events=[*self._five_views(n), self._event(pb.EVENT_TYPE_PURCHASE, n)]
            )
            for n, user in enumerate(self.shoppers * each, first)
        ]

    def single_views(self):
        """A call for each view, and none that a guest has sent lately: a repeat is not counted."""
        first = self._single_views = self._single_views + 5
        return [
            pb.RecordEventsRequest(visitor_id=guest, events=[self._event(pb.EVENT_TYPE_VIEW, k)])
            for later in range(first, first + 5)
            for k, guest in zip(count(later, 7), self.guests)
        ]

    def _five_views(self, n):
        return [self._event(pb.EVENT_TYPE_VIEW, 7 * n + k) for k in range(5)]

    def _event(self, kind, n):
        return {"type": kind, "product_id": self.products[n % 2003]}

    def forget_events(self):
        self.redis.client.delete("nothing", *self.redis.client.keys("*:events:*"))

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
    def ours(self, models=None, store="", model_workers=1):
        options = ("--redis-url", self.redis.url, "--workers", model_workers)
        server = ModelServer(self.folder, models or self.models, *options)
        model = self.start(server)
        gateway = self.gateway(model.url)
        gateway.until(lambda answer: answer.source == MODEL, user_id=self.shoppers[0], store=store)
        yield Stack(gateway, model, self.redis, MODEL)
        gateway.kill()
        model.kill()
        self.forget_events()

    def textbook(self):
        model = self.script("textbook", "model", "{}", self.folder / "purchases.csv")
        gateway = self.script("textbook", "gateway", "{}", model.port, self.redis.url)
        return Stack(gateway, model, self.redis, "als")
