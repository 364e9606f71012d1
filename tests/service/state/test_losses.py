"""Only a person's rollback goes back in time."""

import random
import time

import pytest

from tests.support.following import block, dump, has_put_back, problems, ranking, shop
from tests.support.gateway import publish
from tests.support.processes import eventually
from tests.support.shoppers import Desk, purchase, view
from understudy.commands.controls.restore import restore
from understudy.core.session import Session
from understudy.gateway.shopper_calls.rights import ShopperData
from understudy.shoppers.lookup import remove_events
from understudy.state.records import records
from understudy.state.records.kinds import Erasure, Holdout, Switch
from understudy.state.redis import history, keys, versions
from understudy.state.redis.history import ALL_STORES
from understudy.state.redis.versions import LISTS
from understudy.state.replica.losses import Losses
from understudy.state.replica.mirror import Mirror
from understudy.state.replica.state_folder import StateFolder
from understudy_models.catalog.assortment import Assortment, Product

DAY = 86400


def catalog(*ids):
    return Assortment.of([Product(i) for i in ids])


@pytest.fixture
def restart(redis_server):
    """Redis comes back with what it last saved."""

    def restart():
        redis_server.kill()
        redis_server.start()
        redis_server.client.connection_pool.disconnect()

    return restart


@pytest.fixture
def redis_clock(monkeypatch):
    def set_ahead(seconds):
        for module in (records, versions):
            monkeypatch.setattr(module, "redis_time", lambda _: time.time() + seconds)

    return set_ahead


@pytest.fixture
def changed_since_dump(redis):
    publish(redis, catalog("A", "B", "C"))
    publish(redis, ["A", "B"])
    block(redis, "C")
    block(redis, "C", lifted=True)
    redis.save()
    publish(redis, catalog("B", "C"))
    publish(redis, ["B", "A"])
    block(redis, "C")


def is_up_to_date(follower):
    held = shop(follower)
    return (ranking(follower), list(filter(held.allows, "ABC"))) == (["B", "A"], ["B"])


def test_an_old_dump_is_reported_and_not_served(changed_since_dump, start, restart):
    follower = start()
    restart()
    eventually(lambda: problems(follower) == {"redis_emptied"})
    assert is_up_to_date(follower) and is_up_to_date(start())


@pytest.mark.parametrize("wiped", [False, True])
def test_a_gateway_puts_back_what_is_lost(changed_since_dump, redis, start, restart, wiped):
    follower = start(puts_back=True)
    redis.flushall() if wiped else restart()
    has_put_back(follower)
    assert is_up_to_date(start(folder=None))
    assert history.entries(redis, "default")[0].action == "restore"


@pytest.mark.parametrize("by_hand", [False, True])
def test_an_old_dump_brings_back_no_forgotten_shopper_s_events(
    redis, start, restart, tmp_path, by_hand
):
    desk = Desk(redis)
    desk.record(view("A"), user="", visitor="browser")
    desk.record(purchase("B"), visitor="browser")
    desk.record(view("C"), user="other")
    redis.save()
    desk.forget()
    follower = start(puts_back=True)
    restart()
    restore(redis, tmp_path / "state") if by_hand else has_put_back(follower)
    eventually(
        lambda: desk.rights.get("a", "u") == ShopperData(True, Session([], [], [], []), None)
    )
    assert desk.rights.get("a", "other").events.viewed == ["C"]


def test_no_list_is_put_back_before_the_blocks_and_erasures(redis, start):
    publish(redis, ["A"])
    block(redis, "A")
    records.add(redis, Erasure(store="default", pseudonym=7, key_fingerprint="k"))
    follower = start(puts_back=True)
    redis.flushall()
    follower.poll()
    while not versions.live_id(redis, LISTS, "default"):
        pass
    replica = shop(start(folder=None))
    assert (replica.lists.bestsellers[""], replica.blocked) == (["A"], {"A"})
    assert 7 in replica.forgotten


def test_a_put_back_overwrites_no_change_that_it_has_not_seen(
    changed_since_dump, redis, start, restart, tmp_path
):
    start()
    restart()
    copy, reading = StateFolder(tmp_path / "state").load().copy, Mirror().read(redis)
    losses = Losses(copy, reading, copy.ahead_of(reading.copy))
    block(redis, "C", lifted=True)
    before = dump(redis)
    assert not losses.put_back(redis, remove_events) and dump(redis) == before


def test_restore_replaces_a_damaged_version(redis, start, tmp_path):
    publish(redis, ["A"])
    start()
    redis.set(keys.version(LISTS, "default", publish(redis, ["B"])), b"damaged")
    restore(redis, tmp_path / "state")
    assert (ranking(replica := start(folder=None)), replica.problems) == (["A"], {})


def test_restore_keeps_the_later(changed_since_dump, redis, start, restart, tmp_path):
    start()
    restart()
    restore(redis, tmp_path / "state")
    assert is_up_to_date(start(folder=None))


