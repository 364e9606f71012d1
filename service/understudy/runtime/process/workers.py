"""A worker process: its main loop, and the supervisor's handle on it."""

import gc
import multiprocessing
import os
import pkgutil
import signal
import socket
import traceback
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait

from understudy.runtime.event_log import EventLog
from understudy.runtime.listener import Listener
from understudy.runtime.process.scheduling import schedule_threads
from understudy_models.errors import UserError

BEAT_SECONDS = 1.0
_MOST_MISSED_BEATS = 7


class Worker:
    """The supervisor's handle on one worker process.

    The worker sends None as a heartbeat after each self-check, or a message if it cannot start.
    """

    def __init__(self, target: str, listener: Listener, settings: object) -> None:
        context = multiprocessing.get_context("spawn")
        self.reports, report = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(target, listener, settings, report))
        self.process.start()
        report.close()
        self.problem: str | None = None
        self._missed_beats: int | None = None  # None while starting, which has no time limit.

    @property
    def has_started(self) -> bool:
        return self._missed_beats is not None

    @property
    def is_stuck(self) -> bool:
        return (self._missed_beats or 0) >= _MOST_MISSED_BEATS

    def read_reports(self) -> None:
        with suppress(EOFError):
            while self.reports.poll():
                self.problem, self._missed_beats = self.reports.recv(), 0

    def count_beat(self) -> None:
        """Counts missed heartbeats. A count, unlike a timer, kills no worker if the VM
        is paused."""
        if self._missed_beats is not None:
            self._missed_beats += 1
        self.read_reports()


def stop_signals(*signals: signal.Signals) -> socket.socket:
    """A socket that becomes readable when any thread receives one of these signals."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    for number in signals:
        signal.signal(number, lambda *_: None)
    return reader


def _work(target: str, listener: Listener, settings: object, report: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too.
    stop = stop_signals(signal.SIGTERM)
    parent = multiprocessing.parent_process()
    assert parent
    try:
        with EventLog() as log, ExitStack() as stack, suppress(BrokenPipeError):
            schedule_threads(listener.pin_workers, log)
            try:
                server = stack.enter_context(pkgutil.resolve_name(target)(listener, settings, log))
            except UserError as error:
                report.send(str(error))
                return
            report.send(None)
            gc.freeze()
            # Collect garbage rarely: requests leave few reference cycles, and each collection is a
            # pause.
            gc.set_threshold(10_000)
            while not wait([stop, parent.sentinel], BEAT_SECONDS):
                if server.answers():
                    report.send(None)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    finally:
        os._exit(0)  # Finalizing the interpreter under gRPC's threads can hang.
