"""Runs `understudy init` in this process, and reads what it wrote."""

import tomllib
from dataclasses import dataclass

from click.testing import CliRunner

from understudy.cli import understudy
from understudy.commands.common.failures import ending_of
from understudy_models.tables.inputs import Inputs


@dataclass
class Result:
    exit_code: int
    output: str


def init(*words):
    """Without a terminal."""
    with CliRunner().isolation() as (*_, output):
        words = ["init", *map(str, words)]
        ending = ending_of(lambda: understudy.main(words, standalone_mode=False))
        return Result(ending.status, output.getvalue().decode())


def inputs_of(settings):
    """The catalogue that a settings file names."""
    written = tomllib.loads(settings.read_text())
    return Inputs(catalog=written["catalog"], catalog_query=written["catalog_query"])
