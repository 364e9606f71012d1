"""The gateway's settings that concern its models."""

from typing import TYPE_CHECKING, Any

import click

from understudy.commands.common.listening import FILE, Number
from understudy.commands.common.options import group_of, setting
from understudy.core.defaults import LOOPBACK, MODEL_PORT

if TYPE_CHECKING:
    from understudy.model_client.settings import ModelSettings

_MODEL_URL = f"grpc://{LOOPBACK}:{MODEL_PORT}"
_PROTOCOL: dict[str, Any] = {
    "type": click.Choice(["instances", "open-inference", "mlflow"]),
    "default": "instances",
    "help": "How the model is asked over HTTP.",
}
_SESSION: dict[str, Any] = {
    "is_flag": True,
    "help": "Send the model what the shopper has lately viewed, put in the cart and bought.",
}
_TOKEN: dict[str, Any] = {
    "default": "",
    "show_default": False,
    "help": "A bearer token to send to the model.",
}
_TOKEN_FILE: dict[str, Any] = {
    "type": FILE,
    "help": "A file that holds the model's token. It is re-read when it changes.",
}

# The options that `model check` shares with the gateway.
access_options = group_of(
    setting("--model-protocol", **_PROTOCOL),
    setting("--model-send-session", **_SESSION),
    setting(
        "--model-timeout-ms",
        type=Number(1, 60_000),
        default=50,
        help="The longest wait for a model.",
    ),
    setting("--model-token", **_TOKEN),
    setting("--model-token-file", **_TOKEN_FILE),
    setting("--model-ca", type=FILE, help="The CA that signed the models' certificates."),
    setting("--model-cert", type=FILE, help="A client certificate to show the models."),
    setting("--model-key", type=FILE, help="The key of --model-cert."),
    setting(
        "--model-max-batch",
        type=click.IntRange(1, 128),
        default=100,
        help="The most queries in a call; 1 turns batching off.",
    ),
)

model_options = group_of(
    setting(
        "--model-url",
        multiple=True,
        default=[_MODEL_URL],
        show_default=False,
        help="grpc://, grpcs://, http:// or https://. Repeat it for replicas.  "
        f"[default: {_MODEL_URL}]",
    ),
    setting(
        "--model-name", default="", help="The `source` of model answers.  [default: its own name]"
    ),
    access_options,
    setting(
        "--model-max-calls",
        type=click.IntRange(1, 1024),
        default=128,
        help="The most calls in flight from each worker to each replica.",
    ),
    setting(
        "--candidate-url",
        multiple=True,
        callback=lambda _context, _option, urls: tuple(filter(None, urls)),
        show_default=False,
        help="A second model, for `understudy rollout`. Repeat it for replicas.",
    ),
    setting("--candidate-name", default="candidate", help="The candidate's `source`."),
    setting("--candidate-protocol", **_PROTOCOL),
    setting("--candidate-send-session", **_SESSION),
    setting("--candidate-token", **_TOKEN),
    setting("--candidate-token-file", **_TOKEN_FILE),
    setting(
        "--max-waiting",
        type=click.IntRange(1, 4096),
        default=96,
        help="Requests per worker that may wait for a model; more are `overloaded`.",
    ),
    setting(
        "--breaker-cool-down-ms",
        type=Number(1),
        default=1000,
        help="Time between probes of a failing model.",
    ),
)


def model_settings(**given: Any) -> "ModelSettings":
    """Builds model settings from `given` and the defaults. Environment variables and the settings
    file are ignored.
    """
    from understudy.model_client.settings import ModelSettings

    command = click.command()(model_options(lambda: None))
    for option in command.params:
        option.envvar = None
    return ModelSettings(**command.make_context(None, []).params | given)
