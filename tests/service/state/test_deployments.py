"""A gateway never damages a deployment that is not its own, nor its own with an old copy."""

import shutil
import time
from threading import Thread

import pytest

from tests.support.following import block, dump, has_put_back, problems, ranking, shop
from tests.support.gateway import publish
from tests.support.jobs import Commands
from tests.support.processes import RedisServer, eventually, free_port
from understudy.commands.controls.restore import restore
from understudy.state.records import records
from understudy.state.records.kinds import Erasure, Promotion, Switch
from understudy.state.redis import deployment, heads, keys, versions
from understudy.state.replica.follower import Follower
from understudy.state.replica.state_folder import StateFolder
from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.errors import UserError

NOWHERE = f"redis://127.0.0.1:{free_port()}"


def catalog(*ids):
    return Assortment.of([Product(i) for i in ids])


def settled(follower):
    """Its problems, once it has had every chance to write."""
    for _ in range(10):
        follower.poll()
        time.sleep(0.01)
    return set(follower.problems)


@pytest.fixture
def laptop(tmp_path_factory, redis):
    """Production has recalled R. Every change in the developer's Redis is later."""
    publish(redis, ["R", "A", "B"])
    block(redis, "R")
    block(redis, "B", lifted=True)
    with RedisServer(tmp_path_factory.mktemp("laptop")) as server:
        own = server.client
        publish(own, ["DEV"])
        block(own, "R", lifted=True)
        block(own, "B")
        block(own, "A")
        block(own, "A", store="", lifted=True)
        records.add(own, Promotion(store="default", product_id="DEV", position=1))
        records.add(own, Erasure(store="default", pseudonym=7, key_fingerprint="dev"))
        yield server


def test_a_developer_s_gateway_writes_nothing_to_production(redis, laptop, start):
    start(url=laptop.url, puts_back=True)
    before, visitor = dump(redis), start(puts_back=True)

    assert settled(visitor) == {"other_deployment"}
    assert dump(redis) == before and not visitor.is_in_own_deployment
    served = shop(visitor)
    assert (ranking(visitor), served.blocked, served.promotions) == (list("RAB"), {"R", "B"}, ())
    assert 7 in served.forgotten


def test_it_follows_the_other_deployment_and_brings_nothing_of_it_home(
    redis, laptop, start, tmp_path
):
    target = [laptop.client]
    follower = start(client=lambda: target[0], puts_back=True)
    at_home, target[0] = dump(laptop.client), redis
    block(redis, "X")
    block(redis, "B", lifted=True)
    assert shop(follower).blocked == {"R", "B", "X"}

    target[0] = laptop.client
    assert (settled(follower), ranking(follower), shop(follower).blocked) == (set(), ["DEV"], {"B"})
    assert dump(laptop.client) == at_home
    assert shop(start(url=NOWHERE)).blocked == {"B"}


def test_it_does_not_refill_the_other_deployment_s_emptied_redis(redis, laptop, start):
    start(url=laptop.url)
    visitor = start(puts_back=True)
    redis.flushall()
    assert (settled(visitor), ranking(visitor)) == ({"other_deployment"}, list("RAB"))
    assert not redis.keys()


@pytest.mark.parametrize("by_hand", [False, True])
def test_changes_to_a_local_refill_of_production_never_reach_production(
    redis, start, tmp_path, by_hand
):
    publish(redis, ["R", "A"])
    block(redis, "R")
    start(puts_back=True)
    with RedisServer(tmp_path) as local:
        if by_hand:
            restore(local.client, tmp_path / "state")
        at_home = start(url=local.url, puts_back=True)
        eventually(lambda: not problems(at_home) - {"redis_refilled"})
        block(local.client, "R", lifted=True)
        assert not shop(at_home).blocked

    before, visitor = dump(redis), start(puts_back=True)
    assert settled(visitor) == {"other_deployment"} and not visitor.is_in_own_deployment
    with pytest.raises(UserError, match="--approve"):
        restore(redis, tmp_path / "state")
    assert dump(redis) == before


def test_a_backup_from_before_a_refill_is_not_served_and_waits_for_a_person(
    redis, redis_server, start, tmp_path
):
    publish(redis, ["OLD"])
    backup = dump(redis)
    publish(redis, ["NEW"])
    follower = start(puts_back=True)
    redis.flushall()
    has_put_back(follower)
    for key, value in backup.items():
        redis.restore(key, 0, value, replace=True)
    assert "other_deployment" in settled(follower) and ranking(follower) == ["NEW"]

    Commands(redis_server).run("restore", tmp_path / "state", "--approve")
    assert problems(follower) <= {"redis_refilled"} and ranking(start(folder=None)) == ["NEW"]


