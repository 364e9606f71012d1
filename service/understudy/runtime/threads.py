"""Threads for requests and for background work."""

import time
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from threading import Event, Lock, Thread, local
from typing import Any

from understudy.runtime.event_log import EventLog

_Job = tuple[Callable[..., object], tuple[Any, ...]]
_LONG_QUEUE = 256
_MOST_IDLE = 512
# Jobs queued for this many seconds run first: most of their callers have left, so they end at once.
_LONGEST_WAIT = 0.5
_this_thread = local()


class _Accepted:
    """A dummy future. gRPC uses a real one only for `maximum_concurrent_rpcs`, which is not set.

    gRPC does not promise that, so test_grpc_internals.py checks it.
    """

    def add_done_callback(self, _callback: object) -> None:
        pass


_ACCEPTED = _Accepted()


class Pool:
    """A thread pool for jobs that send their own results, as gRPC's handlers do.

    Few jobs run at once, so that gRPC's one accepting thread keeps up and the backlog forms here,
    where it can be measured. A long queue is served newest first, or every answer would be late.
    Unlike ThreadPoolExecutor it makes no future per job and reuses the thread that ran last, which
    saves a fifth of an empty handler's cost.
    """

    def __init__(self, most_working: int, now: Callable[[], float] = time.monotonic) -> None:
        self.working = 0  # Jobs that have started and are not `waiting`.
        self.most_working, self._now = most_working, now
        self._lock = Lock()
        self._idle: list[SimpleQueue[_Job]] = []
        self._queue: deque[tuple[float, _Job]] = deque()

    @property
    def queued(self) -> int:
        return len(self._queue)

    def submit(self, function: Callable[..., object], *arguments: Any) -> _Accepted:
        with self._lock:
            self._queue.append((self._now(), (function, arguments)))
            self._start_next()
        return _ACCEPTED

    def count_working(self, change: int) -> None:
        with self._lock:
            self.working += change
            if self._queue:
                self._start_next()

    def resume(self) -> None:
        """Starts the jobs that were left in the queue because no thread could be started."""
        with self._lock:
            while self._start_next():
                pass

    def _start_next(self) -> bool:
        queue = self._queue
        if not queue or self.working >= self.most_working:
            return False
        if not self._idle and not self._add_thread():
            return False
        in_order = len(queue) < _LONG_QUEUE or self._now() - queue[0][0] > _LONGEST_WAIT
        _, job = queue.popleft() if in_order else queue.pop()
        self.working += 1
        self._idle.pop().put(job)
        return True

    def _add_thread(self) -> bool:
        """Tries to start a thread. Never raises, since that could end gRPC's accepting thread."""
        try:
            inbox: SimpleQueue[_Job] = SimpleQueue()
            # Thread.start() would wait for ever if the new thread ran out of memory.
            start_new_thread(self._work, (inbox,))
        except (RuntimeError, MemoryError):
            return False
        self._idle.append(inbox)
        return True

    def _work(self, inbox: SimpleQueue[_Job]) -> None:
        _this_thread.pool = self
        is_needed = True
        while is_needed:
            function, arguments = inbox.get()
            try:  # noqa: SIM105 (`suppress` costs a microsecond per call)
                function(*arguments)
            except Exception:  # A job that raises must still free its slot in the pool.
                pass
            del function, arguments  # An idle thread must not keep its last call alive.
            if is_needed := len(self._idle) < _MOST_IDLE:
                self._idle.append(inbox)
            self.count_working(-1)


class waiting:
    """Frees the job's pool slot while it waits for another server, so the next job can start.

    Each waiting job keeps its thread, so callers must limit how many wait at once.
    """

    def __enter__(self) -> None:
        self._pool: Pool | None = getattr(_this_thread, "pool", None)
        if self._pool:
            self._pool.count_working(-1)

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.count_working(+1)


def every(seconds: float, work: Callable[[], None], log: EventLog) -> Event:
    """Repeats `work` on a background thread. The returned event is set after the first run."""
    has_run = Event()

    def repeat() -> None:
        while True:
            try:
                work()
            except Exception as error:
                log.emit_bug(error)
            has_run.set()
            time.sleep(seconds)

    Thread(target=repeat, daemon=True).start()
    return has_run
