import shutil
import time
from dataclasses import replace

import pytest

from tests.support.core import CATALOG, Clock
from tests.support.following import block, has_put_back, problems, ranking, shop
from tests.support.gateway import publish
from tests.support.processes import eventually
from understudy.commands.controls import blocking, restore
from understudy.shoppers.lookup import remove_events
from understudy.state.records import records
from understudy.state.records.kinds import Switch
from understudy.state.redis import keys, versions
from understudy.state.redis.history import ALL_STORES
from understudy.state.replica.chores import Restorer
from understudy.state.replica.follower import Follower
from understudy_models.catalog.assortment import Assortment


def test_stores_are_separate_whatever_their_names(redis, start):
    names = ["default", "a:b", "{x}", "../up", "家电", "a%3Ab"]
    for name in names:
        publish(redis, [name], name)
    follower = start()
    assert [ranking(follower, name) for name in names] == [[name] for name in names]
    assert ranking(follower, "unknown") is None


def test_an_emptied_redis_lifts_nothing(redis, start):
    publish(redis, ["A"])
    block(redis, "A")
    records.add(redis, Switch(store="default", off=True))
    follower = start()
    redis.flushall()
    assert (ranking(follower), set(follower.problems)) == (["A"], {"redis_emptied"})
    assert (shop(follower).blocked, shop(follower).switched_off) == ({"A"}, True)


def test_it_starts_from_its_copy_while_redis_is_down(redis_server, redis, start):
    publish(redis, ["A"])
    publish(redis, CATALOG)
    block(redis, "shoe-41")
    start()
    redis_server.kill()
    follower = start()
    assert (ranking(follower), shop(follower).assortment) == (["A"], CATALOG)
    assert not shop(follower).allows("shoe")
    assert set(follower.problems) == {"redis"}


def test_a_block_for_all_stores_reaches_future_ones_and_the_later_record_wins(redis, start):
    block(redis, "A", store="")
    block(redis, "A", store="eu", lifted=True)
    follower = start()
    assert (shop(follower, "new").blocked, shop(follower, "eu").blocked) == ({"A"}, set())


def test_blocks_hold_through_a_rollback(redis, start):
    publish(redis, ["A"])
    publish(redis, ["B"])
    block(redis, "A")
    follower = start()
    versions.roll_back(redis, versions.LISTS, "default")
    assert (ranking(follower), shop(follower).blocked) == (["A"], {"A"})


def test_no_damaged_byte_of_a_release_replaces_a_good_copy(redis, start):
    publish(redis, ["A"])
    follower = start(clock := Clock())
    key = keys.version("lists", "default", publish(redis, ["B"]))
    good = redis.get(key)
    for position in range(0, len(good), 3):
        redis.set(key, good[:position] + bytes([good[position] ^ 0x55]) + good[position + 1 :])
        clock.time += 10
        assert ranking(follower) in (["A"], ["B"])
    redis.set(key, good)
    clock.time += 10
    assert (ranking(follower), follower.problems) == (["B"], {})


def test_lists_are_not_served_without_their_catalogue(redis, start):
    publish(redis, ["A"])
    redis.set(keys.version("catalog", "default", publish(redis, CATALOG)), b"damaged")
    follower = start()
    assert ranking(follower) is None and "release" in follower.problems


@pytest.mark.parametrize(
    "name", ["index.json.gz", "records/*", "catalog/*.zip", "catalog/[0-9]*[0-9]", "lists/*.zip"]
)
def test_a_damaged_copy_is_not_served(redis_server, redis, start, tmp_path, name):
    publish(redis, ["A"])
    publish(redis, CATALOG)
    block(redis, "B")
    start()
    redis_server.kill()
    next(tmp_path.rglob(name)).write_bytes(b"damaged")
    assert ranking(start()) is None


def test_a_running_follower_rewrites_its_copy(redis_server, redis, start, tmp_path):
    publish(redis, ["A"])
    follower = start()
    redis_server.kill()
    shutil.rmtree(tmp_path / "state")
    for _ in range(4):
        follower.poll()
    assert ranking(start()) == ["A"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))


