"""Types the commands of docs/tutorial.md into one shell, and compares what they print."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from doctest import ELLIPSIS, OutputChecker
from pathlib import Path

import pytest

from tests.support.processes import eventually, free_port
from tests.support.tools import require

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/tutorial.md").read_text()
# A command, and the output that follows it directly. The `console` blocks install the package and
# run `understudy up`, which tests/end_to_end/test_up.py covers.
STEPS = re.findall(r"(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", PAGE)


class Shell:
    def __init__(self, folder, ports):
        self.ports = ports
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "UNDERSTUDY_PORT": ports["50051"],
            "UNDERSTUDY_METRICS_PORT": ports["9464"],
        }
        self.process = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, commands):
        commands = re.sub("|".join(self.ports), lambda port: self.ports[port[0]], commands)
        print(f'{commands}printf "\\nexit status %s\\n" $?', file=self.process.stdin, flush=True)
        output = ""
        while not (line := self.process.stdout.readline()).startswith("exit status"):
            assert line, f"the shell ended after: {output}"
            output += line
        print(commands, output)
        return int(line.split()[-1]), output

    def prints(self, commands, expected):
        _, output = self.run(commands)
        return OutputChecker().check_output(expected.strip(), output.strip(), ELLIPSIS)


@pytest.fixture
def shell(tmp_path):
    require("curl")
    require("pgrep")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    shell = Shell(tmp_path, {port: str(free_port()) for port in ("50051", "8080", "9464")})
    yield shell
    with suppress(ProcessLookupError):
        os.killpg(shell.process.pid, signal.SIGTERM)
    shell.process.communicate(timeout=60)


@pytest.mark.slow
def test_every_command_works_and_prints_what_the_page_shows(shell):
    assert len(STEPS) == PAGE.count("```sh")
    assert sum(bool(expected) for _, expected in STEPS) == PAGE.count("```text")
    for commands, expected in STEPS:
        if expected:  # Repeated, as a reader would while the model trains or recovers.
            eventually(lambda c=commands, e=expected: shell.prints(c, e), within=120)
        else:
            assert shell.run(commands)[0] == 0
