"""A whole refresh from each kind of source, beside the same orders as a local CSV file.

    python -m benchmarks.sources --lines 100000 --lines 1000000

Starts PostgreSQL, MariaDB and SeaweedFS on loopback, as the tests do.
"""

import csv
import sqlite3
import sys
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import click
import pytest

from benchmarks.refresh import END, generate, measure
from tests.support import databases
from tests.support.processes import UNDERSTUDY, RedisServer

TABLE = """CREATE TABLE orders (order_id VARCHAR(20), customer_id VARCHAR(20),
    product_id VARCHAR(20), quantity INT, ordered_at VARCHAR(20))"""
FRAME = """
import json, sys, pandas
from understudy import api
frame = pandas.read_csv(sys.argv[1], dtype=str)
print(json.dumps(api.refresh(frame, as_of=sys.argv[2], redis_url=sys.argv[3], dry_run=True)))
"""


def load(file, sqlite, postgresql, mariadb):
    for database in (sqlite, postgresql, mariadb):
        database.execute("DROP TABLE IF EXISTS orders")
        database.execute(TABLE)
    copying = postgresql.cursor().copy("COPY orders FROM STDIN (FORMAT csv, HEADER)")
    with copying as copy, file.open("rb") as lines:
        while block := lines.read(2**20):
            copy.write(block)
    with file.open() as lines:
        rows = islice(csv.reader(lines), 1, None)
        while batch := list(islice(rows, 10_000)):
            sqlite.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", batch)
            mariadb.executemany("INSERT INTO orders VALUES (%s, %s, %s, %s, %s)", batch)
    sqlite.commit()


@click.command(help=__doc__)
@click.option("--lines", "sizes", type=int, multiple=True, default=[100_000, 1_000_000])
def main(sizes):
    print("| Source | Lines | Seconds | CPU seconds | Peak MB |\n" + "|---" * 5 + "|")
    with (
        tempfile.TemporaryDirectory() as scratch,
        RedisServer(Path(scratch)) as redis,
        closing(sqlite3.connect(f"{scratch}/shop.db")) as sqlite,
        databases.postgresql() as (postgresql_url, postgresql),
        databases.mariadb() as (mariadb_url, mariadb),
        pytest.MonkeyPatch.context() as patch,
        databases.seaweedfs(patch) as s3,
    ):
        file = Path(scratch, "orders.csv")
        refresh = [*UNDERSTUDY, "bestsellers", "refresh", "--as-of", END, "--json", "--dry-run"]
        refresh += ["--redis-url", redis.url]
        commands = {
            "CSV file": [*refresh, file],
            "`--query` over it": [*refresh, file, "--query", "SELECT * FROM orders"],
            "Standard input": ["sh", "-c", 'cat "$0" | "$@"', file, *refresh, "-"],
            "S3": [*refresh, f"s3://{databases.BUCKET}/orders.csv"],
            "SQLite": [*refresh, f"sqlite:///{scratch}/shop.db"],
            "PostgreSQL": [*refresh, postgresql_url],
            "MariaDB": [*refresh, mariadb_url],
            "pandas, with its `read_csv`": [sys.executable, "-c", FRAME, file, END, redis.url],
        }
        for lines in sizes:
            generate(file, "plain", lines, 90)
            load(file, sqlite, postgresql, mariadb)
            with file.open("rb") as body:
                s3.put_object(Bucket=databases.BUCKET, Key="orders.csv", Body=body)
            rankings = set()
            for name, command in commands.items():
                seconds, cpu, megabytes, leaders = measure(command)
                rankings.add(leaders)
                print(f"| {name} | {lines:,} | {seconds:.1f} | {cpu:.1f} | {megabytes:,.0f} |")
            assert len(rankings) == 1, rankings


if __name__ == "__main__":
    main()
