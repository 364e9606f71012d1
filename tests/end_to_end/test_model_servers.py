"""The recipes of docs/own-model.md, as they stand, behind the real servers."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.gateway import Gateway, ids, publish, reason
from tests.support.processes import Server, eventually, free_port, listening, understudy
from tests.support.tools import require

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SERVERS = Path(os.environ.get("MODEL_SERVERS", ROOT / ".tools/model-servers"))
PAGE = (ROOT / "docs/own-model.md").read_text()
# KServe has no setting for its address, and a test must not listen beyond this machine.
LOOPBACK_ONLY = """
import uvicorn
configure = uvicorn.Config.__init__
uvicorn.Config.__init__ = lambda *a, **k: configure(*a, **k | {"host": "127.0.0.1"})
"""
ASKED = [
    ({"user_id": "ana"}, {"pot", "tray", "jam"}),
    ({"user_id": "cy", "placement": "buy_again"}, {"mug", "pot", "jam"}),
    ({"product_ids": ["tray"], "placement": "related"}, {"tea", "pot"}),
    ({"product_ids": ["tray", "tea", "차"], "placement": "similar"}, {"pot", "mug"}),
    ({"user_id": "007"}, "cold_start"),
]


def blocks(heading):
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#" + "#")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


class Recipe(Server):
    def start(self):
        try:
            return super().start()
        except AssertionError:  # These servers can be slower to start than ours.
            assert self.process.poll() is None, self.log.read_text()
            eventually(lambda: listening(self.port), within=120)
            return self


def triton_command(programs, folder):
    """NVIDIA's nvidia-pytriton wheel holds the server, and a backend stub for each Python."""
    (triton,) = programs.parent.glob("lib/python*/site-packages/pytriton/tritonserver")
    version = triton.parents[2].name.removeprefix("python")
    (backend := folder / "backends/python").mkdir(parents=True)
    for source in ("backends/python", f"python_backend_stubs/{version}"):
        for file in (triton / source).iterdir():
            (backend / file.name).symlink_to(file)
    libpython = (programs / "python").resolve().parents[1] / "lib"
    server = f"'{triton}/bin/tritonserver' --backend-directory '{backend.parent}'"
    return f"exec env LD_LIBRARY_PATH='{libpython}' {server}"


@pytest.fixture(scope="module", params=["MLServer", "MLflow", "KServe", "Triton"])
def served(request, tmp_path_factory):
    """The arguments of the recipe's `model check`: the URL, and then its protocol."""
    programs = SERVERS / request.param.lower() / "bin"
    require(str(programs / "python"))
    folder, port = tmp_path_factory.mktemp("recipe"), free_port()
    code, commands, check = blocks(request.param)
    for file in (*blocks("Recipes"), code):
        (folder / file.split()[1]).write_text(file)
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": "", "DO_NOT_TRACK": "true"}
    env |= {"OTEL_SDK_DISABLED": "true"}
    if request.param == "KServe":
        (folder / "sitecustomize.py").write_text(LOOPBACK_ONLY)
        env["PYTHONPATH"] = str(folder)
    if request.param == "Triton":
        commands = commands.replace("tritonserver", triton_command(programs, folder))
    commands = re.sub("808[01]", lambda n: str(port if n[0] == "8080" else free_port()), commands)
    with Recipe(["sh", "-ec", f"cd '{folder}'\n{commands}"], port, folder / "log", env):
        arguments = check.replace("8080", str(port)).split()[3:]
        # The port opens before the model has loaded.
        eventually(lambda: not understudy("model", "check", *arguments, check=False).returncode, 90)
        yield arguments


def test_the_check_finds_nothing_wrong(served):
    known = ("--user-id", "ana", "--product-id", "tea")
    report = json.loads(understudy("model", "check", *served, *known, "--json").stdout)

    (replica,) = report["replicas"]
    assert (replica["problems"], replica["notes"]) == ([], [])
    assert replica["answers"]["buy_again"] == "2 products"
    assert replica["timings"][-1]["size"] == 100


def test_mixed_placements_each_get_their_own_answer(served, tmp_path, redis_server):
    publish(redis_server.client, ["bestseller"])
    options = ("--model-name", "shop", "--model-timeout-ms", 20_000)
    with (
        Gateway(tmp_path, redis_server.url, *served, *options) as gateway,
        ThreadPoolExecutor(20) as shoppers,
    ):
        answers = list(shoppers.map(lambda asked: gateway.recommend(**asked[0]), ASKED * 20))
        calls = gateway.metric("understudy_model_call_duration_seconds_count")

    assert [reason(a) or set(ids(a)) for a in answers] == [wanted for _, wanted in ASKED] * 20
    assert {answer.source for answer in answers} == {"shop", "fallback_bestseller"}
    assert calls < len(answers)
    assert not gateway.events("query_refused")
