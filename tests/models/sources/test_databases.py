import socket
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pytest

from tests.support import databases
from tests.support.certificates import Authority
from tests.support.databases import LOGIN, PASSWORD
from tests.support.exports import IN_WEEK, bought
from tests.support.jobs import Commands
from tests.support.processes import free_port, understudy
from understudy_models.errors import TryAgain, UserError
from understudy_models.sources import mysql, sqlite
from understudy_models.sources.address import name_of
from understudy_models.sources.fetch import session

pytestmark = pytest.mark.slow

AWKWARD = 'Tée, "big" 컵'
LINES = bought({"00123": 4, AWKWARD: 3, "1.10": 2})
RANKING = ["00123", AWKWARD, "1.10"]
COLUMNS = "order_id TEXT, customer_id TEXT, product_id TEXT, quantity INT, ordered_at TIMESTAMP"


@dataclass
class Database:
    url: str
    cursor: Any

    def table(self, name, columns=COLUMNS, rows=LINES):
        if self.url.startswith("mysql"):
            columns = columns.replace("TIMESTAMP", "DATETIME").replace("INSTANT", "TIMESTAMP")
        self.cursor.execute(f"CREATE TABLE {name} ({columns.replace('INSTANT', 'TIMESTAMPTZ')})")
        marks = ", ".join(["?" if self.url.startswith("sqlite") else "%s"] * len(rows[0]))
        self.cursor.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def database(request, tmp_path):
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
            yield Database(f"sqlite:///{tmp_path}/shop.db", connection.cursor())
        return
    url, admin = request.getfixturevalue(request.param)
    cursor = admin.cursor() if request.param == "postgresql" else admin
    cursor.execute("DROP TABLE IF EXISTS orders, order_items, sales, notes, products")
    yield Database(url, cursor)


def only(*kinds):
    return pytest.mark.parametrize("database", kinds, indirect=True)


def test_the_orders_table_is_read_with_its_ids_intact(database, ranking):
    database.table("orders")
    database.table("notes", "note TEXT", [["a"]])
    assert ranking(database.url) == RANKING


def test_a_lone_table_is_read_and_several_are_listed(database, ranking):
    database.table("sales")
    assert ranking(database.url) == RANKING
    database.table("notes", "note TEXT", [["a"]])
    with pytest.raises(UserError, match=r"--query.*notes, sales"):
        ranking(database.url)


def test_a_query_may_hold_percent_signs_comments_and_line_breaks_in_cells(database, ranking):
    database.table("sales", f"{COLUMNS}, note TEXT", [[*line, "a\r\nb\n\\."] for line in LINES])
    for ending in (";\n", " -- no zeros"):
        query = f"SELECT * FROM sales WHERE product_id NOT LIKE '00%'{ending}"
        assert ranking(database.url, query=query) == RANKING[1:]


def test_a_join_may_repeat_its_key_but_no_column_that_differs(database, ranking):
    orders = [[n, order, who, when, "x"] for n, (order, who, *_, when) in enumerate(LINES)]
    items = [[-n, order, product, "x"] for n, (order, _, product, *_) in enumerate(LINES)]
    database.table("sales", "id INT, order_id TEXT, email TEXT, ordered_at TEXT, a TEXT", orders)
    database.table("notes", "id INT, order_id TEXT, sku TEXT, b TEXT", items)
    join = "FROM sales JOIN notes ON sales.order_id = notes.order_id"
    assert ranking(database.url, query=f"SELECT * {join}") == RANKING
    with pytest.raises(UserError, match="two different columns are named 'sku'"):
        ranking(database.url, query=f"SELECT sku, a AS sku, ordered_at {join}")


@pytest.mark.parametrize("query", ["DELETE FROM orders", "DROP TABLE orders", "SELECT 1; SELECT 2"])
def test_a_query_cannot_change_the_database(database, ranking, query):
    database.table("orders")
    with pytest.raises(UserError) as failure:
        ranking(database.url, query=query)
    assert not isinstance(failure.value, TryAgain)
    assert ranking(database.url) == RANKING


