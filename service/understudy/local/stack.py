"""The commands of a real deployment, each with the flags that tie it to the others."""

import json
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from understudy.commands.controls import restore
from understudy.local.children import STOPPED, Child, Children
from understudy.local.home import Home
from understudy.state.redis.connection import connected
from understudy.state.replica.follower import Follower
from understudy.state.snapshot import Shop
from understudy_models.errors import UserError
from understudy_models.tables.inputs import Inputs

HOST = "127.0.0.1"
_PYTHON = (sys.executable, "-P", "-m")  # -P: a file in the current folder must not pass for ours.
_UNDERSTUDY = (*_PYTHON, "understudy")


@dataclass(frozen=True)
class Ports:
    gateway: int
    http: int
    metrics: int
    preview: int
    model: int


class Stack:
    redis: Child
    model: Child
    gateway: Child

    def __init__(self, children: Children, home: Home, ports: Ports, scratch: Path) -> None:
        self.home, self.ports = home, ports
        self._children, self._socket = children, scratch / "redis.sock"
        self._model_lock = threading.Lock()
        self.redis_program = shutil.which("redis-server") or shutil.which("valkey-server")
        self.redis_url = f"unix://{quote(str(self._socket))}"
        self.target = f"{HOST}:{ports.gateway}"
        self.metrics_url = f"http://{HOST}:{ports.metrics}/metrics"

    def start_redis(self) -> None:
        command: list[object] = [*_PYTHON, "understudy.local.memory_redis", self._socket]
        if self.redis_program:
            command = [self.redis_program, "--port", 0, "--unixsocket", self._socket]
            command += ["--dir", self.home.redis, "--appendonly", "yes", "--save", ""]
        self.redis = self._children.start("redis", *command)
        self.redis.wait_until(self._redis_answers)
        self.home.drop_copied_lists()
        with connected(self.redis_url) as redis, suppress(UserError):  # There may be no copy yet.
            restore.restore(redis, self.home.state_dir)

    def refresh(self, inputs: Inputs, as_of: str, progress: Callable[[str], None]) -> Any:
        # The guard compares with the run before, which here is no reason to refuse.
        command = ("bestsellers", "refresh", "--as-of", as_of, "--approve")
        return self._job("refresh", command, inputs, progress)

    def train(self, inputs: Inputs, progress: Callable[[str], None]) -> Any:
        command = ("model", "train", "--out", self.home.models, "--approve")
        return self._job("train", command, inputs, progress)

    def shop(self) -> Shop:
        with connected(self.redis_url) as redis:
            (follower := Follower(lambda: redis, None)).poll()
        return follower.snapshot.shop("default")

    def start_servers(self, model_timeout_ms: float) -> None:
        self._start_model()
        self.model.wait_until(lambda: logged(self.model, "server_started"))
        self.gateway = self._children.start(
            "gateway",
            *(*_UNDERSTUDY, "serve", "--redis-url", self.redis_url),
            *("--port", self.ports.gateway, "--metrics-port", self.ports.metrics),
            *("--http-port", self.ports.http),
            *("--model-url", f"grpc://{HOST}:{self.ports.model}"),
            *("--model-timeout-ms", model_timeout_ms, "--state-dir", self.home.state_dir),
        )
        self.gateway.wait_until(lambda: logged(self.gateway, "server_started"))

    def freeze_model(self) -> None:
        self.model.signal(signal.SIGSTOP)

    def kill_model(self) -> None:
        self.model.stop(patience=0)

    def restore_model(self) -> None:
        with self._model_lock:
            if self.model.state == STOPPED:
                self._start_model()
            self.model.signal(signal.SIGCONT)

    def _start_model(self) -> None:
        self.model = self._children.start(
            "model",
            *(*_UNDERSTUDY, "model", "serve", self.home.models),
            *("--port", self.ports.model, "--redis-url", self.redis_url),
        )

    def _job(
        self,
        name: str,
        command: tuple[object, ...],
        inputs: Inputs,
        progress: Callable[[str], None],
    ) -> Any:
        """Returns the command's JSON report."""
        reports: list[str] = []
        flags = ("--redis-url", self.redis_url, "--json", *_reader_arguments(inputs))
        job = self._children.start(name, *_UNDERSTUDY, *command, *flags)
        job.finish(lambda line: reports.append(line) if line.startswith("{") else progress(line))
        return json.loads(reports[-1])

    def _redis_answers(self) -> bool:
        with suppress(UserError), connected(self.redis_url) as redis:
            return bool(redis.ping())
        return False


def logged(server: Child, word: str) -> list[Any]:
    """The server's latest events that have `word` as a value."""
    quoted = json.dumps(word)
    return [json.loads(line) for line in list(server.lines) if quoted in line and line[0] == "{"]


def _reader_arguments(inputs: Inputs) -> Iterator[str]:
    for name, value in vars(inputs).items():
        flag = "--" + name.replace("_", "-")
        if name in ("orders", "origins"):
            continue
        if isinstance(value, Mapping):
            yield from (f"{flag.removesuffix('s')}={role}={title}" for role, title in value.items())
        elif value is not None:
            yield from (f"{flag}={one}" for one in (value if isinstance(value, tuple) else [value]))
    yield from ("--", *map(str, inputs.orders))
