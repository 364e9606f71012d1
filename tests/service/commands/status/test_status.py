import json
import os
import shlex
import time

import grpc
import psutil
import pytest
from click.testing import CliRunner

from tests.support.gateway import PATIENT, Gateway, publish
from tests.support.models import GrpcModel
from tests.support.processes import RedisServer, eventually, free_port, understudy
from tests.support.shop import write_orders
from understudy.cli import understudy as cli
from understudy.commands.common.monitoring import scrape
from understudy.commands.status.findings import findings
from understudy.commands.status.gateways import GatewayView, look_at_gateways
from understudy.commands.status.stored import RedisView, look_at_redis
from understudy.state.lists import Lists
from understudy.state.records import records, rollouts
from understudy.state.records.kinds import Refresh, RolloutStage
from understudy.state.redis import keys
from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.errors import UserError

LIST = [f"B{n}" for n in range(20)]


@pytest.fixture
def run(redis_server):
    def run(*arguments):
        env = {"UNDERSTUDY_REDIS_URL": redis_server.url}
        return CliRunner().invoke(cli, arguments, env=env, catch_exceptions=False)

    return run


@pytest.fixture
def status(run):
    def status(gateway=None, *options):
        watching = ["--seconds=0", "--metrics-url", metrics_url(gateway)] if gateway else []
        done = run("status", "--json", *watching, *options)
        report = json.loads(done.stdout)
        assert (done.exit_code == 0) == report["ok"]
        return report

    return status


@pytest.fixture
def model():
    with GrpcModel() as model:
        model.behaviour = model.answering(product_ids=["P1"], source="v1")
        yield model


@pytest.fixture
def gateway(tmp_path, redis_server, model):
    publish(redis_server.client, LIST)
    (config := tmp_path / "understudy.toml").touch()
    with Gateway(tmp_path, redis_server.url, model.url, *PATIENT, "--config", config) as gateway:
        yield gateway


def metrics_url(gateway):
    return f"http://127.0.0.1:{gateway.metrics_port}/metrics"


def codes(report):
    return [finding["code"] for finding in report["findings"]]


def while_asking(gateway, redis_server, **request):
    """The findings for 20 requests between the two readings."""
    views = look_at_gateways(
        [metrics_url(gateway)], lambda: [gateway.recommend(**request) for _ in range(20)]
    )
    return findings(look_at_redis(redis_server.url, set(), None, time.time()), views, 86400)


def test_it_does_not_vouch_for_what_it_has_not_seen(run, redis_server):
    publish(redis_server.client, LIST)
    done = run("status")
    assert done.exit_code == 0
    assert "The gateway and the model were not checked" in done.stdout


def test_an_empty_redis_offers_both_refresh_and_restore(run):
    done = run("status")
    assert done.exit_code == 3
    assert "bestsellers refresh ORDERS" in done.stdout
    assert "understudy restore" in done.stdout


def test_each_store_s_trouble_is_found(status, redis_server):
    redis = redis_server.client
    publish(redis, Lists(time.time() - 9 * 86400, {"": LIST}), "eu")
    publish(redis, LIST, "kr")
    records.add(redis, Refresh(store="kr", refused=True, note="orders fell by 90%"))
    records.add(redis, RolloutStage(store="kr", stage="off", note=rollouts.AUTOMATIC + "it failed"))
    stale, refused, rolled_back = status()["findings"]
    assert stale["next"] == "understudy bestsellers refresh ORDERS --store=eu"
    assert "orders fell by 90%" in refused["problem"]
    assert "it failed" in rolled_back["problem"]
    assert codes(status(None, "--store=eu")) == ["stale_list"]


def test_the_offered_commands_undo_everything(run, status, redis_server):
    store = "--store=my shop; true"
    first, _ = (publish(redis_server.client, LIST, "my shop; true") for _ in range(2))
    run("block", store, "--", "-1", "it's $(B2)")
    run("block", "B3", "--all-stores")
    run("switch", "off", store)
    run("rollout", "canary", "5", store)
    assert codes(status()) == ["switched_off"]
    for undo in status()["undo"]["my shop; true"]:
        assert run(*shlex.split(undo["command"])[1:]).exit_code == 0
    after = status()
    assert (after["ok"], after["undo"]) == (True, {"my shop; true": []})
    assert after["redis"]["stores"]["my shop; true"]["live"]["lists"] == first


