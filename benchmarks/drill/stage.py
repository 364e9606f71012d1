"""The processes under drill: a Sentinel group, the model, and two gateways."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.drill import network, shop
from tests.support.gateway import Gateway
from tests.support.processes import Server, free_port
from tests.support.topologies import SentinelGroup

TMPFS, READ_ONLY = "a 2 MB tmpfs", "folders made read-only, since mounting is not permitted"
NO_FULL_DISK = "not drilled: root may not mount here, and read-only folders do not bind it"


class DrilledGateway(Gateway):
    """Its output passes through a log shipper that can stall, and its disk can fill."""

    def __init__(self, folder: Path, redis_url: str, model_url: str) -> None:
        curated = json.dumps({shop.PICKS_STORE: shop.PICKS})
        options = ["--curated", curated, "--drain-seconds", 0.5, "--max-connection-age", 20]
        super().__init__(folder, redis_url, model_url, *options)
        self._pipe = self.log.with_suffix(".pipe")
        self.command[:0] = ["sh", "-c", 'exec "$@" >"$0" 2>&1', str(self._pipe)]

    def prepare(self, stack: ExitStack) -> None:
        os.mkfifo(self._pipe)
        self._shipper = subprocess.Popen(
            ["grep", "--line-buffered", "-v", '"request_id"'],
            stdin=stack.enter_context(self._pipe.open("r+b", buffering=0)),
            stdout=stack.enter_context(self.log.open("ab")),
        )
        stack.enter_context(self._shipper)
        stack.callback(self._shipper.kill)
        self.state_dir.mkdir(0o500)
        self.disk = NO_FULL_DISK if os.access(self.state_dir, os.W_OK) else READ_ONLY
        self.state_dir.chmod(0o700)
        mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", self.state_dir]
        if shutil.which("mount") and not subprocess.run(mount, capture_output=True).returncode:
            stack.callback(subprocess.run, ["umount", "--lazy", self.state_dir])
            self.disk = TMPFS

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(60) == 0, "a gateway did not stop cleanly"
        self.process = None

    @contextmanager
    def log_blocked(self) -> Iterator[None]:
        self._shipper.send_signal(signal.SIGSTOP)
        yield
        self._shipper.send_signal(signal.SIGCONT)

    @contextmanager
    def disk_full(self) -> Iterator[None]:
        with ExitStack() as undo:
            if self.disk == TMPFS:
                filler = self.state_dir / "filler"
                undo.callback(filler.unlink)
                with suppress(OSError):
                    filler.write_bytes(bytes(2**21))
            else:
                for folder in filter(Path.is_dir, self.state_dir.rglob("*")):
                    folder.chmod(0o500)
                    undo.callback(folder.chmod, 0o700)
            yield

    def footprint(self) -> tuple[float, int, int]:
        """Resident megabytes, threads and open files, of the supervisor and its children."""
        supervisor = psutil.Process(self.process.pid)
        family = [supervisor, *supervisor.children()]
        return (
            sum(process.memory_info().rss for process in family) / 1e6,
            sum(process.num_threads() for process in family),
            sum(process.num_fds() for process in family),
        )


class Stage:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.redis = stack.enter_context(SentinelGroup(folder, down_after_ms=2000))
        self.mood = folder / "mood"
        self.mood.touch()
        port, root = free_port(), str(Path(__file__).parents[2])
        command = [sys.executable, "-m", "benchmarks.drill.model", port, self.mood]
        self.model = Server(command, port, folder / "model.log", {"PYTHONPATH": root})
        stack.enter_context(self.model)
        self.gateways = []
        for number in range(2):
            gateway = DrilledGateway(folder, self.redis.url, f"grpc://127.0.0.1:{port}")
            gateway.prepare(stack)
            if number and network.isolated():
                gateway.command[:0] = ["setpriv", f"--regid={network.GROUP}", "--keep-groups"]
            self.gateways.append(stack.enter_context(gateway))
        self._folder, self._model_url = folder, f"grpc://127.0.0.1:{port}"
        self.target = "ipv4:" + ",".join(f"127.0.0.1:{g.port}" for g in self.gateways)

    def new_replica(self, redis_url: str | None = None, state_dir: Path | None = None) -> Gateway:
        """One that the storefront does not call. Without `state_dir`, it has no copy."""
        options = ["--state-dir", state_dir] if state_dir else []
        return Gateway(self._folder, redis_url or self.redis.url, self._model_url, *options)
