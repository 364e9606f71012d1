import os
import re
import signal
import socket
import stat

import psutil
import pytest

from tests.support.models import GrpcModel
from tests.support.processes import eventually, understudy
from tests.support.run import Run, group_of
from tests.support.shop import write_orders

pytestmark = pytest.mark.slow


def products(answer):
    return [item["product_id"] for item in answer["items"]]


def test_a_shop_lives_through_crashes_a_reboot_and_a_bad_export(tmp_path):
    state_dir = tmp_path / "elsewhere"
    run = Run(tmp_path, "", "--state-dir", state_dir)
    with run:
        run.wait_for_model()
        eventually(lambda: run.recommend()["source"] == "reco_model_v1")
        assert "Nothing is failing." in run.command("status", "--seconds=0").stdout
        assert "reco_model_v1 (live)" in run.command("model", "history").stdout
        blocked = products(run.recommend(""))[0]
        run.command("block", blocked)
        eventually(lambda: blocked not in products(run.recommend("")))
        second = run.command("run", "--state-dir", state_dir, check=False)
        assert "in use by another `understudy run`" in second.stderr

        for group in [group_of(run.process, w) for w in ("redis-server", "model serve", "serve")]:
            os.killpg(group, signal.SIGKILL)
        eventually(lambda: run.output.count(" is running.") == 3, 60)
        eventually(lambda: not set(run.findings()), 60)
        family = psutil.Process(run.process.pid).children(recursive=True)
        run.process.kill()
        eventually(lambda: all(not p.is_running() or p.status() == "zombie" for p in family))
    assert run.command("unblock", blocked, check=False).returncode == os.EX_TEMPFAIL

    key = state_dir / "run-v1/user-key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert key.read_text().strip() not in run.output
    assert key.with_name(".gitignore").read_text() == "*\n"
    run.orders.write_text("colour,size\nred,large\n")
    with run:
        answer = run.recommend("")
        assert answer["source"] == "fallback_bestseller" and blocked not in products(answer)
        eventually(lambda: run.metric("understudy_job_failed") == 1, 120)
        assert set(run.findings()) == {"refresh_refused", "job_failed"}
        assert run.recommend()["source"] == "reco_model_v1"

        write_orders(run.orders)
        eventually(lambda: run.metric("understudy_job_failed") == 0, 120)
        assert not run.findings()
    assert run.process.returncode == 0


def test_it_answers_while_a_job_is_still_reading_at_a_low_priority(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_database:
        run = Run(tmp_path)
        address = f"postgresql://reader@127.0.0.1:{silent_database.getsockname()[1]}/shop"
        run.config.write_text(f'orders = ["{address}"]\nquery = "SELECT 1"')
        silent_database.settimeout(120)
        with run, silent_database.accept()[0]:
            job = psutil.Process(group_of(run.process, "bestsellers refresh"))
            assert job.nice() == min(19, os.nice(0) + 10)
            assert run.recommend()["source"] == "presentation_fallback"


def test_a_named_redis_and_model_are_used_and_stock_follows_its_source(tmp_path, redis_server):
    catalog = tmp_path / "catalog.csv"
    with GrpcModel() as model:
        model.behaviour = model.answering(product_ids=["lamp"], source="theirs")
        settings = (
            f'catalog = "{catalog}"\nredis_url = "{redis_server.url}"\nstate_dir = "{tmp_path}/s"'
        )
        run = Run(
            tmp_path, f'{settings}\n[serve]\nmodel_url = "{model.url}"', "--catalog-minutes", 0.05
        )
        sold = sorted({line.split(",")[2] for line in run.orders.read_text().splitlines()[1:]})
        rows = "product_id,title,category,stock\n" + "".join(f"{p},{p},Home,5\n" for p in sold)
        catalog.write_text(rows)
        with run:
            eventually(lambda: "Published version" in run.output, 120)
            assert run.recommend()["source"] == "theirs"
            catalog.write_text(rows.replace("lamp,Home,5", "lamp,Home,0"))
            eventually(lambda: "lamp" not in products(run.recommend()), 120)
            run.command("catalog", "rollback")
            eventually(lambda: run.metric("understudy_job_failed") == 1, 120)
            assert re.search("catalog job .* paused by a rollback", run.findings()["job_failed"])
            assert "lamp" in products(run.recommend())
    assert "train: " not in run.output
    assert not (tmp_path / "s/run-v1/redis").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("", "names no `orders`"),
        ('orders = ["o.csv"]\n[model.train]\nout = "gs://b/m"', "cannot use this `out`"),
        ('orders = ["o.csv"]\nhost = "localhost"\ntoken = ""', "--token must be printable"),
        ('orders = ["o.csv"]\nstate_dir = "STATE"', "belongs to `understudy up`"),
    ],
)
def test_a_bad_setting_stops_it_with_the_cause(tmp_path, settings, cause):
    (tmp_path / "up/up-v1").mkdir(parents=True)
    (config := tmp_path / "shop.toml").write_text(settings.replace("STATE", f"{tmp_path}/up"))
    done = understudy("run", "--config", config, "--port", 0, "--metrics-port", 0, check=False)
    assert done.returncode and cause in done.stderr
