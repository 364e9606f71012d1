"""Threads for requests and for background work."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Any

from understudy.serving.event_log import EventLog

_Job = tuple[Callable[..., object], tuple[Any, ...]]
_ACCEPTED: Future[None] = Future()
_ACCEPTED.set_result(None)


class Pool:
    """An executor for jobs that report their own results, as gRPC's do, and raise nothing.

    It saves ThreadPoolExecutor's future per job and reuses the thread whose stack is still in the
    cache, which together are a fifth of an empty handler's cost. It also says how busy it is.
    """

    def __init__(self, most_threads: int) -> None:
        self._most_threads, self._threads = most_threads, 0
        self._lock = Lock()
        self._idle: list[SimpleQueue[_Job]] = []
        self._backlog: deque[_Job] = deque()

    @property
    def unfinished(self) -> int:
        return self._threads - len(self._idle) + len(self._backlog)

    def submit(self, function: Callable[..., object], *arguments: Any) -> Future[None]:
        job = (function, arguments)
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
            elif self._threads < self._most_threads:
                self._threads += 1
                Thread(target=self._work, args=job, daemon=True).start()
            else:
                self._backlog.append(job)
        return _ACCEPTED

    def _work(self, function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        inbox: SimpleQueue[_Job] = SimpleQueue()
        while True:
            function(*arguments)
            del function, arguments  # An idle thread must not keep its last call alive.
            with self._lock:
                if self._backlog:
                    inbox.put(self._backlog.popleft())
                else:
                    self._idle.append(inbox)
            function, arguments = inbox.get()


def every(seconds: float, work: Callable[[], None], log: EventLog) -> Event:
    """Repeats `work` for the life of the process. The event is set once it has run."""
    has_run = Event()

    def repeat() -> None:
        while True:
            try:
                work()
            except Exception as error:
                log.emit_bug(error)
            has_run.set()
            time.sleep(seconds)

    Thread(target=repeat, daemon=True).start()
    return has_run
