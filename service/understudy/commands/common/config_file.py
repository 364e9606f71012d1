"""Reads the TOML settings file.

A top-level key applies to every command that has the setting. A key in a section such as `[serve]`
applies only to that command.
"""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from understudy.commands.common.options import Json
from understudy_models.errors import UserError

DEFAULT_FILE = Path("understudy.toml")  # Read from the working directory if no file is named.


def values_of(path: Path, root: click.Group, commands: list[str]) -> dict[str, Any]:
    """Returns the file's values for one command, whose own section overrides the top level."""
    return {name: level[name] for level in read_levels(path, root, commands) for name in level}


def read_levels(path: Path, root: click.Group, commands: list[str]) -> list[dict[str, Any]]:
    """Returns the settings file's values for one command, such as `["model", "serve"]`. The result
    has one dict for the top level, then one for each nested section. Keys are parameter names, and
    values are strings as they would be typed after a flag.
    """
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_names(table, root)
        command: click.Command = root
        levels = []
        for name in commands:
            assert isinstance(command, click.Group)
            sections = _sections(table, command)
            levels.append({key: value for key, value in table.items() if key not in sections})
            command, table = command.commands[name], sections.get(name, {})
        return [_as_flags(level, command) for level in (*levels, table)]
    except (OSError, ValueError) as error:
        raise UserError(f"--config {path}: {error}") from None


def _check_names(table: dict[str, Any], command: click.Command) -> None:
    """Refuses unknown keys, since ignoring a misspelt key could leave a product unblocked or a
    server without its token.
    """
    sections, known = _sections(table, command), dict(_settings(command))
    for key in table:
        if isinstance(command, click.Group) and key in sections:
            _check_names(sections[key], command.commands[key])
        elif _flag(key) not in known:
            raise ValueError(f"{key!r} is not a setting of `{command.name}`")


def _as_flags(table: dict[str, Any], command: click.Command) -> dict[str, Any]:
    settings, values = dict(_settings(command)), dict[str, Any]()
    for key, value in table.items():
        if (setting := settings.get(_flag(key))) is None:
            continue
        if isinstance(setting.type, Json):
            values[str(setting.name)] = json.dumps(value, default=str)
            continue
        repeats = setting.multiple or setting.nargs == -1
        words = value if repeats and isinstance(value, list) else [value]
        if any(isinstance(word, list | dict) for word in words):
            raise ValueError(f"{key} takes {'a list' if repeats else 'a single value'}")
        values[str(setting.name)] = list(map(str, words)) if repeats else str(value)
    return values


def _sections(table: dict[str, Any], command: click.Command) -> dict[str, dict[str, Any]]:
    names = command.commands if isinstance(command, click.Group) else {}
    return {key: value for key, value in table.items() if key in names and isinstance(value, dict)}


def _settings(command: click.Command) -> Iterator[tuple[str, click.Parameter]]:
    """Yields (flag, parameter) for each setting of the command and its subcommands. The positional
    argument ORDERS is yielded as `--orders`.
    """
    for parameter in command.params:
        if parameter.envvar:
            yield _flag(parameter.opts[0].removeprefix("--")), parameter
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from _settings(subcommand)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
