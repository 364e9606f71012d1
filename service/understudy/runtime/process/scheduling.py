"""Tunes how Linux schedules a worker's threads, of which only one can run Python at a time."""

import os
import random
import sys
import time
from contextlib import suppress
from pathlib import Path

from understudy.runtime.event_log import EventLog
from understudy.runtime.threads import every

_CHECK_SECONDS = 0.25
_WORTH_MOVING = 0.125  # Move to another core only if it is less busy by this fraction of a core.


def schedule_threads(pin: bool, log: EventLog) -> None:
    """Sets the scheduling policy. Call it before other threads start, so that they inherit it."""
    if sys.platform == "linux":
        with suppress(OSError):
            # gRPC wakes another thread several times per call. By default Linux switches to it at
            # once, only for it to wait for the interpreter lock; this policy lets the waker finish.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            if pin and len(cores := os.sched_getaffinity(0)) > 1:
                every(_CHECK_SECONDS, _OneCore(cores).reconsider, log).wait()


class _OneCore:
    """Keeps all threads on one core, and moves them together when another is less busy.

    Because of the GIL, more cores add no speed, and passing it between cores costs 70% more per
    call.
    """

    def __init__(self, cores: set[int]) -> None:
        self._cores, self._core = cores, random.choice(list(cores))
        self._before = _idle_seconds(), time.process_time()

    def reconsider(self) -> None:
        idle_before, used_before = self._before
        idle_now, used_now = self._before = _idle_seconds(), time.process_time()
        idle = {c: idle_now.get(c, 0) - idle_before.get(c, 0) for c in self._cores}
        here = idle[self._core] + used_now - used_before
        if better := [c for c in idle if idle[c] > here + _WORTH_MOVING * _CHECK_SECONDS]:
            # A random choice, so that workers which share a core do not all move together.
            self._core = random.choice([*better, self._core])
        if os.sched_getaffinity(0) == {self._core}:
            return
        for thread in Path("/proc/self/task").iterdir():
            with suppress(OSError):  # The thread may have just ended.
                os.sched_setaffinity(int(thread.name), {self._core})


def _idle_seconds() -> dict[int, float]:
    rows = map(str.split, Path("/proc/stat").read_text().splitlines()[1:])
    tick = os.sysconf("SC_CLK_TCK")
    return {int(r[0][3:]): (int(r[4]) + int(r[5])) / tick for r in rows if r[0].startswith("cpu")}