def test_a_stale_copy_changes_nothing(redis, start, tmp_path):
    publish(redis, ["A"])
    block(redis, "A")
    start()
    for _ in range(12):  # More than Redis keeps.
        publish(redis, ["B"])
    block(redis, "A", lifted=True)
    restore(redis, tmp_path / "state")
    stale = start(puts_back=True)
    assert (ranking(stale), shop(stale).blocked, stale.problems) == (["B"], set(), {})


def test_a_rollback_goes_back_and_outlasts_an_old_dump(redis, start, restart):
    publish(redis, ["A"])
    publish(redis, ["B"])
    redis.save()
    follower = start(puts_back=True)
    versions.roll_back(redis, LISTS, "default")
    assert (ranking(follower), follower.problems) == (["A"], {})
    restart()
    has_put_back(follower)
    assert ranking(follower) == ranking(start(folder=None)) == ["A"]


def test_a_gateway_that_may_not_write_says_so(redis, redis_server, start):
    rights = ["on", ">pw", "~{understudy}:*", "+@read", "+@connection"]
    redis.execute_command("ACL", "SETUSER", "reader", *rights)
    block(redis, "A")
    follower = start(url=redis_server.url.replace("//", "//reader:pw@"), puts_back=True)
    redis.flushall()
    eventually(lambda: problems(follower) and "cannot" in follower.problems["redis_emptied"])
    assert shop(follower).blocked == {"A"}


def test_workers_that_share_a_folder_agree_on_the_later(redis, start, restart):
    publish(redis, ["A"])
    redis.save()
    quick, slow = start(), start()
    publish(redis, ["B"])
    block(redis, "X")
    quick.poll()
    restart()
    eventually(lambda: problems(slow) == {"redis_emptied"})
    assert (ranking(slow), shop(slow).blocked, ranking(start())) == (["B"], {"X"}, ["B"])


@pytest.mark.parametrize("ahead", [30, 3 * DAY, 1e18])
@pytest.mark.parametrize("scopes", [("default",) * 2, (ALL_STORES, "default"), ("default", "")])
@pytest.mark.parametrize("wiped", [False, True])
def test_a_stamp_in_the_future_mutes_no_block(redis, start, redis_clock, ahead, scopes, wiped):
    redis_clock(ahead)
    block(redis, "A", store=scopes[0])
    block(redis, "A", store=scopes[0], lifted=True)
    follower = start(puts_back=True)
    redis_clock(0)
    if wiped:
        redis.flushall()
        has_put_back(follower)
    for lifted in (False, True, False):
        block(redis, "A", store=scopes[1], lifted=lifted)
        assert shop(follower).allows("A") == shop(start()).allows("A") == lifted


def test_a_stamp_in_the_future_mutes_no_release_and_spreads_to_no_other_matter(
    redis, start, redis_clock
):
    redis_clock(3 * DAY)
    publish(redis, ["A", "B"])
    block(redis, "A")
    follower = start(puts_back=True)
    redis_clock(0)
    records.add(redis, Switch(store="default", off=True))
    assert records.read(redis).latest(Switch, "default").at < time.time() + DAY
    redis.flushall()
    has_put_back(follower)
    publish(redis, ["B", "A"])
    assert ranking(follower) == ["B", "A"]


def test_a_stamp_in_the_future_still_beats_what_it_replaced(redis, start, restart, redis_clock):
    block(redis, "A", lifted=True)
    redis.save()
    redis_clock(3 * DAY)
    block(redis, "A")
    start()
    restart()
    assert shop(start()).blocked == {"A"}


def test_a_holdout_remembers_its_changes_through_a_wipe(redis, start):
    for percent in (5, 10):
        records.add(redis, Holdout(store="default", percent=percent))
    follower = start(puts_back=True)
    redis.flushall()
    has_put_back(follower)
    records.add(redis, Holdout(store="default", percent=0))
    changes = records.read(redis).latest(Holdout, "default").changes
    assert [change.percent for change in changes] == [5, 10, 0]


@pytest.mark.parametrize("seed", range(4))
def test_whatever_redis_loses_followers_serve_the_last_decision(redis, start, seed):
    rng, blocked, listed = random.Random(seed), set(), list("ABCD")
    publish(redis, listed)
    followers, saved = [start(), start(), start(folder="other")], dump(redis)
    for _ in range(60):
        step, product = rng.choice(["block", "publish", "save", "lose"]), rng.choice("ABCD")
        if step == "block":
            block(redis, product, store=rng.choice(["", "default"]), lifted=product in blocked)
            blocked ^= {product}
        elif step == "publish":
            publish(redis, listed := rng.sample(listed, 4))
        elif step == "save":
            saved = dump(redis)
        else:
            redis.flushall()
            for key, value in saved.items():
                redis.restore(key, 0, value)
        for follower in followers:
            assert (ranking(follower), shop(follower).blocked) == (listed, blocked)
