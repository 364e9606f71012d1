"""Runs the examples of docs/storefront.md and examples/ against `understudy up`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

from tests.support.node import installed
from tests.support.processes import eventually, free_port
from tests.support.tools import require, unavailable
from tests.support.up import Up
from understudy.v1 import recommendation_pb2 as pb

pytestmark = pytest.mark.slow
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
    code = re.sub("127.0.0.1:50051|http://127.0.0.1:8080", target, code)
    return code.replace("timeoutMs: 150", "timeoutMs: 30000")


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
    home = installed("node", tmp_path_factory.mktemp("copy"))
    return lambda code: run("node", "--input-type=module", "-e", code, cwd=home)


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


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("opt_out: true", "opt_out is not one of"),
        ('productIds: "22727"', "productIds must be an array"),
        ("productIds: [1]", "productIds takes a string"),
    ],
)
def test_node_refuses_what_protobuf_would_pass_over(up, node, mistake, words):
    with pytest.raises(AssertionError, match=words):
        node(example("js", up.target).replace("count: 4", mistake, 1))


def test_curl(up):
    require("curl")
    assert '"reco_model_v1"' in run("sh", "-ec", example("bash", up.http))
    titles = re.findall('"title": ?"(.*?)"', run(ROOT / "examples/curl.sh", up.http))
    assert titles == ["Recommended for you", "Recommended for you", "Buy it again"]


def test_php(up):
    output = run(require("php"), "-r", example("php", up.http), cwd=ROOT / "examples/php")
    assert output.startswith("Often bought together: ")


def test_php_takes_arrays_as_php_makes_them(up):
    code = f"""require 'understudy.php';
        $client = new Understudy('{up.http}/', timeoutMs: 30000);
        $shopper = ['user_id' => 'ines-244', 'locale' => 'de'];
        $ids = array_unique(['COF-101', 'COF-101', 'COF-102']);
        echo $client->page(['top' => ['product_ids' => $ids]], $shopper)['top']['title'];
        echo $client->recordEvents([3 => ['type' => 1, 'product_id' => 'A']], $shopper, 30000);"""
    assert run(require("php"), "-r", code, cwd=ROOT / "examples/php") == "Für Sie empfohlen1"


def test_each_client_adds_a_product(up, node):
    up.client.update_products([{"product_id": "BY-PYTHON", "categories": ["Pushed"]}])
    node(f"""import {{ connect }} from "./understudy.js";
        const client = connect("{up.target}");
        await client.updateProducts({{ products: [{{ productId: "BY-NODE", categories: ["Pushed"] }}] }});
        client.close();""")  # noqa: E501
    code = f"""require 'understudy.php';
        $product = ['product_id' => 'BY-PHP', 'categories' => [2 => 'Pushed'], 'stock' => 1];
        echo (new Understudy('{up.http}'))->updateProducts([5 => $product]);"""
    assert run(require("php"), "-r", code, cwd=ROOT / "examples/php") == "1"

    def newest():
        return set(up.client.recommend(placement="new_arrivals", category="Pushed").product_ids)

    eventually(lambda: newest() == {"BY-PYTHON", "BY-NODE", "BY-PHP"})
    up.client.update_products([{"product_id": i, "published": False} for i in newest()])
    eventually(lambda: not newest())


def test_erasure_says_whether_anything_was_held_and_refuses_a_mistyped_store(up):
    up.client.record_events([{"type": "view", "product_id": "COF-101"}], user_id="leaving")
    assert up.client.get_shopper("ines-244").model_product_ids
    assert [up.client.forget_shopper(u).was_held for u in ("leaving", "nobody")] == [True, False]
    with pytest.raises(grpc.RpcError, match="store has nothing published"):
        up.client.forget_shopper("ines-244", store="defualt")


def test_connects_generated_client(up, tmp_path):
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    home = installed("connect", tmp_path / "examples")
    run("npm", "run", "generate", cwd=home)
    assert re.match(
        "(?s)Recommended for you .*recorded: 1", run("node", "main.js", up.http, cwd=home)
    )
    assert "Out of reach" in run("node", "main.js", f"http://127.0.0.1:{free_port()}", cwd=home)


def test_the_client_installs_by_itself_beside_an_older_grpc(up, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    python, alone = tmp_path / "bin/python", {"env": os.environ | {"PYTHONPATH": ""}}
    older = ("grpcio==1.76.*", "protobuf==5.*")
    if subprocess.run(
        [python, "-m", "pip", "install", "-q", ROOT / "clients/python", *older], **alone
    ).returncode:
        unavailable("pip cannot install the client")
    code = example("python", up.target)
    assert run(python, "-c", code, cwd=tmp_path, **alone).startswith("Recommended for you (")
    assert len(run(python, "-m", "pip", "freeze", **alone).splitlines()) <= 4


def test_the_reference_names_every_field():
    reference = (ROOT / "docs/reference/api.md").read_text()
    messages = (pb.RecommendRequest, pb.RecommendResponse, pb.Item, pb.Event)
    names = {field.name for message in messages for field in message.DESCRIPTOR.fields}
    assert {name for name in names if f"`{name}`" not in reference} == set()


def test_the_contracts_pass_buf_lint():
    assert run(require("buf"), "lint", "protos", cwd=ROOT) == ""
