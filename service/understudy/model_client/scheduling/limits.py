"""How large a replica's batches may be, and how many calls it may have in flight."""

from math import inf

_FIRST_SIZE = _FIRST_CALLS = 2
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 3.0
_SHORTEST_HOLD, _LONGEST_HOLD = 1.0, 8.0


class SizeLimit:
    """Batches have a size that has worked. One call at a time, the trial, may be larger."""

    def __init__(self, cap: int) -> None:
        self.size = min(_FIRST_SIZE, cap)
        self._cap = self._in_time = cap
        self.growth = 4.0  # How many times larger a trial may be.
        self._too_many = inf
        self._pause, self._next_long_shot = _SHORTEST_PAUSE, 0.0

    @property
    def promising(self) -> int:
        """The largest size that nothing speaks against."""
        step = max(self.growth * self.size, 1.25 * self.size + 1)
        return int(min(step, self._in_time, (self.size + self._too_many) / 2))

    def for_trial(self, now: float) -> int:
        long_shot = self.size + (now >= self._next_long_shot)  # The model may have changed.
        return min(max(self.promising, long_shot), self._cap)

    def worked(self, size: int, now: float) -> None:
        if size >= self._too_many:
            self._too_many = inf
        if size > self._in_time:
            self._put_off_long_shot(now)
        elif size > self.size:
            self._pause = _SHORTEST_PAUSE
        self.size = max(self.size, min(size, self._in_time))

    def failed(self, size: int, now: float) -> None:
        self._too_many = size
        self._put_off_long_shot(now)
        if size <= self.size:
            self.halve(size)

    def forgive(self) -> None:
        """The batch that failed held a query that fails alone."""
        self._too_many = inf

    def halve(self, size: int) -> None:
        self.size = min(self.size, max(size // 2, 1))

    def fit(self, in_time: float) -> None:
        """Takes the largest size that is expected to come back soon enough."""
        self._in_time = int(max(1, min(in_time, self._cap)))
        self.size = min(self.size, self._in_time)

    def _put_off_long_shot(self, now: float) -> None:
        if now >= self._next_long_shot:
            self._next_long_shot = now + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)


class CallLimit:
    """Doubles until calls queue at the replica, and then stays just under that point."""

    def __init__(self, cap: int) -> None:
        self.calls = min(_FIRST_CALLS, cap)
        self.cap = cap
        self.pinched_at = -inf  # When it last kept a query back. Only then is more worth a risk.
        self._crowded_at: int | None = None
        self._hold, self._held_until = _SHORTEST_HOLD, 0.0

    def coped(self, in_flight: int, now: float, surely: bool) -> None:
        if self._crowded_at and in_flight > 1.5 * self._crowded_at + 1:
            self._crowded_at, self._hold = None, _SHORTEST_HOLD  # The replica has grown.
        if self._crowded_at is None and surely:
            wanted = 2 * in_flight
        else:
            wanted = in_flight + max(1, in_flight // 4)
            if self._crowded_at and (now < self._held_until or self.pinched_at < now - 0.5):
                wanted = min(wanted, self._crowded_at - 1)
        self.calls = min(max(self.calls, wanted), self.cap)

    def crowded(self, in_flight: int, keep: float, now: float) -> None:
        """So many calls queued. The more often they do, the later they are tried again."""
        if self._crowded_at and now >= self._held_until:
            self._hold = min(2 * self._hold, _LONGEST_HOLD)
        self._crowded_at, self._held_until = in_flight, now + self._hold
        self.calls = max(1, min(self.calls, int(keep)))

    def halve(self) -> None:
        self.calls = max(1, self.calls // 2)
