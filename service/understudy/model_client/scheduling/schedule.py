"""Which queries go to which replica, and when. It has no threads, and is told the time."""

from collections import deque
from collections.abc import Callable, Sequence
from math import inf

from understudy.model_client.predictions import (
    BreakerOpen,
    ModelFailure,
    QueueFull,
    Reply,
)
from understudy.model_client.scheduling.calls import Asked, ModelCall, Purpose, Ticket
from understudy.model_client.scheduling.pace import PLANNED
from understudy.model_client.scheduling.refusals import Suspects, kind_of
from understudy.model_client.scheduling.replica import STAGGER, Replica
from understudy.model_client.scheduling.replica_set import ReplicaSet
from understudy.model_client.scheduling.verdicts import Retry, Verdicts

OVERLOADED, _BREAKER_OPEN = QueueFull(), BreakerOpen()
_PLANNED_IN_OVERLOAD = 0.65  # Of the budget. A longer queue serves no more, and risks them all.


class Schedule:
    def __init__(self, timeout: float, cool_down: float, emit: Callable[..., None]) -> None:
        self.replicas = ReplicaSet(timeout, cool_down, emit)
        self.queue: deque[Asked] = deque()
        self.full_batch = 1
        self._finished: list[Ticket] = []
        self._timeout = timeout
        self._budget = timeout  # What the more patient callers allow of late.
        self._suspects = Suspects()
        self._verdicts = Verdicts(self.replicas, self._suspects, emit)
        self._retries: deque[Retry] = deque()
        self._copies: deque[tuple[Replica, ModelCall]] = deque()
        self._sure_places = 0  # So many queries can wait without a forecast.
        self._latest: ModelCall | None = None
        self._gather_until = self._suspects_turn = self._overloaded_until = -inf

    def set_replicas(self, replicas: Sequence[Replica]) -> None:
        self.replicas.all = replicas
        self._take_stock()

    def admit(self, ticket: Ticket, now: float) -> ModelFailure | None:
        """Queues the ticket's queries, or says why they are not to be asked."""
        if not self.replicas.usable:
            if not self.replicas.allow_a_probe():
                return _BREAKER_OPEN
        elif len(self.queue) >= self._sure_places and self._would_be_late(now):
            for replica in self.replicas.usable:
                replica.pace.flight.pinched_at = now
            return OVERLOADED
        for place, query in enumerate(ticket.queries):
            suspect = self._suspects and self.replicas.usable and self._suspects.apart(query)
            (suspect.waiting if suspect else self.queue).append(Asked(query, ticket, place))
        return None

    def due_at(self, now: float) -> float:
        """When `next_call` will have one, unless a query arrives or a call ends before."""
        if self._copies:
            return now
        due = inf
        if self._retries or (self._suspects and not self.queue and self._waiting_suspects()):
            due = now
        elif self.queue:
            due = now if len(self.queue) >= self.full_batch else self._gather_until
        return max(due, min((r.free_at(now) for r in self._candidates(now)), default=inf))

    def next_call(self, now: float) -> tuple[Replica, ModelCall] | None:
        if self._copies:
            return self._copies.popleft()
        free = [replica for replica in self._candidates(now) if replica.free_at(now) <= now]
        if not free:
            return None
        avoid = self._retries[0].failed_at if self._retries else None
        preferred = self.replicas.preferred
        replica = min(
            free, key=lambda r: (r is avoid, r not in preferred, len(r.in_flight), r.called_at)
        )
        asked, purpose = self._next_batch(replica, now)
        if not asked:
            return None
        call = replica.begin(asked, purpose, self._timeout, now)
        if purpose is Purpose.FIRST:
            self._began(replica, call, now)
        return replica, call

    def ended(
        self, replica: Replica, call: ModelCall, outcome: Sequence[Reply] | ModelFailure, now: float
    ) -> ModelFailure | None:
        """Returns the call's failure, unless its queries get another chance."""
        failure = None
        replica.in_flight.remove(call)
        if call is self._latest:
            self._latest, self._gather_until = None, now
        if isinstance(outcome, ModelFailure):
            retries = self._verdicts.failed(replica, call, outcome, self._budget, now)
            self._retries += retries
            failure = None if retries else outcome
            outcome = () if retries else [outcome] * len(call.asked)
        else:
            self._verdicts.answered(replica, call, outcome, self._budget, now)
        if call.purpose is not Purpose.COPY:
            for asked, reply in zip(call.asked, outcome, strict=False):
                self._reply(asked, reply)
                if self._suspects and not isinstance(reply, ModelFailure):
                    cleared = self._suspects.pop(kind_of(asked.query), None)
                    self.queue.extendleft(reversed(cleared.waiting) if cleared else ())
        self._take_stock()
        return failure

    def take_finished(self) -> list[Ticket]:
        """The tickets that have got their last reply since this was last asked."""
        finished, self._finished = self._finished, []
        return finished

    def _would_be_late(self, now: float) -> bool:
        forecast = self.replicas.forecast(len(self.queue), now)
        share = _PLANNED_IN_OVERLOAD if now < self._overloaded_until else PLANNED
        # The next call must have time to fill, however little that leaves.
        longest_wait = max(share * self._budget - forecast.call, 0)
        if not forecast.batches_ahead:
            longest_wait = max(longest_wait, (PLANNED * self._budget - forecast.call) * 0.75)
        if forecast.wait > longest_wait and forecast.batches_ahead:
            self._overloaded_until = now + self._budget
        return forecast.wait > longest_wait

    def _candidates(self, now: float) -> list[Replica]:
        waited = self.queue and self.queue[0].ticket.deadline - now < 0.75 * self._budget
        return self.replicas.candidates(pressed=bool(waited) or len(self.queue) > self.full_batch)

    def _waiting_suspects(self) -> deque[Asked] | None:
        lanes = [suspect.waiting for suspect in self._suspects.values() if suspect.waiting]
        return min(lanes, key=lambda lane: lane[0].ticket.deadline, default=None)

    def _next_batch(self, replica: Replica, now: float) -> tuple[list[Asked], Purpose]:
        if self._retries:
            retry = self._retries.popleft()
            return [asked for asked in retry.asked if asked.ticket.deadline > now], retry.purpose
        # Suspects use the calls that others can spare, and now and then one that they cannot.
        lane = self._waiting_suspects() if self._suspects else None
        can_spare = not self.queue or replica.pace.flight.calls - len(replica.in_flight) > 1
        if lane and (can_spare or now >= self._suspects_turn):
            self._suspects_turn = now + 10 * replica.pace.latency.of(1)
            return self._take(lane, replica.pace.batch.size, replica, now), Purpose.SUSPECTS
        if len(self.queue) < self.full_batch and now < self._gather_until:
            return [], Purpose.FIRST
        return self._take(self.queue, replica.room(now), replica, now), Purpose.FIRST

    def _take(self, lane: deque[Asked], most: int, replica: Replica, now: float) -> list[Asked]:
        """Leaves out those whose callers have gone, or would have before the answer."""
        seconds = 0.8 * replica.pace.latency.of(min(most, len(lane)))
        taken: list[Asked] = []
        while lane and len(taken) < most:
            asked = lane.popleft()
            left = asked.ticket.deadline - now
            if left > seconds or (left > 0 and asked.ticket.budget * (1 - STAGGER) < seconds):
                taken.append(asked)
            elif left > 0:
                self._reply(asked, OVERLOADED)
        return taken

    def _began(self, replica: Replica, call: ModelCall, now: float) -> None:
        latency = replica.pace.latency
        budget = max(call.asked[0].ticket.budget, call.asked[-1].ticket.budget)
        if PLANNED * budget > latency.record:  # No plan can serve a caller with less.
            self._budget = min(max(budget, 0.85 * self._budget), self._timeout)
        else:
            self._budget = self._timeout
        spare = PLANNED * self._budget - latency.of(len(call.asked))
        self._latest, self._gather_until = call, now + min(STAGGER * self._budget, spare / 2)
        if len(self.queue) >= len(call.asked):
            replica.pace.flight.pinched_at = now
        self._verdicts.earn_retries(len(call.asked))
        if replica.is_closed:
            for other in self.replicas.due_a_copy(now):
                copy = other.begin(call.asked[:1], Purpose.COPY, self._timeout, now)
                self._copies.append((other, copy))

    def _reply(self, asked: Asked, reply: Reply) -> None:
        ticket = asked.ticket
        ticket.replies[asked.place] = reply
        ticket.unanswered -= 1
        if not ticket.unanswered:
            self._finished.append(ticket)

    def _take_stock(self) -> None:
        was_usable = self.replicas.usable
        self.replicas.judge()
        if self.replicas.preferred:
            pace = self.replicas.preferred[0].pace
            self.full_batch = pace.batch.promising
            is_quick = 2 * pace.latency.of(pace.batch.size) < PLANNED * self._budget
            self._sure_places = pace.batch.size if is_quick else 0
        elif was_usable or not any(r.in_flight or r.probe is not None for r in self.replicas.all):
            lanes = [self.queue, *(suspect.waiting for suspect in self._suspects.values())]
            for lane in (*lanes, *(deque(retry.asked) for retry in self._retries)):
                while lane:
                    self._reply(lane.popleft(), _BREAKER_OPEN)
            self._retries.clear()
