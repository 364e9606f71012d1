"""Child processes that never outlive this one, however it ends."""

import logging
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Self

from understudy_models.errors import UserError

RUNNING, FROZEN, STOPPED = "running", "frozen", "stopped"
_LINES_KEPT = 10_000
_LOG_BYTES = 5 * 2**20
_PATIENCE_SECONDS = 3
# Told the current process groups, a line at a time. Its input ends when we do, even by SIGKILL.
_GUARD = """
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
command -p rm -rf -- "$1"
"""


class Child:
    """A process group of its own. Its latest output is in `lines`, and in a bounded log."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.log = log
        self.lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._state, self._lock = RUNNING, threading.Lock()
        file = RotatingFileHandler(log, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
        self._process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self.group = self._process.pid
        self._reader = threading.Thread(target=self._read, args=(file,), daemon=True)
        self._reader.start()

    @property
    def state(self) -> str:
        """As the kernel has it, so that signals from another terminal show too."""
        with self._lock:
            if self._state != STOPPED:
                pid, status = os.waitpid(self.group, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
                if pid and os.WIFSTOPPED(status):
                    self._state = FROZEN
                elif pid and os.WIFCONTINUED(status):
                    self._state = RUNNING
                elif pid:
                    self._send(signal.SIGKILL)  # Workers that it left behind.
                    self._process.returncode = os.waitstatus_to_exitcode(status)
                    self._state = STOPPED
            return self._state

    def signal(self, *signals: signal.Signals) -> None:
        with self._lock:
            if self._state != STOPPED:  # The number may be a stranger's by now.
                for number in signals:
                    self._send(number)

    def stop(self, patience: float = _PATIENCE_SECONDS) -> None:
        if patience:
            self.signal(signal.SIGINT, signal.SIGCONT)
        deadline = time.monotonic() + patience
        while self.state != STOPPED:
            if time.monotonic() >= deadline:
                self.signal(signal.SIGKILL)
            time.sleep(0.01)

    def wait_until(self, ready: Callable[[], object]) -> None:
        while not ready():
            if self.state == STOPPED:
                raise self.failure()
            time.sleep(0.02)

    def finish(self, on_line: Callable[[str], None]) -> None:
        """Passes on each line as it comes, and raises unless the command succeeds."""
        while self._reader.is_alive() or self.lines or self.state != STOPPED:
            if self.lines and not self.lines[0].startswith("Error: "):
                on_line(self.lines.popleft())
            elif self.lines and self.state == STOPPED:
                break
            else:
                time.sleep(0.02)
        if self._process.returncode:
            raise self.failure()

    def failure(self) -> UserError:
        self._reader.join(_PATIENCE_SECONDS)
        last_words = "\n".join(list(self.lines)[-15:])
        if last_words.startswith("Error: "):
            return UserError(last_words.removeprefix("Error: "))
        ending = f"{self.log.stem} ended with status {self._process.returncode}; see {self.log}"
        return UserError(f"{ending}\n{last_words}".strip())

    def _send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS, for a group of zombies.
            os.killpg(self.group, number)

    def _read(self, file: logging.Handler) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in (line.rstrip("\n") for line in output):
                self.lines.append(line)
                file.emit(logging.makeLogRecord({"msg": line}))
        file.close()


class Children:
    """On leaving, stops them all, newest first, and removes `scratch`."""

    def __init__(self, logs: Path, scratch: Path, settings: Mapping[str, str]) -> None:
        self._logs = logs
        # The user's own settings could point a child at their real Redis.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("UNDERSTUDY_")}
        self._environment = {**inherited, **settings, "TMPDIR": str(scratch), "PYTHONUTF8": "1"}
        self._living: list[Child] = []
        # Signals interrupt the main thread alone, so none falls between a start and its record.
        self._starter = ThreadPoolExecutor(1)
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "understudy-guard", scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def start(self, name: str, *command: object) -> Child:
        def start() -> Child:
            child = Child(list(map(str, command)), self._environment, self._logs / f"{name}.log")
            self._living.append(child)
            self._tell_guard()
            return child

        return self._starter.submit(start).result()

    def forget_the_dead(self) -> None:
        """So that the guard never holds a number that has gone to a stranger."""
        if any(child.state == STOPPED for child in self._living):
            self._starter.submit(self._tell_guard).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._starter.shutdown()
        try:
            for child in self._living[::-1]:
                child.stop()
            self._tell_guard()
        finally:
            self._guard.communicate()

    def _tell_guard(self) -> None:
        assert self._guard.stdin
        self._living = [child for child in self._living if child.state != STOPPED]
        self._guard.stdin.write(" ".join(str(c.group) for c in self._living).encode() + b"\n")
