"""Runs a model's scheduler on real threads: callers wait while sender threads call the model."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from threading import Condition, Lock, Thread
from typing import Protocol

from understudy.model_client.predictions import ModelFailure, Query, Reply, TooSlow, outcome_of
from understudy.model_client.scheduling.calls import ModelCall, Purpose, Ticket
from understudy.model_client.scheduling.replicas import Replica
from understudy.model_client.scheduling.scheduler import OVERLOADED, Scheduler
from understudy.runtime.threads import waiting

_LINGER_STEP, _MAX_LINGER = 0.0005, 0.002
_NO_REPLY = TooSlow()


class ServerLoad(Protocol):
    """The gateway's own requests: those that wait for a thread, and those being handled."""

    @property
    def queued(self) -> int: ...
    @property
    def working(self) -> int: ...


class Batcher:
    def __init__(
        self,
        scheduler: Scheduler,
        max_waiting: int,
        load: ServerLoad,
        on_call: Callable[[float, ModelFailure | None], None],
        on_bug: Callable[[Exception], None],
    ) -> None:
        self._scheduler, self._max_waiting, self._load = scheduler, max_waiting, load
        self._on_call, self._on_bug = on_call, on_bug
        self._lock = Lock()  # Guards the scheduler.
        self._has_work = Condition(self._lock)
        self._waiting: set[Ticket] = set()
        self._idle_senders = 1
        Thread(target=self._send_forever, daemon=True).start()

    def set_replicas(self, replicas: Sequence[Replica]) -> None:
        with self._lock:
            self._scheduler.set_replicas(replicas)
            self._wake_callers()
            self._has_work.notify()

    def ask(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        # A lock serves as the "answer is ready" signal, since an Event costs far more CPU.
        answered = Lock()
        answered.acquire()
        ticket = self._submit(queries, budget, answered)
        if ticket.unanswered:
            with waiting():
                answered.acquire(timeout=budget)
        self._waiting.discard(ticket)
        return ticket.replies

    async def ask_async(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        loop = asyncio.get_running_loop()
        answered: asyncio.Future[None] = loop.create_future()
        ticket = self._submit(queries, budget, answered)
        if not ticket.unanswered:
            self._waiting.discard(ticket)
            return ticket.replies
        timer = loop.call_later(budget, _resolve, [answered])
        try:
            await answered
        finally:
            timer.cancel()
            self._waiting.discard(ticket)
        return ticket.replies

    def _submit(self, queries: Sequence[Query], budget: float, waiter: object) -> Ticket:
        now, size, scheduler = time.monotonic(), len(queries), self._scheduler
        ticket = Ticket(queries, [_NO_REPLY] * size, budget, now + budget, size, waiter)
        refusal: ModelFailure | None = OVERLOADED
        if max(len(self._waiting), self._load.queued) < self._max_waiting:
            with self._lock:
                before = scheduler.queue_length
                refusal = scheduler.admit(ticket, now)
                # A sender is woken only for the first query, and for the one that fills a batch.
                if not refusal and (not before or before < scheduler.full_batch <= before + size):
                    self._has_work.notify()
        if refusal:
            ticket.refuse(refusal)
        else:
            self._waiting.add(ticket)
        return ticket

    def _send_forever(self) -> None:
        while True:
            try:
                self._send_next()
            except Exception as error:  # Whatever went wrong, this thread must keep sending.
                self._on_bug(error)
                time.sleep(_MAX_LINGER)

    def _send_next(self) -> None:
        with self._lock:
            replica, call = self._wait_for_a_call()
            if self._scheduler.due_at(call.started) < inf:
                self._has_work.notify()
            was_last_idle = self._idle_senders == 1
            self._idle_senders -= not was_last_idle  # A new sender replaces the last idle one.
        if was_last_idle:
            self._add_sender()
        queries = [pending.query for pending in call.batch]
        outcome = outcome_of(replica.transport, queries, call.timeout)
        with self._lock:
            now = time.monotonic()
            self._idle_senders += 1
            failure = self._scheduler.end_call(replica, call, outcome, now)
            self._wake_callers()
        if call.purpose is not Purpose.SHADOW:
            self._on_call(now - call.started, failure)

    def _add_sender(self) -> None:
        try:
            Thread(target=self._send_forever, daemon=True).start()
        except RuntimeError:  # No thread can be started, so the next call waits for this one.
            with self._lock:
                self._idle_senders -= 1

    def _wait_for_a_call(self) -> tuple[Replica, ModelCall]:
        scheduler = self._scheduler
        while True:
            now = time.monotonic()
            due = scheduler.due_at(now)
            if due > now:
                self._has_work.wait(None if due == inf else due - now)
                continue
            self._linger(now + _MAX_LINGER)
            started = scheduler.next_call(time.monotonic())
            self._wake_callers()
            if started:
                return started

    def _linger(self, until: float) -> None:
        """Waits briefly, so that requests which the gateway is handling can join the batch."""
        scheduler, full = self._scheduler, self._scheduler.full_batch
        while self._load.working and 0 < scheduler.queue_length < full and time.monotonic() < until:
            self._lock.release()
            time.sleep(_LINGER_STEP)
            self._lock.acquire()

    def _wake_callers(self) -> None:
        by_loop = defaultdict(list)
        for ticket in self._scheduler.take_finished():
            if isinstance(ticket.waiter, asyncio.Future):
                by_loop[ticket.waiter.get_loop()].append(ticket.waiter)
            else:
                ticket.waiter.release()
        for loop, futures in by_loop.items():
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(_resolve, futures)


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
