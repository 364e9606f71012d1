"""`understudy catalog`: change stock and products without ranking again."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from understudy.commands.common import options
from understudy.commands.common.inputs import (
    SOURCE,
    approve,
    catalog_inputs,
    dry_run,
    keep_rollback,
)
from understudy.commands.common.read_summary import assumptions_in_words, files_in_words
from understudy.commands.common.terminal import say
from understudy_models.errors import UserError
from understudy_models.tables.inputs import Inputs

if TYPE_CHECKING:
    from understudy.commands.catalog.update import Update


@click.group()
def catalog() -> None:
    """Change what is on sale."""


@catalog.command()
@click.argument("file", type=SOURCE, required=False)
@options.setting("--catalog", type=SOURCE, help="The whole catalogue, read if there is no FILE.")
@click.option("--full", is_flag=True, help="FILE is the whole catalogue: drop what it lacks.")
@click.option(
    "--absent-sold-out", is_flag=True, help="FILE lists all stock: what it lacks is sold out."
)
@catalog_inputs
@keep_rollback
@options.group_of(dry_run, approve, options.redis_url, options.store, options.as_json)
def update(
    file: Path | str | None,
    inputs: Inputs,
    redis_url: str,
    store: str,
    as_json: bool,
    keep_rollback: bool,
    **flags: bool,
) -> None:
    """Apply FILE, a stock feed or a part of the catalogue. What it does not mention stays.

    Without FILE, load the whole catalogue that the settings name, as --full does.
    """
    import msgspec

    from understudy.commands.catalog import update as job
    from understudy.state.redis import versions
    from understudy.state.redis.connection import connected
    from understudy_models.sources.fetch import fetched

    query_source = click.get_current_context().get_parameter_source("catalog_query")
    if file and inputs.catalog not in (None, file) and query_source != ParameterSource.COMMANDLINE:
        # The configured SQL query is meant for the configured catalogue, not for FILE.
        inputs = replace(inputs, catalog_query=None)
    if file:
        inputs = replace(inputs, catalog=file)
    elif inputs.catalog:
        flags["full"] = True
    else:
        raise click.UsageError("give a FILE, or set `catalog` in the settings file")
    if flags["full"] and flags["absent_sold_out"]:
        raise click.UsageError("--full drops what FILE lacks, so --absent-sold-out cannot apply")
    with connected(redis_url) as redis:
        if keep_rollback:
            versions.refuse_if_rolled_back(redis, versions.CATALOG, store)
        with fetched(inputs) as local:
            done = job.update(redis, store, local, **flags)
    notes = [*(f"  {note}" for note in done.notes), *assumptions_in_words(done.questions)]
    say([*files_in_words(done.source), *notes], err=True)
    if as_json:
        options.print_json(msgspec.to_builtins(done) | {"published": bool(done.version)})
    else:
        say(_in_words(done))
    if done.findings and not flags["approve"]:
        raise UserError(
            f"refused: {'; '.join(done.findings)}.\nThe live catalogue is unchanged.\n"
            "If the file is right and complete, run again with --approve."
        )


@catalog.command()
@click.argument("version", required=False)
@click.option("--stock", is_flag=True, help="Take back the last feed that changed stock instead.")
@options.group_of(options.redis_url, options.store, options.as_json)
def rollback(version: str | None, stock: bool, redis_url: str, store: str, as_json: bool) -> None:
    """Take back the last partial file or catalogue, or make VERSION live. Stock feeds stay."""
    from understudy.commands.catalog import update as job
    from understudy.state.redis import versions
    from understudy.state.redis.connection import connected

    if stock and version:
        raise click.UsageError("stock feeds have no VERSION: each --stock takes back one more")
    with connected(redis_url) as redis:
        if not version and (undone := job.take_back(redis, store, stock=stock)):
            report = vars(undone)
            words = [f"Took back {undone.input}", *_moves(report)]
        else:
            manifest = versions.roll_back(redis, versions.CATALOG, store, version).manifest
            report = {"version": manifest.id, **manifest.about}
            words = [
                f"Live again: catalog {manifest.id}, from {manifest.about.get('input')}",
                "Stock feeds stay in force; `catalog rollback --stock` takes back the last one.",
            ]
    if as_json:
        options.print_json(report)
    else:
        say(words)


def _in_words(done: "Update") -> Iterator[str]:
    yield f"{done.on_sale:,} of {done.products:,} products on sale, served as {done.served_ids}"
    yield from _moves(vars(done))
    if done.not_in_file and not done.stock_only:
        yield f"  {done.not_in_file:,} not in the file and left as they were (--full drops them)"
    if not done.version:
        yield "Nothing was changed."
    elif done.stock_only:
        yield "Stock was updated; `catalog rollback --stock` takes that back."
    else:
        yield f"Published version {done.version}"


def _moves(report: dict[str, list[str]]) -> Iterator[str]:
    for key, what in {
        "added": "new to the catalogue",
        "put_on_sale": "put on sale",
        "taken_off_sale": "taken off sale",
        "unknown": "not in the catalogue, and not added by a file of stock or prices",
        "deleted": "deleted earlier, and left out unless stated as published",
    }.items():
        if ids := report.get(key):
            yield f"  {len(ids):,} {what}: {', '.join(ids[:10])}{', …' if ids[10:] else ''}"


COMMANDS: list[click.Command] = [catalog]
