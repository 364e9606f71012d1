"""`understudy serve` and `understudy model serve`."""

import hashlib
import os
from functools import partial
from pathlib import Path
from typing import Any

import click

from understudy.commands.common import options
from understudy.commands.common.listening import (
    Number,
    http_port,
    listener_options,
    run_server,
)
from understudy.commands.common.model_options import model_options
from understudy.commands.common.options import setting, take
from understudy.commands.common.shelf_options import shelf_options, take_shelf_settings
from understudy.core.defaults import GATEWAY_PORT, MODEL_PORT
from understudy.core.urls import without_secrets
from understudy_models.errors import UserError
from understudy_models.files import private_folder
from understudy_models.recommender.bucket import ModelRoot


@click.command()
@listener_options(port=GATEWAY_PORT, metrics_port=9464)
@http_port
@options.redis_url
@setting(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keeps a copy of Redis.  [default: one per Redis URL in ~/.local/state/understudy]",
)
@options.user_key
@model_options
@setting(
    "--reserve-ms",
    type=Number(0),
    default=10,
    help="Part of the deadline kept for the reply.",
)
@setting(
    "--ready-timeout",
    type=Number(0, 600),
    default=3,
    help="Seconds to wait for a bestseller list at start-up.",
)
@shelf_options
@click.pass_context
def serve(context: click.Context, /, **given: Any) -> None:
    """Run the gateway."""
    run_server("understudy.gateway.worker:running", given, partial(_gateway_settings, context))


@click.command("serve")
@click.argument("folder", metavar="DIR", type=options.ModelFolder())
@listener_options(port=MODEL_PORT, metrics_port=None)
@setting("--redis-url", show_default=False, help="Follow the catalogue, blocks and events here.")
@options.user_key
def serve_model(**given: Any) -> None:
    """Serve the live models in DIR, and load new versions as they appear. DIR may come later."""
    # One thread per worker: scoring is too small a job to gain from more BLAS threads.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    run_server("understudy.model_server.worker:running", given, _model_settings)


def _model_settings(folder: ModelRoot, redis_url: str | None, user_key: str) -> object:
    return folder, redis_url, user_key


def _gateway_settings(context: click.Context, state_dir: Path | None, **rest: Any) -> object:
    from understudy.gateway.settings import GatewaySettings
    from understudy.model_client.settings import ModelSettings

    state_dir = state_dir or _default_state_dir(rest["redis_url"])
    try:
        private_folder(state_dir)
    except OSError as error:
        raise UserError(f"--state-dir {state_dir}: {error.strerror}") from None
    if not os.access(state_dir, os.W_OK | os.X_OK):
        raise UserError(f"--state-dir {state_dir} is not writable")
    shelves, models = take_shelf_settings(context, rest), take(ModelSettings, rest)
    models.check()
    return GatewaySettings(state_dir=state_dir, shelves=shelves, models=models, **rest)


def _default_state_dir(redis_url: str) -> Path:
    """Returns a folder per Redis URL, so that a gateway never loads another deployment's lists."""
    home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
    name = hashlib.sha256(without_secrets(redis_url).encode()).hexdigest()[:12]
    return Path(home, "understudy", name)


COMMANDS: list[click.Command] = [serve]
