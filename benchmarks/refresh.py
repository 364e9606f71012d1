"""Times `understudy bestsellers refresh` beside pandas and a bare DuckDB query, on made-up orders.

    python -m benchmarks.refresh --lines 5000000 --lines 50000000

Each figure is a whole process, start-up included: the median time of --repeats runs, taken in
turns, and their highest resident memory. Needs redis-server; at 50 million lines also 7 GB of
temporary disk, and 15 GB of memory for pandas.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import product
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

# The same orders as a shop exports them, with one order in fifty refunded.
SHAPES = {
    "plain": ORDERS,
    "shop": f"""
    SELECT 500000 + order_id::INTEGER AS order_id, customer_id || '@example.com' AS customer_id,
        'SKU-' || product_id AS product_id, 'Glazed mug, model ' || product_id AS title, quantity,
        (hash(product_id) % 5000 / 100)::DECIMAL(6, 2) AS price, 'EUR' AS currency,
        CASE WHEN hash(order_id) % 50 = 0 THEN 'refunded' ELSE 'paid' END AS status, ordered_at
    FROM ({ORDERS})""",
}

# Both do less than a refresh: they compare times as text, net no returns and account for nothing.
PANDAS = f"""
import json, sys, pandas
lines = pandas.read_csv(sys.argv[1], dtype=str)
week = lines[(lines.ordered_at >= "{WEEK_START}") & (lines.ordered_at < "{END}")]
week = week[week.quantity.astype(int) > 0]
buyers = week.customer_id.fillna(week.order_id).groupby(week.product_id).nunique()
print(json.dumps({{"product_ids": list(buyers.sort_values(ascending=False).index[:10])}}))
"""
BARE_DUCKDB = f"""
import json, sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
rows = duckdb.execute(f'''SELECT product_id FROM read_csv('{{sys.argv[1]}}', all_varchar = true)
    WHERE ordered_at >= '{WEEK_START}' AND ordered_at < '{END}' AND quantity::INTEGER > 0
    GROUP BY 1 ORDER BY count(DISTINCT coalesce(customer_id, order_id)) DESC LIMIT 10''').fetchall()
print(json.dumps({{"product_ids": [product for (product,) in rows]}}))
"""


def measure(command):
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        output, errors = process.stdout.read(), process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        sys.exit(errors.decode())
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    leaders = tuple(json.loads(output)["product_ids"][:3])
    return seconds, usage.ru_utime + usage.ru_stime, megabytes, leaders


def compare(commands, repeats):
    """Rows of the table. The first command is the yardstick."""
    rounds = [[measure(command) for command in commands.values()] for _ in range(repeats)]
    assert len({leaders for runs in rounds for *_, leaders in runs}) == 1, rounds
    yardstick = statistics.median(runs[0][0] for runs in rounds)
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, busy, megabytes, _ = zip(*runs, strict=True)
        took, cpu = statistics.median(seconds), statistics.median(busy)
        yield f"{name} | {took:.2f} | {cpu:.1f} | {max(megabytes):,.0f} | {yardstick / took:.1f}x"


def generate(path, shape, lines, days):
    """In a process of its own, because a child's peak memory starts from its parent's."""
    options = "(TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%SZ')" if path.suffix == ".csv" else ""
    query = SHAPES[shape].format(end=END, lines=lines, days=days)
    script = "import duckdb, sys; duckdb.sql(sys.argv[1])"
    statement = f"SET enable_progress_bar = false; COPY ({query}) TO '{path}' {options}"
    subprocess.run([sys.executable, "-c", script, statement], check=True)


@click.command(help=__doc__)
@click.option("--lines", "sizes", type=int, multiple=True, default=[5_000_000, 50_000_000])
@click.option("--shape", "shapes", type=click.Choice(SHAPES), multiple=True, default=list(SHAPES))
@click.option("--days", default=90, help="How many days the orders span.")
@click.option("--repeats", default=3)
def main(sizes, shapes, days, repeats):
    print(f"{os.cpu_count()} cores, DuckDB {duckdb.__version__}, {days} days of orders")
    print("| Export | Lines | Run | Seconds | CPU seconds | Peak MB | Against pandas |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch, RedisServer(Path(scratch)) as redis:
        # All start from bytecode, as after `pip install`, whatever the environment says.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = scratch
        modules = "understudy.cli, understudy.commands.bestsellers.refresh, pandas"
        subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)
        csv, parquet = Path(scratch, "orders.csv"), Path(scratch, "orders.parquet")
        for shape, lines in product(shapes, sizes):
            for path in (csv, parquet):
                generate(path, shape, lines, days)
            os.sync()
            refresh = [*UNDERSTUDY, "bestsellers", "refresh", "--as-of", END, "--json"]
            refresh += ["--redis-url", redis.url, "--store", f"{shape}-{lines}"]
            commands = {
                "pandas, CSV": [sys.executable, "-c", PANDAS, csv],
                "bare DuckDB, CSV": [sys.executable, "-c", BARE_DUCKDB, csv],
                "refresh, CSV": [*refresh, csv],
                "refresh, Parquet": [*refresh, parquet],
            }
            for row in compare(commands, repeats):
                print(f"| {shape} | {lines:,} | {row} |", flush=True)


if __name__ == "__main__":
    main()
