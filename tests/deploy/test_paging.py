"""From a dead model to a page: a real gateway, Prometheus and Alertmanager, with the real rules."""

import json
import re
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

import pytest

from tests.support.dashboard import PANELS, run
from tests.support.gateway import Gateway, publish
from tests.support.processes import RedisServer, Server, eventually, free_port, understudy
from tests.support.prometheus import DOCS, PrometheusServer
from tests.support.tools import require


@contextmanager
def webhook():
    """Yields its URL, and the notifications that it has received, by path."""
    received = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received[self.path] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def documented_alertmanager(folder, webhook_url):
    (routing,) = re.findall(r"```yaml\n(.*?)```", (DOCS / "operations.md").read_text(), re.DOTALL)
    routing = routing.replace("PAGER_URL", f'"{webhook_url}/pager"')
    routing = routing.replace("TICKETS_URL", f'"{webhook_url}/tickets"')
    port, config = free_port(), folder / "alertmanager.yml"
    config.write_text(routing)
    command = [require("prometheus-alertmanager"), f"--config.file={config}"]
    command += [f"--storage.path={folder / 'alertmanager'}", "--cluster.listen-address="]
    command += [f"--web.listen-address=127.0.0.1:{port}"]
    return Server(command, port, folder / "alertmanager.log")


@pytest.mark.slow  # The alert waits for a minute before it fires.
def test_a_dead_model_pages_with_a_link_and_a_command_that_work(tmp_path):
    with ExitStack() as running:
        start = running.enter_context
        webhook_url, received = start(webhook())
        alertmanager = start(documented_alertmanager(tmp_path, webhook_url))
        redis = start(RedisServer(tmp_path))
        for store in ("default", "eu"):
            publish(redis.client, [f"B{n}" for n in range(20)], store)
        gateway = start(Gateway(tmp_path, redis.url, f"grpc://127.0.0.1:{free_port()}"))
        prometheus = start(
            PrometheusServer(tmp_path, alertmanager=alertmanager, gateway=gateway.metrics_port)
        )
        for _ in range(2):  # Prometheus needs two scrapes to see an increase.
            for _ in range(30):
                assert gateway.recommend(user_id="ann", store="eu").source == "fallback_bestseller"
            prometheus.catch_up()

        (alert,) = eventually(lambda: received.get("/pager"), within=180)["alerts"]
        text = alert["annotations"]
        assert alert["labels"]["alertname"] == "UnderstudyFallbackBurn"
        assert re.fullmatch(
            r"Store eu: 100% of widgets .*, mostly for (circuit_open|model_error)\.",
            text["summary"],
        )
        effect, command = text["description"].split(" First run: understudy ")
        assert effect.startswith("Shoppers see bestsellers")

        assert text["runbook_url"] == f"{prometheus.url}/user/runbook.md#understudyfallbackburn"
        with urlopen(text["runbook_url"]) as runbook:
            assert "\n## UnderstudyFallbackBurn\n" in runbook.read().decode()

        in_container = {
            "UNDERSTUDY_REDIS_URL": redis.url,
            "UNDERSTUDY_METRICS_URL": f"http://127.0.0.1:{gateway.metrics_port}/metrics",
        }
        status = understudy(*command.split(), check=False, env=in_container)
        assert status.returncode == 3 and "model server" in status.stdout

        panel = PANELS["Alerts firing"]
        (row,) = run(prometheus, panel, *panel["targets"])
        assert alert["labels"].items() <= row["metric"].items()
