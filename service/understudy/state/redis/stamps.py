"""The times by which copies tell which of two changes is the later."""

import math
import time
from typing import Protocol

from redis import Redis
from redis.exceptions import ResponseError

_CLOCKS_AGREE_WITHIN = 60


class Stamped(Protocol):
    @property
    def at(self) -> float: ...

    @property
    def follows(self) -> float:
        """`at` of what it replaced."""


def redis_time(redis: Redis) -> float:
    """Redis's clock orders the changes, so that operators' own clocks need not agree."""
    seconds, microseconds = redis.time()
    return seconds + microseconds / 1e6


def present(redis: Redis) -> float:
    """By Redis's clock, unless this user may not read it."""
    try:
        return redis_time(redis)
    except ResponseError:
        return time.time()


def just_after(moment: float) -> float:
    return max(moment + 1e-6, math.nextafter(moment, math.inf))


def later_despite_stamps(found: Stamped, lost: Stamped, now: float) -> bool:
    """Whether what Redis has was written after what it has lost, though that is stamped later.

    A stamp in the future proves nothing, except that it came after whatever it replaced.
    """
    was_replaced = found.at <= lost.follows <= now
    is_credible = found.at <= now + _CLOCKS_AGREE_WITHIN
    return lost.at > max(now, found.at) and is_credible and not was_replaced
