"""The changelog's way back, run with each earlier release's own code from the git history."""

import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.gateway import Gateway, ids
from tests.support.processes import free_port, understudy
from tests.upgrade.record import KEY, write_shop

pytestmark = pytest.mark.slow
FIRST, SECOND = "fe1cfb8", "283e1d3"


def environment_of(release, folder):
    command = ["git", "archive", release, "service", "models"]
    done = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2])
    if done.returncode:
        pytest.skip("this checkout lacks the history")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return {"PYTHONPATH": os.pathsep.join(str(folder / part) for part in ("service", "models"))}


@pytest.mark.parametrize("release", [FIRST, SECOND])
def test_an_earlier_release_serves_and_refreshes_again(release, redis_server, tmp_path):
    old, url = environment_of(release, tmp_path / "release"), ("--redis-url", redis_server.url)
    write_shop(tmp_path)
    refresh = ("bestsellers", "refresh", tmp_path / "orders.csv", *url)
    refresh += ("--catalog", tmp_path / "catalog.csv")
    feed = ("catalog", "update", tmp_path / "stock.csv", *url)
    for command in (refresh, feed, ("block", "P8-S", *url), ("forget", "u2", *url, *KEY)):
        understudy(*command)
    expected = json.loads(understudy("bestsellers", "show", "--json", *url).stdout)["product_ids"]

    if release == FIRST:
        redis_server.client.hdel("{understudy}:1:heads", "catalog:default")
        understudy(*refresh, env=old)
        understudy(*feed, env=old)
    no_model = f"grpc://127.0.0.1:{free_port()}"
    gateway = Gateway(tmp_path, redis_server.url, no_model, *KEY, env=old)
    at = gateway.command.index("--http-port")  # Which the first release lacks.
    del gateway.command[at : at + 2]
    with gateway:
        gateway.until(lambda answer: ids(answer) == expected, count=100)
        understudy(*refresh, env=old)
        understudy("block", expected[0], *url, env=old)
        gateway.until(lambda answer: ids(answer) == expected[1:], count=100)
