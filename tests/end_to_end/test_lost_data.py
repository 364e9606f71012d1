"""Redis goes back in time under real gateways and the data team's commands."""

from contextlib import nullcontext
from threading import Timer

import pytest

from tests.support.exports import HEADER, bought, write
from tests.support.gateway import Gateway, ids
from tests.support.jobs import Commands
from tests.support.processes import eventually, free_port
from understudy.state.redis import deployment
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
def test_a_refresh_that_reaches_an_empty_redis_first_waits_and_is_checked(
    shop, gateway, redis_server, orders, monkeypatch, ranked, expected
):
    monkeypatch.setattr(deployment, "PUT_BACK_WAIT_SECONDS", 30)
    gateway.freeze()
    redis_server.client.flushall()
    Timer(0.5, gateway.thaw).start()
    with nullcontext() if "A" in ranked else pytest.raises(UserError, match="in the catalogue"):
        shop.refresh(orders(ranked))
    eventually(lambda: served(gateway) == "".join(shop.shown()) == expected)


def test_an_old_replica_leaves_a_fresh_start_and_its_next_refresh_alone(
    shop, gateway, redis_server, orders
):
    gateway.kill()
    redis_server.client.flushall()
    shop.refresh(orders("UVWXYZ"))
    gateway.start()
    eventually(lambda: gateway.metric("understudy_problem", what="other_deployment"))
    shop.refresh(orders("ZYXWVUC"))
    eventually(lambda: served(gateway) == "ZYXWVU")  # C is its own block.
    assert "".join(shop.shown()) == "ZYXWVUC"
