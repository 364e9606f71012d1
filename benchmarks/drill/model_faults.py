"""Faults of the model and of the log. Each does its harm, lets traffic meet it, and mends it."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import grpc

from benchmarks.drill import network, shop
from benchmarks.drill.model import MOODS, NAME
from benchmarks.drill.stage import DrilledGateway, Stage
from benchmarks.drill.watch import Watch
from tests.support.processes import eventually
from understudy.v1.recommendation_pb2 import RecommendRequest

Faults = dict[str, Callable[[], None]]
_FAILURES = "timeout|model_error|rate_limited|invalid_output|circuit_open|overloaded"
Harm = Callable[[], AbstractContextManager[None]]


class ModelFaults:
    def __init__(self, stage: Stage, watch: Watch, rng: random.Random) -> None:
        self.seconds_to_recover: list[float] = []
        self._stage, self._watch, self._rng = stage, watch, rng
        self._watched: set[str] = set()

    def all(self) -> Faults:
        model, set_mood = self._stage.model, self._stage.mood.write_text
        pairs = {"killed": (model.kill, model.start), "frozen": (model.freeze, model.thaw)}
        pairs |= {mood: (partial(set_mood, mood), partial(set_mood, "")) for mood in MOODS}
        harms: dict[str, Harm] = {name: partial(_between, *pair) for name, pair in pairs.items()}
        if network.isolated():
            harms["partitioned"] = partial(network.cut_off, "model", [model.port])
        return {f"model {name}": partial(self._spell, name, harm) for name, harm in harms.items()}

    def _spell(self, name: str, harm: Harm) -> None:
        time.sleep(self._rng.uniform(2, 5))
        with harm():
            if name in self._watched:
                time.sleep(self._rng.uniform(0.3, 4))
            else:
                self._watched.add(name)
                # Some shoppers get `empty_output` at all times, so the code alone shows nothing.
                words = "empty_output" if name == "silent" else _FAILURES
                self._watch.sees("model_failing", words=words)
        mended = time.monotonic()
        # A gateway may be restarting, so one of the two is enough here.
        eventually(lambda: any(map(_is_personal, self._stage.gateways)))
        self.seconds_to_recover.append(time.monotonic() - mended)


class LogFaults:
    def __init__(self, stage: Stage, rng: random.Random) -> None:
        self._stage, self._rng = stage, rng

    def all(self) -> Faults:
        return {"log pipe blocked": self._block}

    def _block(self) -> None:
        with self._rng.choice(self._stage.gateways).log_blocked():
            time.sleep(25)
        time.sleep(5)


@contextmanager
def _between(harm: Callable[[], object], mend: Callable[[], object]) -> Iterator[None]:
    harm()
    yield
    mend()


def _is_personal(gateway: DrilledGateway) -> bool:
    try:
        request = RecommendRequest(user_id="regular-0", store=shop.BARE_STORE)
        return gateway.stub.Recommend(request, timeout=5).source == NAME
    except grpc.RpcError:
        return False
