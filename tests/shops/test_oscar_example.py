"""examples/oscar, from an empty database to live widgets, by the steps of its README."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support.processes import UNDERSTUDY, Server, eventually, free_port
from tests.support.tools import unavailable

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/oscar"
PYTHON = Path(os.environ.get("OSCAR", ROOT / ".tools/oscar")) / "bin/python"


def test_the_shop_s_own_code_is_as_short_as_its_readme_says():
    files = [f for f in (EXAMPLE / "recommendations").rglob("*") if f.suffix in (".py", ".html")]
    count = sum(bool(line.strip()) for file in files for line in file.read_text().splitlines())
    assert count < 40 and f"in {count} lines" in (EXAMPLE / "README.md").read_text()


@pytest.mark.slow
def test_a_sell_out_leaves_the_widgets(tmp_path, monkeypatch):
    if not PYTHON.exists():
        unavailable("run scripts/install-oscar")
    made = shutil.ignore_patterns(".venv", "shop.db", "*understudy.*")
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "oscar", ignore=made))
    gateway_port, shop_port = free_port(), free_port()
    with Path("shop/settings.py").open("a") as settings:  # The long timeout is for a busy machine.
        settings.write(f'UNDERSTUDY = {{"target": "127.0.0.1:{gateway_port}", "timeout": 30}}\n')
    client = {"PYTHONPATH": str(ROOT / "service")}
    shell = [PYTHON, "manage.py", "shell", "-v0", "-c"]

    def run(*command, env=None):
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
        assert done.returncode == 0, done.stdout + done.stderr

    def shelf(path):
        """Its title, and the link of each product by name."""
        with urlopen(f"http://127.0.0.1:{shop_port}{path}") as response:
            found = re.search(
                '(?s)id="shelf"><h2>(.*?)</h2>(.*?)</aside>', response.read().decode()
            )
        links = re.findall('href="(.*?)">(.*?)</a>', found[2]) if found else []
        return found and found[1], {name: link for link, name in links}

    run(PYTHON, "manage.py", "migrate", env=client)
    run(*shell, "from shop.sample import fill; fill()", env=client)
    run(*UNDERSTUDY, "init", "sqlite:///shop.db")
    serving = [*UNDERSTUDY, "run", "--config", "understudy.toml", "--port", gateway_port]
    serving += ["--metrics-port", 0, "--catalog-minutes", 0]  # Only the hook can tell of a change.
    selling = [PYTHON, "manage.py", "runserver", "--noreload", shop_port]
    patient = {"UNDERSTUDY_MODEL_TIMEOUT_MS": "5000"}
    with (
        Server(serving, gateway_port, tmp_path / "run.log", patient) as ours,
        Server(selling, shop_port, tmp_path / "shop.log", client),
    ):
        eventually(lambda: re.search("model_loaded|Error", ours.log.read_text()), 300)
        assert "model_loaded" in ours.log.read_text(), ours.log.read_text()
        home = "/catalogue/"
        bestsellers = eventually(lambda: shelf(home)[1])
        # A product that is both on the home page and in another's shelf from the model.
        page = next(p for p in bestsellers.values() if shelf(p)[1].keys() & bestsellers.keys())
        eventually(lambda: shelf(page)[0] == "Often bought together")
        name = min(shelf(page)[1].keys() & bestsellers.keys())

        sell = f"from shop.sample import sell_out; sell_out({name!r}); print('ordered', flush=True)"
        with subprocess.Popen(
            [*shell, sell], stdout=subprocess.PIPE, env=os.environ | client
        ) as order:
            assert order.stdout.readline() == b"ordered\n"
            ordered_at = time.monotonic()
            eventually(lambda: all(s and name not in s for s in (shelf(home)[1], shelf(page)[1])))
            print(f"{name} left the shelves {time.monotonic() - ordered_at:.2f} s after the order")
        ours.process.terminate()
        ours.process.wait(60)
        assert shelf(home) == (None, {})
