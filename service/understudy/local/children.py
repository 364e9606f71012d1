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
    """Describes a child process that runs `understudy WORDS`, with the parameter values in `fixed`.
    child.py receives those values.
    """
    return Program(name, [*PYTHON, "understudy.child", *words.split()], pickle.dumps(dict(fixed)))


class Child:
    """A child process in its own process group. `lines` keeps its latest output lines, and the
    `log` handler receives every line.
    """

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
                # Start a new process group but not a new session, because Linux may ignore `nice`
                # values between sessions.
                process_group=0,
            )
        self.group = self._process.pid
        self._reader = threading.Thread(target=self._read, args=(reading, log), daemon=True)
        self._reader.start()

    @property
    def state(self) -> str:
        """Returns RUNNING, FROZEN or STOPPED. The kernel is asked each time, so that a signal sent
        from another terminal is noticed too.
        """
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
        """The child's exit status: None while it runs, and negative if a signal killed it."""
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
        """Calls `on_line` with each line of the child's output until the child ends. Raises if the
        child failed.
        """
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
        """Returns an error with the child's own error message or, if it printed none, with its exit
        status and last lines of output.
        """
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
    """Starts child processes. Leaving the `with` block stops them, newest first, and removes their
    temporary folder, `scratch`.
    """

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
        """Removes exited children from the process groups that the watchdog script would kill,
        since their pids may be reused.
        """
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
    """Leaves the `with` block quietly at the first SIGINT, SIGTERM or SIGHUP, and ignores later
    ones during clean-up.
    """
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