def test_restore_refills_a_wiped_redis_and_keeps_what_is_newer(redis, start, tmp_path):
    publish(redis, ["A"])
    publish(redis, ["old"], "eu")
    block(redis, "A", "B")
    start()
    redis.flushall()
    publish(redis, ["new", "old"], "eu")
    block(redis, "B", lifted=True)
    restore.restore(redis, tmp_path / "state", approve=True)
    shutil.rmtree(tmp_path / "state")
    fresh = start()
    assert (ranking(fresh), ranking(fresh, "eu")) == (["A"], ["new", "old"])
    assert shop(fresh).blocked == {"A"}


def test_blocking_points_out_what_the_operator_might_miss(redis):
    publish(redis, CATALOG)
    publish(redis, ["P1"], "eu")
    variant, typo, elsewhere = blocking.set_blocked(
        redis, "default", ["shoe-41", "P!", "P1"], True, ""
    )
    assert "served as 'shoe'" in variant and "matches nothing" in typo and "'eu'" in elsewhere
    not_blocked, stays = blocking.set_blocked(redis, "default", ["shoe"], False, "")
    assert "was not blocked" in not_blocked and "until 'shoe-41' is unblocked" in stays


@pytest.mark.parametrize("scope", ["default", ALL_STORES])
def test_a_recall_outlasts_a_catalogue_that_lacks_the_variant(redis, start, scope):
    publish(redis, CATALOG)
    blocking.set_blocked(redis, scope, ["shoe-41"], True, "")
    publish(redis, replace(CATALOG, served_as={}))
    follower = start()
    assert not shop(follower).allows("shoe")
    blocking.set_blocked(redis, scope, ["shoe-41"], True, "once more")
    assert not shop(follower).allows("shoe")
    assert blocking.set_blocked(redis, scope, ["shoe-41"], False, "") == []
    assert shop(follower).allows("shoe")


def test_blocking_again_after_a_wipe_keeps_the_entry_blocked(redis, start):
    publish(redis, CATALOG)
    blocking.set_blocked(redis, "default", ["shoe-41"], True, "")
    publish(redis, replace(CATALOG, served_as={}))
    follower = start(puts_back=True)
    redis.flushall()
    has_put_back(follower)
    blocking.set_blocked(redis, "default", ["shoe-41"], True, "")
    assert not shop(follower).allows("shoe") and not shop(start(folder=None)).allows("shoe")


def test_a_block_does_not_wait_for_a_catalogue_that_is_loading(redis, start, monkeypatch):
    follower, decode, meanwhile = start(now := Clock()), Assortment.decode, []

    def slowly(content, pause):
        block(redis, "A")
        now.time += 1
        pause()
        meanwhile.append(follower.snapshot.shop("default"))
        return decode(content)

    monkeypatch.setattr(Assortment, "decode", slowly)
    publish(redis, CATALOG)
    assert shop(follower).assortment == CATALOG
    assert [(each.blocked, each.assortment) for each in meanwhile] == [({"A"}, None)]


def test_a_bug_in_loading_keeps_no_block_back_and_shows_in_the_polls_age(redis, start, monkeypatch):
    follower = start(now := Clock())
    monkeypatch.setattr(Assortment, "decode", lambda *_: 1 / 0)
    publish(redis, CATALOG)
    block(redis, "A")
    now.time += 9
    with pytest.raises(ZeroDivisionError):
        follower.poll()
    assert (follower.snapshot.shop("default").blocked, follower.poll_age()) == ({"A"}, 9)


def test_a_refill_is_reported_for_a_minute_and_each_one_is_counted(redis):
    publish(redis, ["A"])
    later = 0
    restorer = Restorer(lambda: redis, remove_events, lambda: time.time() + later)
    follower = Follower(lambda: redis, None, restorer=restorer)
    follower.poll()
    redis.flushall()
    has_put_back(follower)
    redis.flushall()
    eventually(lambda: problems(follower) == {"redis_refilled"} and follower.refills == 2)
    later = 45
    assert problems(follower) == {"redis_refilled"}
    later = 60
    assert problems(follower) == set()
