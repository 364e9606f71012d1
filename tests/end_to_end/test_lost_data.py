"""Redis goes back in time under real gateways and the data team's commands."""

import pytest

from tests.support.exports import HEADER, bought, write
from tests.support.gateway import Gateway, ids
from tests.support.jobs import Commands
from tests.support.processes import eventually, free_port
from understudy_models.errors import UserError

NO_MODEL = f"grpc://127.0.0.1:{free_port()}"


@pytest.fixture
def file(tmp_path):
    return lambda name, *rows: write(tmp_path / name, [row.split(",") for row in rows])


@pytest.fixture
def orders(tmp_path):
    def orders(products):
        buyers = {product: 20 - rank for rank, product in enumerate(products)}
        return write(tmp_path / f"{products}.csv", [HEADER, *bought(buyers)])

    return orders


@pytest.fixture
def catalog(file):
    rows = (f"{product},home,true,5" for product in "ABCDEFGH")
    return file("catalog.csv", "product_id,category,published,stock", *rows)


@pytest.fixture
def shop(redis_server, orders, catalog):
    commands = Commands(redis_server)
    commands.refresh(orders("ABCDEFGH"), "--catalog", catalog)
    return commands


@pytest.fixture
def gateway(shop, redis_server, tmp_path, file):
    """It has seen A unpublished, B sold out and C blocked, all after Redis's last dump."""
    redis_server.client.save()
    shop.update(file("unpublish.csv", "product_id,published", "A,false"))
    shop.update(file("stock.csv", "sku,stock", "B,0"))
    shop.run("block", "C")
    with Gateway(tmp_path, shop.url, NO_MODEL) as gateway:
        assert served(gateway) == "DEFGH"
        yield gateway


def served(gateway):
    return "".join(ids(gateway.recommend()))


def is_refilled(gateway, shop):
    assert served(gateway) == "DEFGH"
    return gateway.metric("understudy_redis_refills_total") and shop.shown() == list("DEFGH")


def test_an_old_dump_is_put_right_for_new_replicas_too(shop, gateway, redis_server, tmp_path):
    redis_server.kill()
    redis_server.start()
    eventually(lambda: is_refilled(gateway, shop))
    with Gateway(tmp_path, shop.url, NO_MODEL) as replica:
        assert served(replica) == "DEFGH"


def test_after_a_wipe_the_guard_has_the_good_copy_to_compare_with(
    shop, gateway, redis_server, orders
):
    redis_server.client.flushall()
    eventually(lambda: is_refilled(gateway, shop))
    with pytest.raises(UserError, match="name a product in the catalogue"):
        shop.refresh(orders("UVWXYZ"))


@pytest.mark.parametrize(("ranked", "expected"), [("UVWXYZ", "DEFGH"), ("HGFEDCBA", "HGFED")])
def test_a_refresh_that_reaches_an_empty_redis_first_is_checked(
    shop, gateway, redis_server, orders, catalog, ranked, expected
):
    gateway.kill()
    redis_server.client.flushall()
    shop.refresh(orders(ranked), *(["--catalog", catalog] if "A" in ranked else []))
    gateway.start()
    assert served(gateway) == expected
    eventually(lambda: "".join(shop.shown()) == expected)
    assert ("while Redis had lost" in shop.run("status").stdout) == ("A" not in ranked)
