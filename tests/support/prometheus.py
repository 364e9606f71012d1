"""A real Prometheus, which scrapes servers of a test or holds a history that the test wrote."""

import json
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

from tests.support.processes import Server, eventually, free_port
from tests.support.tools import require

DEPLOY = Path(__file__).parents[2] / "deploy"
DOCS = DEPLOY.parent / "docs"
RULES = DEPLOY / "prometheus" / "rules.yml"


def ask(url, path, **arguments):
    with urlopen(f"{url}/api/v1/{path}?{urlencode(arguments)}") as response:
        return json.load(response)["data"]


def ready(url):
    try:
        return urlopen(f"{url}/-/ready").close() is None
    except OSError:
        return False


class PrometheusServer(Server):
    def __init__(self, folder, history=(), alertmanager=None, **metrics_ports):
        """`gateway=PORT` and `model=PORT` are scraped. `history` holds (series, time, value)."""
        port, config, data = free_port(), folder / "prometheus.yml", folder / "prometheus"
        jobs = [
            {"job_name": f"understudy-{job}", "static_configs": [{"targets": [f"127.0.0.1:{at}"]}]}
            for job, at in metrics_ports.items()
        ]
        pace = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
        settings = {"global": pace, "rule_files": [str(RULES)], "scrape_configs": jobs}
        if alertmanager:
            target = {"targets": [f"127.0.0.1:{alertmanager.port}"]}
            settings["alerting"] = {"alertmanagers": [{"static_configs": [target]}]}
        config.write_text(json.dumps(settings))
        if history:
            lines = [f"{series} {value} {at}\n" for series, at, value in sorted(history)]
            (source := folder / "history.txt").write_text("".join(lines) + "# EOF\n")
            backfill = [require("promtool"), "tsdb", "create-blocks-from", "openmetrics"]
            subprocess.run([*backfill, source, data], check=True, capture_output=True)
        command = [require("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
        command += [f"--config.file={config}", f"--storage.tsdb.path={data}"]
        self.url = f"http://127.0.0.1:{port}"
        command += [f"--web.external-url={self.url}", f"--web.user-assets={DOCS}"]
        super().__init__(command, port, folder / "prometheus.log")

    def start(self):
        super().start()
        eventually(lambda: ready(self.url))
        return self

    def query(self, expression):
        return ask(self.url, "query", query=expression)["result"]

    def catch_up(self):
        """Waits until all that the gateway has counted so far is scraped."""
        scraped = f'timestamp(up{{job="understudy-gateway"}}) > {time.time()} and up == 1'
        eventually(lambda: self.query(scraped))
