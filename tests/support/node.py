"""The Node.js examples, copied elsewhere and installed as a user would."""

import shutil
import subprocess
from pathlib import Path

from tests.support.tools import require, unavailable


def installed(example, folder):
    """`example` is a folder under examples/, or an absolute path."""
    require("node")
    source, home = Path(__file__).parents[2] / "examples" / example, folder / Path(example).name
    shutil.copytree(source, home, ignore=shutil.ignore_patterns("node_modules", "generated"))
    install = [require("npm"), "install", "--prefer-offline", "--ignore-scripts", "--no-audit"]
    done = subprocess.run([*install, "--fetch-retries=0"], cwd=home, capture_output=True, text=True)
    return unavailable(f"npm install: {done.stderr}") if done.returncode else home
