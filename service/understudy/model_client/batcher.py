"""One model behind its breaker. Queries that arrive during a call share the next one."""

import asyncio
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Protocol

from understudy.model_client.breaker import Breaker
from understudy.model_client.predictions import (
    BreakerOpen,
    Garbled,
    ModelFailure,
    Query,
    QueueFull,
    Reply,
    TooSlow,
)
from understudy.runtime.threads import waiting

Headers = tuple[tuple[str, str], ...]

BATCH_SIZE = 100
_LINGER_STEP, _LONGEST_LINGER = 0.0005, 0.002
# A call that has used this share of the timeout no longer holds up the next one.
_STAGGER = 0.1
_SENDERS = 12  # Enough that one is free while a timeout's worth of staggered calls hang.
_NO_REPLY, _QUEUE_FULL, _BREAKER_OPEN = TooSlow(), QueueFull(), BreakerOpen()


class Transport(Protocol):
    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        """Returns or raises ModelFailure within `timeout` seconds."""


class Load(Protocol):
    """The server's calls that have yet to start, and those that it is working on."""

    @property
    def queued(self) -> int: ...
    @property
    def working(self) -> int: ...


class Ticket:
    """One page's queries, and later their replies."""

    __slots__ = ("answered", "deadline", "permit", "queries", "replies")

    def __init__(self, queries: Sequence[Query], budget: float, permit: int) -> None:
        self.queries, self.permit, self.deadline = queries, permit, time.monotonic() + budget
        self.replies: Sequence[Reply] = [_NO_REPLY] * len(queries)
        self.answered = Lock()  # Far cheaper than an Event.
        self.answered.acquire()


class Batcher:
    def __init__(
        self,
        transport: Transport,
        breaker: Breaker,
        timeout: float,
        max_waiting: int,
        on_call: Callable[[float, ModelFailure | None], None],
        load: Load,
    ) -> None:
        self.breaker = breaker
        self._transport, self._timeout, self._max_waiting = transport, timeout, max_waiting
        self._on_call, self._load = on_call, load
        self._queue: SimpleQueue[Ticket] = SimpleQueue()
        self._waiting: set[Ticket] = set()
        self._turn = Lock()
        self._latest_call, self._latest_start = Event(), 0.0
        for _ in range(_SENDERS):
            Thread(target=self._send_forever, daemon=True).start()

    def ask(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        if max(len(self._waiting), self._load.queued) >= self._max_waiting:
            return [_QUEUE_FULL] * len(queries)
        permit = self.breaker.admit()
        if permit is None:
            return [_BREAKER_OPEN] * len(queries)
        ticket = Ticket(queries, budget, permit)
        self._waiting.add(ticket)
        self._queue.put(ticket)
        with waiting():
            ticket.answered.acquire(timeout=budget)
        self._waiting.remove(ticket)
        return ticket.replies

    async def ask_async(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        return await asyncio.to_thread(self.ask, queries, budget)

    def _send_forever(self) -> None:
        while True:
            with self._turn:
                tickets = self._next_batch()
                ended = self._latest_call = Event()
                self._latest_start = time.monotonic()
            if tickets:
                self._send(tickets)
            ended.set()

    def _next_batch(self) -> list[Ticket]:
        tickets = [self._queue.get()]
        if self._queue.qsize() < BATCH_SIZE:
            self._latest_call.wait(self._latest_start + self._timeout * _STAGGER - time.monotonic())
        self._linger()
        size = len(tickets[0].queries)
        while size < BATCH_SIZE and not self._queue.empty():
            tickets.append(self._queue.get())
            size += len(tickets[-1].queries)
        now = time.monotonic()
        return [ticket for ticket in tickets if ticket.deadline > now]

    def _linger(self) -> None:
        """Lets calls that the server is working on join the batch. With none, it does not wait."""
        until = time.monotonic() + _LONGEST_LINGER
        while self._load.working and self._queue.qsize() < BATCH_SIZE and time.monotonic() < until:
            time.sleep(_LINGER_STEP)

    def _send(self, tickets: list[Ticket]) -> None:
        queries = [query for ticket in tickets for query in ticket.queries]
        started, failure = time.monotonic(), None
        try:
            replies = self._predict(queries, started + self._timeout)
        except Exception as error:  # Whatever went wrong, this thread must live on.
            failure = (
                error if isinstance(error, ModelFailure) else ModelFailure(type(error).__name__)
            )
            replies = [failure] * len(queries)
        # One shopper's malformed prediction is no reason to stop asking for the others.
        garbled = sum(isinstance(reply, Garbled) for reply in replies) * 2 > len(replies)
        self.breaker.report(max(ticket.permit for ticket in tickets), bool(failure) or garbled)
        self._on_call(time.monotonic() - started, failure)
        start = 0
        for ticket in tickets:
            ticket.replies = replies[start : (start := start + len(ticket.queries))]
            ticket.answered.release()

    def _predict(self, queries: list[Query], deadline: float) -> list[Reply]:
        try:
            replies = self._transport.predict(queries, self._timeout)
        except ModelFailure as failure:
            time_left = deadline - time.monotonic()
            if not failure.retryable or time_left <= 0:
                raise
            replies = self._transport.predict(queries, time_left)
        if len(replies) != len(queries):
            detail = f"{len(replies)} predictions for {len(queries)} queries"
            raise Garbled(detail)
        return replies
