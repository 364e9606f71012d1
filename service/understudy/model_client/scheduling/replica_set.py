"""Which of a model's replicas gets the next call, and how long a query would wait for one."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from understudy.model_client.scheduling.breaker import BreakerState
from understudy.model_client.scheduling.replica import STAGGER, Replica


class Forecast(NamedTuple):
    batches_ahead: int
    wait: float
    call: float


class ReplicaSet:
    def __init__(self, timeout: float, cool_down: float, emit: Callable[..., None]) -> None:
        self.all: Sequence[Replica] = ()
        self.preferred: list[Replica] = []
        self.usable: list[Replica] = []  # These, and slow ones that help when these cannot keep up.
        self._left_out: list[Replica] = []
        self._timeout, self._cool_down, self._emit = timeout, cool_down, emit

    @property
    def state(self) -> BreakerState:
        return min((replica.breaker.state for replica in self.all), default=BreakerState.OPEN)

    def judge(self) -> None:
        closed = [replica for replica in self.all if replica.is_closed]
        if len(self.all) == 1:
            self.preferred = self.usable = closed
            self._left_out = []
            return
        measured = [replica.usual_seconds for replica in closed if replica.usual_seconds]
        slow = 2 * min(measured, default=0) + STAGGER * self._timeout
        self.preferred = [replica for replica in closed if replica.usual_seconds <= slow]
        self.usable = [r for r in closed if r in self.preferred or r.failures_in_a_row < 2]
        before, self._left_out = self._left_out, [r for r in self.all if r not in self.preferred]
        for replica in self.all:
            if replica in self._left_out and replica not in before:
                detail = replica.last_failure if replica.failures_in_a_row else "slower than others"
                self._emit("replica_left_out", replica=replica.name, detail=detail)
            elif replica in before and replica not in self._left_out:
                self._emit("replica_back", replica=replica.name)

    def allow_a_probe(self) -> bool:
        """With every breaker open: whether one of them will now let a call through."""
        for replica in self.all:
            if (permit := replica.breaker.admit()) is not None:
                replica.probe = permit
                return True
        return False

    def due_a_copy(self, now: float) -> Iterator[Replica]:
        """A replica that is left out is tried with a copy of a query, which costs no shopper."""
        for replica in self._left_out:
            is_due = now >= replica.next_copy and replica.free_at(now) <= now
            if is_due and (permit := replica.breaker.admit()) is not None:
                replica.probe, replica.next_copy = permit, now + self._cool_down
                yield replica

    def candidates(self, pressed: bool) -> list[Replica]:
        chosen = self.usable if pressed else self.preferred
        return chosen or [replica for replica in self.all if replica.probe is not None]

    def forecast(self, place: int, now: float) -> Forecast:
        """For the query at this place in the queue."""
        openings = sorted(at for replica in self.usable for at in replica.openings(now))
        size = round(fmean([replica.pace.batch.size for replica in self.usable]))
        next_size = max(replica.pace.batch.for_trial(now) for replica in self.usable)
        batches_ahead = max(0, (place - next_size) // size + 1)
        if not batches_ahead:  # It will grow while it waits, to about the size of the last ones.
            sizes = [len(r.in_flight[-1].asked) for r in self.usable if r.in_flight]
            size = max(place + 1, min(size, max(sizes, default=0)))
        seconds = fmean([replica.pace.latency.of(size) for replica in self.usable])
        rounds, turn = divmod(batches_ahead, len(openings))
        return Forecast(batches_ahead, openings[turn] - now + rounds * seconds, seconds)