def test_a_mistake_in_the_query_is_named(database, ranking):
    database.table("orders")
    with pytest.raises(UserError, match="colour"):
        ranking(database.url, query="SELECT colour FROM orders")


@only("postgresql")
def test_a_failure_on_a_row_does_not_quote_it(database, ranking):
    database.table("orders", rows=[["1", "ann@example.com", "A", 1, IN_WEEK]])
    with pytest.raises(UserError, match="InvalidTextRepresentation") as failure:
        ranking(database.url, query="SELECT customer_id::int FROM orders")
    assert "ann@" not in str(failure.value)


@only("postgresql")
def test_a_mistake_is_named_without_the_server_s_excerpt_of_the_query(database, ranking):
    database.table("orders")
    with pytest.raises(UserError, match="colour") as failure:
        ranking(database.url, query="SELECT colour, 'ann@example.com' FROM orders")
    assert "ann@" not in str(failure.value)


@only("sqlite")
def test_a_cell_that_is_not_utf_8_is_not_quoted(database, ranking):
    database.table("orders", rows=[["1", "ann@example.com", "A", 1, IN_WEEK]])
    with pytest.raises(UserError, match="UTF-8 column 'who'") as failure:
        ranking(database.url, query="SELECT customer_id || x'ff' AS who FROM orders")
    assert "ann@" not in str(failure.value)


@only("postgresql", "mariadb")
def test_an_instant_is_not_taken_for_the_shops_clock(database, ranking):
    # The week ends at 04:00 UTC in New York. MariaDB's own clock is nine hours ahead of UTC.
    offset = "" if database.url.startswith("mysql") else "+09"
    rows = [["in", f"2026-03-16 12:59:00{offset}"], ["late", f"2026-03-16 13:01:00{offset}"]]
    database.table("orders", "sku TEXT, ordered_at INSTANT", rows)
    assert ranking(database.url, timezone="America/New_York") == ["in"]


@only("sqlite", "mariadb")
def test_a_binary_column_that_holds_text_is_read_as_text(database, ranking):
    database.table("orders", "sku BINARY(8), ordered_at TEXT", [["MUG-é".encode(), IN_WEEK]])
    assert ranking(database.url) == ["MUG-é"]


def test_a_binary_product_id_is_refused_until_a_query_spells_it(database, ranking):
    kind = "BYTEA" if database.url.startswith("postgresql") else "BINARY(2)"
    database.table("orders", f"sku {kind}, ordered_at TEXT", [[b"\xff\x00", IN_WEEK]])
    with pytest.raises(UserError, match="holds bytes"):
        ranking(database.url)
    spelled = "encode(sku, 'hex')" if kind == "BYTEA" else "lower(hex(sku))"
    query = f"SELECT {spelled} AS sku, ordered_at FROM orders"
    assert ranking(database.url, query=query) == ["ff00"]


def test_a_catalogue_and_its_stock_come_from_the_database(database, redis_server):
    database.table("orders")
    columns = "sku TEXT, name TEXT, units INT"
    database.table("products", columns, [[sku, "x", 1] for sku in RANKING[1:]])
    commands = Commands(redis_server)
    query = "SELECT sku, name, units AS stock FROM products"
    report = commands.refresh(
        database.url, "--catalog", database.url, "--catalog-query", query, "--min-match", 0
    )
    assert report["product_ids"] == RANKING[1:]
    query = "SELECT sku, 0 AS stock FROM products WHERE sku = '1.10'"
    assert commands.update(database.url, "--catalog-query", query)["taken_off_sale"] == ["1.10"]


