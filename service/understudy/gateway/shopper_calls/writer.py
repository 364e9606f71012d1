"""Gathers the events of concurrent calls into one Redis write, on a thread of its own."""

import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Generic, TypeVar

from understudy.runtime.threads import waiting

_MOST_WAITING = 128  # The most calls that may wait for Redis, since each holds a thread.
_FULL_WRITE = 600  # Events or products per write. More would hold up Redis or the GIL.
_LONGEST_REST = 0.1

Call = TypeVar("Call")
Outcome = TypeVar("Outcome")


class NotStored(Exception):
    """The data could not be stored in Redis just now. Sending the call again may succeed."""


class _Waiter(Generic[Call, Outcome]):
    __slots__ = ("call", "done", "outcome")
    outcome: Outcome | Exception

    def __init__(self, call: Call) -> None:
        self.call, self.done = call, Lock()
        self.done.acquire()


class Writer(Generic[Call, Outcome]):
    def __init__(
        self,
        write: Callable[[Sequence[Call]], Sequence[Outcome | Exception]],
        size_of: Callable[[Call], int],
        rest: float = 0,
    ) -> None:
        """After each `write`, the thread sleeps `rest` times as long as it worked."""
        self._write, self._size_of, self._rest = write, size_of, rest
        self._queue: SimpleQueue[_Waiter[Call, Outcome]] = SimpleQueue()
        Thread(target=self._run, daemon=True).start()

    def store(self, call: Call) -> Outcome:
        """Returns once Redis has the call, or raises the error that the write gave for it."""
        if self._queue.qsize() >= _MOST_WAITING:
            raise NotStored("too many calls already wait for Redis; send this one again")
        waiter: _Waiter[Call, Outcome] = _Waiter(call)
        self._queue.put(waiter)
        with waiting():
            waiter.done.acquire()
        if isinstance(waiter.outcome, Exception):
            raise waiter.outcome
        return waiter.outcome

    def store_later(self, call: Call) -> None:
        """Queues the call for writing without waiting. Drops the call if the queue is half full."""
        if self._queue.qsize() < _MOST_WAITING // 2:
            self._queue.put(_Waiter(call))

    def _run(self) -> None:
        while True:
            batch = self._next_batch()
            started = time.thread_time()
            outcomes: list[Outcome | Exception]
            try:
                outcomes = [*self._write([waiter.call for waiter in batch])]
            except Exception as error:
                # Fail the queued calls too, or each would wait for a timeout of its own.
                batch += [self._queue.get() for _ in range(self._queue.qsize())]
                outcomes = [error] * len(batch)
            for waiter, outcome in zip(batch, outcomes, strict=True):
                waiter.outcome = outcome
                waiter.done.release()
            time.sleep(min((time.thread_time() - started) * self._rest, _LONGEST_REST))

    def _next_batch(self) -> list[_Waiter[Call, Outcome]]:
        batch = [self._queue.get()]
        size = self._size_of(batch[0].call)
        while size < _FULL_WRITE and not self._queue.empty():
            batch.append(self._queue.get())
            size += self._size_of(batch[-1].call)
        return batch
