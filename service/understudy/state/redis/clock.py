"""Redis's clock orders all changes, so that the clocks of jobs and operators need not agree."""

import math

from redis import Redis


def redis_time(redis: Redis) -> float:
    seconds, microseconds = redis.time()
    return seconds + microseconds / 1e6


def stamp_after(replaced: float, now: float) -> float:
    """A timestamp later than `replaced`: `now`, unless a clock has been wrong."""
    return max(now, replaced + 1e-6, math.nextafter(replaced, math.inf))
