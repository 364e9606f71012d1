"""A circuit breaker: stops calls to a replica that keeps failing, and finds out when it is back."""

from collections import deque
from collections.abc import Callable
from enum import IntEnum
from threading import Lock

_WINDOW = 20  # The breaker opens when half of the last 20 calls have failed.
_MIN_FAILURES = 5


class BreakerState(IntEnum):
    CLOSED = 0
    HALF_OPEN = 1
    OPEN = 2


class Breaker:
    """A circuit breaker. While open, it lets one test call (a probe) through per cool-down period.

    A probe that is never reported is followed by the next, so the breaker cannot stay half open.
    """

    def __init__(self, now: Callable[[], float], cool_down: float) -> None:
        self._now, self._cool_down = now, cool_down
        self._lock = Lock()
        self._failures: deque[bool] = deque(maxlen=_WINDOW)
        # When the next test call is allowed. None while the breaker is closed.
        self._next_probe: float | None = None
        self._probing = False
        # Counts the breaker's state changes, so that `report` can ignore calls begun before a
        # change.
        self.generation = 0

    @property
    def state(self) -> BreakerState:
        next_probe = self._next_probe
        if next_probe is None:
            return BreakerState.CLOSED
        if self._probing and self._now() < next_probe:
            return BreakerState.HALF_OPEN
        return BreakerState.OPEN

    def admit(self) -> int | None:
        """A permit to hand to `report`, or None if the replica must not be called."""
        with self._lock:
            if self._next_probe is not None:
                if self._now() < self._next_probe:
                    return None
                self._enter(BreakerState.HALF_OPEN)
            return self.generation

    def report(self, permit: int, failed: bool) -> None:
        with self._lock:
            if permit != self.generation:
                return  # The call began before the last change of state.
            if self._probing:
                self._enter(BreakerState.OPEN if failed else BreakerState.CLOSED)
                return
            self._failures.append(failed)
            if failed and sum(self._failures) >= max(_MIN_FAILURES, len(self._failures) / 2):
                self._enter(BreakerState.OPEN)

    def open_for(self, seconds: float) -> None:
        """Opens the breaker, so that no call is let through for at least `seconds`."""
        with self._lock:
            until = max(self._now() + seconds, self._next_probe or 0)
            self._enter(BreakerState.OPEN)
            self._next_probe = until

    def _enter(self, state: BreakerState) -> None:
        self.generation += 1
        self._failures.clear()
        self._probing = state is BreakerState.HALF_OPEN
        self._next_probe = None if state is BreakerState.CLOSED else self._now() + self._cool_down
