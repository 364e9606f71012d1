"""Helpers that declare settings. A flag overrides an environment variable, which overrides the TOML
settings file.
"""

import json
import re
from collections.abc import Callable, Mapping
from copy import copy
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar

import click

from understudy.core.defaults import DEFAULT_STORE
from understudy_models.errors import UserError

Function = TypeVar("Function", bound=Callable[..., Any])
_Settings = TypeVar("_Settings")


class Json(click.ParamType[Any]):
    """A setting that is a list or a mapping. It is written as TOML in the settings file, and as
    JSON in a flag or an environment variable.
    """

    name = "json"

    def __init__(self, shape: Any) -> None:
        self._shape = shape

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        import msgspec

        try:
            parsed = msgspec.json.decode(value) if isinstance(value, str) else value
            return msgspec.convert(parsed, self._shape)
        except msgspec.DecodeError as error:
            self.fail(str(error), param, ctx)


class ModelFolder(click.Path):
    """A local folder, or `s3://BUCKET/PREFIX`."""

    def __init__(self, *, exists: bool = False, writable: bool = False) -> None:
        super().__init__(exists, file_okay=False, writable=writable, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from understudy_models.recommender.bucket import ModelBucket
        from understudy_models.sources.address import Address

        # Refuse other URLs, or `gs://bucket` would silently become a local folder named `gs:`.
        if address := re.match(r"([A-Za-z][\w+.-]+:/+)(.*)", str(value)):
            if address[1].lower() == "s3://":
                return ModelBucket(Address("s3", address[2]))
            self.fail(f"takes a folder or s3://BUCKET/PREFIX, and not {address[1]}", param, ctx)
        return super().convert(value, param, ctx)


def setting(flag: str, *names: str, **attributes: Any) -> Callable[[Function], Function]:
    """Declares an option that an environment variable or the settings file can also set.

    Use `click.option` for an option that concerns only one run, such as --dry-run.
    """
    variable = "UNDERSTUDY_" + flag.removeprefix("--").replace("-", "_").upper()
    # Without a declared default, --help would show the settings file's value, which may be secret.
    attributes.setdefault("show_default", "default" in attributes)
    return click.option(flag, *names, envvar=variable, **attributes)


def group_of(*decorators: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def take(kind: Callable[..., _Settings], given: dict[str, Any]) -> _Settings:
    """Builds an instance of the class `kind` from the entries of `given` that are named after its
    fields, and removes those entries from `given`.
    """
    return kind(**{name: given.pop(name) for name in signature(kind).parameters if name in given})


def settings_of(command: click.Command, given: Mapping[str, object]) -> dict[str, Any]:
    """Returns the parameter values that a CLI command would run with, for Python callers.

    `given` is keyed by flag, with underscores: `redis_url` for --redis-url. Each given value is
    validated as the flag would be, and overrides environment variables and the settings file.
    """
    parameters = {p.opts[0].removeprefix("--").replace("-", "_"): copy(p) for p in command.params}
    values = {}
    for key, value in given.items():
        if key not in parameters:
            raise TypeError(f"{command.name}() got an unexpected keyword argument {key!r}")
        if value is not None:
            parameter = parameters[key]
            parameter.envvar = None
            repeats = parameter.multiple or parameter.nargs == -1
            values[parameter.name] = _items(value) if repeats else value
    checker = click.Command(command.name, params=list(parameters.values()))
    try:
        return checker.make_context(command.name, [], default_map=values).params
    except click.ClickException as error:
        raise UserError(error.format_message()) from None


def _items(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _store_name(_context: click.Context, _option: click.Parameter, name: str) -> str:
    if len(name.encode(errors="replace")) > 64:
        raise click.BadParameter("a store's name is at most 64 bytes")
    return name or DEFAULT_STORE


def secret_url(flag: str, default: str, description: str) -> Callable[[Function], Function]:
    """Declares a URL setting. --help shows only the built-in default, because a URL from the
    settings file may hold a password.
    """
    description += f"  [default: {default}]"
    return setting(flag, default=default, show_default=False, help=description)


redis_url = secret_url(
    "--redis-url", "redis://127.0.0.1:6379/0", "A Redis, Sentinel or Cluster URL."
)
store = setting("--store", default=DEFAULT_STORE, callback=_store_name, help="The store's name.")
user_key = setting(
    "--user-key",
    default="",
    show_default=False,
    help="Secret that keys the hash of customer ids; the same for every command.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(report: object) -> None:
    click.echo(json.dumps(report, ensure_ascii=False, default=str))
