"""Keeps callers who are slow to send or to read from holding up the others.

gRPC waits for a caller on the call's own thread, with no time limit. A wait that lasts therefore
gives up its slot in the thread pool to the next call, and is cancelled in the end.

A large upload looks the same as a caller who sends nothing, and starting more calls would then fill
the memory. So while there are signs of uploads, waiting calls keep their slots.
"""

import mmap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from threading import Lock
from typing import Protocol

from understudy.runtime.threads import Pool

REVIEW_SECONDS = 0.01
LONGEST_WAIT = 30.0
MOST_SLOW = 1000  # The most slow clients to wait for at once. Each holds a thread.
_THREAD_BYTES = 64 * 2**10
# An upload is assumed to be under way for _SIGN_SECONDS after a message of _UPLOAD_BYTES arrives or
# memory grows by _MEMORY_STEP.
_UPLOAD_BYTES, _MEMORY_STEP, _SIGN_SECONDS = 256 * 2**10, 24 * 2**20, 0.5
# Once memory has grown by _MOST_GROWTH, slow clients are cancelled after _SHORT_WAIT seconds, since
# their uploads may be the cause.
_MOST_GROWTH, _SHORT_WAIT = 384 * 2**20, 0.1


class Peer(Protocol):
    def cancel(self) -> object: ...


def resident_bytes() -> int:
    """Returns this process's resident memory in bytes, or 0 if the system does not report it."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


class SlowPeers:
    """Detects slow clients. Call `begin` and `end` around each read from or write to a client."""

    def __init__(
        self,
        pool: Pool,
        now: Callable[[], float] = time.monotonic,
        memory: Callable[[], int] = resident_bytes,
    ) -> None:
        self._pool, self._now, self._memory = pool, now, memory
        self._lock = Lock()
        self._waiting: set[Peer] = set()
        # The clients that were being waited for at the last `review`.
        self._seen: set[Peer] = set()
        # The slow clients, oldest first, with the time at which each was found to be slow.
        self._slow: dict[Peer, float] = {}
        self._uploading_until = self._baseline_until = -inf
        self._baseline = self._last_step = 0
        self.begin = self._waiting.add

    def end(self, peer: Peer, received_bytes: int = 0) -> None:
        if received_bytes > _UPLOAD_BYTES:
            self._uploading_until = self._now() + _SIGN_SECONDS
        with self._lock:
            if peer in self._waiting:
                self._waiting.remove(peer)
                return
            self._slow.pop(peer, None)
        self._pool.count_working(+1)

    @contextmanager
    def expected(self, peer: Peer) -> Iterator[None]:
        """Frees the pool slot of a job that is expected to spend its time waiting for
        its client."""
        with self._lock:
            self._slow[peer] = self._now()
        self._pool.count_working(-1)
        try:
            yield
        finally:
            self.end(peer)

    def review(self) -> None:
        """Frees the pool slots of slow clients' calls, and cancels the calls that are overdue.

        Call this method every REVIEW_SECONDS.
        """
        now, seen = self._now(), self._seen
        self._seen = self._waiting.copy()
        lasting = seen & self._seen
        if not lasting and not self._slow and now < self._baseline_until:
            return
        growth = self._follow_memory(now)
        with self._lock:
            lasting = lasting & self._waiting if now >= self._uploading_until else set()
            self._waiting -= lasting
            self._slow |= dict.fromkeys(lasting, now)
            overdue = self._take_overdue(
                now - (_SHORT_WAIT if growth > _MOST_GROWTH else LONGEST_WAIT)
            )
        for _ in lasting:
            self._pool.count_working(-1)
        for peer in overdue:
            peer.cancel()

    def _follow_memory(self, now: float) -> int:
        """Returns how many bytes the process has grown by since before any caller was slow."""
        memory = self._memory() - len(self._slow) * _THREAD_BYTES
        if now >= self._baseline_until + (LONGEST_WAIT if self._slow or self._seen else 0):
            self._baseline = self._last_step = memory
            self._baseline_until = now + _SIGN_SECONDS
        if memory > self._last_step + _MEMORY_STEP:
            self._last_step, self._uploading_until = memory, now + _SIGN_SECONDS
        return memory - self._baseline

    def _take_overdue(self, cutoff: float) -> list[Peer]:
        overdue = []
        while self._slow:
            peer, since = next(iter(self._slow.items()))
            if len(self._slow) <= MOST_SLOW and since > cutoff:
                break
            del self._slow[peer]
            overdue.append(peer)
        return overdue
