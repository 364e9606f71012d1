"""`understudy serve` and `understudy model serve`."""

import hashlib
import os
from functools import partial
from pathlib import Path
from typing import Any

import click

from understudy.cli import options
from understudy.cli.listening import Number, listener_options, run_server, stale_after_days
from understudy.cli.model_options import model_options
from understudy.cli.options import Json, setting, take
from understudy.store.configured import ConfiguredFloor
from understudy.urls import without_secrets
from understudy_models.errors import UserError
from understudy_models.files import private_folder

_IDS = Json(list[str | int])


@click.command()
@listener_options(port=50051, metrics_port=9464)
@options.redis_url
@setting(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keeps the last good copy.  [default: one per Redis URL in ~/.local/state/understudy]",
)
@options.user_key
@model_options
@setting("--reserve-ms", type=Number(0), default=10, help="Kept from the deadline for answering.")
@stale_after_days
@setting("--ready-timeout", type=Number(0, 600), default=3, help="Seconds to wait for a list.")
@setting("--default-locale", default="en", help="For requests whose locale has no titles.")
@setting(
    "--titles",
    type=Json(dict[str, dict[str, str]]),
    default="{}",
    help='By locale: {"fr": {"for_you": "Pour vous"}}.',
)
@setting(
    "--curated",
    type=Json(list[str] | dict[str, list[str]]),
    default="[]",
    help='The last fallback: ["A", "B"] for the default store, or {"STORE": ["A", "B"]}.',
)
@setting("--blocked", type=_IDS, default="[]", help='Products to serve in no store: ["A", "B"].')
@setting("--switched-off", is_flag=True, help="Ask no model, in any store.")
@click.pass_context
def serve(context: click.Context, /, **given: Any) -> None:
    """Run the gateway."""
    run_server("understudy.gateway.worker:running", given, partial(_gateway_settings, context))


@click.command("serve")
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@listener_options(port=50052, metrics_port=None)
@setting("--redis-url", show_default=False, help="Follow the catalogue, blocks and events here.")
@options.user_key
def serve_model(**given: Any) -> None:
    """Serve the live models in DIR, taking up new versions as they appear."""
    # One thread per worker: scoring is too small for BLAS to gain by more.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    run_server("understudy.model_server.worker:running", given, _model_settings)


def _model_settings(folder: Path, redis_url: str | None, user_key: str) -> object:
    return folder, redis_url, user_key


def _gateway_settings(
    context: click.Context,
    blocked: list[str | int],
    switched_off: bool,
    curated: list[str] | dict[str, list[str]],
    state_dir: Path | None,
    **rest: Any,
) -> object:
    from understudy.gateway.settings import GatewaySettings
    from understudy.model_client.settings import ModelSettings

    def fixed(name: str) -> bool:
        return context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT_MAP

    at_start = _floor(blocked if fixed("blocked") else [], switched_off and fixed("switched_off"))
    state_dir = state_dir or _default_state_dir(rest["redis_url"])
    try:
        private_folder(state_dir)
    except OSError as error:
        raise UserError(f"--state-dir {state_dir}: {error.strerror}") from None
    if not os.access(state_dir, os.W_OK | os.X_OK):
        raise UserError(f"--state-dir {state_dir} is not writable")
    settings = GatewaySettings(
        models=take(ModelSettings, rest),
        state_dir=state_dir,
        curated=curated if isinstance(curated, dict) else {"default": curated},
        read_floor=partial(_read_floor, context.meta.get("config"), at_start),
        **rest,
    )
    settings.check()
    return settings


def _read_floor(config: Path | None, floor: ConfiguredFloor) -> ConfiguredFloor:
    """Adds what the file says now, at any level, to what flags and variables fixed at start-up."""
    from understudy.cli import understudy
    from understudy.cli.config_file import read_levels

    for values in read_levels(config, understudy, ["serve"]) if config else []:
        if '"blocked":' in values.get("curated", ""):
            raise UserError(f"--config {config}: move `blocked` above [curated]; it is no store")
        try:
            blocked = _IDS(values.get("blocked", "[]"))
            floor |= _floor(blocked, click.BOOL(values.get("switched_off", False)))
        except click.BadParameter as error:
            raise UserError(f"--config {config}: blocked or switched_off: {error}") from None
    return floor


def _floor(blocked: list[str | int], switched_off: bool) -> ConfiguredFloor:
    return ConfiguredFloor(frozenset(map(str, blocked)), switched_off)


def _default_state_dir(redis_url: str) -> Path:
    """Per Redis, so that a gateway never starts from the lists of another deployment."""
    home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
    name = hashlib.sha256(without_secrets(redis_url).encode()).hexdigest()[:12]
    return Path(home, "understudy", name)


COMMANDS: list[click.Command] = [serve]
