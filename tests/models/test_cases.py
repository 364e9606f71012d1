"""Each case of `cases/cases.toml`, run through the command line as a shop would run it."""

import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.support.jobs import Commands
from understudy_models.errors import UserError

FOLDER = Path(__file__).with_name("cases")
CASES = tomllib.loads((FOLDER / "cases.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_case(name, redis_server, tmp_path, monkeypatch):
    case, commands = CASES[name], Commands(redis_server)
    monkeypatch.chdir(shutil.copytree(FOLDER / name, tmp_path / name))
    said = ""
    for step in map(shlex.split, case["steps"]):
        if step[0] == "touch":
            Path(step[1]).touch()
            continue
        try:
            said += commands.run(*step).output
        except UserError as refusal:
            said += str(refusal)
            if "or_refused_naming" in case:
                assert case["or_refused_naming"] in str(refusal)
                return
    assert commands.shown() == case["listed"], said
