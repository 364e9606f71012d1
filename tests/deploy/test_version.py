"""Everything that is released follows the version in pyproject.toml."""

import re
import subprocess
import sys
import tomllib

from tests.support.containers import Chart
from tests.support.prometheus import DEPLOY

ROOT = DEPLOY.parent
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_the_chart_and_its_image_tag():
    assert f"\nversion: {VERSION}\n" in (DEPLOY / "helm/understudy/Chart.yaml").read_text()
    assert Chart().containers()["gateway"].spec["image"].endswith(f":{VERSION}")


def test_the_standalone_client():
    command = [sys.executable, "-m", "hatchling", "version"]
    assert (
        subprocess.check_output(command, cwd=ROOT / "clients/python", text=True).strip() == VERSION
    )


def test_the_changelog():
    released = re.findall(r"(?m)^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text())
    assert released[0] == VERSION