@only("postgresql")
def test_several_hosts_are_tried_in_turn(database, ranking):
    database.table("orders")
    url = database.url.replace("@127.0.0.1", f"@127.0.0.1:{free_port()},127.0.0.1")
    assert ranking(url) == RANKING
    assert name_of(url) == url.replace(f"{LOGIN}@", "")
    last_is_down = f"{database.url.removesuffix('/postgres')},127.0.0.1:{free_port()}/nowhere"
    with pytest.raises(UserError, match="does not exist") as failure:
        ranking(last_is_down)
    assert not isinstance(failure.value, TryAgain)


@only("postgresql", "mariadb")
def test_the_password_may_come_from_a_file(database, ranking, tmp_path):
    database.table("orders")
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    url = f"{database.url.replace(LOGIN, 'reader')}?password_file={tmp_path}/password"
    assert ranking(url) == RANKING


@only("mariadb")
def test_a_locked_account_is_named(database, ranking):
    with pytest.raises(UserError, match="account is locked") as failure:
        ranking(database.url.replace("reader", "locked"))
    assert not isinstance(failure.value, TryAgain)


@only("mariadb")
def test_required_tls_never_falls_back_to_plain_text(database, ranking):
    with pytest.raises(UserError, match="SSL is required") as failure:
        ranking(f"{database.url}?ssl_mode=required")
    assert not isinstance(failure.value, TryAgain)


def test_mysqls_ssl_modes(tmp_path):
    ours, other = Authority(tmp_path / "ours", "db.example"), Authority(tmp_path / "other")

    def cipher(options):
        with session(f"{url}?{options}") as database:
            database.export("SHOW STATUS LIKE 'Ssl_cipher'", tmp_path / "status")
        return (tmp_path / "status").read_text().split('"')[-2]

    with databases.mariadb(f"--ssl-cert={ours.cert}", f"--ssl-key={ours.key}") as (url, _):
        assert not cipher("ssl_mode=disabled")
        for options in ("", "ssl-mode=REQUIRED", f"ssl_mode=verify_ca&ssl_ca={ours.ca}"):
            assert cipher(options)
        for options in (f"ssl_ca={ours.ca}", f"ssl_mode=verify_ca&ssl_ca={other.ca}", "ssl_ca=x"):
            with pytest.raises(UserError, match=r"verify failed|cannot be read") as failure:
                cipher(options)
            assert not isinstance(failure.value, TryAgain)


def test_a_mysql_server_that_never_greets_is_given_up(ranking, monkeypatch):
    monkeypatch.setattr(mysql, "CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(TryAgain, match="timed"):
        ranking(f"mysql://{LOGIN}@127.0.0.1:{silent.getsockname()[1]}/shop")


@only("postgresql", "mariadb")
def test_the_password_may_come_from_the_environment(database, ranking, monkeypatch):
    database.table("orders")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)
    assert ranking(database.url.replace(LOGIN, "reader")) == RANKING


@only("postgresql", "mariadb")
def test_a_wrong_password_or_database_is_not_worth_a_retry(database, ranking):
    for url in (database.url.replace("s3cr3t", "s3cr3t-not"), f"{database.url}_nowhere"):
        with pytest.raises(UserError, match=r"denied|authentication|not exist") as failure:
            ranking(url)
        assert not isinstance(failure.value, TryAgain) and "s3cr3t" not in str(failure.value)


@only("postgresql", "mariadb")
def test_a_connection_lost_halfway_is_worth_a_retry(database, ranking):
    database.table("orders")
    url, query = f"{database.url}?read_timeout=1", "SELECT *, SLEEP(0.5) AS nap FROM sales"
    database.table("sales")
    if url.startswith("postgresql"):
        url, query = database.url, "SELECT *, pg_terminate_backend(pg_backend_pid()) FROM sales"
    with pytest.raises(TryAgain):
        ranking(url, query=query)


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "mysql+pymysql", "mariadb"])
def test_a_server_that_is_down_is_worth_a_retry(ranking, scheme):
    with pytest.raises(TryAgain, match="refused"):
        ranking(f"{scheme}://{LOGIN}@127.0.0.1:{free_port()}/shop")


