"""Starts and stops child processes, and kills them even if this process is killed."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from understudy_models.errors import UserError

RUNNING, FROZEN, STOPPED = "running", "frozen", "stopped"
PYTHON = (sys.executable, "-P", "-m")  # -P keeps the working directory off sys.path.
_LINES_KEPT = 10_000
_LONGEST_TEMPORARY_FOLDER = 60  # A unix socket's whole path may have 103 bytes on macOS.
# A watchdog script. Each input line lists the children's process groups. The input closes when this
# process ends, even by SIGKILL. The script then kills the groups and removes the scratch folder.
_GUARD = """
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
command -p rm -rf -- "$1"
"""


@dataclass(frozen=True)
class Program:
    name: str
    arguments: Sequence[object]
    stdin: bytes = field(default=b"", repr=False)
    # If true, the child inherits our stdout and only its stderr is captured.
    shares_stdout: bool = False
    stop_seconds: float = 10  # How long to wait after SIGINT before sending SIGKILL.


def command(name: str, words: str, fixed: Mapping[str, object]) -> Program:
    """An `understudy` command, with the `fixed` values for its parameters; see child.py."""
    return Program(name, [*PYTHON, "understudy.child", *words.split()], pickle.dumps(dict(fixed)))


class Child:
    """A child in its own process group. `lines` has its latest output, and `log` gets all of it."""

    def __init__(
        self, program: Program, environment: Mapping[str, str], log: logging.Handler
    ) -> None:
        self.program, self.started_at = program, time.monotonic()
        self.lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._state, self._lock = RUNNING, threading.Lock()
        reading, writing = os.pipe()
        with os.fdopen(writing, "wb") as output:
            self._process = subprocess.Popen(
                list(map(str, program.arguments)),
                env=environment,
                stdin=subprocess.PIPE,
                stdout=None if program.shares_stdout else output,
                stderr=output,
                # A group, not a session: Linux may ignore niceness across sessions.
                process_group=0,
            )
        self.group = self._process.pid
        self._reader = threading.Thread(target=self._read, args=(reading, log), daemon=True)
        self._reader.start()

    @property
    def state(self) -> str:
        """Asks the kernel for the state, so that signals sent from another terminal show too."""
        with self._lock:
            if self._state != STOPPED:
                pid, status = os.waitpid(self.group, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
                if pid and os.WIFSTOPPED(status):
                    self._state = FROZEN
                elif pid and os.WIFCONTINUED(status):
                    self._state = RUNNING
                elif pid:
                    self._send(signal.SIGKILL)  # Kill any workers that the child left behind.
                    self._process.returncode = os.waitstatus_to_exitcode(status)
                    self._state = STOPPED
            return self._state

    @property
    def exit_status(self) -> int | None:
        """None until it has ended; negative if a signal ended it."""
        return self._process.returncode if self.state == STOPPED else None

    def signal(self, *signals: signal.Signals) -> None:
        with self._lock:
            if self._state != STOPPED:  # A dead child's pid may have been reused.
                for number in signals:
                    self._send(number)

    def stop(self) -> None:
        self.signal(signal.SIGINT, signal.SIGCONT)
        deadline = time.monotonic() + self.program.stop_seconds
        while self.state != STOPPED and time.monotonic() < deadline:
            time.sleep(0.01)
        self.kill()

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        while self.state != STOPPED:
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
        if self.exit_status:
            raise self.failure()

    def failure(self) -> UserError:
        """Returns the command's own error message, or else its exit status and last lines."""
        self._reader.join(3)
        last_lines = "".join(f"\n{line}" for line in list(self.lines)[-40:])
        _, found, message = last_lines.partition("\nError: ")
        ending = f"{self.program.name} ended with status {self.exit_status}"
        return UserError(message if found else ending + last_lines)

    def _send(self, number: int) -> None:
        # macOS raises PermissionError for a group of zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.group, number)

    def _read(self, descriptor: int, log: logging.Handler) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as stdin:
            stdin.write(self.program.stdin)
        with os.fdopen(descriptor, encoding="utf-8", errors="replace") as output:
            for line in (line.rstrip("\n") for line in output):
                self.lines.append(line)
                log.handle(logging.makeLogRecord({"msg": line}))
        log.close()


class Children:
    """Starts children. On exit, stops them newest first and removes their `scratch` folder."""

    def __init__(
        self, environment: Mapping[str, str], open_log: Callable[[str], logging.Handler]
    ) -> None:
        short = len(tempfile.gettempdir().encode()) <= _LONGEST_TEMPORARY_FOLDER
        self.scratch = Path(tempfile.mkdtemp(prefix="understudy-", dir=None if short else "/tmp"))
        self._environment = {**environment, "TMPDIR": str(self.scratch), "PYTHONUTF8": "1"}
        self._open_log = open_log
        self._living: list[Child] = []
        # Children are started on another thread. Signals interrupt only the main thread, so Ctrl-C
        # cannot come between starting a child and recording it.
        self._starter = ThreadPoolExecutor(1)
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "understudy-guard", self.scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def start(self, program: Program) -> Child:
        def start() -> Child:
            child = Child(program, self._environment, self._open_log(program.name))
            self._living.append(child)
            self._tell_guard()
            return child

        return self._starter.submit(start).result()

    def forget_the_dead(self) -> None:
        """Drops dead children from the watchdog's list, since their pids may be reused."""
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


@contextmanager
def until_a_signal() -> Iterator[None]:
    """Ends the block quietly at the first signal, and ignores later signals during clean-up."""
    signalled = threading.Event()

    def interrupt(*_: object) -> None:
        if not signalled.is_set():
            signalled.set()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores SIGHUP; keep it so.
        signal.signal(signal.SIGHUP, interrupt)
    try:
        yield
    except BaseException:
        if not signalled.is_set():  # DuckDB turns the interrupt into an error of its own.
            raise
