"""The Dockerfile, built and run with buildah, which needs no daemon and no registry.

Debian with its own Python 3.11 stands in for the base image.
"""

import json
import os
import shutil
import ssl
import subprocess
import tomllib
from contextlib import ExitStack

import pytest

from tests.support.gateway import Logged
from tests.support.processes import RedisServer, eventually, free_port
from tests.support.prometheus import DEPLOY
from tests.support.shop import SHOPPER, write_orders
from tests.support.tools import require, unavailable

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
BASE_IMAGE = "docker.io/library/python:3.11-slim"
BASE_PACKAGES = "python3-venv,python-is-python3,ca-certificates,tzdata"


def output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


@pytest.fixture
def buildah(tmp_path):
    """The start of a command line, with a storage of its own that holds the base image."""
    if os.geteuid():
        unavailable("debootstrap needs root")
    root, storage = tmp_path / "debian", tmp_path / "storage"
    command = [require("buildah"), "--storage-driver=vfs"]
    command += [f"--root={storage}/images", f"--runroot={storage}/run"]
    output(
        require("debootstrap"), "--variant=minbase", f"--include={BASE_PACKAGES}", "bookworm", root
    )
    # pip must trust the authorities that this machine does, which may include a proxy's.
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/authorities.pem")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/authorities.pem\n")
    shutil.rmtree(root / "var/cache/apt")
    base = output(*command, "from", "scratch")
    output(*command, "copy", base, root, "/")
    output(*command, "config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
    output(*command, "commit", "--rm", base, BASE_IMAGE)
    shutil.rmtree(root)
    yield command
    shutil.rmtree(storage)


def test_the_image_trains_serves_and_forgets(buildah, tmp_path):
    build = ["bud", "--pull-never", "--isolation=chroot", "--tag=understudy"]
    output(*buildah, *build, f"--file={DEPLOY / 'Dockerfile'}", DEPLOY.parent)
    container = output(*buildah, "from", "--pull-never", "understudy")
    (exports := tmp_path / "exports").mkdir()
    write_orders(exports / "orders.csv")
    model_port, port = free_port(), free_port()

    with ExitStack() as running:
        redis = running.enter_context(RedisServer(tmp_path))
        run = [*buildah, "run", "--isolation=chroot", f"--volume={exports}:/exports:ro"]
        run += [f"--env=UNDERSTUDY_REDIS_URL={redis.url}", container, "--"]
        understudy = [*run, "understudy"]

        project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
        assert output(*understudy, "--version").endswith(project["version"])
        assert output(*run, "id", "-u") == "10001"
        output(*run, "python", "-c", "import boto3, opentelemetry.sdk, psycopg, pymysql")

        output(*understudy, "bestsellers", "refresh", "/exports/orders.csv")
        output(*understudy, "model", "train", "/exports/orders.csv", "--out=/models", "--approve")
        model = ["model", "serve", "/models", f"--port={model_port}"]
        gateway = ["serve", f"--port={port}", f"--metrics-port={free_port()}", "--state-dir=/state"]
        gateway += [f"--model-url=grpc://127.0.0.1:{model_port}", "--model-timeout-ms=5000"]
        for words, listens_on in ((model, model_port), (gateway, port)):
            server = Logged([*understudy, *words], listens_on, tmp_path / f"{words[0]}.log")
            running.enter_context(server)
            # buildah gives the command a session of its own, and passes on only catchable signals.
            running.callback(server.process.wait)
            running.callback(server.process.terminate)

        def source():
            ask = ["recommend", f"--port={port}", f"--user={SHOPPER}", "--json"]
            return json.loads(output(*understudy, *ask))["source"]

        eventually(lambda: source() == "reco_model_v1", within=120)
        forgotten = output(*understudy, "forget", SHOPPER, "--models=/models", "--json")
        assert json.loads(forgotten)["model_versions"] == ["reco_model_v1"]
