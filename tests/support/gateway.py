"""The real gateway and model server as processes, and ways to see what they did."""

import json
import time
from urllib.request import urlopen

import grpc
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import UNDERSTUDY, Server, eventually, free_port
from understudy.channels import Credentials, open_channel
from understudy.state.lists import Lists
from understudy.state.redis import versions
from understudy.v1 import recommendation_pb2 as pb
from understudy.v1.recommendation_pb2_grpc import RecommendationServiceStub
from understudy_models.catalog.assortment import Assortment, Product

# Long enough that a busy test machine never causes a timeout by accident.
PATIENT = ("--model-timeout-ms", 5000)


class Logged(Server):
    def events(self, name=None):
        lines = self.log.read_text().split("\n")[:-1]
        parsed = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in parsed if name in (None, event["event"])]


class Gateway(Logged):
    def __init__(self, folder, redis_url, model_url, *options, env=None):
        port, self.metrics_port, self.http_port = free_port(), free_port(), free_port()
        self.state_dir = folder / f"state-{port}"
        command = [*UNDERSTUDY, "serve", "--port", port, "--metrics-port", self.metrics_port]
        command += ["--redis-url", redis_url, "--model-url", model_url]
        command += ["--http-port", self.http_port, "--state-dir", self.state_dir, *options]
        super().__init__(command, port, folder / f"gateway-{port}.log", env)
        self.channel = open_channel(grpc, f"127.0.0.1:{port}", Credentials())
        self.stub = RecommendationServiceStub(self.channel)

    def recommend(self, timeout=30, **fields):
        request = pb.RecommendRequest(**fields)
        return self.stub.Recommend(request, timeout=timeout, wait_for_ready=True)

    def until(self, holds, **fields):
        """The first answer of which `holds` is true."""
        return eventually(lambda: holds(answer := self.recommend(**fields)) and answer)

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there is none."""
        with urlopen(f"http://127.0.0.1:{self.metrics_port}/metrics") as page:
            families = text_string_to_metric_families(page.read().decode())
        values = [
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


class ModelServer(Logged):
    def __init__(self, folder, models, *options, env=None):
        port = free_port()
        command = [*UNDERSTUDY, "model", "serve", models, "--port", port, *options]
        super().__init__(command, port, folder / f"model-{port}.log", env)
        self.url = f"grpc://127.0.0.1:{port}"


def ids(answer):
    return [item.product_id for item in answer.items]


def reason(answer):
    name = pb.FallbackReason.Name(answer.fallback_reason)
    return name.removeprefix("FALLBACK_REASON_").lower() if answer.fallback_reason else None


def assortment(on_sale, served_as=None, new_arrivals=None):
    """`on_sale` maps each product to its one category."""
    products = [Product(product_id, (category,)) for product_id, category in on_sale.items()]
    return Assortment.of(products, served_as, new_arrivals)


def publish(redis, content, store="default"):
    """Publishes an Assortment, Lists, or a plain ranking as this week's lists."""
    if isinstance(content, list):
        content = Lists(time.time(), {"": content})
    kind = versions.LISTS if isinstance(content, Lists) else versions.CATALOG
    previous = versions.live_id(redis, kind, store)
    version = versions.Version.pack(kind, store, previous, {}, {versions.SERVED: content.encode()})
    versions.publish(redis, [version])
    return version.manifest.id
