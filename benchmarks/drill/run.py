"""One drill: traffic and three strands of faults, side by side."""

import random
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

from benchmarks.drill import network
from benchmarks.drill.http_client import HttpClient
from benchmarks.drill.model import TOLD_OF_OPT_OUT
from benchmarks.drill.model_faults import Faults, LogFaults, ModelFaults
from benchmarks.drill.operators import Operator
from benchmarks.drill.silent_faults import SilentFaults
from benchmarks.drill.stage import Stage
from benchmarks.drill.store_faults import StoreFaults
from benchmarks.drill.stranger_faults import StrangerFaults
from benchmarks.drill.traffic import Traffic
from benchmarks.drill.watch import Watch
from tests.support.processes import eventually
from understudy.client import UNREACHABLE, Client

# A restart would hide a leak, so after this share of the requests the gateways stay up.
_RESTARTS_UNTIL = 1 / 3
_MOST_GROWTH = 1.1


def drill(
    folder: Path, requests: int, deadline: float, callers: int, seed: int, pause: float = 0
) -> dict[str, Any]:
    """Runs until there have been that many requests, and every fault at least once."""

    def rng(strand: object) -> random.Random:
        return random.Random(f"{seed} {strand}")

    with ExitStack() as stack:
        stage = Stage(folder, stack)
        operator = Operator(stage, rng("operator"))
        operator.open_shop()
        client = stack.enter_context(Client(stage.target, timeout=deadline))
        eventually(lambda: client.recommend() != UNREACHABLE)
        traffic = Traffic(operator.timelines)
        watch = Watch(stage)
        model, log = ModelFaults(stage, watch, rng("model")), LogFaults(stage, rng("log"))
        store = StoreFaults(stage, operator, watch, rng("store"))
        silent = SilentFaults(stage, operator, watch, rng("silent")).all()
        silent |= StrangerFaults(stage, operator, watch).all()
        done, restarts_over, injected = Event(), Event(), Counter[str]()

        def store_faults() -> Faults:
            if len(traffic.seconds) < requests * _RESTARTS_UNTIL:
                return store.all() | silent
            restarts_over.set()
            return store.sparing_gateways() | silent

        def inject(first: Faults, later: Callable[[], Faults], order: random.Random) -> None:
            faults = first
            while True:
                for name in order.sample(list(faults), len(faults)):
                    if done.is_set() or (faults is not first and len(traffic.seconds) >= requests):
                        return
                    with (folder / "faults.log").open("a") as diary:
                        print(time.strftime("%X"), len(traffic.seconds), name, file=diary)
                    faults[name]()
                    injected[name] += 1
                faults = later()

        def call(number: int) -> None:
            choices, ports = rng(number), [gateway.http_port for gateway in stage.gateways]
            own = HttpClient(ports, deadline) if number % 4 == 3 else client
            while not done.wait(pause):
                traffic.send_one(own, choices)

        started, footprints = time.monotonic(), []
        pool = stack.enter_context(ThreadPoolExecutor(callers + 3))
        stack.callback(done.set)
        calling = [pool.submit(call, caller) for caller in range(callers)]
        strands = [
            pool.submit(inject, model.all(), model.all, rng("model order")),
            pool.submit(inject, log.all(), log.all, rng("log order")),
            pool.submit(inject, store.all() | silent, store_faults, rng("store order")),
        ]
        while not all(strand.done() for strand in strands):
            for ended in wait([*calling, *strands], 1, FIRST_EXCEPTION).done:
                ended.result()
            if restarts_over.is_set():
                footprints.append((len(traffic.seconds), [g.footprint() for g in stage.gateways]))
        done.set()
        for future in (*calling, *strands):
            future.result()

        percentiles = statistics.quantiles(traffic.seconds, n=1000)
        return {
            "requests": len(traffic.seconds),
            **traffic.wrong,
            "opt_outs_leaked": stage.model.log.read_text().count(TOLD_OF_OPT_OUT),
            "internal_errors": sum(
                len(g.events("internal_error") + g.events("worker_replaced"))
                for g in stage.gateways
            ),
            "examples": traffic.examples,
            "seconds": round(time.monotonic() - started),
            "latency_ms": {
                "p50": round(percentiles[499] * 1000, 1),
                "p99": round(percentiles[989] * 1000, 1),
                "p99.9": round(percentiles[998] * 1000, 1),
                "max": round(max(traffic.seconds) * 1000, 1),
            },
            "slowest_change_s": round(max(operator.seconds_to_follow), 2),
            "changes": len(operator.seconds_to_follow),
            "slowest_model_recovery_s": round(max(model.seconds_to_recover), 2),
            "log_lines_dropped": sum(
                g.metric("understudy_log_lines_dropped_total") for g in stage.gateways
            ),
            "slowest_in_status_s": {
                code: round(max(seconds), 1)
                for code, seconds in sorted(watch.seconds_to_show.items())
            },
            "unseen_in_status": watch.unseen,
            "partitions": network.isolated(),
            "full_disk": stage.gateways[0].disk,
            "faults": dict(sorted(injected.items())),
            "sources": dict(traffic.sources.most_common()),
            "reasons": dict(traffic.reasons.most_common()),
            "footprint": _by_quarter(footprints),
        }


def shortfalls(report: dict[str, Any], status_seconds: float) -> list[str]:
    counts = ("failed", "dishonest", "opt_outs_leaked", "internal_errors", "unseen_in_status")
    found = [f"{name}: {report[name]}" for name in counts if report[name]]
    late = [code for code, took in report["slowest_in_status_s"].items() if took > status_seconds]
    found += [f"status was slow to show {code}" for code in late]
    if quarters := report["footprint"]:
        found += [
            f"{what} grew"
            for what in ("megabytes", "threads", "open_files")
            if quarters[-1][what] > max(q[what] for q in quarters[:2]) * _MOST_GROWTH
        ]
    return found


def _by_quarter(samples: list[tuple[int, list[tuple[float, int, int]]]]) -> list[dict[str, int]]:
    """The larger gateway's peaks. A minute is the least that shows a trend."""
    if len(samples) < 60:
        return []
    quarters = []
    for number in range(4):
        part = samples[len(samples) * number // 4 : len(samples) * (number + 1) // 4]
        megabytes, threads, files = map(
            max, zip(*(f for _, both in part for f in both), strict=True)
        )
        quarters.append(
            {
                "from_request": part[0][0],
                "megabytes": round(megabytes),
                "threads": threads,
                "open_files": files,
            }
        )
    return quarters
