"""`understudy up` as a user runs it, and what it printed."""

import csv
import os
import re
import subprocess
from datetime import datetime, timedelta
from random import Random

from tests.support.processes import UNDERSTUDY, eventually
from understudy.client import Client

SAMPLE_SHOPPER = "ines-244"
FREE_PORTS = ("--port", 0, "--metrics-port", 0, "--http-port", 0)


class Up:
    def __init__(self, folder, *arguments, env=None):
        self.state_dir, self._log = folder / "state", folder / "up.log"
        command = [*UNDERSTUDY, "up", *FREE_PORTS, "--state-dir", self.state_dir, *arguments]
        command += ["--model-timeout-ms", 1000]  # So that a busy machine causes no timeout.
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=os.environ | (env or {})
            )
        self.client = None

    @property
    def output(self):
        return self._log.read_text()

    def printed(self, pattern):
        eventually(lambda: re.search(pattern, self.output) or self.process.poll() is not None, 200)
        found = re.search(pattern, self.output)
        assert found, self.output
        return found[found.lastindex or 0]

    def until(self, holds, **fields):
        """The first answer of which `holds` is true."""
        return eventually(lambda: holds(answer := self.client.recommend(**fields)) and answer)

    def descendants(self):
        family, table = {self.process.pid}, living_processes()
        while more := {pid for pid, parent in table.items() if parent in family} - family:
            family |= more
        return family

    def __enter__(self):
        try:
            self.printed("\nReady")
        except BaseException:
            self.__exit__()
            raise
        self.target, self.preview = self.printed(r"gRPC +(\S+)"), self.printed(r"Preview +(\S+)")
        self.http = self.printed(r"HTTP +(\S+)")
        self.redis_url = self.printed(r"--redis-url (\S+)")
        self.client = Client(self.target, timeout=30)
        return self

    def __exit__(self, *_):
        if self.client:
            self.client.close()
        self.process.terminate()
        self.process.wait(60)


def living_processes():
    """Each one's parent."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = (line.split() for line in table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def write_old_export(path, name="Product {}".format):
    """Two tastes, in orders that end on 9 December 2011, by customer-N@shop.example."""
    random, end = Random(1), datetime(2011, 12, 9, 12)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["order_id", "Who", "product_id", "Description", "ordered_at"])
        for order in range(240):
            customer, when = order % 60, end - timedelta(hours=6 * order)
            for number in random.sample(range(customer % 2, 60, 2), 3):
                who = f"customer-{customer}@shop.example"
                writer.writerow([order, who, f"OLD-{number}", name(number), when])
    return path, "--column", "customer_id=Who"
