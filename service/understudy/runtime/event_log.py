"""Logs of JSON lines. If the pipe blocks, lines are dropped and no request waits."""

import os
import select
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from threading import Event, Thread
from typing import Self

import msgspec

STDOUT, STDERR = 1, 2  # Request events are logged to stdout, process events to stderr.
MOST_WAITING = 20_000
_FLUSH_SECONDS = 0.02
_encode = msgspec.json.Encoder().encode


class EventLog:
    def __init__(self, descriptor: int = STDERR) -> None:
        self.on_dropped: Callable[[int], None] = lambda _lines: None
        self._descriptor = descriptor
        self._waiting: deque[bytes] = deque()
        self._problems: dict[str, Mapping[str, str]] = {}
        self._closing = Event()
        self._writer = Thread(target=self._write_until_closed, daemon=True)

    def __enter__(self) -> Self:
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._writer.join(timeout=1)

    def emit(self, event: str, **fields: object) -> None:
        if len(self._waiting) < MOST_WAITING:
            self._waiting.append(_encode({"event": event, "time": time.time(), **fields}))
        else:
            self.on_dropped(1)

    def emit_bug(self, error: Exception) -> None:
        """Logs an unexpected exception, without its message, which could quote a shopper's id."""
        frames = traceback.extract_tb(error.__traceback__)[-5:]
        where = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        self.emit("internal_error", error=type(error).__name__, where=where)

    def track(self, area: str, problems: Mapping[str, str]) -> None:
        """Logs one line when a problem begins and one when it ends, however often it
        is reported."""
        known, self._problems[area] = self._problems.get(area, {}), problems
        for name in problems.keys() - known.keys():
            self.emit("problem_started", problem=name, detail=problems[name][:500])
        for name in known.keys() - problems.keys():
            self.emit("problem_ended", problem=name)

    def _write_until_closed(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_FLUSH_SECONDS)
            for chunk in self._chunks():
                try:
                    while chunk:
                        chunk = chunk[os.write(self._descriptor, chunk) :]
                except OSError:
                    self.on_dropped(chunk.count(b"\n"))

    def _chunks(self) -> Iterator[bytes]:
        """Yields whole log lines, in chunks so small that a pipe never mixes two
        workers' output."""
        lines: list[bytes] = []
        size = 0
        for _ in range(len(self._waiting)):
            line = self._waiting.popleft()
            if lines and size + len(line) >= select.PIPE_BUF:
                yield b"\n".join(lines) + b"\n"
                lines, size = [], 0
            lines.append(line)
            size += len(line) + 1
        if lines:
            yield b"\n".join(lines) + b"\n"
