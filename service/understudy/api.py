"""The refresh and the training as Python calls, for schedulers and notebooks. See docs/data.md."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from understudy.commands.bestsellers import cli as bestsellers
from understudy.commands.bestsellers import refresh as refresh_job
from understudy.commands.common.options import take
from understudy.commands.model import cli as model
from understudy.commands.model import training
from understudy_models.errors import TryAgain, UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.tables.inputs import Inputs

__all__ = ["Refused", "TryAgain", "UserError", "refresh", "train"]

_TABLES = ("catalog", "customer_map")  # Like the orders, these may be data frames.


class Refused(UserError):
    """The guard objected, and what was live still is. `report` is what the call would return."""

    def __init__(self, message: str, report: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.report = report or {}


def refresh(orders: object, **options: object) -> dict[str, Any]:
    """`understudy bestsellers refresh`. Returns what `--json` prints.

    `orders` is a path, an address, a data frame or a list of them. Each option is the command's
    flag, such as `as_of="latest"` or `column={"product_id": "SKU"}`.
    """
    outcome = refresh_job.run(**_settings(bestsellers.refresh, orders, options))
    if outcome.refusal:
        raise Refused(outcome.refusal, outcome.report())
    return outcome.report()


def train(orders: object, out: str | Path, **options: object) -> dict[str, Any]:
    """`understudy model train`, into the model folder `out`. Otherwise like `refresh`."""
    given = _settings(model.train, orders, options | {"out": out})
    pseudonyms = Pseudonyms(given["user_key"])
    request = training.TrainingRequest(
        given["inputs"], given["until"], given["store"], pseudonyms, given["redis_url"]
    )
    report = training.run(request, given["out"], approve=given["approve"])
    if not report["live"]:
        raise Refused(f"{report['version']} {report['objection']}", report)
    return report


def _settings(command: click.Command, orders: object, options: dict[str, object]) -> dict[str, Any]:
    """Through the command's own parser, so that defaults, checks, variables and files agree."""
    tables: dict[str, Any] = {
        name: options.pop(name)
        for name in _TABLES
        if not isinstance(options.get(name), str | Path | None)
    }
    words = [word for name, value in options.items() for word in _words(command, name, value)]
    try:
        given = command.make_context(command.name, [*words, "--", "-"]).params
    except click.ClickException as error:
        raise UserError(error.format_message()) from None
    del given["orders"], given["as_json"]
    addresses = tuple(orders) if isinstance(orders, list | tuple) else (orders,)
    if not addresses:
        raise UserError("the list of orders is empty")
    inputs = replace(take(Inputs, given), addresses=addresses, **tables)
    return given | {"inputs": inputs}


def _words(command: click.Command, name: str, value: object) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if not any(flag in option.opts for option in command.params):
        raise TypeError(f"{command.name}() got an unexpected keyword argument {name!r}")
    if value is True:
        yield flag
    elif isinstance(value, Mapping):
        yield from (f"{flag}={role}={header}" for role, header in value.items())
    elif isinstance(value, list | tuple | set):
        yield from (f"{flag}={item}" for item in value)
    elif value is not None and value is not False:
        yield f"{flag}={value}"