def test_a_damaged_version_is_found_and_the_one_before_it_offered(status, redis_server):
    first, second = (publish(redis_server.client, LIST) for _ in range(2))
    redis_server.client.set(keys.version("lists", "default", second), b"damaged")
    assert codes(status()) == ["damaged_version"]
    assert status()["undo"]["default"][0]["command"].endswith(f"rollback {first}")


def test_an_operator_s_note_cannot_drive_the_terminal(run):
    run("switch", "off", "--reason", "\x1b[2Jsale")
    assert "\\x1b[2Jsale" in run("status").stdout


def test_a_failing_model_is_named_with_its_stand_in(run, gateway, model, redis_server):
    assert not while_asking(gateway, redis_server, user_id="u")
    assert (
        "Nothing is failing."
        in run("status", "--seconds=0", "--metrics-url", metrics_url(gateway)).stdout
    )
    model.behaviour = model.answering(product_ids=[], source="v1")
    (finding,) = while_asking(gateway, redis_server, user_id="u")
    assert "20 of 20 widgets: the model returns empty lists" in finding.problem
    assert finding.serving == "the bestsellers"
    assert not while_asking(gateway, redis_server), "guests are healthy, and the past is past"
    (finding,) = while_asking(gateway, redis_server, category="unknown")
    assert finding.code == "unmatched_category"
    (finding,) = while_asking(gateway, redis_server, store="defualt")
    assert finding.code == "unmatched_store"
    (finding,) = while_asking(gateway, redis_server, exclude_product_ids=LIST)
    assert finding.code == "empty_widgets"


def test_a_missing_model_server_is_found_without_traffic(status, gateway, model):
    assert status(gateway)["ok"]
    model.stop()
    (finding,) = eventually(lambda: status(gateway)["findings"])
    assert "finds no model server" in finding["problem"]


def test_a_failed_training_shows_until_one_succeeds(run, status, gateway, tmp_path):
    def gauge():
        samples = scrape(metrics_url(gateway))
        return sum(s.value for s in samples if s.name == "understudy_job_failed")

    (orders := tmp_path / "orders.csv").write_text("colour,size\nred,large\n")
    train = ("model", "train", str(orders), "--out", str(tmp_path / "models"))
    with pytest.raises(UserError):
        run(*train)
    (finding,) = status()["findings"]
    assert finding["code"] == "job_failed" and "product_id" in finding["problem"]
    eventually(lambda: gauge() == 1)
    write_orders(orders)
    run(*train)
    assert status()["ok"]
    eventually(lambda: gauge() == 0)


def test_with_redis_down_the_gateway_s_view_remains(status, gateway, model, redis_server, tmp_path):
    redis_server.kill()
    model.stop()
    for _ in range(10):
        gateway.recommend(user_id="u")
    (tmp_path / "understudy.toml").write_text("switched_off = true")
    eventually(
        lambda: codes(status(gateway)) == ["model_failing", "switched_off", "redis_unreachable"]
    )


def test_a_loss_is_pointed_out_until_it_is_restored(run, status, redis_server, model, tmp_path):
    redis = redis_server.client
    rights = ["on", ">pw", "~{understudy}:*", "+@read", "+@connection"]
    redis.execute_command("ACL", "SETUSER", "reader", *rights)
    publish(redis, LIST)
    run("block", "B0")
    with Gateway(
        tmp_path, reader := redis_server.url.replace("//", "//reader:pw@"), model.url
    ) as gateway:
        assert status(gateway, "--redis-url", reader)["ok"]
        redis.flushall()
        assert codes(status(gateway)) == ["redis_emptied"]
        assert status(gateway)["findings"][0]["next"] == "understudy restore STATE_DIR"
        publish(redis, LIST)  # A refresh does not bring the block back.
        eventually(lambda: codes(status(gateway)) == ["gateway_other_deployment"])
        assert gateway.metric("understudy_problem", what="other_deployment") == 1
        run("block", "B0", "--store", "without a list")
        assert codes(status(gateway)) == ["gateway_other_deployment", "no_list"]
        run("unblock", "B0", "--store", "without a list")
        assert "restore STATE_DIR --approve" in status(gateway)["findings"][0]["next"]
        run("restore", str(gateway.state_dir), "--approve")
        eventually(lambda: status(gateway)["ok"])


