"""The data team's commands, run after Redis has lost what a gateway holds."""

from contextlib import contextmanager

import pytest

from tests.support.following import has_put_back, problems, restorer, shop
from tests.support.processes import eventually
from understudy.commands.bestsellers.releases import served_by
from understudy.state.redis.keys import TableKeys
from understudy.state.replica.follower import Follower
from understudy.state.replica.state_folder import StateFolder
from understudy_models.errors import UserError

SALES = {"A": 9, "B": 8, "C": 7, "D": 6}


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def catalog(file):
    def catalog(title="old", **stock):
        rows = (f"{p},{title},{'x' if p in 'AC' else 'y'},{stock.get(p, 5)}" for p in SALES)
        return file("sku,title,category,stock", *rows)

    return catalog


@pytest.fixture
def start(redis, tmp_path):
    def start():
        folder = StateFolder(tmp_path / "state")
        (
            follower := Follower(
                lambda: redis, folder, patience=30, restorer=restorer(lambda: redis)
            )
        ).poll()
        return follower

    return start


@pytest.fixture
def follower(commands, orders, catalog, file, start):
    commands.refresh(orders(SALES), "--catalog", catalog())
    commands.update(file("sku,stock", "A,0", "D,3"))
    return start()


@contextmanager
def lost_afterwards(redis):
    dump = {key: redis.dump(key) for key in redis.scan_iter()}
    yield
    redis.flushall()
    for key, value in dump.items():
        redis.restore(key, 0, value)


def served(follower, category=""):
    return "".join(served_by(shop(follower), category))


@pytest.mark.parametrize("changes", [{}, {"title": "new"}, {"D": 9}])
def test_the_nightly_catalogue_undoes_no_feed_that_was_put_back(
    follower, start, commands, catalog, file, redis, changes
):
    redis.flushall()
    has_put_back(follower)
    commands.update(catalog(**changes), "--full")
    commands.update(file("sku,stock", "B,0"))
    assert "".join(commands.shown()) == served(follower) == served(start()) == "CD"


def test_a_rollback_to_the_first_catalogue_overrules_no_feed(follower, commands, catalog, file):
    commands.update(catalog(B=0), "--full")
    commands.update(file("sku,stock", "C,0"))
    assert served(follower) == "D"
    commands.run("catalog", "rollback")
    assert (served(follower), follower.problems) == ("BD", {})


def test_a_feed_is_merged_with_what_an_old_dump_lacks(follower, commands, file, redis):
    with lost_afterwards(redis):
        commands.update(file("sku,stock", "B,0", "C,0"))
        follower.poll()
    commands.update(file("sku,stock", "C,5"))
    assert served(follower) == "CD"
    has_put_back(follower)
    assert commands.shown() == ["C", "D"]
    assert commands.update(file("sku,stock", "C,5"))["on_sale"] == 2


def test_a_damaged_bucket_of_stock_is_put_back(follower, commands, redis, start):
    key = TableKeys("stock", "default").buckets
    redis.hset(key, mapping=dict.fromkeys(redis.hkeys(key), b"damaged"))
    has_put_back(start())
    assert commands.shown() == list("BCD")


def test_an_old_dump_does_not_make_rollback_take_back_an_older_feed(
    follower, commands, file, redis
):
    with lost_afterwards(redis):
        commands.update(file("sku,stock", "B,0"))
        follower.poll()
    eventually(lambda: "redis_refilled" in problems(follower))
    with pytest.raises(UserError, match="no stock feed"):
        commands.run("catalog", "rollback", "--stock")
    assert served(follower) == "CD"


@pytest.mark.parametrize(
    ("update", "expected"), [("sku,published C,no", "DB"), ("sku,category E,x", "DCBE")]
)
def test_the_nightly_catalogue_undoes_no_update_and_raises_no_alarm(
    follower, commands, orders, catalog, file, redis, update, expected
):
    commands.update(file(*update.split()))
    follower.poll()
    redis.flushall()
    has_put_back(follower)
    commands.refresh(orders({"D": 9, "C": 8, "B": 7, "A": 6}), "--catalog", catalog())
    assert not shop(follower).refresh_refused
    assert served(follower) == expected.removesuffix("E")
    assert set(shop(follower).assortment.on_sale) == set(expected)
