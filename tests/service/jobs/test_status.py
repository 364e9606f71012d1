import json
import shlex
import time

import pytest
from click.testing import CliRunner

from tests.support.gateway import PATIENT, Gateway, publish
from tests.support.models import GrpcModel
from tests.support.processes import RedisServer, eventually, free_port, understudy
from understudy.cli import understudy as cli
from understudy.jobs.status.findings import findings
from understudy.jobs.status.gateways import look_at_gateways
from understudy.jobs.status.stored import look_at_redis
from understudy.store import keys, records, rollouts
from understudy.store.lists import Lists
from understudy.store.record_kinds import Refresh, RolloutStage
from understudy_models.assortment import Assortment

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
    assert finding.code == "empty_widgets"


def test_with_redis_down_the_gateway_s_view_remains(status, gateway, model, redis_server, tmp_path):
    redis_server.kill()
    model.stop()
    for _ in range(10):
        gateway.recommend(user_id="u")
    (tmp_path / "understudy.toml").write_text("switched_off = true")
    eventually(
        lambda: codes(status(gateway)) == ["model_failing", "switched_off", "redis_unreachable"]
    )


def test_an_emptied_redis_is_pointed_out_until_it_is_restored(run, status, gateway, redis_server):
    run("block", "B0")
    eventually(lambda: gateway.metric("understudy_blocked_products"))
    redis_server.client.flushall()
    assert codes(status(gateway)) == ["redis_emptied"]
    publish(redis_server.client, LIST)  # A refresh does not bring the block back.
    eventually(lambda: codes(status(gateway)) == ["gateway_redis_emptied"])
    assert status(gateway)["findings"][0]["next"] == "understudy restore STATE_DIR"
    run("restore", str(gateway.state_dir))
    eventually(lambda: status(gateway)["ok"])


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
    publish(redis_server.client, Assortment({"X": "0"}, {"0": []}, {}, {}))
    assert codes(status()) == ["unusable_list"]
