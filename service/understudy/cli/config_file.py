"""The TOML file: top-level lines reach every command that has the setting, `[serve]` only one."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from understudy_models.errors import UserError


def read_defaults(path: Path, root: click.Group, commands: list[str]) -> dict[str, Any]:
    """The file's values for one command, such as `["model", "serve"]`, by parameter name."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"--config {path}: {error}") from None
    _check_names(table, root, f"--config {path}")
    command: click.Command = root
    values: dict[str, Any] = {}
    for name in commands:
        assert isinstance(command, click.Group)
        sections = {k: v for k, v in table.items() if k in command.commands and isinstance(v, dict)}
        values |= _normalized({k: v for k, v in table.items() if k not in sections})
        command, table = command.commands[name], sections.get(name, {})
    values |= _normalized(table)
    return {name: values[key] for key, name in _settings(command) if key in values}


def _check_names(table: dict[str, Any], command: click.Command, where: str) -> None:
    """A misspelt line is refused: ignoring it could leave a block or a token out."""
    subcommands = command.commands if isinstance(command, click.Group) else {}
    known = {key for key, _ in _settings(command)}
    for key, value in _normalized(table).items():
        if key in subcommands and isinstance(value, dict):
            _check_names(value, subcommands[key], where)
        elif key not in known:
            raise UserError(f"{where}: {key!r} is not a setting of `{command.name}`")


def _settings(command: click.Command) -> Iterator[tuple[str, str]]:
    """The file's key and the parameter's name, for this command and those under it."""
    for parameter in command.params:
        if parameter.envvar and parameter.name:
            yield parameter.opts[0].removeprefix("--").replace("-", "_"), parameter.name
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from _settings(subcommand)


def _normalized(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}
