"""Real processes on loopback, for tests to start, freeze and kill."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import redis

UNDERSTUDY = [sys.executable, "-m", "understudy"]
# Below the range that the kernel hands out, and none twice: a port stays free until it is used.
# Each of pytest-xdist's workers has ports of its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_RANGE = range(15000 + _WORKER, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
_PORTS = iter(random.SystemRandom().sample(_RANGE, len(_RANGE)))


def free_port():
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


def eventually(condition, within=30.0):
    """Waits on another process. The bound is generous: it catches hangs and measures nothing."""
    deadline = time.monotonic() + within
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {within} s"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def understudy(*arguments, check=True, env=None):
    """Runs one command as a user would."""
    command = [*UNDERSTUDY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


class Server:
    """A command that listens on `port`, in its own process group, with its output in `log`."""

    def __init__(self, command, port, log, env=None):
        self.command, self.port, self.log = [str(word) for word in command], port, log
        self.env = os.environ | (env or {})
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=self.env, start_new_session=True
            )
        eventually(lambda: listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def freeze(self):
        os.killpg(self.process.pid, signal.SIGSTOP)

    def thaw(self):
        os.killpg(self.process.pid, signal.SIGCONT)

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None
            eventually(lambda: not listening(self.port))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class RedisServer(Server):
    """Keeps nothing on disk, so it comes back empty."""

    def __init__(self, folder, *options):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        assert program, "the tests need redis-server on PATH; `make test` installs it"
        port = free_port()
        command = [program, "--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", folder]
        super().__init__([*command, *options], port, folder / f"redis-{port}.log")
        self.url = f"redis://127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url)
