"""Real local Spark gives DuckDB's ranking and DuckDB's account."""

import random
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import duckdb
import pytest

from tests.support.exports import AS_OF, EXPECTED, HEADER, PLAIN, SAMPLES, week, write
from tests.support.jobs import Commands
from understudy_models.errors import UserError
from understudy_models.orders.formats import order_schema
from understudy_models.tables.file_tables import open_tables
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.scratch import scratch_folder
from understudy_models.tables.spark import SparkEngine, spark_engine

pytestmark = pytest.mark.slow

pytest.importorskip("pyspark")

MASTER = "local[2]"


@pytest.fixture(scope="module", autouse=True)
def session():
    """Engines that are opened meanwhile borrow this one's session."""
    with spark_engine(MASTER, "UTC"):
        yield


def on_spark(*paths, **options):
    with spark_engine(MASTER, options.get("timezone", "UTC")) as engine:
        return week(*paths, engine=engine, **options)


@pytest.mark.parametrize("name", ["shopify.csv", "amazon.txt", "cafe24.csv"])
def test_samples(name):
    assert on_spark(SAMPLES / f"orders-{name}") == week(SAMPLES / f"orders-{name}")


def test_a_messy_shop_in_two_formats_with_a_catalogue(tmp_path):
    choose = random.Random(1).choice
    products = [
        "007",
        "NA",
        "머그컵",
        "é",
        "Z",
        "Z\u00a0",
        "a'b",
        'c"d',
        "e\\f",
        *map("P{}".format, range(99)),
    ]
    rows = [
        [
            n // 2,
            choose(["", "0", "A@x.io", "a@x.io", *range(1, 200)]),
            choose([choose(products), f"P{n // 2 % 99}"]),
            choose([1, 1, 1, 2, 3, 0.5, "1,000", 0, -1, -2]),
            f"2026-03-{choose(range(7, 18)):02} {choose(range(24)):02}:30:00{choose(['', 'Z'])}",
            choose(["paid", "paid", "", "Refunded", "Refunded\u00a0"]),
        ]
        for n in range(3000)
    ]
    header = [*HEADER, "status"]
    first = write(tmp_path / "[1].csv", [header, *rows[:2000], [1, 1, "Z", 1, "soon", ""]])
    rest, second = write(tmp_path / "rest.csv", [header, *rows[1500:]]), tmp_path / "2.parquet"
    duckdb.sql(f"COPY (FROM read_csv('{rest}', all_varchar = true)) TO '{second}'")
    parents = [[product, "SHOE" if product.endswith("1") else ""] for product in products[:-5]]
    catalog = write(tmp_path / "c.csv", [["product_id", "parent_id"], *parents])
    options = {"catalog": catalog, "timezone": "Asia/Seoul"}
    ranking, account = on_spark(first, second, **options)
    assert (ranking, account) == week(first, second, **options)
    assert ranking[0] == "SHOE" and account.repeated and account.unreadable == 1


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_typed_parquet_in_the_shops_zone(tmp_path, kind):
    duckdb.sql(
        f"""COPY (SELECT 'P' || minute // 60 AS product_id,
            (TIMESTAMP '2026-03-15' + to_minutes(minute))::{kind} AS ordered_at
        FROM range(48 * 60) AS minutes(minute)) TO '{tmp_path}/o.parquet'"""
    )
    assert on_spark(tmp_path, timezone="Asia/Seoul") == week(tmp_path, timezone="Asia/Seoul")


def test_parquet_that_spark_wrote_holds_instants(tmp_path):
    from pyspark.sql import SparkSession

    SparkSession.getActiveSession().sql(
        "SELECT 'A' AS product_id, TIMESTAMP '2026-03-15 20:00:00Z' AS ordered_at"
    ).write.parquet(str(tmp_path / "orders"))
    assert week(tmp_path / "orders")[0] == ["A"]
    assert week(tmp_path / "orders", timezone="Asia/Seoul")[0] == []


def test_questions_and_unusual_numbers(tmp_path):
    rows = [
        [*HEADER, "price", "phase", "status"],
        [1, "a", "A", "1.000", "2026-03-13", "12,-", 5, "paid"],
        [2, "b", "B", 2, "2026-03-13", "0,50", 7, "paid"],
        [3, "c", "C", 2, "2026-03-13", "0,50", 9, "void"],
    ]
    path = write(tmp_path / "o.csv", rows)
    ranking, account = on_spark(path, assume=True)
    assert (ranking, account) == week(path, assume=True)
    assert (ranking, account.questions[0].seen) == (["A", "B"], {"5": 1, "7": 1})


def test_what_spark_cannot_read_is_refused():
    with pytest.raises(UserError, match="the default engine"):
        on_spark(SAMPLES / "orders-excel-semicolons.csv")


def test_a_cluster_reads_s3_itself_and_refuses_any_other_copy():
    session = SimpleNamespace(conf=Mock(get=lambda *_: "spark://cluster"))
    with scratch_folder() as folder:
        copy = Path(shutil.copy(PLAIN, folder))
        [table] = open_tables([copy], order_schema(Inputs()), None)
    address = SparkEngine(session, "UTC")._address
    assert address(replace(table, shown="s3://shop/o.csv")) == "s3a://shop/o.csv"
    with pytest.raises(UserError, match="every executor"):
        address(replace(table, shown="standard input"))


def test_the_command(redis_server):
    report = Commands(redis_server).refresh(PLAIN, "--engine", "spark", as_of="latest")
    assert report["product_ids"] == EXPECTED and report["as_of"] < AS_OF
