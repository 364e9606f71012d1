from datetime import date

import pandas as pd
import pytest

from tests.support.exports import AS_OF, EXPECTED, PLAIN, bought
from tests.support.jobs import Commands
from tests.support.processes import free_port
from understudy import api
from understudy.commands.bestsellers import releases
from understudy.state.redis import versions
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder

COLUMNS = ["order_id", "customer_id", "Thing", "quantity", "ordered_at"]


def test_a_path_gives_the_commands_report(redis_server):
    options = {"redis_url": redis_server.url, "as_of": date.fromisoformat(AS_OF[:10])}
    report = api.refresh(PLAIN, dry_run=True, **options)
    assert report["product_ids"] == EXPECTED == list(report["buyers"])
    assert report == Commands(redis_server).refresh(PLAIN, "--dry-run")


def test_data_frames_with_settings_from_the_environment(redis_server, monkeypatch):
    monkeypatch.setenv("UNDERSTUDY_REDIS_URL", redis_server.url)
    frame = pd.DataFrame(bought({"007": 3, "B": 2, "C": 1}), columns=COLUMNS)
    frame["order_id"] = frame.customer_id
    catalog = pd.DataFrame({"product_id": ["007", "B"], "title": ["Mug", "Bowl"]})
    report = api.refresh(frame, catalog=catalog, column={"product_id": "Thing"}, as_of="latest")
    assert report["buyers"] == {"007": 3, "B": 2}
    live = versions.live(redis_server.client, versions.LISTS, "default")
    assert live.manifest.about["input"] == "a data frame"
    assert releases.lists_of(live).bought_together == {"007": ["B"], "B": ["007"]}


def test_each_kind_of_failure_has_its_exception(redis_server):
    with pytest.raises(api.Refused, match="no sales") as refusal:
        api.refresh(PLAIN, redis_url=redis_server.url, as_of="2026-06-01")
    assert not refusal.value.report["published"]
    with pytest.raises(api.TryAgain):
        api.refresh(PLAIN, redis_url=f"redis://127.0.0.1:{free_port()}")
    with pytest.raises(api.UserError, match="--engine"):
        api.refresh(PLAIN, engine="steam")
    with pytest.raises(TypeError, match="asof"):
        api.refresh(PLAIN, asof="latest")


def test_training_on_a_data_frame_uses_the_servers_key(tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERSTUDY_USER_KEY", "secret")
    report = api.train(pd.read_csv(PLAIN, dtype=str), tmp_path / "models", store="eu")
    model = folder.load_last_good(tmp_path / "models", "eu")
    assert report["live"] and model.name == report["version"]
    assert Pseudonyms("secret").fingerprint in vars(model).values()


def test_a_keyword_overrides_a_variable_which_overrides_the_file(
    redis_server, tmp_path, monkeypatch
):
    (config := tmp_path / "understudy.toml").write_text(
        f'redis_url = "{redis_server.url}"\nstore = "file"\ntimezone = "Nowhere/Land"'
    )
    monkeypatch.setenv("UNDERSTUDY_STORE", "variable")
    monkeypatch.setenv("UNDERSTUDY_TIMEZONE", "Nowhere/Else")
    api.refresh(PLAIN, config=config, timezone="UTC", as_of="latest")
    assert versions.live_id(redis_server.client, versions.LISTS, "variable")


def test_training_takes_a_frame_of_events_and_no_orders(tmp_path):
    views = [(f"v{n}", product, "view", "2025-01-01 10:00") for n in range(3) for product in "ab"]
    events = pd.DataFrame(views, columns=["visitor_id", "product_id", "event_type", "timestamp"])
    assert api.train([], tmp_path / "models", events=events)["sessions"] == 3
