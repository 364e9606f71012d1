"""Other ways to run it: models, workers, stores and a large catalogue."""

import os
import shutil
import statistics
import subprocess
import time
from threading import Timer

from benchmarks.speed.bench import (
    ANY_SOURCE,
    CLIENT_CORE,
    FALLBACK,
    SERVER_CORE,
    WARM_UP,
    Stack,
    show,
)
from tests.support.callers import workers_of
from tests.support.gateway import assortment, publish
from tests.support.processes import UNDERSTUDY, eventually, free_port
from understudy.state.lists import Lists
from understudy.state.redis import versions
from understudy.v1 import recommendation_pb2 as pb

STORES = 10


def width(bench):
    for part in (_http_model, _workers, _start_up, _stores, _large_catalog):
        part(bench)


def _http_model(bench):
    model = bench.script("http_model", "{}", *bench.products[:20])
    gateway = bench.gateway(f"http://127.0.0.1:{model.port}/")
    stack = Stack(gateway, model, bench.redis, "model")
    show("an HTTP model that does no work", stack.measure(bench.requests()))
    show("the same, a lone request", stack.measure(bench.requests(), in_flight=1))
    gateway.kill()
    model.kill()


def _workers(bench):
    for options in (["--workers", "1"], ["--workers", "2"], ["--pin-workers", "false"]):
        gateway = bench.gateway(_no_model(), *options, cores=(SERVER_CORE, CLIENT_CORE))
        time.sleep(1)
        stack = Stack(gateway, None, bench.redis, FALLBACK)
        figures = stack.measure(bench.requests(), in_flight=64, links=16)
        show(" ".join(options) + ", fallbacks", figures)
        gateway.kill()


def _start_up(bench):
    def to_first_answer():
        began = time.perf_counter()
        gateway = bench.gateway(_no_model())
        gateway.recommend()
        took = time.perf_counter() - began
        gateway.kill()
        return took

    def help_text():
        began = time.perf_counter()
        subprocess.run([*UNDERSTUDY, "--help"], check=True, capture_output=True)
        return time.perf_counter() - began

    for title, timed in {"start to first answer": to_first_answer, "--help": help_text}.items():
        show(title, f"{statistics.median(timed() for _ in range(3)):7.2f} s")


def _stores(bench):
    names = [f"s{n}" for n in range(STORES)]
    lists = Lists.decode(
        versions.live(bench.redis.client, "lists", "default").part(versions.SERVED)
    )
    models = bench.folder / "many-models"
    shutil.rmtree(models, ignore_errors=True)
    for name in names:
        publish(bench.redis.client, lists, name)
        shutil.copytree(bench.models / "default", models / name, copy_function=os.link)
    with bench.ours(models, names[0]) as ours:
        requests = [
            pb.RecommendRequest(user_id=user, store=names[n % STORES])
            for n, user in enumerate(bench.shoppers)
        ]
        show(f"{STORES} stores, each with its own model", ours.measure(requests))
        show("  memory of the model server's one worker", _megabytes(ours.model))
    with bench.ours(models, names[0], model_workers=2) as ours:
        ours.measure(requests, source=ANY_SOURCE)
        show("  and of two workers together", _megabytes(ours.model))


def _megabytes(server):
    """A file of arrays that the workers share counts once, and whole, even if little was read."""
    regions = [region for worker in workers_of(server) for region in worker.memory_maps()]
    shared = {region.path: region.size for region in regions if region.path.endswith(".arrays")}
    own = sum(region.pss for region in regions if region.path not in shared)
    return f"{(own + sum(shared.values())) / 1e6:7.0f} MB"


def _large_catalog(bench):
    redis, gateway = bench.redis.client, bench.gateway(_no_model())
    stack = Stack(gateway, None, bench.redis, FALLBACK)
    (worker,) = workers_of(gateway)
    before = worker.memory_info().rss / 1e6
    requests, steady = [pb.RecommendRequest(store="large")], {"rate": lambda _: 400}

    versions.publish(redis, _large_release(redis, "OLD"))
    gateway.until(lambda answer: answer.items, store="large")
    release = _large_release(redis, "NEW")
    eventually(lambda: worker.cpu_percent(0.5) < 10)  # It has saved its copy.
    show("500,000 products, fallbacks at 400/s", quiet := stack.measure(requests, 4, **steady))
    Timer(WARM_UP + 0.1, versions.publish, (redis, release)).start()
    loading = stack.measure(requests, 4, **steady)
    is_loaded = gateway.recommend(store="large").items[0].product_id.startswith("NEW")
    show(f"the same while a release loads: {loading.p99_ms / quiet.p99_ms:.1f}x p99", loading)
    show("  it was being served by the end", "yes" if is_loaded else "NO")
    gateway.until(lambda answer: answer.items[0].product_id.startswith("NEW"), store="large")
    after = worker.memory_info().rss / 1e6
    show("memory per worker, after that", f"{after:7.0f} MB ({before:.0f} without them)")
    gateway.kill()


def _large_release(redis, prefix):
    products = [f"{prefix}-{n:08}" for n in range(500_000)]
    by_category = {f"category {n}": products[n::500][:400] for n in range(500)}
    contents = {
        versions.CATALOG: assortment({p: f"category {n % 500}" for n, p in enumerate(products)}),
        versions.LISTS: Lists(time.time(), {"": products[:2000]} | by_category),
    }
    return [
        versions.Version.pack(
            kind,
            "large",
            versions.live_id(redis, kind, "large"),
            {},
            {versions.SERVED: it.encode()},
        )
        for kind, it in contents.items()
    ]


def _no_model():
    return f"grpc://127.0.0.1:{free_port()}"
