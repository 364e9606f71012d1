"""`understudy catalog`: change stock and products without ranking again."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from understudy.cli import options
from understudy.cli.bestsellers import rollback_command
from understudy.cli.inputs import PATH, approve, catalog_in_words, catalog_inputs, dry_run
from understudy.terminal import say
from understudy_models.errors import UserError
from understudy_models.exports.inputs import Inputs

if TYPE_CHECKING:
    from understudy.jobs.catalog_update import Update


@click.group()
def catalog() -> None:
    """Change what is on sale."""


@catalog.command()
@click.argument("file", type=PATH)
@click.option("--full", is_flag=True, help="FILE is the whole catalogue: drop what it lacks.")
@catalog_inputs
@options.group_of(dry_run, approve, options.redis_url, options.store, options.as_json)
def update(
    file: Path, inputs: Inputs, redis_url: str, store: str, as_json: bool, **flags: bool
) -> None:
    """Apply FILE to the live catalogue. What it does not mention stays as it is."""
    import msgspec

    from understudy.jobs import catalog_update as job
    from understudy.store.connection import connected

    with connected(redis_url) as redis:
        done = job.update(redis, store, replace(inputs, catalog=file), **flags)
    say(catalog_in_words(done.source), err=True)
    if as_json:
        options.print_json(msgspec.to_builtins(done) | {"published": bool(done.version)})
    else:
        say(_in_words(done))
    if done.findings and not flags["approve"]:
        raise UserError(
            f"refused: {'; '.join(done.findings)}.\nThe live catalogue is unchanged.\n"
            "If the file is right and complete, run again with --approve."
        )


def _in_words(done: "Update") -> Iterator[str]:
    yield f"{done.on_sale:,} of {done.products:,} products on sale, served as {done.served_ids}"
    for what, ids in (
        ("new to the catalogue", done.added),
        ("put on sale", done.put_on_sale),
        ("taken off sale", done.taken_off_sale),
        ("deleted earlier, and left out unless stated as published", done.deleted),
    ):
        if ids:
            yield f"  {len(ids):,} {what}: {', '.join(ids[:10])}{', …' if ids[10:] else ''}"
    if done.not_in_file:
        yield f"  {done.not_in_file:,} not in the file and left as they were (--full drops them)"
    yield f"Published version {done.version}" if done.version else "Nothing was changed."


catalog.add_command(rollback_command("catalog", "Make the previous catalogue, or VERSION, live."))
COMMANDS: list[click.Command] = [catalog]
