"""Runs a server's workers, replaces dead and stuck ones, and serves the sum of their metrics."""

import os
import resource
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path

from understudy.runtime.event_log import EventLog
from understudy.runtime.listener import Listener, reserve
from understudy.runtime.process.workers import BEAT_SECONDS, Worker, stop_signals
from understudy_models.errors import UserError

GRACE_SECONDS = 5
_RESTART_PAUSE = 1.0  # Seconds between worker restarts, so that a crash loop cannot use up the CPU.
_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


def supervise(target: str, listener: Listener, settings: object) -> None:
    """Runs until SIGINT or SIGTERM.

    `target` names a context manager that takes the listener, the settings and an EventLog, and
    yields its running Server. It is imported in the workers alone: gRPC does not survive a fork.
    """
    listener.check()
    _allow_many_connections()
    stop = stop_signals(signal.SIGINT, signal.SIGTERM)
    with ExitStack() as stack:
        listener = _claim_ports(listener, stack)
        # Metric files go in a temporary folder, not the state folder: they are memory-mapped, so a
        # full disk would crash the workers.
        os.environ[_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory(prefix="understudy-"))
        # Turn off gRPC's own log: a blocked stderr pipe would stop gRPC's I/O threads.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        # By default glibc gives threads separate heaps, and each keeps its peak memory.
        os.environ.setdefault("MALLOC_ARENA_MAX", "1")
        metrics_port = _serve_metrics(listener)
        log = stack.enter_context(EventLog())
        workers: list[Worker] = []
        stack.callback(_stop_all, workers, listener.drain_seconds + GRACE_SECONDS + 2)
        workers.extend(Worker(target, listener, settings) for _ in range(listener.workers))
        for worker in workers:
            if stop in wait([stop, worker.reports]):
                return
            worker.read_reports()
            if worker.problem or not worker.has_started:
                raise UserError(worker.problem or "a worker died while starting")
        log.emit(
            "server_started",
            address=listener.address(listener.port),
            http_address=listener.http_port and listener.address(listener.http_port),
            metrics_port=metrics_port,
        )
        _keep_running(workers, lambda: Worker(target, listener, settings), stop, log)


def private_folder() -> Path:
    """A folder for workers' files, private to this user and deleted when the server stops."""
    return Path(os.environ[_FOLDER])


def _allow_many_connections() -> None:
    """Raises the open-file limit (often 1,024), since each HTTP call in flight has a connection."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _claim_ports(listener: Listener, stack: ExitStack) -> Listener:
    """Reserves the listener's ports. Returns the listener with a free port in place of each 0."""

    def claim(flag: str, port: int) -> int:
        return int(stack.enter_context(reserve(flag, listener.host, port)).getsockname()[1])

    listener = replace(listener, port=claim("--port", listener.port))
    if listener.http_port is not None:
        listener = replace(listener, http_port=claim("--http-port", listener.http_port))
    if listener.health_port:
        claim("--health-port", listener.health_port)
    return listener


def _keep_running(
    workers: list[Worker], start: Callable[[], Worker], stop: socket.socket, log: EventLog
) -> None:
    while stop not in (ended := wait([stop, *(w.process.sentinel for w in workers)], BEAT_SECONDS)):
        # `is_alive` can be true of a dying process, so check the process's sentinel instead.
        dead = [worker for worker in workers if worker.process.sentinel in ended]
        for worker in workers:
            worker.count_beat()
        for worker in [each for each in workers if each in dead or each.is_stuck]:
            _retire(worker, worker in dead, log)
            workers.remove(worker)
            workers.append(start())
            if wait([stop], _RESTART_PAUSE):
                return


def _retire(worker: Worker, has_died: bool, log: EventLog) -> None:
    from prometheus_client import multiprocess

    from understudy.runtime import metrics

    process = worker.process
    cause = metrics.DIED if has_died else metrics.STUCK
    process.kill()
    process.join(1)  # A process that hangs on a disk does not end at once.
    worker.read_reports()
    if worker.problem:
        log.emit("worker_failed", problem=worker.problem)
    log.emit("worker_replaced", pid=process.pid, exit_code=process.exitcode, cause=cause)
    metrics.workers_replaced[cause].inc()
    metrics.last_replacement.set_to_current_time()
    multiprocess.mark_process_dead(process.pid)  # type: ignore[no-untyped-call]


def _stop_all(workers: list[Worker], patience: float) -> None:
    deadline = time.monotonic() + patience
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        worker.process.kill()
        worker.process.join()


def _serve_metrics(listener: Listener) -> int | None:
    if listener.metrics_port is None:
        return None
    from prometheus_client import CollectorRegistry, multiprocess, start_http_server

    registry, host = CollectorRegistry(), listener.metrics_host or listener.host
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    try:
        server, _ = start_http_server(listener.metrics_port, host, registry)
    except OSError as error:
        raise UserError(
            f"--metrics-port {listener.metrics_port}: cannot listen on {host}: {error.strerror}"
        ) from None
    return server.server_port
