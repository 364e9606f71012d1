import os
import subprocess
import time
from datetime import UTC, datetime

import pytest

from tests.support.exports import AS_OF, EXPECTED, HEADER, PLAIN, SAMPLES, bought
from tests.support.processes import UNDERSTUDY, eventually, understudy
from understudy.commands.bestsellers import guard
from understudy.state.records import records
from understudy.state.records.kinds import Refresh
from understudy.state.redis import history, keys, versions
from understudy.state.redis.versions import LISTS, Superseded
from understudy_models.errors import UserError
from understudy_models.tables.inputs import DAY

USUAL = {name: 20 - n for n, name in enumerate("ABCDEFGHIJ")}


def refused(redis_server):
    return records.read(redis_server.client).latest(Refresh, "default").refused


def everything(redis_server):
    return {key: redis_server.client.dump(key) for key in redis_server.client.scan_iter()}


def test_a_refresh_is_published_and_can_be_repeated(commands, redis_server):
    for _ in range(2):
        report = commands.refresh(PLAIN, as_of="latest")
        assert (report["product_ids"], report["as_of"]) == (EXPECTED, "2026-03-15T00:00:00+00:00")
    assert commands.shown() == EXPECTED
    assert not refused(redis_server)


def test_a_person_sees_the_columns_and_every_line_but_no_customer(commands, redis_server):
    result = commands.run(
        "bestsellers", "refresh", SAMPLES / "orders-shopify.csv", "--as-of", AS_OF
    )
    assert "user_id = 'Email', product_id = 'Lineitem sku'" in result.stderr
    assert "50 lines: 25 counted, 12 cancelled or returned, 13 outside the window" in result.stderr
    assert "1  00123" in result.stdout
    live = versions.live(redis_server.client, LISTS, "default")
    assert "example.com" not in f"{result.output}{live.manifest}{live.part(versions.SERVED)}"


def test_a_stalled_feed_does_not_pass_for_this_week(commands, orders):
    with pytest.raises(UserError, match=r"(?s)no sales.*2026-03-13.*stalled.*--as-of latest"):
        commands.refresh(orders(USUAL), "--approve", as_of="now")


def test_now_may_follow_latest_on_the_same_day(commands, orders):
    path = orders(USUAL, datetime.fromtimestamp(time.time() - 5, UTC).isoformat())
    commands.refresh(path, as_of="latest")
    assert commands.refresh(path, as_of="now")["published"]


@pytest.mark.parametrize(
    ("buyers", "when", "as_of", "seen"),
    [
        (dict.fromkeys(USUAL, 2), "2026-03-13", AS_OF, "20 orders, against about 155"),
        ({"A": 90, "B": 80}, "2026-03-13", AS_OF, "2 products, against 10"),
        ({name * 2: n for name, n in USUAL.items()}, "2026-03-13", AS_OF, "wrong file"),
        (USUAL, "2026-03-03", "2026-03-05", "before the live one"),
        (USUAL, "2126-03-03", "2126-03-05", "in the future"),
    ],
)
def test_the_guard_refuses_until_approved(
    commands, redis_server, orders, buyers, when, as_of, seen
):
    live = commands.refresh(orders(USUAL))["version"]
    with pytest.raises(UserError, match=f"(?s){seen}.*Still live: version {live}.*--approve"):
        commands.refresh(path := orders(buyers, when), as_of=as_of)
    assert (commands.shown(), refused(redis_server)) == (list(USUAL), True)
    assert commands.refresh(path, "--approve", as_of=as_of)["published"]
    assert seen in commands.run("bestsellers", "history").stdout


def test_an_approved_week_is_the_new_baseline(commands, orders):
    commands.refresh(orders(USUAL))
    commands.refresh(path := orders({"A": 2}), "--approve")
    assert commands.refresh(path)["published"]


def test_a_sale_that_changes_everything_passes(commands, orders, file):
    commands.refresh(orders(USUAL))
    sale = {name * 2: n for name, n in USUAL.items()}
    path = file(HEADER, *bought(USUAL), *bought(sale, "2026-03-20"))
    assert commands.refresh(path, as_of="2026-03-23")["product_ids"] == list(sale)


def test_a_feed_that_stalls_does_not_pass_one_day_at_a_time():
    live = guard.Week(0, 700, 50)
    for day in range(1, 6):
        new = guard.Week(day * DAY, 700 - 100 * day, 50)
        assert not list(guard.week_findings(new, live, now=new.as_of))
        live = guard.Week(new.as_of, guard.usual_orders(new, live), 50)
    assert list(guard.week_findings(guard.Week(6 * DAY, 100, 50), live, now=6 * DAY))


