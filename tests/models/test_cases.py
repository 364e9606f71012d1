"""Each case of `cases/cases.toml`, run through the command line as a shop would run it."""

import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.support.jobs import Commands
from understudy.commands.common.failures import ending_of

FOLDER = Path(__file__).with_name("cases")
CASES = tomllib.loads((FOLDER / "cases.toml").read_text(encoding="utf-8"))


def run(commands, words):
    """The exit status, and all that was printed."""
    if words[0] == "touch":
        Path(words[1]).touch()
        return 0, ""
    printed = []

    def command():
        result = commands.run(*words)
        printed.append(result.output)
        return result.exit_code

    ending = ending_of(command)
    return ending.status, "".join(printed) + ending.error


@pytest.mark.parametrize("name", CASES)
def test_case(name, redis_server, tmp_path, monkeypatch):
    case, commands = CASES[name], Commands(redis_server)
    monkeypatch.chdir(shutil.copytree(FOLDER / name, tmp_path / name))
    for step in case["steps"]:
        status, said = run(commands, shlex.split(step["run"]))
        assert status == step["exit"], said
        assert step.get("naming", "") in said
    if "listed" in case:
        assert commands.shown() == case["listed"], said
