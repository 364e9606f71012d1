"""Runs the examples of docs/storefront.md and examples/ against `understudy up`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import free_port
from tests.support.tools import require
from tests.support.up import Up
from understudy.v1 import recommendation_pb2 as pb

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/storefront.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    with Up(tmp_path_factory.mktemp("docs")) as up:
        yield up


def example(language, target):
    """The page's blocks as one program, with deadlines that a busy machine can keep."""
    code = "\n".join(re.findall(f"(?s)```{language}\n(.*?)```", PAGE))
    code = code.replace('Client("127.0.0.1:50051"', 'Client("127.0.0.1:50051", timeout=30')
    return code.replace("127.0.0.1:50051", target).replace("timeoutMs: 150", "timeoutMs: 30000")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_python(up):
    lines = run(sys.executable, "-c", example("python", up.target)).splitlines()
    assert lines[0].startswith("Recommended for you (")
    assert lines[1:] == [
        "Often bought together Recommended for you",
        "stored: True",
        "Buy it again",
    ]


def test_grpcurl_by_reflection(up):
    require("grpcurl")
    assert '"source": "reco_model_v1"' in run("sh", "-ec", example("sh", up.target))


def test_grpcurl_from_the_proto(up):
    require("grpcurl")
    output = run(ROOT / "examples/grpcurl.sh", up.target)
    titles = re.findall('"title": "(.*)"', output)
    assert titles == ["Recommended for you", "Recommended for you", "Buy it again"]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    program, folder = require("node"), tmp_path_factory.mktemp("node")
    for part in ("examples/node", "protos"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("node_modules"))
    home = folder / "examples/node"
    install = [require("npm"), "install", "--prefer-offline", "--ignore-scripts", "--no-audit"]
    done = subprocess.run([*install, "--fetch-retries=0"], cwd=home, capture_output=True, text=True)
    if done.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"npm install: {done.stderr}")
    return lambda code: run(program, "--input-type=module", "-e", code, cwd=home)


def test_node(up, node):
    output = node(example("js", up.target))
    assert output.startswith("reco_model_v1 Recommended for you [")
    assert "'Buy it again'" in output
    assert "stored: true" in output


def test_node_hides_the_widget_in_an_outage_but_not_for_a_mistake(up, node):
    output = node(example("js", f"127.0.0.1:{free_port()}"))
    assert output.startswith("presentation_fallback")
    assert "stored: false" in output
    with pytest.raises(AssertionError, match="INVALID_ARGUMENT: count"):
        node(example("js", up.target).replace("count: 4", "count: 400"))


def test_the_page_names_every_field():
    messages = (pb.RecommendRequest, pb.RecommendResponse, pb.Item, pb.Event)
    names = {field.name for message in messages for field in message.DESCRIPTOR.fields}
    assert {name for name in names if f"`{name}`" not in PAGE} == set()


def test_the_contracts_pass_buf_lint():
    assert run(require("buf"), "lint", "protos", cwd=ROOT) == ""
