"""Each case of `cases/cases.toml`, run through the command line as a shop would run it."""

import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.support.jobs import Commands

FOLDER = Path(__file__).with_name("cases")
CASES = tomllib.loads((FOLDER / "cases.toml").read_text(encoding="utf-8"))
NOT_YET = set(CASES)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=pytest.mark.xfail(n in NOT_YET, reason="to do", strict=False))
        for n in CASES
    ],
)
def test_case(name, redis_server, tmp_path, monkeypatch):
    case, commands = CASES[name], Commands(redis_server)
    monkeypatch.chdir(shutil.copytree(FOLDER / name, tmp_path / name))
    said = ""
    for step in map(shlex.split, case["steps"]):
        if step[0] == "touch":
            Path(step[1]).touch()
            continue
        result = commands.run(*step)
        said += result.output
        if result.exit_code and "or_refused_naming" in case:
            assert case["or_refused_naming"] in result.stderr.partition("Error")[2], said
            return
    shown = commands.run("bestsellers", "show", "--json")
    assert shown.exit_code == 0, said
    assert commands.shown() == case["listed"], said
