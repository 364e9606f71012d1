"""Estimates how long a replica's calls take, and whether batch size or concurrency slows them."""

from collections import deque
from collections.abc import Sequence
from math import inf, sqrt
from operator import mul
from statistics import fmean
from typing import NamedTuple

_SMOOTHING = 0.2
_MAX_SAMPLES = 64


class LatencySample(NamedTuple):
    seconds: float
    size: int
    concurrency: int


class LatencyEstimate:
    """Estimates a model call's duration as a fixed time plus `per_query` for each query."""

    def __init__(self) -> None:
        self.per_query = 0.0
        self.fastest_ever = inf
        self._samples: deque[LatencySample] = deque(maxlen=_MAX_SAMPLES)
        # Moving averages of call duration and batch size, on which estimates are centred.
        self._mean_seconds = self._mean_size = 0.0
        self._last_was_outlier = False

    def expected(self, size: int) -> float:
        """Estimates the seconds that a batch of this size takes. Zero until a call is measured."""
        on_the_line = self._mean_seconds + self.per_query * (size - self._mean_size)
        # Never estimate less than the batch's proportional share of an average call's duration.
        return max(on_the_line, self._mean_seconds * min(1, size / max(self._mean_size, 1)))

    def upper_bound(self, size: int) -> float:
        """Estimates a batch's seconds pessimistically, as if duration grew in proportion
        to size."""
        return self._mean_seconds * max(1, size / max(self._mean_size, 1))

    def best_case(self, size: float) -> float:
        """The shortest time for a batch of this size that recent samples give evidence for."""
        return min((s.seconds * max(1, size / s.size) for s in self._samples), default=0.0)

    def add(self, sample: LatencySample) -> None:
        is_outlier = sample.seconds > 2 * self.expected(sample.size) > 0
        if is_outlier and self._last_was_outlier:
            # Two slow calls in a row mean that the model's speed has changed: drop the older
            # samples.
            self._samples = deque([self._samples[-1]], _MAX_SAMPLES)
        self._last_was_outlier = is_outlier
        weight = max(_SMOOTHING, 1 / (len(self._samples) + 1))
        self._samples.append(sample)
        self.fastest_ever = min(self.fastest_ever, sample.seconds)
        self._mean_seconds += weight * (sample.seconds - self._mean_seconds)
        self._mean_size += weight * (sample.size - self._mean_size)

    def fit_per_query(self) -> None:
        """Refits the time per query. A slope that noise could explain counts as zero."""
        seconds, sizes, concurrency = zip(*self._samples, strict=True)
        if slope := _regress(seconds, on=sizes, controlling_for=concurrency):
            self.per_query = slope.value if slope.low > 0 else 0.0

    def clear_per_query(self) -> None:
        self.per_query = 0.0


class Slope(NamedTuple):
    value: float
    margin: float  # Half the width of the slope's 95% confidence interval.

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin


def queueing(samples: Sequence[LatencySample]) -> Slope | None:
    """Measures queueing at a replica: near 1 if it runs calls in turn, near 0 if in parallel."""
    seconds, sizes, concurrency = zip(*samples, strict=True)
    slope = _regress(seconds, on=concurrency, controlling_for=sizes)
    scale = fmean(concurrency) / fmean(seconds)
    return slope and Slope(slope.value * scale, slope.margin * scale)


def _regress(
    outcome: Sequence[float], on: Sequence[float], controlling_for: Sequence[float]
) -> Slope | None:
    """Fits the slope of `outcome` against `on` by least squares, holding `controlling_for` fixed.
    Returns None if `on` has varied too little.
    """
    control = _centred(controlling_for)
    x, y = _residuals(_centred(on), control), _residuals(_centred(outcome), control)
    spread, degrees_of_freedom = _dot(x, x), len(x) - 3
    if spread < 0.3 or degrees_of_freedom < 1:
        return None
    noise = _residuals(y, x)
    standard_error = sqrt(_dot(noise, noise) / degrees_of_freedom / spread)
    students_t = 2 + 4 / degrees_of_freedom  # Close to the value for a 95% interval.
    return Slope(_dot(x, y) / spread, students_t * standard_error)


def _centred(values: Sequence[float]) -> list[float]:
    mean = fmean(values)
    return [value - mean for value in values]


def _residuals(values: list[float], predictor: list[float]) -> list[float]:
    slope = _dot(predictor, values) / (_dot(predictor, predictor) or 1)
    return [value - slope * each for value, each in zip(values, predictor, strict=True)]


def _dot(a: list[float], b: list[float]) -> float:
    return float(sum(map(mul, a, b)))
