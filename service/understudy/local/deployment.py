"""Runs Redis, the model server and the gateway as child processes, for `understudy run` and
`understudy up`.
"""

import json
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from understudy.core.defaults import LOOPBACK
from understudy.local.children import PYTHON, RUNNING, STOPPED, Child, Children, Program, command
from understudy.runtime.listener import reserve
from understudy.state.redis.connection import connected
from understudy_models.errors import UserError
from understudy_models.files import private_folder
from understudy_models.recommender.bucket import ModelRoot

# The minimum time between two starts of a server, so that a crash loop uses little CPU.
_RESTART_SECONDS = 5
_CALLED_AT = {"0.0.0.0": LOOPBACK, "::": "::1"}


@dataclass(frozen=True)
class Ports:
    """The gateway's addresses. The fields are named after the parameters of `serve`."""

    host: str
    port: int
    http_port: int | None
    metrics_host: str | None
    metrics_port: int

    def reserved(self, claims: ExitStack) -> "Ports":
        """Reserves the ports until `claims` closes, and returns them with each 0 replaced by a free
        port. Raises if a port is taken.
        """
        http, metrics_host = self.http_port, self.metrics_host or self.host
        return replace(
            self,
            port=claim(claims, "--port", self.port, self.host),
            http_port=None if http is None else claim(claims, "--http-port", http, self.host),
            metrics_port=claim(claims, "--metrics-port", self.metrics_port, metrics_host),
        )

    @property
    def local_host(self) -> str:
        return _CALLED_AT.get(self.host, self.host)

    @property
    def target(self) -> str:
        return address(self.host, self.port)

    @property
    def metrics_url(self) -> str:
        return f"http://{address(self.metrics_host or self.host, self.metrics_port)}/metrics"

    def in_words(self) -> list[str]:
        http = [f"HTTP     http://{address(self.host, self.http_port)}"] if self.http_port else []
        return [f"gRPC     {self.target}", *http, f"Metrics  {self.metrics_url}"]


def claim(claims: ExitStack, flag: str, port: int, host: str = LOOPBACK) -> int:
    return int(claims.enter_context(reserve(flag, host, port)).getsockname()[1])


def address(host: str, port: int) -> str:
    """Returns host:port for calling, from this machine, a server that listens on `host`."""
    host = _CALLED_AT.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def redis_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


class Service:
    """A program that should keep running, and its current process."""

    def __init__(self, title: str, children: Children, program: Program) -> None:
        self.title, self.restarts = title, True
        self._children, self._lock = children, threading.Lock()
        self.child = children.start(program)

    def start_if_stopped(self) -> None:
        with self._lock:
            if self.child.state == STOPPED:
                self.child = self._children.start(self.child.program)

    def wait_for_start(self) -> None:
        self.child.wait_until(lambda: logged(self.child, "server_started"))


class Deployment:
    """Starts the servers, and gives each the addresses and secrets that it needs for the others."""

    def __init__(self, children: Children, user_key: str, redis_url: str = "") -> None:
        self.children, self.user_key, self.redis_url = children, user_key, redis_url
        self._services: list[Service] = []
        self._model_access: dict[str, object] = {}

    def start_redis(self, folder: Path, socket: Path) -> Service:
        """Starts Redis. If neither redis-server nor valkey-server is on PATH, starts fakeredis,
        which saves nothing to disk.
        """
        arguments: list[object] = [*PYTHON, "understudy.local.memory_redis", socket]
        if program := redis_program():
            arguments = [program, "--port", 0, "--unixsocket", socket, "--loglevel", "warning"]
            arguments += ["--dir", private_folder(folder), "--appendonly", "yes", "--save", ""]
        self.redis_url = f"unix://{quote(str(socket))}"
        return self._start("Redis", Program("redis", arguments))

    def redis_answers(self) -> bool:
        with suppress(UserError), connected(self.redis_url) as redis:
            return bool(redis.ping())
        return False

    def start_model(self, models: ModelRoot, port: int, **fixed: object) -> Service:
        """Starts the model server on loopback, with a random token that only the gateway gets. The
        user's host, port, token and TLS settings do not apply to the model server.
        """
        token = secrets.token_hex()
        listening = {"host": LOOPBACK, "port": port, "tokens": (token,), "drain_seconds": 0}
        unused = ("health_port", "metrics_port", "tls_cert", "tls_key", "tls_client_ca")
        if isinstance(models, Path):
            private_folder(models)
        fixed = {"folder": models, **listening, **dict.fromkeys(unused), **fixed}
        self._model_access = {"model_url": (f"grpc://{LOOPBACK}:{port}",), "model_token": token}
        return self._start("The model server", self._server("model", "model serve", fixed))

    def start_gateway(self, ports: Ports, *, shares_stdout: bool = False, **fixed: Any) -> Service:
        program = self._server("gateway", "serve", vars(ports) | self._model_access | fixed)
        stop_seconds = program.stop_seconds + fixed.get("drain_seconds", 0)
        program = replace(program, shares_stdout=shares_stdout, stop_seconds=stop_seconds)
        gateway = self._start("The gateway", program)
        gateway.wait_for_start()
        return gateway

    def supervise(
        self, on_change: Callable[[Service, str], None], step: Callable[[], None] = lambda: None
    ) -> None:
        """Loops forever: restarts servers that have exited, and calls `step` ten times a second."""
        states = dict.fromkeys(self._services, RUNNING)
        while True:
            for service, known in states.items():
                if (state := service.child.state) != known:
                    states[service] = state
                    on_change(service, state)
                age = time.monotonic() - service.child.started_at
                if state == STOPPED and service.restarts and age > _RESTART_SECONDS:
                    service.start_if_stopped()
            step()
            self.children.forget_the_dead()
            time.sleep(0.1)

    def _server(self, name: str, words: str, fixed: Mapping[str, object]) -> Program:
        shared = {"redis_url": self.redis_url, "user_key": self.user_key}
        return command(name, words, {**shared, **fixed})

    def _start(self, title: str, program: Program) -> Service:
        self._services.append(Service(title, self.children, program))
        return self._services[-1]


def logged(server: Child, word: str) -> list[Any]:
    """Returns the server's recent JSON log lines that contain the string `word`, parsed."""
    quoted = json.dumps(word)
    return [json.loads(line) for line in list(server.lines) if quoted in line and line[0] == "{"]
