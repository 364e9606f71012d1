"""Lets other CLI commands find the Redis and gateway of an `understudy run`, given its settings
file.

`understudy run` writes its addresses into its state folder. The settings file names that folder, or
else it is NAME.state beside NAME.toml. If --state-dir chose another folder, a symlink beside the
settings file points to it.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from understudy_models.errors import UserError
from understudy_models.files import write_whole

RUN_FOLDER = "run-v1"
# These commands start their own servers, so they must not use the addresses of an existing
# `understudy run`.
_SERVERS = ("run", "up", "serve")


class Addresses(msgspec.Struct, omit_defaults=True):
    """The addresses of the servers that `understudy run` started. Each field is named after the CLI
    parameter that it fills in.
    """

    redis_url: str
    host: str
    port: int
    metrics_urls: list[str]
    models: str | None = None
    user_key: str | None = None  # Set only if `run` generated the key.


def default_state_dir(config: Path) -> Path:
    return config.resolve().with_suffix(".state")


def publish(addresses: Addresses, state_dir: Path, config: Path, in_file: str | None) -> None:
    """Writes the addresses into `state_dir`. If the settings file `config` implies another state
    folder, also puts a symlink to `state_dir` beside that file.

    `in_file` is the `state_dir` value in the settings file. Raises OSError if the symlink cannot be
    made.
    """
    write_whole(_addresses_file(state_dir), msgspec.json.encode(addresses))
    if _state_dir(config, in_file) != state_dir:
        _link(config).unlink(missing_ok=True)
        _link(config).symlink_to(state_dir)


def with_addresses(
    settings: Mapping[str, Any], command: Sequence[str], config: Path, in_file: str | None
) -> dict[str, Any]:
    """Adds the addresses that `understudy run` saved to the `settings` of one CLI command, such as
    `["model", "train"]`.

    The saved addresses remain after `understudy run` stops. A CLI command then fails to connect,
    rather than changing some other Redis at the default address.
    """
    if command[-1] in _SERVERS:
        return dict(settings)
    path = _addresses_file(_state_dir(config, in_file))
    try:
        addresses = msgspec.json.decode(path.read_bytes(), type=Addresses)
    except (FileNotFoundError, NotADirectoryError):
        return dict(settings)
    except PermissionError:
        # click calls this default, which raises, only if no flag or environment variable gives a
        # Redis URL.
        return {"redis_url": partial(_refuse_to_guess, path)} | dict(settings)
    except msgspec.DecodeError:
        raise UserError(f"{path} is damaged: start `understudy run` again") from None
    found: dict[str, Any] = msgspec.to_builtins(addresses)
    if addresses.models and command[-1] == "train":
        found["out"] = addresses.models
    # The saved host and port override the settings file's, which are for listening and may be
    # 0.0.0.0 or 0.
    return found | dict(settings) | {"host": addresses.host, "port": addresses.port}


def _refuse_to_guess(path: Path) -> NoReturn:
    raise UserError(f"cannot read {path}: run this as the folder's owner, or give --redis-url")


def _state_dir(config: Path, in_file: str | None) -> Path:
    if _link(config).is_symlink():
        return _link(config).readlink()
    return Path(in_file) if in_file else default_state_dir(config)


def _link(config: Path) -> Path:
    file = config.resolve()
    return file.with_name(f".{file.name}.run")


def _addresses_file(state_dir: Path) -> Path:
    return state_dir / RUN_FOLDER / "addresses.json"
