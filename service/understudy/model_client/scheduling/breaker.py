"""Stops asking a replica that keeps failing, and finds out when it is back."""

from collections import deque
from collections.abc import Callable
from enum import IntEnum
from threading import Lock

WINDOW = 20  # The latest calls, of which half must have failed.
FEWEST_FAILURES = 5


class BreakerState(IntEnum):
    CLOSED = 0
    HALF_OPEN = 1
    OPEN = 2


class Breaker:
    """While open it lets one probe through per cool-down, however long the outage has lasted.

    A probe that is never reported is simply followed by the next, so half open cannot last.
    """

    def __init__(self, now: Callable[[], float], cool_down: float) -> None:
        self._now, self._cool_down = now, cool_down
        self._lock = Lock()
        self._failures: deque[bool] = deque(maxlen=WINDOW)
        self._next_probe: float | None = None  # None while closed
        self._probing = False
        self.generation = 0  # While it is closed, this is every call's permit.

    @property
    def state(self) -> BreakerState:
        next_probe = self._next_probe
        if next_probe is None:
            return BreakerState.CLOSED
        return (
            BreakerState.HALF_OPEN
            if self._probing and self._now() < next_probe
            else BreakerState.OPEN
        )

    def admit(self) -> int | None:
        """A permit to hand to `report`, or None if the model is not to be called."""
        with self._lock:
            if self._next_probe is not None:
                if self._now() < self._next_probe:
                    return None
                self._enter(BreakerState.HALF_OPEN)
            return self.generation

    def report(self, permit: int, failed: bool) -> None:
        with self._lock:
            if permit != self.generation:
                return  # The call began before the last change of state, so it is old news.
            if self._probing:
                self._enter(BreakerState.OPEN if failed else BreakerState.CLOSED)
                return
            self._failures.append(failed)
            if failed and sum(self._failures) >= max(FEWEST_FAILURES, len(self._failures) / 2):
                self._enter(BreakerState.OPEN)

    def _enter(self, state: BreakerState) -> None:
        self.generation += 1
        self._failures.clear()
        self._probing = state is BreakerState.HALF_OPEN
        self._next_probe = None if state is BreakerState.CLOSED else self._now() + self._cool_down
