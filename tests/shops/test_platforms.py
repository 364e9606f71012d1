"""From a real shop's database to its top ten, with `init` and one refresh.

The databases are dumps of real installations, in which rebuild.py carried out plan.py.
"""

import json
import lzma
import re
import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.shops import plan
from tests.support import databases
from tests.support.init import init, inputs_of
from tests.support.jobs import Commands
from understudy_models.catalog.reading.reader import current_catalog
from understudy_models.sources.fetch import fetched

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
DUMPS = sorted(path.name.removesuffix(".json.xz") for path in (HERE / "dumps").iterdir())


@pytest.fixture(scope="module")
def postgresql():
    with databases.postgresql() as server:
        yield server


@pytest.fixture(scope="module")
def mariadb():
    with databases.mariadb() as server:
        yield server


@pytest.fixture
def restore(request, tmp_path):
    """Runs SQL in an empty database of the given kind, and returns its address."""

    def restore(kind, sql):
        if kind == "sqlite":
            with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
                connection.executescript(sql)
            return f"sqlite:///{tmp_path}/shop.db"
        if kind == "postgresql":
            url, admin = request.getfixturevalue("postgresql")
            admin.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            with psycopg.connect(url) as connection:
                connection.execute(re.sub(r"(?m)^\\.*", "", sql))  # Without psql's own commands.
            return url
        url, _ = request.getfixturevalue("mariadb")
        login = ["-ureader", f"-p{databases.PASSWORD}", "-h127.0.0.1", f"-P{urlsplit(url).port}"]
        empty = "DROP DATABASE shop; CREATE DATABASE shop CHARACTER SET utf8mb4; USE shop;\n"
        command = ["mariadb", "--no-defaults", *login]
        subprocess.run(command, input=empty + sql, text=True, check=True)
        return url

    return restore


def catalogue_of(settings):
    with fetched(inputs_of(settings)) as local:
        return current_catalog(local, None).assortment()


@pytest.mark.parametrize("dump", DUMPS)
def test_a_real_shop_goes_from_its_database_to_its_top_ten(dump, restore, redis_server, tmp_path):
    shop = json.loads(lzma.decompress((HERE / "dumps" / f"{dump}.json.xz").read_bytes()))
    address = restore(dump.partition("-")[2], shop["sql"])
    products, settings = shop["products"], tmp_path / "understudy.toml"

    # Far from UTC, so that a time read in the wrong zone falls outside the week.
    flags = ["--timezone", "America/Los_Angeles", "--out", settings]
    ids = ["--product-id", products[0]["id"], "--user-id", shop["users"][0]]
    result = init(address, *flags, *ids)
    assert result.exit_code == 0, result.output
    shown = re.findall(r"(?m)^ +\d+  (\S+) +(.+?) +\d+ buyers$", result.output)
    assert shown == [(products[n]["id"], products[n]["title"]) for n in plan.TOP_TEN]
    assert "s3cr3t" not in settings.read_text() + result.output

    soon_after = datetime.fromisoformat(shop["finished_at"]) + timedelta(minutes=1)
    report = Commands(redis_server).refresh("--config", settings, as_of=soon_after.isoformat())
    buyers = [(products[n]["id"], 11 - n) for n in [*plan.TOP_TEN, plan.ONE_BUYER]]
    assert list(report["buyers"].items()) == buyers

    catalogue = catalogue_of(settings)
    for product in products:
        assert catalogue.is_on_sale(product["id"]) == product["on_sale"]
        if product["on_sale"]:
            assert catalogue.price_of(product["id"]) == pytest.approx(product["price"])
            assert set(product["categories"]) <= set(catalogue.categories_of(product["id"]))


@pytest.mark.parametrize(
    "storage",
    [
        "",  # The orders table. Beside it are posts that are out of date.
        """UPDATE shop_options SET option_value = 'no';
        UPDATE shop_posts JOIN shop_wc_orders USING (id) SET post_status = status;
        UPDATE shop_wc_orders SET status = 'wc-completed';""",
        "DROP TABLE shop_wc_orders;",  # Which leaves the tables of WooCommerce Analytics.
    ],
    ids=["orders table", "posts", "analytics"],
)
def test_woocommerce_by_its_published_schema(storage, restore, redis_server, tmp_path):
    address = restore("mysql", (HERE / "woocommerce.sql").read_text() + storage)
    settings = tmp_path / "understudy.toml"
    result = init(address, "--out", settings, "--user-id", "7")
    assert result.exit_code == 0, result.output
    assert "never run against a real WooCommerce" in result.output
    report = Commands(redis_server).refresh("--config", settings)
    assert report["buyers"] == {"1": 3, "2": 1}
    catalogue = catalogue_of(settings)
    assert catalogue.title_of("1") == "Cup & saucer"
    assert set(catalogue.categories_of("1")) == {"home", "cups"}
    assert (catalogue.served_id("11"), catalogue.price_of("1")) == ("1", 9)
