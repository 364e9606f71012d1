"""Publishes bestseller lists and trains models from Python, for schedulers and notebooks. See
docs/data.md.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from understudy.commands.bestsellers import cli as bestsellers
from understudy.commands.bestsellers import refresh as refresh_job
from understudy.commands.common.options import settings_of, take
from understudy.commands.model import cli as model
from understudy.commands.model import training
from understudy_models.errors import TryAgain, UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.tables.inputs import Inputs

__all__ = ["Refused", "TryAgain", "UserError", "refresh", "train"]

_TABLES = ("catalog", "customer_map")  # These options may be data frames, as the orders may.


class Refused(UserError):
    """The input or model failed the checks, so nothing went live. `report` has the details."""

    def __init__(self, message: str, report: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.report = report or {}


def refresh(orders: object, **options: object) -> dict[str, Any]:
    """Runs `understudy bestsellers refresh`, and returns the report that its `--json` prints.

    `orders` is a path, a database or S3 URL, a data frame, or a list of those. Each keyword is one
    of the command's flags, such as `as_of="latest"` or `column={"product_id": "SKU"}`.
    """
    outcome = refresh_job.run(**_settings(bestsellers.refresh, orders, options))
    if outcome.refusal:
        raise Refused(outcome.refusal, outcome.report())
    return outcome.report()


def train(orders: object, out: str | Path, **options: object) -> dict[str, Any]:
    """Runs `understudy model train`, saves the model in the folder `out`, and returns the `--json`
    report. Each keyword is one of the command's flags, as in `refresh`.
    """
    given = _settings(model.train, orders, options | {"out": out})
    given["pseudonyms"] = Pseudonyms(given["user_key"])
    request = take(training.TrainingRequest, given)
    report = training.run(request, given["out"], approve=given["approve"])
    if not report["live"]:
        raise Refused(f"{report['version']} {report['objection']}", report)
    return report


def _settings(command: click.Command, orders: object, options: dict[str, object]) -> dict[str, Any]:
    """Parses `options` as the CLI command's flags, so that Python callers get the CLI's defaults
    and validation.
    """
    tables: dict[str, Any] = {
        name: options.pop(name)
        for name in _TABLES
        if not isinstance(options.get(name), str | Path | None)
    }
    given = settings_of(command, options | {"orders": "-"})
    del given["orders"], given["as_json"]
    addresses = tuple(orders) if isinstance(orders, list | tuple) else (orders,)
    # Training can learn from product views without orders.
    if not addresses and command is not model.train:
        raise UserError("the list of orders is empty")
    assume = given.get("dry_run", False)
    inputs = replace(take(Inputs, given), addresses=addresses, assume=assume, **tables)
    return given | {"inputs": inputs}
