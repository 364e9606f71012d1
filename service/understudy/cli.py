"""The `understudy` command line. Subcommands import heavy modules only when they run, which keeps
start-up quick.
"""

import gc
import sys
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from understudy.commands import recommend, serve
from understudy.commands.bestsellers import cli as bestsellers
from understudy.commands.catalog import cli as catalog_commands
from understudy.commands.common import failures
from understudy.commands.common.config_file import DEFAULT_FILE, values_of
from understudy.commands.controls import cli as controls
from understudy.commands.export import cli as export
from understudy.commands.init.cli import init
from understudy.commands.model import check_cli as model_check
from understudy.commands.model import cli as model
from understudy.commands.promotions import cli as promote
from understudy.commands.report import cli as report
from understudy.commands.rollout import cli as rollout
from understudy.commands.shoppers import cli as shoppers
from understudy.commands.status import cli as status
from understudy.local import cli as local
from understudy.local.discovery import with_addresses


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="understudy-recs")
def understudy() -> None:
    """Recommendations that arrive on time and say where they came from.

    A setting is a flag (--redis-url), a variable (UNDERSTUDY_REDIS_URL) or a line of the file
    given by --config (redis_url = "..."), in that order of precedence.
    """


def _register(group: click.Group, command: click.Command, path: list[str]) -> None:
    group.add_command(command)
    path = [*path, str(command.name)]
    if isinstance(command, click.Group):
        for subcommand in list(command.commands.values()):
            _register(command, subcommand, path)
        return

    def load(context: click.Context, _option: click.Parameter, file: Path | None) -> None:
        if file:
            context.meta["config"] = file
            in_file = values_of(file, understudy, path)
            # `understudy run` reads other commands' settings in click's resilient mode. It needs
            # only the file's values, without the addresses of a running deployment.
            if not context.resilient_parsing:
                state_dir = values_of(file, understudy, ["run"]).get("state_dir")
                in_file = with_addresses(in_file, path, file, state_dir)
            context.default_map = in_file | dict(context.default_map or {})

    click.option(
        "--config",
        envvar="UNDERSTUDY_CONFIG",
        type=click.Path(dir_okay=False, path_type=Path),
        default=lambda: DEFAULT_FILE if DEFAULT_FILE.is_file() else None,
        is_eager=True,
        expose_value=False,
        callback=load,
        help=f"A TOML file of settings.  [default: ./{DEFAULT_FILE}, if it exists]",
    )(command)


# `init` has no --config, so that one shop's settings cannot leak into a new shop's file.
understudy.add_command(init)
model.model.add_command(serve.serve_model)
model.model.add_command(model_check.check_model)
for _module in (
    bestsellers,
    catalog_commands,
    controls,
    export,
    model,
    promote,
    recommend,
    report,
    rollout,
    serve,
    shoppers,
    status,
    local,
):
    for _command in _module.COMMANDS:
        _register(understudy, _command, [])


def main(
    args: Sequence[str] | None = None, command: click.Command = understudy, **arguments: Any
) -> None:
    # Collect garbage rarely: jobs make many objects but few reference cycles.
    gc.set_threshold(100_000, 1000)
    words = sys.argv[1:] if args is None else args
    # Look for --json before parsing, so that a usage error is also printed as JSON.
    as_json = "--json" in takewhile(lambda word: word != "--", words)
    run = failures.ending_in_json if as_json else failures.ending_of
    try:
        sys.exit(run(lambda: command.main(words, standalone_mode=False, **arguments)).status)
    finally:
        gc.freeze()  # Skips the slow search for cycles when the interpreter exits.
