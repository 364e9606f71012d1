"""The SRE, who runs `understudy status` until it shows each fault."""

import json
import re
import subprocess
import time
from collections import defaultdict

from benchmarks.drill.stage import Stage
from tests.support.gateway import Gateway
from tests.support.processes import UNDERSTUDY

_GIVES_UP_AFTER = 40


class Watch:
    def __init__(self, stage: Stage) -> None:
        self.seconds_to_show: dict[str, list[float]] = defaultdict(list)  # by finding
        self.unseen: list[str] = []
        self._stage = stage

    def sees(
        self, code: str, gateway: Gateway | None = None, since: float | None = None, words: str = ""
    ) -> None:
        """Call it once the harm is done, and before it is mended."""
        began = since or time.monotonic()
        command = ["nice", *UNDERSTUDY, "status", "--json", "--seconds=1"]
        command += ["--redis-url", self._stage.redis.url]
        for watched in [gateway] if gateway else self._stage.gateways:
            command += ["--metrics-url", f"http://127.0.0.1:{watched.metrics_port}/metrics"]
        while time.monotonic() < began + _GIVES_UP_AFTER:
            report = json.loads(subprocess.run(command, capture_output=True).stdout)
            found = [(f["code"], f["problem"]) for f in report.get("findings", [])]
            if any(seen == code and re.search(words, problem) for seen, problem in found):
                self.seconds_to_show[code].append(time.monotonic() - began)
                return
        self.unseen.append(f"{code}, among {found}")