@pytest.mark.parametrize("rows", [[HEADER], [["not", "orders"]]])
def test_no_rows_leave_the_old_list_and_exit_non_zero(commands, redis_server, file, rows):
    commands.refresh(PLAIN)
    arguments = [file(*rows), "--approve", "--redis-url", redis_server.url]
    done = understudy("bestsellers", "refresh", *arguments, check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert (commands.shown(), refused(redis_server)) == (EXPECTED, True)


def test_a_redis_that_refuses_the_write_keeps_the_old_list(commands, redis_server, orders):
    commands.refresh(PLAIN)
    redis_server.client.config_set("maxmemory", 1)
    with pytest.raises(UserError, match=r"Redis at .* failed"):
        commands.refresh(orders(USUAL), "--approve")
    redis_server.client.config_set("maxmemory", 0)
    assert commands.shown() == EXPECTED


def test_a_refresh_killed_as_it_publishes_leaves_the_old_list(commands, redis_server, orders):
    commands.refresh(PLAIN)
    redis = redis_server.client
    redis.client_pause(60_000, all=False)
    words = ["refresh", orders(USUAL), "--as-of", AS_OF, "--approve", "--redis-url", commands.url]
    with subprocess.Popen([*UNDERSTUDY, "bestsellers", *words]) as process:
        eventually(lambda: redis.info("clients")["blocked_clients"])
        process.kill()
    eventually(lambda: not redis.info("clients")["blocked_clients"])
    redis.client_unpause()
    assert commands.shown() == EXPECTED


def test_a_terminated_refresh_leaves_no_temporary_files(commands, redis_server, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    redis = redis_server.client
    redis.client_pause(60_000, all=False)
    words = ["bestsellers", "refresh", PLAIN, "--as-of", AS_OF, "--redis-url", commands.url]
    with subprocess.Popen([*UNDERSTUDY, *words], env=os.environ | {"TMPDIR": str(scratch)}) as run:
        eventually(lambda: redis.info("clients")["blocked_clients"])
        assert list(scratch.iterdir())
        run.terminate()
    redis.client_unpause()
    assert (run.returncode, list(scratch.iterdir())) == (143, [])


def test_two_at_once_cannot_mix(commands, orders, monkeypatch):
    publish = versions.publish

    def overtaken(*arguments):
        monkeypatch.setattr(versions, "publish", publish)
        commands.refresh(PLAIN)
        publish(*arguments)

    monkeypatch.setattr(versions, "publish", overtaken)
    with pytest.raises(Superseded):
        commands.refresh(orders(USUAL))
    assert commands.shown() == EXPECTED


def test_a_damaged_live_version_is_replaced(commands, redis_server):
    version = commands.refresh(PLAIN)["version"]
    redis_server.client.set(keys.version(LISTS, "default", version), b"damaged")
    commands.refresh(PLAIN)
    assert commands.shown() == EXPECTED


def test_a_dry_run_shows_the_changes_and_touches_nothing(commands, redis_server, orders):
    commands.refresh(orders({"A": 3, "B": 2, "C": 1}))
    before = everything(redis_server)
    path = orders({"B": 3, "A": 2, "D": 1})
    assert commands.refresh(path, "--dry-run")["changes"] == {
        "entered": [{"product_id": "D", "from": None, "to": 3}],
        "left": [{"product_id": "C", "from": 3, "to": None}],
        "moved": [{"product_id": "B", "from": 2, "to": 1}, {"product_id": "A", "from": 1, "to": 2}],
    }
    words = commands.run("bestsellers", "refresh", path, "--as-of", AS_OF, "--dry-run").stdout
    assert "Would leave the first 20: C (3 > -)" in words
    with pytest.raises(UserError, match="no sales"):
        commands.refresh(path, "--dry-run", as_of="2026-05-01")
    assert everything(redis_server) == before


def test_rollback_and_history(commands, orders):
    commands.refresh(first := orders({"A": 2, "B": 1}))
    commands.refresh(orders({"B": 2, "A": 1}))
    commands.run("bestsellers", "rollback")
    assert commands.shown() == ["A", "B"]
    commands.run("block", "A")
    assert commands.shown() == ["B"]
    block, rollback, *_ = commands.run("bestsellers", "history").stdout.splitlines()
    assert "block  A" in block
    assert all(word in rollback for word in ("rollback", "(live)", str(first), history.operator()))


def test_stores_are_separate(commands, orders):
    commands.refresh(PLAIN, "--store", "a")
    commands.refresh(orders({"B": 1}), "--store", "b")
    assert (commands.shown("--store", "a"), commands.shown("--store", "b")) == (EXPECTED, ["B"])
    with pytest.raises(UserError, match="no lists"):
        commands.shown()


def test_a_hundred_refreshes_leave_a_bounded_history(commands, redis_server, orders):
    path, sizes = orders({"A": 1}), []
    for _ in range(100):
        commands.refresh(path)
        sizes.append(redis_server.client.dbsize())
    assert sizes[20] == sizes[-1]