def test_a_hung_disk_is_found_and_holds_up_no_block(run, status, gateway, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")  # Opening it waits for a writer, and none comes.
    pipe.replace(eventually(lambda: next(gateway.state_dir.rglob("index.json.gz"), None)))
    eventually(lambda: codes(status(gateway)) == ["gateway_state_folder"])
    run("block", "B0")
    (tmp_path / "understudy.toml").write_text('blocked = ["B1"]')
    gateway.until(lambda answer: answer.items[0].product_id == "B2")


def test_a_replaced_worker_is_found(status, gateway):
    eventually(lambda: gateway.events("server_started"))
    max(psutil.Process(gateway.process.pid).children(), key=psutil.Process.num_threads).kill()
    eventually(lambda: "worker_replaced" in codes(status(gateway)))


def test_refused_tokens_are_found(tmp_path, redis_server, model):
    def knock():
        with (
            grpc.insecure_channel(f"127.0.0.1:{gateway.port}") as channel,
            pytest.raises(grpc.RpcError),
        ):
            channel.unary_unary("/understudy.v1.RecommendationService/Recommend")(b"", timeout=10)

    publish(redis_server.client, LIST)
    with Gateway(tmp_path, redis_server.url, model.url, "--token", "t" * 32) as gateway:
        views = look_at_gateways([metrics_url(gateway)], knock)
    assert [finding.code for finding in findings(RedisView(""), views, 1)] == ["tokens_refused"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--rename-command", "ZMSCORE", ""], "redis_too_old"),
        (["--maxmemory", "1"], "redis_refuses_writes"),
        (["--min-replicas-to-write", "1"], "redis_refuses_writes"),
    ],
)
def test_a_redis_that_cannot_do_its_work_is_found(status, tmp_path, options, code):
    with RedisServer(tmp_path, *options) as redis:
        assert codes(status(None, "--redis-url", redis.url)) == [code, "no_list"]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({"poll_age_seconds": 9}, ["poll_stuck"]),
        ({"errors": {"events_not_stored": 1, "invalid_argument": 1}}, ["events_not_stored"]),
        ({"errors": {"products_not_stored": 2}}, ["products_not_stored"]),
        ({"purchases_dropped": {"eu": 3}}, ["purchases_dropped"]),
        ({"uptime_seconds": 900, "widgets_ever": 50_000, "silent_seconds": 6}, ["traffic_gone"]),
        ({"uptime_seconds": 900, "widgets_ever": 500, "silent_seconds": 60}, []),
        ({"uptime_seconds": 90, "widgets_ever": 50_000, "silent_seconds": 60}, []),
        ({"worker_replaced_seconds_ago": 3600}, []),
        ({"sources": {"presentation_fallback": 9}, "hidden_repeats": 9}, []),
    ],
)
def test_what_a_gateway_s_figures_mean(seen, expected):
    found = findings(RedisView(""), [GatewayView("", **seen)], 1)
    assert [finding.code for finding in found] == expected


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_seeing_nothing_has_its_own_exit_status_and_shows_no_secret(tmp_path, options):
    with RedisServer(tmp_path, "--requirepass", "right") as redis:
        done = understudy(
            *("status", "--redis-url", redis.url.replace("//", "//:hunter2@"), *options),
            *("--metrics-url", f"http://sre:hunter2@127.0.0.1:{free_port()}/metrics?key=hunter2"),
            check=False,
        )
    assert done.returncode == 4
    assert "refuses this user, password" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr


def test_a_list_that_the_catalogue_rules_out_is_a_finding(status, redis_server):
    publish(redis_server.client, LIST)
    publish(redis_server.client, Assortment.of([Product("X")]))
    assert codes(status()) == ["unusable_list"]
