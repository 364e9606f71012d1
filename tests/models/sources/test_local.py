"""Pipes, data frames, table formats, and --query over files."""

import json
import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from threading import Thread

import pandas as pd
import pytest

from tests.support.exports import AS_OF, HEADER, IN_WEEK, bought, write
from tests.support.processes import UNDERSTUDY
from understudy_models.errors import UserError

LINES = bought({"007": 3, "B": 2, "C": 1})


@pytest.fixture
def orders(tmp_path):
    return write(tmp_path / "orders.csv", [HEADER, *LINES])


def test_standard_input(orders, redis_server):
    def refresh(piped, *words):
        command = [*UNDERSTUDY, "bestsellers", "refresh", "-", "--as-of", AS_OF, "--json", *words]
        command += ["--redis-url", redis_server.url]
        return json.loads(subprocess.run(command, input=piped, capture_output=True).stdout)

    assert refresh(orders.read_bytes())["product_ids"] == ["007", "B", "C"]
    query = "SELECT * FROM orders WHERE product_id <> 'B'"
    assert refresh(orders.read_bytes(), "--query", query)["product_ids"] == ["007", "C"]
    assert refresh(b"")["error"] == "standard input is empty"


def test_a_named_pipe(orders, ranking, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_bytes, args=[orders.read_bytes()], daemon=True).start()
    assert ranking(pipe) == ["007", "B", "C"]


def test_a_data_frame_with_an_index_mixed_ids_and_zoned_times(ranking):
    frame = pd.DataFrame(bought({7: 1500, "B-1": 2}), columns=HEADER)
    frame["ordered_at"] = pd.to_datetime(frame.ordered_at).dt.tz_localize("Asia/Seoul")
    assert ranking(frame.set_index("ordered_at")) == ["7", "B-1"]
    assert ranking(frame, query="FROM orders WHERE product_id <> '7'") == ["B-1"]


def test_what_is_no_data_frame_is_refused(ranking):
    with pytest.raises(UserError, match="this int cannot be read"):
        ranking(7)


@pytest.mark.parametrize(
    ("mark", "data", "name"),
    [
        ("_delta_log/0.json", "day=1/0.parquet", "Delta Lake"),
        ("metadata/v1.metadata.json", "data/day=1/0.parquet", "Iceberg"),
        (".hoodie/hoodie.properties", "0.parquet", "Hudi"),
    ],
)
def test_table_formats_are_refused_by_name(ranking, tmp_path, mark, data, name):
    table = tmp_path / "table"
    for file in (table / mark, table / data):
        file.parent.mkdir(parents=True, exist_ok=True)
        write(file, [HEADER, *LINES])
    for path in (tmp_path, table, (table / data).parent, table / data):
        with pytest.raises(UserError, match=name):
            ranking(path)


def test_a_query_joins_files_by_their_names(orders, ranking, tmp_path):
    staff = write(tmp_path / "Staff-List.csv", [["Staff Id"], ["c0"]])
    query = 'SELECT * FROM orders WHERE customer_id NOT IN (SELECT "Staff Id" FROM staff_list);'
    assert ranking(orders, staff, query=query) == ["007", "B"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT colour FROM orders", "colour"),
        ("SELECT * FROM sales", 'Its tables are "orders"'),
        ("DROP VIEW orders", "one SELECT"),
        ("SELECT customer_id::INT FROM orders", "failed on a row"),
    ],
)
def test_a_query_that_fails_says_why_and_quotes_no_row(ranking, tmp_path, query, cause):
    file = write(tmp_path / "orders.csv", [HEADER, [1, "ann@example.com", "A", 1, IN_WEEK]])
    with pytest.raises(UserError, match=cause) as failure:
        ranking(file, query=query)
    assert "ann@" not in str(failure.value)


def test_a_mistake_is_named_without_duckdb_s_excerpt_of_the_query(orders, ranking):
    with pytest.raises(UserError, match="colour") as failure:
        ranking(orders, query="SELECT colour FROM orders WHERE 'ann@example.com' = ''")
    assert "ann@" not in str(failure.value)


def test_a_query_cannot_join_a_file_to_a_database(orders, ranking):
    with pytest.raises(UserError, match="cannot join the two"):
        ranking(orders, "sqlite:///shop.db", query="SELECT 1")


def test_a_catalogue_query_joins_the_files_of_a_folder(orders, ranking, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    write(folder / "products.csv", [["code", "label"], ["007", "Bond"], ["B", "Bee"], ["C", "Sea"]])
    write(folder / "recalls.csv", [["code", "why"], ["B", "stings"]])
    query = "SELECT code AS sku, label AS title FROM products ANTI JOIN recalls USING (code)"
    assert ranking(orders, catalog=folder, catalog_query=query) == ["007", "C"]
    with pytest.raises(UserError, match=r'--catalog-query: (?s:.*)"products", "catalog"'):
        ranking(orders, catalog=folder / "products.csv", catalog_query="FROM items")


def test_no_copy_outlasts_the_job(orders, ranking, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    ranking(orders, query="FROM orders")
    with pytest.raises(UserError):
        ranking(pd.DataFrame({"a": [1]}))
    assert not any(scratch.iterdir())


def test_a_databases_table_of_returns_is_applied_unless_it_is_ignored(tmp_path, ranking):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as database:
        database.executescript(
            """CREATE TABLE orders (order_id, sku, created_at); CREATE TABLE returns (order_id);
            INSERT INTO orders VALUES (1, 'A', '2026-03-13'), (2, 'B', '2026-03-13');
            INSERT INTO returns VALUES (1)"""
        )
    assert ranking(path) == ["B"]
    assert ranking(path, ignore=("returns",)) == ["A", "B"]
