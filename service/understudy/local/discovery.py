"""How other commands find an `understudy run` through its settings file.

`run` writes its addresses into its state folder. That folder is the one that the settings file
names, or else NAME.state beside the file. If a flag chose another, a link beside the file leads
there.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from understudy_models.errors import UserError
from understudy_models.files import write_whole

RUN_FOLDER = "run-v1"
_SERVERS = ("run", "up", "serve")  # These start a deployment, and must not join another.


class Addresses(msgspec.Struct, omit_defaults=True):
    """Where a `run` can be reached. The fields are named after the commands' parameters."""

    redis_url: str
    host: str
    port: int
    metrics_urls: list[str]
    models: str | None = None
    user_key: str | None = None  # Set only if `run` generated the key.


def default_state_dir(config: Path) -> Path:
    return config.resolve().with_suffix(".state")


def publish(addresses: Addresses, state_dir: Path, config: Path, in_file: str | None) -> None:
    """Writes the addresses, and links to `state_dir` if the settings file does not lead there.

    `in_file` is the file's own `state_dir`. Raises OSError if the link cannot be made.
    """
    write_whole(_addresses_file(state_dir), msgspec.json.encode(addresses))
    if _state_dir(config, in_file) != state_dir:
        _link(config).unlink(missing_ok=True)
        _link(config).symlink_to(state_dir)


def with_addresses(
    settings: Mapping[str, Any], command: Sequence[str], config: Path, in_file: str | None
) -> dict[str, Any]:
    """Adds `run`'s addresses to the `settings` of one command, such as `["model", "train"]`.

    The addresses stay after `run` stops. A command then fails, rather than changing some other
    Redis at the default address.
    """
    if command[-1] in _SERVERS:
        return dict(settings)
    path = _addresses_file(_state_dir(config, in_file))
    try:
        addresses = msgspec.json.decode(path.read_bytes(), type=Addresses)
    except (FileNotFoundError, NotADirectoryError):
        return dict(settings)
    except PermissionError:
        # click calls this default only if no flag or variable names a Redis either.
        return {"redis_url": partial(_refuse_to_guess, path)} | dict(settings)
    except msgspec.DecodeError:
        raise UserError(f"{path} is damaged: start `understudy run` again") from None
    found: dict[str, Any] = msgspec.to_builtins(addresses)
    if addresses.models and command[-1] == "train":
        found["out"] = addresses.models
    # The file's host and port say where to listen, such as 0.0.0.0 or 0, not where to call.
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
