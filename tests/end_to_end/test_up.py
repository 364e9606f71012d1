import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import redis

from tests.support.processes import eventually, understudy
from tests.support.up import (
    FREE_PORTS,
    SAMPLE_SHOPPER,
    Up,
    living_processes,
    write_old_export,
)
from understudy.client import Event
from understudy.state.replica.follower import Follower
from understudy.state.replica.state_folder import StateFolder

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    with Up(tmp_path_factory.mktemp("a shop's folder " + "x" * 80)) as up:
        yield up


def personal(answer):
    return answer.fallback_reason is None


def shell(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_gone(processes):
    assert len(processes) > 2
    eventually(lambda: not processes & living_processes().keys())


def test_it_prints_a_personal_answer_and_a_fallback_but_no_events(up):
    assert f"For {SAMPLE_SHOPPER}: Recommended for you  (source: reco_model_v1)" in up.output
    assert "For a stranger: Most popular right now  (source: fallback_bestseller" in up.output
    assert "run_completed" not in up.output
    eventually(lambda: "run_completed" in (up.state_dir / "up-v1/logs/gateway.log").read_text())


def test_the_samples_guests_teach_the_model_which_products_are_alternatives(up):
    answer = up.until(personal, placement="also_viewed", product_ids=["COF-101"], count=3)
    assert set(answer.product_ids) == {"COF-105", "COF-109", "COF-113"}


def test_the_printed_commands_work(up):
    lines = up.printed(r"(?s)another terminal:\n(.*?)\n\n").splitlines()
    ask, freeze, ask_again, thaw, status, block, unblock = [c for c in lines if "# " not in c]
    assert "Recommended for you" in shell(ask)
    shell(freeze)
    up.printed("The model server is frozen")
    assert "fallback_bestseller, reason: timeout" in shell(ask_again)
    shell(thaw)
    up.until(personal, user_id=SAMPLE_SHOPPER)
    assert "default" in shell(status)
    leader = up.client.recommend().product_ids[0]
    shell(block)
    up.until(lambda answer: leader not in answer.product_ids)
    shell(unblock)
    up.until(lambda answer: leader in answer.product_ids)


def test_the_state_folder_can_refill_its_redis(up):
    with redis.Redis.from_url(up.redis_url) as client:
        client.flushall()
    restored = understudy("restore", up.state_dir, "--redis-url", up.redis_url)
    assert "the lists" in restored.stdout


def test_a_second_up_on_the_folder_is_refused(up):
    second = understudy("up", *FREE_PORTS, "--state-dir", up.state_dir, check=False)
    assert (second.returncode, second.stdout) == (1, "")
    assert "in use by another `understudy up`" in second.stderr
    assert up.client.recommend().product_ids


def test_a_real_gateways_folder_is_refused(tmp_path, up):
    own = shutil.ignore_patterns("up-v1", ".draft-*")
    shutil.copytree(up.state_dir, tmp_path, dirs_exist_ok=True, ignore=own)
    before = sorted(tmp_path.rglob("*"))
    refused = understudy("up", *FREE_PORTS, "--state-dir", tmp_path, check=False)
    assert "belongs to `understudy serve`" in refused.stderr
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("flag", ["--port", "--metrics-port", "--preview-port"])
def test_a_taken_port_stops_it_before_any_step(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = understudy("up", *FREE_PORTS, flag, port, "--state-dir", tmp_path, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(f"Error: {flag} {port}: cannot listen.*\n", done.stderr)


def test_a_failed_start_names_the_cause_and_leaves_nothing(tmp_path):
    (tmp_path / "orders.csv").write_text("colour,size\nred,large\n")
    up, started = Up(tmp_path, tmp_path / "orders.csv"), set()
    eventually(lambda: started.update(up.descendants()) or up.process.poll() is not None)
    assert up.process.returncode == 1
    assert re.search(r"\nError: \S+ has no column for product_id", up.output), up.output
    assert_gone(started)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_while_it_starts_leaves_nothing(tmp_path, number):
    up = Up(tmp_path)
    scratch = Path(up.printed(r"Read (\S+)/orders.csv"))
    started = up.descendants()
    up.process.send_signal(number)
    assert up.process.wait(60) == 0
    assert "Traceback" not in up.output
    assert_gone(started)
    assert not scratch.exists()


def saved_blocks(state_dir):
    follower = Follower(None, StateFolder(state_dir))  # It is never polled.
    return follower.snapshot.shop("default").blocked


def test_one_folder_through_two_shops_and_two_endings(tmp_path, redis_server):
    theirs = tmp_path / "state" / "models" / "notes.txt"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    export = write_old_export(tmp_path / "old.csv")
    env = {"UNDERSTUDY_REDIS_URL": redis_server.url, "UNDERSTUDY_STORE": "production"}

    def end(up, number):
        shell(up.printed("kill -s STOP.*"))
        up.printed("is frozen")
        started = up.descendants()
        up.process.send_signal(number)
        up.process.wait(60)
        assert_gone(started)
        eventually(lambda: not Path(up.redis_url.removeprefix("unix://")).parent.exists())

    with Up(tmp_path, env=env) as up:
        understudy("block", "OLD-0", "--redis-url", up.redis_url)
        understudy("forget", SAMPLE_SHOPPER, "--redis-url", up.redis_url)
        assert up.client.record_events([Event(type="view", product_id="COF-101")], user_id="new")
        eventually(lambda: saved_blocks(up.state_dir))
        end(up, signal.SIGKILL)

    with Up(tmp_path, *export, env=env) as up:
        assert "The export ends on 2011-12-09, so its last week is used." in up.output
        regular = "customer-1@shop.example"
        assert up.until(personal, user_id=regular).title == "Recommended for you"
        assert up.client.record_events([Event(type="view", product_id="OLD-1")], user_id=regular)
        for user_id in ("new", "a-stranger"):
            answer = up.client.recommend(user_id=user_id, count=100)
            assert (answer.title, answer.stale) == ("Bestsellers", True)
            assert all(product.startswith("OLD-") for product in answer.product_ids)
        lifted = understudy("unblock", "OLD-0", "--redis-url", up.redis_url)
        assert "was not blocked" not in lifted.stdout
        end(up, signal.SIGTERM)
    written = b"".join(path.read_bytes() for path in up.state_dir.rglob("*") if path.is_file())
    assert b"@shop.example" not in written + up.output.encode()

    with Up(tmp_path) as up:
        assert up.until(personal, user_id="new").source == "reco_model_v2"
        assert SAMPLE_SHOPPER not in up.output
        assert not personal(up.client.recommend(user_id=SAMPLE_SHOPPER))
    assert theirs.read_text() == "mine"
    assert redis_server.client.keys() == []


def test_without_a_redis_server_fakeredis_stands_in(tmp_path):
    with Up(tmp_path, env={"PATH": str(tmp_path)}) as up:
        assert "fakeredis stands in" in up.output.splitlines()[1]
        bought = up.until(personal, user_id=SAMPLE_SHOPPER).product_ids[0]
        purchase = Event(type="purchase", product_id=bought)
        assert up.client.record_events([purchase], user_id=SAMPLE_SHOPPER)
        up.until(lambda a: personal(a) and bought not in a.product_ids, user_id=SAMPLE_SHOPPER)
        with redis.Redis.from_url(up.redis_url) as client:
            client.set("large", large := os.urandom(2_000_000))
            assert client.get("large") == large
        scratch, started = Path(up.printed(r"Read (\S+)/orders.csv")), up.descendants()
    assert_gone(started)
    assert not scratch.exists()


def test_the_wheel_holds_every_file_of_both_packages(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    needed = {
        path.relative_to(ROOT / source).as_posix()
        for source in ("service", "models")
        for path in (ROOT / source).glob("understudy*/**/*.*")
        if "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    assert {"understudy/local/preview/static/index.html", "understudy/local/sample.toml"} < needed
    assert needed <= set(zipfile.ZipFile(wheel).namelist())
