import os
import random
from threading import Event

import pytest

from tests.support.core import Clock
from tests.support.exports import write
from tests.support.following import block, problems, ranking, shop
from tests.support.gateway import publish
from tests.support.jobs import Commands
from tests.support.processes import eventually, free_port
from understudy.state.configured import ConfiguredRestrictions
from understudy.state.records import records
from understudy.state.records.kinds import Erasure
from understudy.state.replica import state_folder
from understudy.state.replica.mirror import Mirror
from understudy.state.replica.state_folder import StateFolder

NOWHERE = f"redis://127.0.0.1:{free_port()}"


def forget(redis, pseudonyms, store="default"):
    records.add(
        redis, *(Erasure(store=store, pseudonym=p, key_fingerprint="k") for p in pseudonyms)
    )


def inodes(folder):
    return {(path, path.stat().st_ino) for path in folder.rglob("*")}


def problems_later(follower, now):
    now.time += 5
    return problems(follower)


@pytest.fixture
def disk_answers(monkeypatch):
    answers, fsync = Event(), os.fsync
    answers.set()
    monkeypatch.setattr(os, "fsync", lambda file: answers.wait(60) and fsync(file))
    yield answers
    answers.set()


def test_a_hung_disk_holds_up_no_block_and_is_reported(redis, start, disk_answers):
    in_file = [ConfiguredRestrictions()]
    follower = start(now := Clock(), configured=lambda: in_file[0], patience=0.01)
    disk_answers.clear()
    block(redis, "A")
    in_file[0] = ConfiguredRestrictions(frozenset("B"))
    eventually(lambda: shop(follower).blocked == {"A", "B"})
    eventually(lambda: problems_later(follower, now) == {"state_folder"})
    assert follower.poll_age() == 0
    block(redis, "C")
    assert "C" in shop(follower).blocked

    disk_answers.set()
    eventually(lambda: not problems(follower) and shop(start(url=NOWHERE)).blocked == {"A", "C"})


def test_a_hung_config_file_holds_up_no_block_and_is_reported(redis, start, disk_answers):
    def read():
        disk_answers.wait(60)
        return ConfiguredRestrictions(frozenset("B"))

    follower = start(now := Clock(), folder=None, configured=read, patience=0.01)
    disk_answers.clear()
    block(redis, "A")
    eventually(lambda: problems_later(follower, now) == {"config"})
    assert shop(follower).blocked == {"A", "B"}


def test_restrictions_are_unknown_until_they_are_read_from_redis_or_a_copy(redis_server, start):
    redis_server.kill()
    start()
    follower = start()  # The first one has left no copy that could pass for knowledge.
    assert (follower.snapshot.knows_restrictions, problems(follower)) == (
        False,
        {"redis", "no_floor"},
    )
    redis_server.start()
    assert not problems(follower) and follower.snapshot.knows_restrictions
    redis_server.kill()
    assert start().snapshot.knows_restrictions


@pytest.mark.parametrize("name", ["index.json.gz", "records/*"])
def test_a_copy_that_lacks_a_file_does_not_know_the_restrictions(
    redis_server, start, tmp_path, name
):
    publish(redis_server.client, ["A"])
    block(redis_server.client, "A")
    start()
    redis_server.kill()
    next(tmp_path.rglob(name)).unlink()
    assert not start().snapshot.knows_restrictions


def test_a_change_costs_what_it_changes(redis, redis_server, start, tmp_path):
    forget(redis, range(3000), store="")
    publish(redis, ["A"], "eu")
    follower = start()
    eu, written = shop(follower, "eu"), inodes(tmp_path)
    sent = redis.info()["total_net_output_bytes"]
    block(redis, "A")
    forget(redis, [5000])
    held = shop(follower)
    assert held.blocked == {"A"} and 5000 in held.forgotten and 7 in held.forgotten
    assert shop(follower, "eu") is eu and 5000 not in eu.forgotten
    assert len(inodes(tmp_path) - written) <= 3  # Two buckets, and perhaps the index.
    assert redis.info()["total_net_output_bytes"] - sent < 20_000

    redis_server.kill()
    assert set(shop(start()).forgotten) == {*range(3000), 5000}


def test_workers_that_share_a_folder_lose_no_erasure(redis, start):
    workers = [start(), start(), start()]
    for pseudonym in range(20):
        forget(redis, [pseudonym])
        workers[pseudonym % 3].poll()
        assert set(shop(start(url=NOWHERE)).forgotten) == set(range(pseudonym + 1))


def test_a_full_disk_does_not_make_a_restart_forget_a_block(redis, start, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    follower = start()
    monkeypatch.setattr(state_folder, "write_whole", full)
    block(redis, "A")
    assert problems(follower) == {"state_folder"}
    assert shop(start(url=NOWHERE)).blocked == {"A"}


@pytest.mark.parametrize("damaged", ["stock/*", "lists/*.zip"])
def test_damage_to_one_store_affects_no_other(redis, redis_server, start, tmp_path, damaged):
    """The folder's own path holds the other stores' names."""
    products = write(tmp_path / "products.csv", [["sku", "category"], ["A", "x"], ["B", "x"]])
    feed = write(tmp_path / "feed.csv", [["sku", "stock"], ["B", "0"]])
    for store in (stores := ["eu", "state", "stores", "stock"]):
        publish(redis, ["A"], store)
        Commands(redis_server).update(products, "--full", "--store", store)
        Commands(redis_server).update(feed, "--store", store)
    start()
    next(tmp_path.rglob(f"eu/{damaged}")).write_bytes(b"")
    follower = start(url=NOWHERE)
    assert [ranking(follower, store) for store in stores] == [None, ["A"], ["A"], ["A"]]
    assert "'eu'" in follower.problems["state_folder"]
    start()
    assert not shop(restarted := start(url=NOWHERE), "eu").allows("B") and ranking(restarted, "eu")


@pytest.mark.parametrize("seed", range(3))
def test_workers_that_poll_in_any_order_leave_a_whole_copy(redis, start, tmp_path, seed):
    rng, workers = random.Random(seed), [start(), start(), start()]
    for step in range(40):
        store = rng.choice(["default", "eu"])
        publish(redis, [f"P{step}"], store) if rng.random() < 0.5 else block(redis, f"P{step}")
        worker = rng.choice(workers)
        worker.poll()
        saved, damage = StateFolder(tmp_path / "state").load()
        assert not damage and not Mirror().read(redis).copy.ahead_of(saved)


def test_only_the_live_versions_are_kept(redis, start, tmp_path):
    follower = start()
    for product in "ABC":
        publish(redis, [product])
        follower.poll()
    assert len(list(tmp_path.rglob("*.zip"))) == 1
