"""`understudy export`: the flags, the progress bar and the summary."""

import sys
from pathlib import Path
from typing import Any

import click

from understudy.commands.common import options
from understudy.commands.common.shelf_options import shelf_options, take_shelf_settings
from understudy.commands.common.terminal import say
from understudy.core.placements import PLACEMENTS
from understudy_models.errors import UserError
from understudy_models.recommender.bucket import ModelRoot

_PLACEMENTS = [name for name, placement in PLACEMENTS.items() if not placement.needs_products]


@click.command()
@click.argument("models", metavar="MODEL_DIR", type=options.ModelFolder(exists=True))
@click.option(
    "--users",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file with a user_id column, and optionally locale and opt_out.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv or .parquet file.",
)
@click.option("--encoding", help="The users file's encoding.  [default: detected]")
@click.option("--placement", type=click.Choice(_PLACEMENTS), default="for_you", show_default=True)
@click.option("--count", type=click.IntRange(1, 100), default=10, show_default=True)
@click.option(
    "--min-count", type=click.IntRange(1), default=1, help="The fewest products worth sending."
)
@click.option("--category", default="", help="Only products of this category.")
@click.option("--brand", default="", help="Only products of this brand.")
@click.option("--min-price", type=float, help="Only products that cost at least this.")
@click.option("--max-price", type=float, help="Only products that cost at most this.")
@click.option(
    "--exclude", "exclude_product_ids", multiple=True, help="A product to leave out; repeatable."
)
@click.option("--exclude-purchased", is_flag=True, help="Nothing that the shopper has bought.")
@click.option(
    "--max-per-category", type=int, default=0, help="The most products from one category."
)
@click.option("--locale", default="", help="The locale for shoppers who have none in the file.")
@options.store
@options.redis_url
@options.user_key
@shelf_options
@options.as_json
@click.pass_context
def export(
    context: click.Context,
    /,
    models: ModelRoot,
    users: Path,
    out: Path,
    encoding: str | None,
    redis_url: str,
    user_key: str,
    as_json: bool,
    **given: Any,
) -> None:
    """Write each listed shopper's recommendations to a file, as the gateway would give them."""
    from threadpoolctl import threadpool_limits

    from understudy.commands.export import answers as job
    from understudy.commands.export.output import check_destination, writing
    from understudy.commands.export.users import read_recipients
    from understudy.state.redis.connection import connected
    from understudy_models.pseudonyms import Pseudonyms

    settings = take_shelf_settings(context, given)
    page = job.page_of(given)
    check_destination(out)
    if out.exists() and out.samefile(users):
        raise UserError("--out must not be the users file")
    with read_recipients(users, encoding) as recipients:
        with connected(redis_url) as redis:
            decider = job.decider_for(redis, models, page.store, Pseudonyms(user_key), settings)
        with (
            threadpool_limits(1),  # Scoring is too small a job to gain from more BLAS threads.
            writing(out) as write,
            click.progressbar(
                length=recipients.count, label="Exporting", show_pos=True, file=sys.stderr
            ) as bar,
        ):
            tally = job.export(decider, recipients, page, write, bar.update)

    if as_json:
        options.print_json(
            {
                "shoppers": recipients.count,
                "repeated": recipients.repeated,
                "without_id": recipients.without_id,
                "rows": tally.rows,
                "by_source": tally.by_source,
                "by_fallback_reason": tally.by_reason,
            }
        )
        return
    say([f"Read {recipients.count:,} shoppers from {recipients.read_from}."])
    if recipients.repeated or recipients.without_id:
        say([f"Left out {recipients.repeated:,} repeats and {recipients.without_id:,} empty ids."])
    say([f"Wrote {tally.rows:,} rows to {out}. Shoppers by source:"])
    say(f"  {count:>11,}  {source}" for source, count in tally.by_source.most_common())
    if tally.by_reason:
        reasons = (f"{reason} {count:,}" for reason, count in tally.by_reason.most_common())
        say([f"Fallbacks by reason: {', '.join(reasons)}."])


COMMANDS: list[click.Command] = [export]
