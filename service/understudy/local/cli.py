"""`understudy run`, `up` and `console`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from understudy.commands.common import options
from understudy.commands.common.inputs import order_inputs
from understudy.commands.common.listening import PORT, Number
from understudy.commands.common.options import Function, setting, take
from understudy.commands.common.shelf_options import take_restrictions
from understudy.commands.model.cli import train
from understudy.commands.recommend import recommend
from understudy.commands.serve import serve
from understudy.commands.status.cli import status
from understudy.core.defaults import TRIAL_HTTP_PORT
from understudy.local.discovery import default_state_dir

_FOLDER = click.Path(file_okay=False, path_type=Path)
_preview_port = setting(
    "--preview-port", type=PORT, default=0, help="The preview page's port; 0 picks a free one."
)


def _options_of(command: click.Command, *names: str) -> list[click.Parameter]:
    """Returns another command's options, so that each setting is declared only once."""
    by_name = {parameter.name: parameter for parameter in command.params}
    return [by_name[name] for name in names]


def _minutes(job: str, default: int, what: str) -> Callable[[Function], Function]:
    return setting(
        f"--{job}-minutes",
        type=Number(0),
        default=default,
        help=f"Minutes between {what}; 0 for none.",
    )


@click.command(
    params=_options_of(
        serve, "host", "port", "http_port", "metrics_host", "metrics_port", "drain_seconds"
    )
)
@setting("--model-metrics-port", type=PORT, help="For the model server's /metrics.")
@setting(
    "--state-dir",
    type=_FOLDER,
    help="The folder for all data.  [default: NAME.state, beside NAME.toml]",
)
@setting("--redis-url", help="A Redis, Sentinel or Cluster URL.  [default: start a private Redis]")
@setting("--user-key", help="Secret that keys the hash of customer ids.  [default: generated]")
@_minutes("refresh", 360, "refreshes of the lists")
@_minutes("catalog", 5, "updates of the catalogue and its stock")
@_minutes("train", 1440, "training runs")
@click.pass_context
def run(context: click.Context, /, **given: Any) -> None:
    """Run production on this machine: Redis, the servers, and the jobs on a schedule.

    The gateway and the jobs take their other settings from the settings file and from variables.
    """
    from understudy.local import run as runner
    from understudy.local.deployment import Ports

    if not (config := context.meta.get("config")):
        raise click.UsageError("give --config FILE, which `understudy init` writes")

    def settings_for(words: str) -> dict[str, Any]:
        command: Any = context.find_root().command
        for word in words.split():
            command = command.commands[word]
        return _named(command.make_context(None, [f"--config={config}"], resilient_parsing=True))

    if "orders" not in settings_for("bestsellers refresh") and given["refresh_minutes"]:
        raise click.UsageError(
            f"{config} names no `orders`; `understudy init` writes them. "
            "To learn from views alone until there are orders, give --refresh-minutes 0."
        )
    given |= settings_for("serve") | _named(context)
    settings = runner.RunSettings(
        config=config.absolute(),
        settings_for=settings_for,
        ports=take(Ports, given),
        state_dir=(given["state_dir"] or default_state_dir(config)).absolute(),
        state_dir_in_file=(context.default_map or {}).get("state_dir"),
        redis_url=given["redis_url"],
        user_key=given["user_key"],
        model_metrics_port=given["model_metrics_port"],
        drain_seconds=given["drain_seconds"],
        minutes={job: given[f"{job}_minutes"] for job in runner.JOBS},
    )
    runner.run(settings)


def _named(context: click.Context) -> dict[str, Any]:
    """Returns the parameters that were set by a flag, an environment variable or the settings file,
    leaving out defaults.
    """
    sources = {name: context.get_parameter_source(name) for name in context.params}
    named = [name for name, source in sources.items() if source is not ParameterSource.DEFAULT]
    for name in named:
        # In its resilient mode, click turns an invalid value into None instead of raising.
        if context.params[name] is None:
            raise click.UsageError(f"`{context.command.name}` cannot use this `{name}` setting")
    return {name: context.params[name] for name in named}


@click.command(
    params=_options_of(serve, "port", "metrics_port", "model_timeout_ms")
    + _options_of(train, "events", "events_query", "events_columns", "event_type")
)
@order_inputs
@setting(
    "--http-port", type=PORT, help=f"For HTTP and JSON.  [default: {TRIAL_HTTP_PORT} if it is free]"
)
@_preview_port
@setting(
    "--state-dir",
    type=_FOLDER,
    default=".understudy",
    help="Keeps Redis's files, the models, the logs and the gateway's last good copy.",
)
@options.user_key
def up(**given: Any) -> None:
    """Try everything here: Redis, refresh, training, the servers and a preview page.

    Without ORDERS, it makes up a sample shop.
    """
    from understudy.local import up as trial

    settings = trial.UpSettings(**given)
    inputs = settings.inputs
    has_own_data = inputs.catalog or inputs.customer_map or inputs.events
    if has_own_data and not (inputs.orders or inputs.addresses):
        raise click.UsageError("--catalog, --customer-map and --events need ORDERS")
    trial.up(settings)


@click.command(
    params=_options_of(recommend, "host", "port", "tokens", "tls", "ca", "cert", "key", "store")
    + _options_of(status, "redis_url", "metrics_urls", "stale_after_days")
    + _options_of(serve, "blocked", "switched_off")
)
@setting("--models", type=options.ModelFolder(), help="The model folder, to list its history.")
@_preview_port
@click.pass_context
def console(context: click.Context, /, **given: Any) -> None:
    """Serve a read-only page on localhost with a deployment's widgets, status and history."""
    from understudy.local.console import Console

    read_restrictions = take_restrictions(context, given)
    Console(**given, read_restrictions=read_restrictions).serve()


next(parameter for parameter in up.params if parameter.name == "orders").required = False
COMMANDS: list[click.Command] = [run, up, console]
