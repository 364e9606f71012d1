"""`understudy run` as a user runs it, and the commands that find it through its settings file."""

import json
import re
import subprocess
from contextlib import contextmanager

import psutil

from tests.support.processes import UNDERSTUDY, eventually, understudy
from tests.support.shop import SHOPPER, write_orders
from understudy.commands.common.monitoring import scrape


class Run:
    def __init__(self, folder, settings="", *arguments):
        self.config, self.orders = folder / "understudy.toml", folder / "orders.csv"
        self._log, self._arguments = folder / "run.log", arguments
        write_orders(self.orders)
        # The long timeout is so that a busy machine causes no fallback.
        self.config.write_text(f'orders = ["{self.orders}"]\nmodel_timeout_ms = 1000\n{settings}')

    def __enter__(self):
        ports = ("--port", 0, "--metrics-port", 0)
        self.process = self._start(self._log, "run", *ports, *self._arguments)
        self.metrics_url = re.search(r"Metrics +(\S+)", self.output)[1]
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)

    @property
    def output(self):
        return self._log.read_text()

    def command(self, *words, check=True):
        return understudy(*words, "--config", self.config, check=check)

    def recommend(self, user_id=SHOPPER):
        return json.loads(self.command("recommend", "--user", user_id, "--json").stdout)

    def findings(self):
        report = json.loads(self.command("status", "--seconds=0", "--json", check=False).stdout)
        return {finding["code"]: finding["problem"] for finding in report["findings"]}

    def metric(self, name):
        return sum(sample.value for sample in scrape(self.metrics_url) if sample.name == name)

    def wait_for_model(self):
        eventually(lambda: re.search("model_loaded|Error", self.output), 200)
        assert "model_loaded" in self.output, self.output

    @contextmanager
    def console(self):
        log = self._log.with_name("console.log")
        process = self._start(log, "console")
        try:
            yield re.search(r"Console +(\S+)", log.read_text())[1]
        finally:
            process.terminate()
            assert process.wait(60) == 0, log.read_text()

    def _start(self, log, *words):
        command = [*UNDERSTUDY, *map(str, words), "--config", self.config]
        with log.open("wb") as file:
            process = subprocess.Popen(command, stdout=file, stderr=file)
        try:
            eventually(lambda: "Ready." in log.read_text() or process.poll() is not None, 200)
            assert process.poll() is None, log.read_text()
        except BaseException:
            process.kill()
            raise
        return process


def group_of(parent, words):
    """The process group of the parent's child that runs `words`, such as "model serve"."""
    [child] = [
        child
        for child in psutil.Process(parent.pid).children()
        if re.search(f"(^[^ ]*|understudy.child ){words}( |$)", " ".join(child.cmdline()))
    ]
    return child.pid
