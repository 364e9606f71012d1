"""Keeps callers who are slow to send or to read from holding up the others.

gRPC waits for a peer on the call's own thread, with no time limit. So a watcher looks at those
waits: one that lasts gives its place in the pool to the next call, and in the end is cancelled.
"""

import mmap
import time
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Protocol

from understudy.runtime.threads import Pool

LONGEST_WAIT = 30.0
MOST_SLOW = 1000  # Each holds a thread.
_TICK, _SHORT_TICK = 0.01, 0.002
# What has arrived of a message cannot be seen, only the memory that it takes. Past the first
# figure, waits are uploads under way and keep their places; past the second they are cancelled.
_UPLOADING_BYTES, _MOST_BYTES = 48 * 2**20, 256 * 2**20
_UPLOAD_PATIENCE = 1.0


class Peer(Protocol):
    def cancel(self) -> object: ...


def resident_bytes() -> int:
    """0 where the system does not say."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


class SlowPeers:
    """Jobs of `pool` call `begin` and `end` around each wait for a peer."""

    def __init__(
        self,
        pool: Pool,
        now: Callable[[], float] = time.monotonic,
        memory: Callable[[], int] = resident_bytes,
    ) -> None:
        self._pool, self._now, self._memory = pool, now, memory
        self._lock = Lock()
        self._waiting: set[Peer] = set()
        self._first_seen: dict[Peer, float] = {}
        self._slow: dict[Peer, float] = {}  # Oldest first, with the time that each was set aside.
        self._baseline, self._baseline_until = 0, 0.0
        self.begin = self._waiting.add

    def end(self, peer: Peer) -> None:
        with self._lock:
            if peer in self._waiting:
                self._waiting.remove(peer)
                return
            self._slow.pop(peer, None)
        self._pool.count_working(+1)

    def review(self) -> float:
        """Returns the seconds until the next review is due."""
        now, seen = self._now(), self._first_seen
        self._first_seen = {peer: seen.get(peer, now) for peer in self._waiting.copy()}
        lasting = self._first_seen.keys() & seen.keys()
        if not lasting and not self._slow:
            return _TICK
        growth = self._growth(now)
        if growth > _UPLOADING_BYTES:
            lasting = {peer for peer in lasting if now - seen[peer] > _UPLOAD_PATIENCE}
        with self._lock:
            lasting &= self._waiting
            self._waiting -= lasting
            self._slow |= dict.fromkeys(lasting, now)
            overdue = self._take_overdue(now, 0 if growth > _MOST_BYTES else MOST_SLOW)
        for _ in lasting:
            self._pool.count_working(-1)
        for peer in overdue:
            peer.cancel()
        # A pool that was full of them is likely to have more in its queue.
        is_flood = len(self._first_seen) >= self._pool.most_working / 2 and self._pool.queued
        return _SHORT_TICK if self._slow and is_flood else _TICK

    def _growth(self, now: float) -> int:
        """How much memory has grown since peers began to be slow."""
        memory = self._memory()
        if now > self._baseline_until or memory < self._baseline:
            self._baseline, self._baseline_until = memory, now + LONGEST_WAIT
        return memory - self._baseline

    def _take_overdue(self, now: float, most: int) -> list[Peer]:
        overdue = []
        while self._slow:
            peer, since = next(iter(self._slow.items()))
            if len(self._slow) <= most and now - since < LONGEST_WAIT:
                break
            del self._slow[peer]
            overdue.append(peer)
        return overdue
