"""How long a replica's calls take, and what makes them take longer."""

from collections import deque
from collections.abc import Sequence
from math import inf, sqrt
from operator import mul
from statistics import fmean
from typing import NamedTuple

_SMOOTHING = 0.2
_REMEMBERED = 64


class Sample(NamedTuple):
    seconds: float
    size: int
    in_flight: int  # When the call began, itself included.


class Latency:
    """A call takes a fixed time, and a time for each of its queries."""

    def __init__(self) -> None:
        self._samples: deque[Sample] = deque(maxlen=_REMEMBERED)
        self._usual_seconds = self._usual_size = self.per_query = 0.0
        self._was_far_off = False
        self.record = inf  # The quickest call ever.

    def of(self, size: int) -> float:
        """Zero until a call has been measured."""
        on_the_line = self._usual_seconds + self.per_query * (size - self._usual_size)
        # However steep the line, a query takes no less than its share of a usual call.
        return max(on_the_line, self._usual_seconds * min(1, size / max(self._usual_size, 1)))

    def add(self, sample: Sample) -> None:
        is_far_off = sample.seconds > 2 * self.of(sample.size) > 0
        if is_far_off and self._was_far_off:  # The model has changed: the rest would mislead.
            self._samples = deque([self._samples[-1]], _REMEMBERED)
        self._was_far_off = is_far_off
        weight = max(_SMOOTHING, 1 / (len(self._samples) + 1))
        self._samples.append(sample)
        self.record = min(self.record, sample.seconds)
        self._usual_seconds += weight * (sample.seconds - self._usual_seconds)
        self._usual_size += weight * (sample.size - self._usual_size)

    def at_most(self, size: int) -> float:
        """As if there were no fixed time: for a size that has not been measured."""
        return self._usual_seconds * max(1, size / max(self._usual_size, 1))

    def quickest(self, size: float) -> float:
        """The least that a call of this size is known to need."""
        return min((s.seconds * max(1, size / s.size) for s in self._samples), default=0.0)

    def refit(self) -> None:
        seconds, sizes, in_flight = zip(*self._samples, strict=True)
        if per_query := _effect(sizes, on=seconds, apart_from=in_flight):
            self.per_query = per_query.slope if per_query.least > 0 else 0.0


class Effect(NamedTuple):
    slope: float
    doubt: float  # The true slope is probably within this much of it.

    @property
    def least(self) -> float:
        return self.slope - self.doubt


def crowding(samples: Sequence[Sample]) -> Effect | None:
    """Near 1 if calls queue behind each other at the replica; near 0 if they run side by side."""
    seconds, sizes, in_flight = zip(*samples, strict=True)
    per_call = _effect(in_flight, on=seconds, apart_from=sizes)
    scale = fmean(in_flight) / fmean(seconds)
    return per_call and Effect(per_call.slope * scale, per_call.doubt * scale)


def _effect(
    cause: Sequence[float], on: Sequence[float], apart_from: Sequence[float]
) -> Effect | None:
    """By least squares. None if the cause has not varied."""
    other = _centred(apart_from)
    x, y = _without(other, _centred(cause)), _without(other, _centred(on))
    spread, freedom = _dot(x, x), len(x) - 3
    if spread < 0.3 or freedom < 1:
        return None
    noise = _without(x, y)
    standard_error = sqrt(_dot(noise, noise) / freedom / spread)
    students_t = 2 + 4 / freedom  # About that of a 95% interval.
    return Effect(_dot(x, y) / spread, students_t * standard_error)


def _centred(values: Sequence[float]) -> list[float]:
    mean = fmean(values)
    return [value - mean for value in values]


def _without(part: list[float], values: list[float]) -> list[float]:
    """What of `values` is not explained by `part`."""
    slope = _dot(part, values) / (_dot(part, part) or 1)
    return [value - slope * each for value, each in zip(values, part, strict=True)]


def _dot(a: list[float], b: list[float]) -> float:
    return float(sum(map(mul, a, b)))
