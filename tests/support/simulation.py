"""The real scheduler against imagined models, on a clock that jumps from event to event."""

import heapq
import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from math import inf

from understudy.core.filters import NO_FILTERS
from understudy.model_client.predictions import Prediction, Query, TooSlow
from understudy.model_client.scheduling.breaker import Breaker
from understudy.model_client.scheduling.calls import Ticket
from understudy.model_client.scheduling.limits import AdaptiveLimits
from understudy.model_client.scheduling.replicas import Replica
from understudy.model_client.scheduling.scheduler import Scheduler

ANSWER = Prediction("model", ["A"])


@dataclass
class Model:
    """Times are in milliseconds. It finishes a call even if the caller has gone."""

    fixed: float = 0
    per_query: float = 0
    workers: int = 1000
    noise: float = 0.05  # The sigma of a log-normal factor.
    network: float = 0.5  # The mean of a delay during which no worker is busy.
    hangs: float = 0  # The share of calls that are never answered.
    fails: object = None  # Given the queries and the calls at work, returns a failure or None.
    calls: list = field(default_factory=list)
    _busy_until: list = field(default_factory=list)

    def take(self, queries, now, chance):
        """When the call ends, and how."""
        while self._busy_until and self._busy_until[0] <= now:
            heapq.heappop(self._busy_until)
        self.calls.append((now, len(queries), len(self._busy_until) + 1))
        failure = self.fails and self.fails(queries, len(self._busy_until))
        if chance.random() < self.hangs:
            return inf, None
        if failure and not failure.said:  # Turned away at the door.
            return now + 0.001, failure
        start = heapq.heappop(self._busy_until) if len(self._busy_until) >= self.workers else now
        work = (self.fixed + self.per_query * len(queries)) * chance.lognormvariate(0, self.noise)
        heapq.heappush(self._busy_until, start + work / 1000)
        delay = chance.expovariate(1 / self.network)
        return start + (work + delay) / 1000, failure or [ANSWER] * len(queries)


class Simulation:
    def __init__(self, *models, timeout=200, most_queries=100, most_calls=128, seed=0):
        self.now, self.timeout, self.log = 0.0, timeout / 1000, []
        self._caps, self._chance = (most_queries, most_calls), random.Random(seed)
        self._events, self._order, self._alarm = [], count(), inf
        self._replies, self._tickets = {}, []
        self.scheduler = Scheduler(self.timeout, 1, lambda event, **f: self.log.append((event, f)))
        for model in models:
            self.add(model)

    def add(self, model):
        replicas = self.scheduler.replicas.all
        breaker = Breaker(lambda: self.now, 1)
        self.scheduler.set_replicas(
            [*replicas, Replica(str(len(replicas)), model, breaker, AdaptiveLimits(*self._caps))]
        )

    def run(self, rate, seconds=10, stores=None, widgets=1, budget=None):
        """Offers `rate` pages a second, at random moments. Returns what became of their queries."""
        stores, end, at = stores or {"default": 1}, self.now + seconds, self.now
        self._tickets = []
        while (at := at + self._chance.expovariate(rate)) < end:
            (store,) = self._chance.choices(list(stores), stores.values())
            user = f"shopper-{self._chance.randrange(1000)}"
            queries = [Query(user, [], "for_you", store, NO_FILTERS, 10, [])] * widgets
            self._at(at, self._ask, queries, budget / 1000 if budget else self.timeout)
        self._at(end, lambda: None)
        while self._events and self._events[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
            self._send()
        return Outcomes(self._tickets, seconds)

    def _at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, next(self._order), action, arguments))

    def _ask(self, queries, budget):
        ticket = Ticket(
            queries, [TooSlow()] * len(queries), budget, self.now + budget, len(queries)
        )
        if refusal := self.scheduler.admit(ticket, self.now):
            self._tickets += [(query, f"{type(refusal).__name__} at once") for query in queries]
        else:
            self._at(ticket.deadline, self._give_up, ticket)

    def _give_up(self, ticket):
        kinds = [type(reply).__name__ for reply in ticket.replies]
        self._tickets += zip(ticket.queries, kinds, strict=True)

    def _send(self):
        while (due := self.scheduler.due_at(self.now)) <= self.now:
            if started := self.scheduler.next_call(self.now):
                replica, call = started
                queries = [pending.query for pending in call.batch]
                end, outcome = replica.transport.take(queries, self.now, self._chance)
                if end > self.now + call.timeout:
                    end, outcome = self.now + call.timeout + 1e-6, TooSlow("no reply in time")
                self._at(end, self._end, replica, call, outcome)
        if due < self._alarm or self._alarm <= self.now:
            self._alarm = due
            self._at(due, lambda: None)

    def _end(self, replica, call, outcome):
        self.scheduler.end_call(replica, call, outcome, self.now)
        self.scheduler.take_finished()


class Outcomes:
    def __init__(self, outcomes, seconds):
        self._outcomes = outcomes
        self.kinds = Counter(kind for _, kind in outcomes)
        self.per_second = self.kinds["Prediction"] / seconds

    def share(self, kind="Prediction", of=lambda query: query.store == "default"):
        kinds = [outcome for query, outcome in self._outcomes if of(query)]
        return kinds.count(kind) / len(kinds)
