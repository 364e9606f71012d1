"""Declares the `understudy init` command and its flags."""

import sys
from pathlib import Path

import click

from understudy.commands.common.config_file import DEFAULT_FILE
from understudy.commands.common.inputs import order_inputs
from understudy_models.tables.inputs import Inputs


@click.command()
@order_inputs
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEFAULT_FILE,
    show_default=True,
    help="The settings file to write. It must not exist yet.",
)
@click.option("--product-id", help="A product's id as the storefront sends it, to check.")
@click.option("--user-id", help="A past buyer's id as the storefront sends it, to check.")
def init(inputs: Inputs, out: Path, product_id: str | None, user_id: str | None) -> None:
    """Work out what the shop's data means, and write the settings file.

    ORDERS are files, folders or a database, as for `bestsellers refresh`. A database of a known
    shop platform needs no other flag. Without a terminal nothing is asked: open questions go into
    the file, and the exit status is 1.
    """
    from understudy.commands.init import setup
    from understudy.commands.init.trial import StorefrontIds

    at_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
    examples = StorefrontIds(product_id, user_id)
    setup.run(inputs, examples, out, init.params, at_terminal=at_terminal)
