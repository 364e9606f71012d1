"""Runs a server's worker processes, replaces dead ones, and serves the sum of their metrics."""

import gc
import multiprocessing
import os
import pkgutil
import signal
import socket
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from understudy.runtime.event_log import EventLog
from understudy.runtime.listener import Listener, reserve
from understudy.runtime.scheduling import schedule_threads
from understudy_models.errors import UserError

GRACE_SECONDS = 5
_RESTART_PAUSE = 1.0  # Between replacements, so that a crash loop cannot take the machine.


def supervise(target: str, listener: Listener, settings: object) -> None:
    """Runs until SIGINT or SIGTERM.

    `target` names a context manager that takes the listener, the settings and an EventLog, and
    serves while it is entered. It is imported in the workers alone: gRPC does not survive a fork.
    """
    listener.check()
    stop = _stop_signals(signal.SIGINT, signal.SIGTERM)
    with ExitStack() as stack:
        claim = stack.enter_context(reserve("--port", listener.host, listener.port))
        listener = replace(listener, port=claim.getsockname()[1])
        if listener.health_port:
            stack.enter_context(reserve("--health-port", listener.host, listener.health_port))
        # Not in the state folder: a full disk under a memory-mapped file would crash the workers.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="understudy-metrics-")
        )
        # gRPC's core logs from its I/O threads, which a blocked pipe would then stop.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        metrics_port = _serve_metrics(listener)
        log = stack.enter_context(EventLog())
        workers: list[BaseProcess] = []
        stack.callback(_stop_all, workers, listener.drain_seconds + GRACE_SECONDS + 2)

        def start() -> Connection:
            context = multiprocessing.get_context("spawn")
            outcome, report = context.Pipe(duplex=False)
            workers.append(context.Process(target=_work, args=(target, listener, settings, report)))
            workers[-1].start()
            report.close()
            return outcome

        for outcome in [start() for _ in range(listener.workers)]:
            if stop in wait([stop, outcome]):
                return
            _raise_if_failed(outcome)
        log.emit(
            "server_started", address=listener.address(listener.port), metrics_port=metrics_port
        )
        while stop not in wait([stop, *(worker.sentinel for worker in workers)]):
            for dead in [worker for worker in workers if not worker.is_alive()]:
                log.emit("worker_replaced", pid=dead.pid, exit_code=dead.exitcode)
                workers.remove(dead)
                _forget_gauges(dead.pid)
                start().close()
                wait([stop], _RESTART_PAUSE)


def _work(target: str, listener: Listener, settings: object, report: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too.
    stop = _stop_signals(signal.SIGTERM)
    parent = multiprocessing.parent_process()
    assert parent
    with EventLog() as log, ExitStack() as stack:
        schedule_threads(listener.pin_workers, log)
        problem = None
        try:
            stack.enter_context(pkgutil.resolve_name(target)(listener, settings, log))
        except UserError as error:
            problem = str(error)
        try:
            report.send(problem)
        except OSError:  # Nobody waits for a replacement's report.
            if problem:
                log.emit("worker_failed", problem=problem)
        if not problem:
            gc.freeze()
            gc.set_threshold(10_000)  # Requests leave few cycles, and each collection is a pause.
            wait([stop, parent.sentinel])
    os._exit(0)  # Finalizing the interpreter under gRPC's threads can hang.


def _raise_if_failed(outcome: Connection) -> None:
    try:
        problem = outcome.recv()
    except EOFError:
        problem = "a worker died while starting"
    if problem:
        raise UserError(problem)


def _stop_signals(*signals: signal.Signals) -> socket.socket:
    """Becomes readable at the first of these signals, whichever thread receives it."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    for number in signals:
        signal.signal(number, lambda *_: None)
    return reader


def _stop_all(workers: list[BaseProcess], patience: float) -> None:
    deadline = time.monotonic() + patience
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
        worker.kill()
        worker.join()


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


def _forget_gauges(pid: int | None) -> None:
    from prometheus_client import multiprocess

    multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
