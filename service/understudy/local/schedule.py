"""Decides when `understudy run` starts each job, and when it retries a job that failed."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from understudy.local.children import Child
from understudy_models.files import signature

_FIRST_RETRY_SECONDS = 5
_LONGEST_RUN_HOURS = 3
_CAUGHT_SIGNAL = 128  # A job that catches a signal exits with this plus its number.


@dataclass
class Job:
    seconds: float  # Seconds from the start of one run to the start of the next.
    launch: Callable[[], Child]
    # Called after each run with its error message, or with "" after a success.
    report: Callable[[str], None]
    files: Sequence[Path] = ()  # After a failure, a change to any of these files restarts the job.
    runs_alone: bool = False

    _child: Child | None = None
    _due_at: float = -math.inf
    _started_at: float = 0
    _failures: int = 0  # How many runs in a row have failed.
    _files_at_start: list[object] = field(default_factory=list)

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def is_due(self, now: float) -> bool:
        may_retry = self._failures > 0 and now >= self._started_at + _FIRST_RETRY_SECONDS
        return now >= self._due_at or (may_retry and self._signatures() != self._files_at_start)

    def start(self, now: float) -> None:
        self._started_at, self._due_at = now, now + self.seconds
        self._files_at_start = self._signatures()
        self._child = self.launch()

    def check(self, now: float) -> None:
        """If the current run has ended, reports it and decides when the next one is due."""
        if not (child := self._child):
            return
        if is_stuck := now >= self._started_at + _LONGEST_RUN_HOURS * 3600:
            child.stop()
        if (status := child.exit_status) is None:
            return
        # Retry early, with backoff, if the job hit an outage or was killed by a signal. Other
        # failures mean bad input, which would fail again.
        if status == os.EX_TEMPFAIL or not 0 <= status < _CAUGHT_SIGNAL:
            pause = _FIRST_RETRY_SECONDS * 2 ** min(self._failures, 7)
            self._due_at = now + min(pause, self.seconds)
        self._child, self._failures = None, self._failures + 1 if status else 0
        if is_stuck:
            self.report(f"it was stopped after {_LONGEST_RUN_HOURS} hours")
        else:
            self.report(str(child.failure()) if status else "")

    def _signatures(self) -> list[object]:
        return list(map(signature, self.files))


def advance(jobs: Sequence[Job], now: float) -> None:
    """Starts the jobs that are due, in the given order. At start-up, every job is due."""
    for job in jobs:
        job.check(now)
    for job in jobs:
        running = [other for other in jobs if other.is_running]
        must_wait = any(other is job or other.runs_alone or job.runs_alone for other in running)
        if not must_wait and job.is_due(now):
            job.start(now)
