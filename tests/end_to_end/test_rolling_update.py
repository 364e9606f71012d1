"""Gateways are replaced as Kubernetes replaces pods, and the storefront's clients lose no call."""

import os
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from socketserver import BaseRequestHandler, UDPServer
from threading import Thread
from urllib.request import urlopen

import pytest

from tests.support.gateway import publish
from tests.support.node import installed
from tests.support.processes import UNDERSTUDY, Server, eventually, free_port
from tests.support.tools import require

pytestmark = pytest.mark.slow

# Each calls until its standard input closes, and then prints how many calls were lost.
PYTHON = """
import select, sys
from understudy.client import Client
client, lost = Client(sys.argv[1], timeout=30), 0
while not select.select([sys.stdin], [], [], 0.005)[0]:
    lost += not client.recommend().product_ids
print(lost)
"""
NODE = """
import { setTimeout } from "node:timers/promises";
import { connect } from "./understudy.js";
const client = connect(process.argv[1], { timeoutMs: 30000 });
let lost = 0, open = true;
process.stdin.on("end", () => (open = false)).resume();
for (; open; await setTimeout(5)) lost += !(await client.recommend({})).items.length;
console.log(lost);
client.close();
"""


class Pod(Server):
    def __init__(self, folder, redis_url, host, port):
        metrics_port, self.host = free_port(), host
        command = [*UNDERSTUDY, "serve", "--host", host, "--port", port, "--drain-seconds", 2]
        command += ["--metrics-host", "127.0.0.1", "--metrics-port", metrics_port]
        command += ["--redis-url", redis_url, "--state-dir", folder / host]
        command += ["--model-url", f"grpc://127.0.0.1:{free_port()}"]
        super().__init__(command, metrics_port, folder / f"{host}.log")

    def start(self):
        super().start()
        eventually(lambda: "server_started" in self.log.read_text())
        return self

    def is_called(self):
        with urlopen(f"http://127.0.0.1:{self.port}/metrics") as page:
            lines = page.read().decode().splitlines()
        counts = (line.split()[-1] for line in lines if line.startswith("understudy_requests"))
        return sum(map(float, counts)) > 100  # By then, both clients have started.


@contextmanager
def name_server(hosts):
    """Answers every question for IPv4 addresses with what is in `hosts` just then."""

    class Handler(BaseRequestHandler):
        def handle(self):
            query, link = self.request
            question = query[12 : query.index(b"\0", 12) + 5]
            found = list(hosts) if question[-4:-2] == b"\0\1" else []
            head = query[:2] + struct.pack(">5H", 0x8180, 1, len(found), 0, 0)
            record = struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4)
            answers = b"".join(record + socket.inet_aton(host) for host in found)
            link.sendto(head + question + answers, self.client_address)

    with UDPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture
def losing_no_call(tmp_path):
    programs = {
        tmp_path: [sys.executable, "-c", PYTHON],
        installed("node", tmp_path): ["node", "--input-type=module", "-e", NODE],
    }
    # Node asks the name server in the target only if told to.
    options = {"env": os.environ | {"GRPC_NODE_USE_ALTERNATIVE_RESOLVER": "true"}, "text": True}
    options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    @contextmanager
    def calling(target):
        with ExitStack() as stack:
            callers = [
                stack.enter_context(subprocess.Popen([*command, target], cwd=home, **options))
                for home, command in programs.items()
            ]
            yield
            assert [caller.communicate(timeout=60)[0] for caller in callers] == ["0\n", "0\n"]

    return calling


@pytest.fixture
def pods(tmp_path, redis_server):
    publish(redis_server.client, ["A"])
    port = free_port()
    with ExitStack() as stack:
        hosts = ("127.0.0.2", "127.0.0.3")
        yield port, *(stack.enter_context(Pod(tmp_path, redis_server.url, h, port)) for h in hosts)


def drain(pod):
    pod.process.terminate()
    pod.process.wait(60)


def test_with_new_addresses_behind_the_name(pods, losing_no_call):
    port, old, new = pods
    hosts = [old.host]
    with name_server(hosts) as dns, losing_no_call(f"dns://127.0.0.1:{dns}/gateway.test:{port}"):
        eventually(old.is_called)
        hosts[:] = [new.host]
        drain(old)
        eventually(new.is_called)


@pytest.mark.parametrize("leaving", [0, 1])
def test_behind_nginx(pods, losing_no_call, tmp_path, leaving):
    (port, *both), front = pods, free_port()
    servers = "".join(f"server {pod.host}:{port};" for pod in both)
    scratch = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; pid pid; events {{}} http {{ access_log off; {scratch} "
        f"upstream all {{ {servers} }} "
        f"server {{ listen 127.0.0.1:{front} http2; location / {{ grpc_pass grpc://all; }} }} }}"
    )
    nginx = [require("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with Server(nginx, front, tmp_path / "nginx.log"), losing_no_call(f"127.0.0.1:{front}"):
        eventually(lambda: all(pod.is_called() for pod in both))
        drain(both[leaving])