@only("sqlite")
def test_a_locked_file_is_worth_a_retry(database, ranking, monkeypatch):
    database.table("orders")
    database.cursor.execute("BEGIN EXCLUSIVE")
    monkeypatch.setattr(sqlite, "CONNECT_SECONDS", 0)
    with pytest.raises(TryAgain, match="locked"):
        ranking(database.url)


@only("sqlite")
def test_each_way_to_name_a_sqlite_file(database, ranking, tmp_path, monkeypatch):
    database.table("orders")
    monkeypatch.chdir(tmp_path)
    for address in ("sqlite:///shop.db", f"sqlite://{tmp_path}/shop.db", "shop.db"):
        assert ranking(address) == RANKING
    with pytest.raises(UserError, match="is not there"):
        ranking("sqlite:///other.db")
    assert not (tmp_path / "other.db").exists()


@only("postgresql", "mariadb")
def test_no_command_shows_or_stores_the_password(database, redis_server, tmp_path):
    database.table("orders")
    env = {"UNDERSTUDY_REDIS_URL": redis_server.url}
    runs = [
        understudy("bestsellers", "refresh", database.url, "--as-of", "latest", env=env),
        understudy("bestsellers", "refresh", database.url, "--json", env=env, check=False),
        understudy("model", "train", database.url, "--out", tmp_path, env=env, check=False),
        understudy("bestsellers", "history", env=env),
    ]
    for run in runs:
        assert name_of(database.url) in run.stdout + run.stderr
        assert "s3cr3t" not in run.stdout + run.stderr
    client = redis_server.client
    client.config_set("rdbcompression", "no")
    assert not any(b"s3cr3t" in client.dump(key) for key in client.scan_iter())
    assert not any(b"s3cr3t" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:s3cr3t/#?@x@127.0.0.1:1/shop",
        "postgresql://127.0.0.1:1/shop?password=s3cr3t",
        "postgresql://127.0.0.1:1/shop?user=me&password=a@s3cr3t",
        "postgresql://me:s3cr3t/shop",
        "postgresql://127.0.0.1:1/shop&password=s3cr3t",
        "jdbc:mysql://127.0.0.1:1/shop?user=me&password=s3cr3t",
        "mysql://127.0.0.1:1/shop?s3cr3t",
        "mssql://me:s3cr3t@127.0.0.1:1/shop",
        "https://127.0.0.1:1/orders.csv?token=s3cr3t",
        "s3://me:s3cr3t@shop/orders.csv",
        "host=127.0.0.1 password=s3cr3t",
        "me:s3cr3t@127.0.0.1/shop",
    ],
)
def test_a_malformed_address_does_not_show_its_password(ranking, address):
    with pytest.raises(UserError) as failure:
        ranking(address)
    assert "s3cr3t" not in str(failure.value)


def test_a_missing_driver_names_its_extra(ranking, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "understudy_models.sources.postgresql", raising=False)
    with pytest.raises(UserError, match=r"pip install '\.\[postgresql\]'"):
        ranking("postgresql://127.0.0.1:1/shop")


def test_orders_and_their_items_are_joined_without_a_query(database, ranking):
    orders = [[n, who, when, "paid"] for n, (_, who, *_, when) in enumerate(LINES)]
    items = [[100 + n, n, product, 1] for n, (_, _, product, *_) in enumerate(LINES)]
    orders[-1][-1] = orders[-2][-1] = "cancelled"
    database.table("orders", "id INT, customer_id TEXT, created_at TIMESTAMP, status TEXT", orders)
    database.table("order_items", "id INT, order_id INT, sku TEXT, quantity INT", items)
    assert ranking(database.url) == RANKING[:2]


def test_rows_marked_as_tests_are_not_sales(database, ranking):
    rows = [[*line, line[2] == "00123"] for line in LINES]
    database.table("orders", f"{COLUMNS}, is_test BOOLEAN", rows)
    assert ranking(database.url) == RANKING[1:]
