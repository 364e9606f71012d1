"""Which queries go to which replica, and when.

A page's queries are admitted to the queue (`admit`), leave it in a batch (`next_call`), and get
their replies or another try (`end_call`). The scheduler has no threads, and is told the time.
"""

from collections import deque
from collections.abc import Callable, Sequence
from math import inf

from understudy.model_client.predictions import BreakerOpen, ModelFailure, QueueFull, Reply
from understudy.model_client.scheduling.calls import (
    STAGGER_SHARE,
    ModelCall,
    PendingQuery,
    Purpose,
    Ticket,
)
from understudy.model_client.scheduling.failures import FailurePolicy, RetryBatch
from understudy.model_client.scheduling.limits import PLANNED_SHARE
from understudy.model_client.scheduling.queues import Quarantine, QueryQueue
from understudy.model_client.scheduling.replicas import Replica, ReplicaSet

OVERLOADED, _BREAKER_OPEN = QueueFull(), BreakerOpen()
# In overload, queueing and the model call may use only this fraction of the callers' time. A longer
# queue would serve no more queries, and would risk a timeout for all.
_PLANNED_SHARE_IN_OVERLOAD = 0.65


class Scheduler:
    def __init__(self, timeout: float, cool_down: float, emit: Callable[..., None]) -> None:
        self.replicas = ReplicaSet(timeout, cool_down, emit)
        self.full_batch = 1  # When this many queries wait, they are sent without waiting for more.
        self._timeout = timeout
        self._budget = timeout  # The seconds that the more patient of recent callers could wait.
        self._queue = QueryQueue()
        self._quarantine = Quarantine()
        self._failure_policy = FailurePolicy(self.replicas, self._quarantine, emit)
        self._retries: deque[RetryBatch] = deque()
        self._shadow_calls: deque[tuple[Replica, ModelCall]] = deque()
        self._finished: list[Ticket] = []
        self._safe_queue_length = 0  # Shorter queues admit a query without the cost of a forecast.
        self._latest_call: ModelCall | None = None  # Queries gather into a batch while it runs.
        self._gather_until = self._next_quarantine_turn = self._overloaded_until = -inf

    @property
    def queue_length(self) -> int:
        return len(self._queue)

    def set_replicas(self, replicas: Sequence[Replica]) -> None:
        self.replicas.replace(replicas)
        self._follow_replicas()

    def admit(self, ticket: Ticket, now: float) -> ModelFailure | None:
        """Queues the ticket's queries, or returns why the model will not be asked."""
        usable = self.replicas.usable
        if not usable:
            if not self.replicas.request_probe():
                return _BREAKER_OPEN
        elif len(self._queue) >= self._safe_queue_length and self._would_be_late(now):
            for replica in usable:
                replica.limits.record_backlog(now)
            return OVERLOADED
        may_quarantine = bool(usable and self._quarantine)
        for index, query in enumerate(ticket.queries):
            pending = PendingQuery(query, ticket, index)
            if not (may_quarantine and self._quarantine.enqueue(pending)):
                self._queue.append(pending)
        return None

    def due_at(self, now: float) -> float:
        """Returns when `next_call` will have a call to make, unless something changes sooner."""
        if self._shadow_calls:
            return now
        due = inf
        if self._retries or (not self._queue and self._quarantine.has_waiting):
            due = now
        elif self._queue:
            due = now if len(self._queue) >= self.full_batch else self._gather_until
        return max(due, min((r.free_at(now) for r in self._candidates(now)), default=inf))

    def next_call(self, now: float) -> tuple[Replica, ModelCall] | None:
        if self._shadow_calls:
            return self._shadow_calls.popleft()
        free = [replica for replica in self._candidates(now) if replica.free_at(now) <= now]
        if not free:
            return None
        avoid = self._retries[0].failed_replica if self._retries else None
        preferred = self.replicas.preferred
        replica = min(
            free, key=lambda r: (r is avoid, r not in preferred, len(r.in_flight), r.called_at)
        )
        batch, purpose = self._next_batch(replica, now)
        if not batch:
            return None
        call = replica.begin(batch, purpose, self._timeout, now)
        if purpose is Purpose.FIRST_TRY:
            self._after_first_try_began(replica, call, now)
        return replica, call

    def end_call(
        self, replica: Replica, call: ModelCall, outcome: Sequence[Reply] | ModelFailure, now: float
    ) -> ModelFailure | None:
        """Records a model call's end. Returns its failure, unless its queries will be retried."""
        replica.end(call)
        if call is self._latest_call:
            self._latest_call, self._gather_until = None, now
        failure = None
        if not isinstance(outcome, ModelFailure):
            self._failure_policy.on_replies(replica, call, outcome, self._budget, now)
            self._deliver(call, outcome)
        elif retries := self._failure_policy.on_failure(replica, call, outcome, self._budget, now):
            self._retries += retries
        else:
            failure = outcome
            self._deliver(call, [failure] * len(call.batch))
        self._follow_replicas()
        return failure

    def take_finished(self) -> list[Ticket]:
        """Returns the pages (tickets) whose queries were all answered since this was
        last called."""
        finished, self._finished = self._finished, []
        return finished

    def _would_be_late(self, now: float) -> bool:
        batches_ahead, wait, call_seconds = self.replicas.forecast(len(self._queue), now)
        share = _PLANNED_SHARE_IN_OVERLOAD if now < self._overloaded_until else PLANNED_SHARE
        max_wait = max(share * self._budget - call_seconds, 0)
        if not batches_ahead:  # Even in overload, the next batch needs time to fill.
            max_wait = max(max_wait, (PLANNED_SHARE * self._budget - call_seconds) * 0.75)
        if wait > max_wait and batches_ahead:
            self._overloaded_until = now + self._budget
        return wait > max_wait

    def _candidates(self, now: float) -> list[Replica]:
        queue = self._queue
        has_waited = bool(queue) and queue[0].ticket.deadline - now < 0.75 * self._budget
        return self.replicas.candidates(has_backlog=has_waited or len(queue) > self.full_batch)

    def _next_batch(self, replica: Replica, now: float) -> tuple[list[PendingQuery], Purpose]:
        if self._retries:
            retry = self._retries.popleft()
            return [each for each in retry.batch if each.ticket.deadline > now], retry.purpose
        limits = replica.limits
        # Queries of a kind that the model has been refusing are sent when a replica has spare
        # capacity. Under load they get about one call in ten.
        has_spare_call = not self._queue or limits.concurrency - len(replica.in_flight) > 1
        if self._quarantine.has_waiting and (has_spare_call or now >= self._next_quarantine_turn):
            self._next_quarantine_turn = now + 10 * limits.latency.expected(1)
            purpose = Purpose.QUARANTINED
            batch, too_late = self._quarantine.take(limits.batch_size, limits.latency, now)
        elif len(self._queue) >= self.full_batch or now >= self._gather_until:
            purpose = Purpose.FIRST_TRY
            batch, too_late = self._queue.take(replica.next_batch_size(now), limits.latency, now)
        else:
            return [], Purpose.FIRST_TRY
        self._refuse(too_late, OVERLOADED)
        return batch, purpose

    def _after_first_try_began(self, replica: Replica, call: ModelCall, now: float) -> None:
        batch, latency = call.batch, replica.limits.latency
        budget = max(batch[0].ticket.budget, batch[-1].ticket.budget)
        if PLANNED_SHARE * budget > latency.fastest_ever:
            self._budget = min(max(budget, 0.85 * self._budget), self._timeout)
        # These callers' deadlines are too short for any call, so limits are not fitted to them.
        else:
            self._budget = self._timeout
        slack = PLANNED_SHARE * self._budget - latency.expected(len(batch))
        self._latest_call = call
        self._gather_until = now + min(STAGGER_SHARE * self._budget, slack / 2)
        if len(self._queue) >= len(batch):
            replica.limits.record_backlog(now)
        self._failure_policy.earn_retries(len(batch))
        if replica.breaker_is_closed:
            for left_out in self.replicas.request_shadow_calls(now):
                shadow = left_out.begin(batch[:1], Purpose.SHADOW, self._timeout, now)
                self._shadow_calls.append((left_out, shadow))

    def _deliver(self, call: ModelCall, replies: Sequence[Reply]) -> None:
        if call.purpose is Purpose.SHADOW:
            return
        may_release = bool(self._quarantine)
        for pending, reply in zip(call.batch, replies, strict=True):
            if pending.ticket.set_reply(pending.index, reply):
                self._finished.append(pending.ticket)
            if may_release and not isinstance(reply, ModelFailure):
                self._queue.extendleft(reversed(self._quarantine.release(pending.query)))

    def _refuse(self, queries: Sequence[PendingQuery], reason: ModelFailure) -> None:
        for pending in queries:
            if pending.ticket.set_reply(pending.index, reason):
                self._finished.append(pending.ticket)

    def _follow_replicas(self) -> None:
        """Adapts to the replicas' health and limits. With none usable, waiting queries fail."""
        replicas = self.replicas
        was_usable = replicas.usable
        replicas.classify()
        if replicas.preferred:
            limits = replicas.preferred[0].limits
            self.full_batch = limits.target_batch_size
            is_quick = 2 * limits.latency.expected(limits.batch_size) < PLANNED_SHARE * self._budget
            self._safe_queue_length = limits.batch_size if is_quick else 0
        elif was_usable or not any(r.in_flight or r.has_probe_permit for r in replicas.all):
            self._refuse(self._queue.take_all() + self._quarantine.take_all(), _BREAKER_OPEN)
            while self._retries:
                self._refuse(self._retries.popleft().batch, _BREAKER_OPEN)
