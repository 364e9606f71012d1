"""Gathers the events of concurrent calls into one Redis write, on a thread of its own."""

import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from threading import Lock, Thread

from understudy.runtime.threads import waiting
from understudy.shoppers.events import EventBatch, Receipt

MOST_WAITING = 128  # Waiting calls. Each holds a thread, so they must not pile up if Redis hangs.
_MOST_EVENTS = 600  # In one write, so that none holds up Redis or the interpreter for long.
# After a write the thread sleeps this many times as long as it worked. That bounds the CPU which
# events take from pages, and lets the waiting calls gather into one larger write.
_REST = 6
_LONGEST_REST = 0.1


class NotStored(Exception):
    """Sending the call again may succeed."""


class _Waiter:
    __slots__ = ("call", "done", "outcome")
    outcome: Receipt | Exception

    def __init__(self, call: EventBatch) -> None:
        self.call, self.done = call, Lock()
        self.done.acquire()


class Writer:
    def __init__(self, write: Callable[[Sequence[EventBatch]], Sequence[Receipt]]) -> None:
        self._write = write
        self._queue: SimpleQueue[_Waiter] = SimpleQueue()
        Thread(target=self._run, daemon=True).start()

    def store(self, call: EventBatch) -> Receipt:
        """Returns once Redis has the call, or raises what the write raised."""
        if self._queue.qsize() >= MOST_WAITING:
            raise NotStored("too many calls already wait for Redis; send this one again")
        self._queue.put(waiter := _Waiter(call))
        with waiting():
            waiter.done.acquire()
        if isinstance(waiter.outcome, Exception):
            raise waiter.outcome
        return waiter.outcome

    def store_later(self, call: EventBatch) -> None:
        """Does not wait, and drops the call if the queue is half full."""
        if self._queue.qsize() < MOST_WAITING // 2:
            self._queue.put(_Waiter(call))

    def _run(self) -> None:
        while True:
            batch = self._next_batch()
            started = time.thread_time()
            outcomes: list[Receipt | Exception]
            try:
                outcomes = [*self._write([waiter.call for waiter in batch])]
            except Exception as error:
                # Fail the queued calls too, or each would wait for a timeout of its own.
                batch += [self._queue.get() for _ in range(self._queue.qsize())]
                outcomes = [error] * len(batch)
            for waiter, outcome in zip(batch, outcomes, strict=True):
                waiter.outcome = outcome
                waiter.done.release()
            time.sleep(min((time.thread_time() - started) * _REST, _LONGEST_REST))

    def _next_batch(self) -> list[_Waiter]:
        batch = [self._queue.get()]
        events = len(batch[0].call.events)
        while events < _MOST_EVENTS and not self._queue.empty():
            batch.append(self._queue.get())
            events += len(batch[-1].call.events)
        return batch
