"""How long a replica's calls take, and what makes them take longer."""

from collections import deque
from collections.abc import Sequence
from math import sqrt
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

    def of(self, size: int) -> float:
        """Zero until a call has been measured."""
        on_the_line = self._usual_seconds + self.per_query * (size - self._usual_size)
        # However steep the line, a query takes no less than its share of a usual call.
        return max(on_the_line, self._usual_seconds * min(1, size / max(self._usual_size, 1)))

    def add(self, sample: Sample) -> None:
        weight = max(_SMOOTHING, 1 / (len(self._samples) + 1))
        self._samples.append(sample)
        self._usual_seconds += weight * (sample.seconds - self._usual_seconds)
        self._usual_size += weight * (sample.size - self._usual_size)

    def refit(self) -> None:
        seconds, sizes, in_flight = zip(*self._samples, strict=True)
        per_query = _effect(sizes, on=seconds, apart_from=in_flight)
        if per_query is not None:
            self.per_query = per_query


def crowding(samples: Sequence[Sample]) -> float:
    """Near 1 if calls queue behind each other at the replica; near 0 if they run side by side."""
    seconds, sizes, in_flight = zip(*samples, strict=True)
    per_call = _effect(in_flight, on=seconds, apart_from=sizes) or 0.0
    return per_call * fmean(in_flight) / fmean(seconds)


def _effect(
    cause: Sequence[float], on: Sequence[float], apart_from: Sequence[float]
) -> float | None:
    """The least-squares slope; 0 unless it stands out of the noise; None if nothing varied."""
    other = _centred(apart_from)
    x, y = _without(other, _centred(cause)), _without(other, _centred(on))
    spread = _dot(x, x)
    if spread < 0.3:
        return None
    slope, noise = _dot(x, y) / spread, _without(x, y)
    standard_error = sqrt(_dot(noise, noise) / max(len(x) - 3, 1) / spread)
    return slope if slope > 2 * standard_error else 0.0


def _centred(values: Sequence[float]) -> list[float]:
    mean = fmean(values)
    return [value - mean for value in values]


def _without(part: list[float], values: list[float]) -> list[float]:
    """What of `values` is not explained by `part`."""
    slope = _dot(part, values) / (_dot(part, part) or 1)
    return [value - slope * each for value, each in zip(values, part, strict=True)]


def _dot(a: list[float], b: list[float]) -> float:
    return float(sum(map(mul, a, b)))
