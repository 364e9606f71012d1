"""`understudy up`: everything on one machine."""

from pathlib import Path
from typing import Any

import click

from understudy.commands.common import options
from understudy.commands.common.inputs import order_inputs
from understudy.commands.common.listening import PORT, Number
from understudy.commands.common.options import setting


@click.command()
@order_inputs
@setting("--port", type=PORT, default=50051, help="For gRPC; 0 picks a free one.")
@setting("--http-port", type=PORT, help="For HTTP and JSON.  [default: 8080 if it is free]")
@setting("--metrics-port", type=PORT, default=9464, help="For /metrics.")
@setting("--preview-port", type=PORT, default=0, help="For the preview page.")
@setting(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=".understudy",
    help="Keeps Redis's files, the models, the logs and the gateway's last good copy.",
)
@setting("--model-timeout-ms", type=Number(1, 4000), default=50, help="The longest wait for it.")
@options.user_key
def up(**given: Any) -> None:
    """Run everything here: Redis, refresh, training, the servers and a preview page.

    Without ORDERS, it makes up a sample shop.
    """
    from understudy.local.run import UpSettings, run

    settings = UpSettings(**given)
    inputs = settings.inputs
    if not (inputs.orders or inputs.addresses) and (inputs.catalog or inputs.customer_map):
        raise click.UsageError("--catalog and --customer-map need ORDERS")
    run(settings)


next(parameter for parameter in up.params if parameter.name == "orders").required = False
COMMANDS: list[click.Command] = [up]
