"""Refreshes once for every day of an export, as cron would, and reports when the guard fires.

    python -m benchmarks.guard_replay online_retail.csv.gz --first 2010-12-08 --last 2011-12-10

Nobody approves anything: after a refusal, the next day is judged against what is still live.
"""

import tempfile
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import click

from tests.support.processes import RedisServer
from understudy.commands.bestsellers.refresh import RefreshRequest, refresh
from understudy.commands.common.inputs import order_inputs
from understudy_models.sources.fetch import fetched
from understudy_models.tables.engine import duck_engine


@click.command(help=__doc__)
@order_inputs
@click.option("--first", type=click.DateTime(), required=True)
@click.option("--last", type=click.DateTime(), required=True)
def main(inputs, first, last):
    days = [(first + timedelta(days=n)).date() for n in range((last - first).days + 1)]
    refused = 0
    with (
        tempfile.TemporaryDirectory() as scratch,
        RedisServer(Path(scratch)) as redis,
        fetched(inputs) as inputs,
        patch(
            "understudy.commands.bestsellers.refresh.bought_together", return_value={}
        ),  # Slow, and not judged.
    ):
        for day in days:
            with duck_engine() as engine:
                outcome = refresh(redis.client, engine, RefreshRequest("default", inputs, str(day)))
            if outcome.refusal:
                refused += 1
                print(f"{day}: {'; '.join(outcome.findings)}", flush=True)
    print(f"Refused on {refused} of {len(days)} days")


if __name__ == "__main__":
    main()
