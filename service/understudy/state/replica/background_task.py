"""Runs work that can hang, such as disk access, on its own thread so that the caller goes on."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from threading import Thread
from typing import Generic, TypeVar

T = TypeVar("T")


class BackgroundTask(Generic[T]):
    """One job at a time, on a thread that does not keep the process from ending."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now, self._started = now, 0.0
        self._job: Future[T] | None = None
        self._inbox: SimpleQueue[tuple[Callable[[], T], Future[T]]] = SimpleQueue()
        Thread(target=self._work, daemon=True).start()

    @property
    def idle(self) -> bool:
        return self._job is None

    @property
    def seconds_running(self) -> float:
        return self._now() - self._started if self._job else 0

    def start(self, work: Callable[[], T], patience: float) -> None:
        """Starts `work`, and waits up to `patience` seconds for it. No other job may be running."""
        self._job, self._started = Future(), self._now()
        self._inbox.put((work, self._job))
        wait([self._job], patience)

    def collect(self) -> T | None:
        """Returns the job's result or raises its exception, once. None while the job is running."""
        if not (self._job and self._job.done()):
            return None
        job, self._job = self._job, None
        return job.result()

    def _work(self) -> None:
        while True:
            work, job = self._inbox.get()
            try:
                job.set_result(work())
            except Exception as error:
                job.set_exception(error)
            del work, job  # An idle thread must not keep a replaced catalogue alive.
