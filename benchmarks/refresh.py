"""Times `understudy bestsellers refresh` beside pandas, on generated orders.

    python -m benchmarks.refresh --lines 5000000 --lines 50000000

Each figure is a whole process, start-up included: the median time of --repeats runs, and their
highest resident memory. Needs redis-server, and at 50 million lines 4 GB of temporary disk.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import duckdb

from tests.support.processes import UNDERSTUDY, RedisServer

END, WEEK_START = "2026-04-01", "2026-03-25"

# Three lines an order, a million customers, 50,000 products with a long tail. One order in ten is
# a guest's, and one line in a hundred is a return.
ORDERS = """
    SELECT (i // 3)::VARCHAR AS order_id,
        CASE WHEN hash(i // 3, 1) % 10 > 0 THEN 'c' || hash(i // 3) % 1000000 END AS customer_id,
        'P' || floor(pow(hash(i) % 1000000 / 1e6, 3) * 50000)::INTEGER AS product_id,
        CASE WHEN hash(i, 2) % 100 = 0 THEN -1 ELSE 1 + i % 3 END AS quantity,
        TIMESTAMP '{end}' - to_seconds(1 + ({lines} - i // 3 * 3) * {days} * 86400 // {lines})
            AS ordered_at
    FROM range({lines}) AS lines(i)"""

# Less than a refresh does: it compares times as text, nets no returns and accounts for nothing.
PANDAS = f"""
import json, sys, pandas
lines = pandas.read_csv(sys.argv[1], dtype=str)
week = lines[(lines.ordered_at >= "{WEEK_START}") & (lines.ordered_at < "{END}")]
week = week[week.quantity.astype(int) > 0]
buyers = week.customer_id.fillna(week.order_id).groupby(week.product_id).nunique()
print(json.dumps({{"product_ids": list(buyers.sort_values(ascending=False).index[:10])}}))
"""


def measure(command, repeats):
    seconds, busy, megabytes = [], [], []
    for _ in range(repeats):
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output, errors = process.stdout.read(), process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - began)
        busy.append(usage.ru_utime + usage.ru_stime)
        megabytes.append(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
        if status:
            sys.exit(errors.decode())
    leaders = json.loads(output)["product_ids"][:3]
    return statistics.median(seconds), statistics.median(busy), max(megabytes), leaders


def generate(path, lines, days):
    """In a process of its own, because a child's peak memory starts from its parent's."""
    options = "(TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%SZ')" if path.suffix == ".csv" else ""
    query = ORDERS.format(end=END, lines=lines, days=days)
    script = "import duckdb, sys; duckdb.sql(sys.argv[1])"
    statement = f"SET enable_progress_bar = false; COPY ({query}) TO '{path}' {options}"
    subprocess.run([sys.executable, "-c", script, statement], check=True)


@click.command(help=__doc__)
@click.option("--lines", "sizes", type=int, multiple=True, default=[5_000_000, 50_000_000])
@click.option("--days", default=90, help="How many days the orders span.")
@click.option("--repeats", default=3)
@click.option("--pandas/--no-pandas", default=True)
def main(sizes, days, repeats, pandas):
    print(f"{os.cpu_count()} cores, DuckDB {duckdb.__version__}, {days} days of orders")
    print("| Lines | Run | Seconds | CPU seconds | Peak MB | Against pandas |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch, RedisServer(Path(scratch)) as redis:
        # Both sides start from bytecode, as after `pip install`, whatever the environment says.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = scratch
        modules = "understudy.cli, understudy.jobs.refresh" + ", pandas" * pandas
        subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)
        for lines in sizes:
            files = {kind: Path(scratch, f"orders.{kind.lower()}") for kind in ("CSV", "Parquet")}
            options = ["--as-of", END, "--json", "--redis-url", redis.url, "--store", str(lines)]
            commands = (
                {"pandas, CSV": [sys.executable, "-c", PANDAS, files["CSV"]]} if pandas else {}
            )
            for kind, path in files.items():
                generate(path, lines, days)
                commands[f"refresh, {kind}"] = [
                    *UNDERSTUDY,
                    "bestsellers",
                    "refresh",
                    path,
                    *options,
                ]
            os.sync()
            results = {name: measure(command, repeats) for name, command in commands.items()}
            assert len({tuple(leaders) for *_, leaders in results.values()}) == 1, results
            for name, (seconds, cpu, megabytes, _) in results.items():
                ratio = f"{results['pandas, CSV'][0] / seconds:.1f}x" if pandas else ""
                figures = f"{seconds:.2f} | {cpu:.1f} | {megabytes:,.0f} | {ratio}"
                print(f"| {lines:,} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
