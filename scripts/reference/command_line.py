"""The commands and the settings, from the definitions that `--help` prints."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator

import click

from scripts.reference.markdown import codes, table
from understudy.cli import understudy

_DEFAULT_IN_HELP = re.compile(r"\s*\[default: (.*)\]")


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield (
        "The flags in the tables concern one run, so they have no variable and no line in the "
        "settings file. Each of a command's [settings](settings.md) can be given as a flag too."
    )
    commands = dict(_commands(understudy))
    yield table(
        ("Command", "Does"),
        (
            (f"[`{name}`](#{name.replace(' ', '-')})", command.get_short_help_str(limit=200))
            for name, command in commands.items()
        ),
    )
    for name, command in commands.items():
        usage = command.collect_usage_pieces(click.Context(command))
        yield f"## {name}"
        yield f"```text\nunderstudy {name} {' '.join(usage)}\n```"
        yield inspect.cleandoc(command.help or "").replace("\b\n", "")
        if flags := [option for option in _options(command) if not _is_setting(option)]:
            rows = ((codes(flag.opts), *_described(flag)) for flag in flags)
            yield table(("Flag", "Value", "Default", "Meaning"), rows)
        if settings := [option for option in _options(command) if _is_setting(option)]:
            yield f"Settings: {codes(map(_key, settings))}."


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield (
        "The setting `redis_url` is the flag `--redis-url`, the variable `UNDERSTUDY_REDIS_URL`, "
        "or a line of the [settings file](../operations.md#change-settings), in that order of "
        "precedence. A setting has several rows if its meaning depends on the command."
    )
    used_by = defaultdict(list)
    for name, command in _commands(understudy):
        for option in filter(_is_setting, _options(command)):
            used_by[_key(option), *_described(option)].append(name)
    yield table(
        ("Setting", "Value", "Default", "Meaning", "Commands"),
        ((f"`{key}`", *row, ", ".join(names)) for (key, *row), names in sorted(used_by.items())),
    )


def _commands(group: click.Group) -> Iterator[tuple[str, click.Command]]:
    for name, command in sorted(group.commands.items()):
        if isinstance(command, click.Group):
            yield from ((f"{name} {inner}", leaf) for inner, leaf in _commands(command))
        elif not command.hidden:
            yield name, command


def _options(command: click.Command) -> list[click.Option]:
    return [p for p in command.params if isinstance(p, click.Option) and not p.hidden]


def _is_setting(option: click.Option) -> bool:
    return bool(option.envvar) and option.name != "config"


def _key(option: click.Option) -> str:
    return option.opts[0].removeprefix("--").replace("-", "_")


def _described(option: click.Option) -> tuple[str, str, str]:
    """The option's kind of value, its default and its meaning."""
    context, meaning = click.Context(understudy), option.help or ""
    value = "" if option.is_flag else f"`{option.make_metavar(context)}`"
    stated = _DEFAULT_IN_HELP.search(meaning)
    default = stated[1] if stated else option.get_help_extra(context).get("default", "")
    return value + ", repeatable" * option.multiple, default, _DEFAULT_IN_HELP.sub("", meaning)
