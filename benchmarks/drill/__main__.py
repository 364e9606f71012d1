import json
import signal
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.drill.network import enter_own_namespace
from benchmarks.drill.run import drill, shortfalls


@click.command(context_settings={"show_default": True})
@click.option("--requests", type=click.IntRange(0), default=1_000_000, help="At least this many.")
@click.option("--deadline-ms", type=click.IntRange(1), default=150)
@click.option("--callers", type=click.IntRange(1, 64), default=8, help="Requests in flight.")
@click.option("--seed", default=1, help="Chooses the requests, the faults and their order.")
@click.option("--pause", default=0.0, help="Seconds between one caller's requests.")
@click.option("--status-seconds", default=10.0, help="The longest that a fault may go unseen.")
def main(
    requests: int, deadline_ms: int, callers: int, seed: int, pause: float, status_seconds: float
) -> None:
    """Check every answer while the model, Redis, disks and gateways fail. Prints JSON."""
    enter_own_namespace()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Either way, leave no process.
    folder = Path(tempfile.mkdtemp(prefix="understudy-drill-"))
    click.echo(f"Logs are in {folder}; faults.log shows the progress.", err=True)
    report = drill(folder, requests, deadline_ms / 1000, callers, seed, pause)
    click.echo(json.dumps(report, indent=2))
    sys.exit("; ".join(shortfalls(report, status_seconds)) or None)


main()