def test_two_refills_by_different_gateways_raise_no_alarm(redis, start):
    publish(redis, ["A"])
    gateways = [start(folder=name, puts_back=True) for name in ("one", "other")]
    for gateway in gateways:
        redis.flushall()
        has_put_back(gateway)
    assert all(settled(gateway) <= {"redis_refilled"} for gateway in gateways)


def test_an_old_replica_does_not_take_a_fresh_start_back(redis, start):
    publish(redis, catalog("OLD"))
    publish(redis, ["OLD"])
    start(folder="old")
    redis.flushall()
    publish(redis, catalog("NEW"))
    publish(redis, ["NEW"])
    before, fleet, old = dump(redis), start(puts_back=True), start(folder="old", puts_back=True)

    assert (settled(old), settled(fleet), dump(redis)) == ({"other_deployment"}, set(), before)
    publish(redis, ["NEW", "NEWER"])
    assert ranking(old) == ranking(fleet) == ["NEW", "NEWER"]
    assert shop(old).allows("NEW") and not shop(old).allows("OLD")


@pytest.mark.parametrize(("hours", "refills"), [(0.9, True), (1.1, False), (720, False)])
def test_only_a_copy_that_was_current_within_the_hour_is_put_back(
    redis, start, tmp_path, hours, refills
):
    publish(redis, ["A"])
    start()
    redis.flushall()
    follower = start(puts_back=True, hours_later=hours)
    if refills:
        has_put_back(follower)
    else:
        assert (settled(follower), redis.keys()) == ({"redis_emptied"}, [])
        assert "over an hour ago" in follower.problems["redis_emptied"]
        restore(redis, tmp_path / "state")
        assert not problems(follower)
    assert ranking(follower) == ranking(start(folder=None)) == ["A"]


def test_a_store_that_the_new_deployment_lacks_keeps_its_fallback(redis, start):
    publish(redis, ["A"])
    follower = start()
    redis.flushall()
    records.add(redis, Switch(store="default", off=True))
    assert (ranking(follower), shop(follower).switched_off) == (["A"], True)
    assert set(follower.problems) == {"other_deployment"}


def test_deleting_the_folder_resolves_it(redis, laptop, start, tmp_path):
    start(url=laptop.url)
    visitor = start()
    shutil.rmtree(tmp_path / "state")
    assert settled(visitor) == {"other_deployment"}
    assert (problems(restarted := start()), shop(restarted).blocked) == (set(), {"R"})


def test_restore_merges_another_deployment_only_when_approved(redis, redis_server, start, tmp_path):
    publish(redis, ["A", "B"])
    block(redis, "A")
    old = start()
    redis.flushall()
    publish(redis, ["B", "A"])
    new, before = start(folder="new"), dump(redis)
    with pytest.raises(UserError, match=r"(?s)another deployment.*restore 1 blocks.*--approve"):
        Commands(redis_server).run("restore", tmp_path / "state")
    assert dump(redis) == before

    Commands(redis_server).run("restore", tmp_path / "state", "--approve")
    for each in (old, new):
        assert (problems(each), ranking(each), shop(each).blocked) == (set(), ["B", "A"], {"A"})


def test_a_command_waits_for_the_put_back(redis, start, monkeypatch):
    publish(redis, ["A"])
    follower, ids = start(puts_back=True), heads.read(redis).deployment
    monkeypatch.setattr(deployment, "PUT_BACK_WAIT_SECONDS", 30)
    redis.flushall()
    (command := Thread(target=block, args=[redis, "A"])).start()
    command.join(0.3)
    assert command.is_alive()
    has_put_back(follower)
    command.join()
    assert heads.read(redis).deployment > ids
    assert shop(follower).blocked == {"A"} and follower.is_in_own_deployment


def test_a_job_publishes_nothing_if_redis_is_emptied_while_it_runs(redis):
    new = versions.Version.pack(versions.LISTS, "default", publish(redis, ["A"]), {}, {})
    redis.flushall()
    with pytest.raises(versions.Superseded):
        versions.publish(redis, [new])
    assert not redis.keys()


def test_a_redis_without_an_id_is_given_one(redis, start):
    publish(redis, ["A"])
    redis.hdel(keys.HEADS, "deployment")
    follower = start(puts_back=True)
    eventually(lambda: not problems(follower) and heads.read(redis).deployment)
    assert not settled(follower)


def test_a_folder_that_loads_late_still_decides_the_deployment(redis, laptop, start, tmp_path):
    start(url=laptop.url)
    folder = StateFolder(tmp_path / "state")
    folder.load = StateFolder(tmp_path / "nothing").load
    follower = Follower(lambda: redis, folder, patience=30)
    assert settled(follower) == {"other_deployment"}
    assert shop(follower).blocked == {"R", "B"} and ranking(start(url=NOWHERE)) == ["DEV"]
