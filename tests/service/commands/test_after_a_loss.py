"""The data team's commands, run while Redis lacks what a gateway holds."""

from contextlib import contextmanager

import pytest

from tests.support.following import has_put_back, problems, shop
from tests.support.processes import eventually
from understudy.commands.bestsellers.releases import served_by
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
        (follower := Follower(lambda: redis, folder, patience=30, mends_redis=True)).poll()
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


@pytest.mark.parametrize("flags", [(), ("--approve",)])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("changes", "expected"), [({}, "CD"), ({"title": "new"}, "CD"), ({"D": 0}, "AC")]
)
def test_only_a_new_count_overrules_earlier_feeds(
    follower, start, commands, catalog, file, redis, flags, restarts, changes, expected
):
    redis.flushall()
    commands.update(catalog(**changes), "--full", *flags)
    commands.update(file("sku,stock", "B,0"))
    follower = start() if restarts else follower
    assert served(follower) == expected
    has_put_back(follower)
    assert "".join(commands.shown()) == served(start()) == expected


def test_a_new_count_is_noticed_behind_a_later_update(follower, commands, catalog, file, redis):
    redis.flushall()
    commands.update(catalog(D=0), "--full")
    commands.update(file("sku,published", "B,no"))
    assert served(follower) == "AC"


def test_a_rollback_to_the_first_catalogue_overrules_no_feed(follower, commands, catalog, file):
    commands.update(catalog(B=0), "--full")
    commands.update(file("sku,stock", "C,0"))
    assert served(follower) == "AD"
    commands.run("catalog", "rollback")
    assert (served(follower), follower.problems) == ("BD", {})


def test_a_refresh_that_saw_no_catalogue_still_has_categories(follower, commands, orders, redis):
    redis.flushall()
    commands.refresh(orders({"D": 9, "C": 8, "B": 7, "A": 6}))
    assert [served(follower, category) for category in ("", "x", "y")] == ["DCB", "C", "DB"]
    has_put_back(follower)
    assert commands.shown("--category", "y") == ["D", "B"]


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


def test_an_update_to_an_old_dump_undoes_no_later_catalogue(
    follower, commands, orders, file, redis
):
    with lost_afterwards(redis):
        without_b = file("sku,category", "A,x", "C,x", "D,y")
        commands.refresh(orders(SALES), "--catalog", without_b)
        assert served(follower) == "CD"
    update = file("sku,published", "C,no")
    commands.update(update)
    assert served(follower) == "CD"
    assert "older catalogue" in follower.problems["release_refused"]
    has_put_back(follower)
    commands.update(update)
    assert served(follower) == "D"


@pytest.mark.parametrize(
    ("update", "expected"), [("sku,published C,no", "DB"), ("sku,category E,x", "DCBE")]
)
def test_the_nightly_catalogue_undoes_no_update_and_raises_no_alarm(
    follower, commands, orders, catalog, file, redis, update, expected
):
    commands.update(file(*update.split()))
    follower.poll()
    redis.flushall()
    commands.refresh(orders({"D": 9, "C": 8, "B": 7, "A": 6}), "--catalog", catalog())
    assert "release_refused" not in problems(follower)
    has_put_back(follower)
    assert not shop(follower).refresh_refused
    assert served(follower) == expected.removesuffix("E")
    assert set(shop(follower).assortment.on_sale) == set(expected)
