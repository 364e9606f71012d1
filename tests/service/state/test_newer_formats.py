"""What a later release has stored is reported, and is neither served nor replaced."""

import pytest

from tests.support.exports import HEADER, bought, write
from tests.support.following import dump, problems, ranking, shop
from tests.support.gateway import publish
from tests.support.jobs import Commands
from tests.support.processes import free_port
from understudy.state.redis import keys, versions
from understudy_models.catalog import assortment
from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.errors import UserError

CATALOG = Assortment.of([Product("A")])


def newer_layout(redis, patch):
    redis.hset(keys.HEADS, "format", 99)


def newer_archive(redis, patch):
    patch.setattr(versions, "FORMAT", 99)
    publish(redis, Assortment.of([Product("B")]))


def newer_catalogue(redis, patch):
    patch.setattr(assortment, "FORMAT", 99)
    publish(redis, Assortment.of([Product("B")]))


@pytest.fixture(params=[newer_layout, newer_archive, newer_catalogue])
def follower(request, redis, start, monkeypatch):
    publish(redis, CATALOG)
    publish(redis, ["A"])
    follower = start(puts_back=True)
    with monkeypatch.context() as patch:
        request.param(redis, patch)
    return follower


def test_a_server_says_so_and_keeps_what_it_has(follower, redis, start):
    before = dump(redis)
    for each in (follower, start(puts_back=True)):
        assert (problems(each), ranking(each)) == ({"newer_format"}, ["A"])
        assert shop(each).assortment == CATALOG
    assert dump(redis) == before


def test_a_job_says_so_and_changes_nothing(follower, redis, redis_server, tmp_path):
    before, commands = dump(redis), Commands(redis_server)
    orders = write(tmp_path / "orders.csv", [HEADER, *bought({"A": 3})])
    products = write(tmp_path / "products.csv", [["sku", "category"], ["A", "x"]])
    for job in (
        lambda: commands.refresh(orders, "--catalog", products, "--approve"),
        lambda: commands.update(products, "--full", "--approve"),
    ):
        with pytest.raises(UserError, match="newer Understudy"):
            job()
    assert dump(redis) == before
    assert "newer_format" in commands.run("status", "--json").stdout


def test_a_newer_state_folder_is_reported_and_left_alone(redis, start, tmp_path):
    (newer := tmp_path / "state" / "copy-v99").mkdir(parents=True)
    assert "newer Understudy" in start().problems["state_folder"]
    assert "state_folder" in start(url=f"redis://127.0.0.1:{free_port()}").problems
    assert newer.is_dir()
