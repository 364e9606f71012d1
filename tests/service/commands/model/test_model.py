import json
from datetime import UTC, datetime

import click
import numpy as np
import pytest
from click.testing import CliRunner

from tests.support.processes import free_port
from tests.support.purchases import START, planted_orders, planted_visits
from understudy.cli import understudy
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder
from understudy_models.recommender.browsing.scoring import SessionScorer, known_products
from understudy_models.recommender.evaluate import baselines
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.train.history import DAY


def run(*arguments):
    return CliRunner().invoke(understudy, list(map(str, arguments)), catch_exceptions=False)


def report(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def write(path, orders):
    lines = [
        f"{number},{shopper or ''},{product},1,{datetime.fromtimestamp(START + day * DAY, UTC)}"
        for number, (day, shopper, products) in enumerate(orders)
        for product in products
    ]
    path.write_text("\n".join(["order_id,customer_id,product_id,quantity,ordered_at", *lines]))
    return path


@pytest.fixture
def orders(tmp_path):
    return write(tmp_path / "orders.csv", planted_orders(600, shoppers=120))


@pytest.fixture
def models(tmp_path):
    return tmp_path / "models"


def knows(models, customer, key=""):
    query = ScoringQuery(Pseudonyms(key)(customer), "for_you", (), 5)
    return not folder.load_last_good(models, "default").recommend([query])[0].cold_start


def test_train_history_and_rollback(orders, models):
    first = run("model", "train", orders, "--out", models, "--until", "2024-12-01")
    assert "reco_model_v1 of store 'default' is live" in first.stdout
    assert "orders to 2024-11-30" in first.stdout
    assert "Rehearsing on held-out weeks, 1 of 4" in first.stderr
    second = report("model", "train", orders, "--out", models)
    assert (second["version"], second["live"]) == ("reco_model_v2", True)
    assert second["held_out"]["model"] > second["held_out"]["bestsellers"]

    assert report("model", "rollback", models)["version"] == "reco_model_v1"
    history = report("model", "history", models)
    assert [entry["action"] for entry in history["history"]] == ["rollback", "publish", "publish"]
    assert "reco_model_v1 (live)" in run("model", "history", models).stdout
    assert "reco_model_v2 of" in run("model", "rollback", models, "reco_model_v2").stdout


def test_scheduled_training_leaves_a_rollback_in_force(orders, models):
    by_hand = "model", "train", orders, "--out", models
    run(*by_hand)
    assert report(*by_hand, "--keep-rollback")["live"]
    run("model", "rollback", models)
    with pytest.raises(UserError, match="reco_model_v3 would undo a rollback"):
        run(*by_hand, "--keep-rollback")
    assert folder.live_name(models, "default") == "reco_model_v1"
    assert folder.is_rolled_back(models, "default")
    run("model", "rollback", models, "reco_model_v3")
    assert report(*by_hand, "--keep-rollback")["live"]


def test_a_model_that_the_bestsellers_beat_needs_approval(orders, models, monkeypatch):
    run("model", "train", orders, "--out", models)
    monkeypatch.setattr(baselines, "bestsellers", lambda _, cases: [[*c.truth] for c in cases])
    with pytest.raises(UserError, match=r"reco_model_v2 did clearly worse .* --approve"):
        run("model", "train", orders, "--out", models)
    assert report("model", "history", models)["live"] == "reco_model_v1"
    assert report("model", "train", orders, "--out", models, "--approve")["live"]
    assert report("model", "history", models)["live"] == "reco_model_v3"


def test_a_small_or_wrong_export_does_not_replace_the_model(orders, models, tmp_path):
    run("model", "train", orders, "--out", models)
    usual = list(planted_orders(600, shoppers=120))
    for seen, other in {
        "knows no shoppers": [(day, None, products) for day, _, products in usual],
        "shoppers, against the live": usual[-4:],
        "products, against the live": [(day, who, ["a", "b"]) for day, who, _ in usual],
        "knows only 0 of": [(day, who, [f"z{p}" for p in ids]) for day, who, ids in usual],
        "has orders to": [(day - 30, who, products) for day, who, products in usual],
    }.items():
        with pytest.raises(UserError, match=seen):
            run("model", "train", write(tmp_path / "other.csv", other), "--out", models)
    assert report("model", "history", models)["live"] == "reco_model_v1"
    assert report("model", "train", orders, "--out", models, "--until", "2024-12-01")["live"]


def test_forgotten_shoppers_are_left_out(orders, models, redis_server):
    shared = ["--redis-url", redis_server.url, "--user-key", "secret"]
    for store in ("default", "outlet"):
        run("model", "train", orders, "--out", models, *shared, "--store", store)
    run("forget", "7", "--all-stores", *shared)
    run("model", "train", orders, "--out", models, *shared)
    assert (knows(models, "7", "secret"), knows(models, "8", "secret")) == (False, True)
    for store in ("default", "outlet"):
        assert not folder.purchases_held(models, store, Pseudonyms("secret")("7"))
        assert "reco_model_v1" in folder.purchases_held(models, store, Pseudonyms("secret")("8"))
    assert not folder.stages_folder(models, "default").exists()


def test_without_the_redis_that_knows_them_nothing_is_trained(orders, models):
    nobody = f"redis://127.0.0.1:{free_port()}"
    with pytest.raises(UserError, match="Redis at"):
        run("model", "train", orders, "--out", models, "--redis-url", nobody)
    assert not models.exists()


def test_orders_that_teach_nothing_are_refused(tmp_path, models):
    orders = write(tmp_path / "guests.csv", [(day, None, [f"p{day % 5}"]) for day in range(50)])
    with pytest.raises(UserError, match="nothing to learn"):
        run("model", "train", orders, "--out", models)
    assert folder.live_versions(models) == {}


def test_evaluate_prints_a_table_and_saves_a_chart(orders, tmp_path):
    table = run("model", "evaluate", orders, "--chart", tmp_path / "chart.png").stdout
    assert all(word in table for word in ("for_you", "weekly bestsellers", "95%", "Coverage"))
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_takes_cuts_and_prints_json(orders):
    found = report("model", "evaluate", orders, "--cut", "2024-12-01", "--cut", "2030-01-01")
    assert found["cuts"] == ["2024-12-01T00:00:00+00:00"]
    assert found["scores"][0]["ndcg"].keys() == {"mean", "low", "high"}


def test_a_chart_that_cannot_be_saved_is_refused_before_the_work(orders, tmp_path):
    with pytest.raises(UserError, match="--chart must be"):
        run("model", "evaluate", orders, "--chart", tmp_path / "chart.docx")


def test_too_little_to_evaluate_is_a_message(tmp_path):
    with pytest.raises(UserError, match="too little"):
        run("model", "evaluate", write(tmp_path / "few.csv", [(0, 1, "ab"), (0, 2, "ab")]))


def test_an_address_is_no_model_folder(orders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(click.BadParameter, match="takes a folder or s3"):
        understudy.main(["model", "train", str(orders), "--out", "gs://b/m"], standalone_mode=False)
    assert list(tmp_path.iterdir()) == [orders]


def write_events(path, visits, user=lambda visitor: ""):
    lines = [
        f"v{visitor},{user(visitor)},{product},view,{START + int(day * DAY) + step}"
        for day, visitor, products in visits
        for step, product in enumerate(products)
    ]
    path.write_text("\n".join(["visitor_id,user_id,product_id,event_type,timestamp", *lines]))
    return path


@pytest.fixture
def events(tmp_path):
    return write_events(tmp_path / "events.csv", planted_visits(600))


def also_viewed(models, product):
    model = folder.load_last_good(models, "default")
    catalog = known_products(model)
    everything = np.ones(catalog.products, bool)
    return SessionScorer(model, catalog).also_viewed([product], 10, (), everything).product_ids


@pytest.mark.parametrize("with_an_export", [False, True])
def test_a_shop_with_views_and_no_orders_gets_a_model(events, models, tmp_path, with_an_export):
    export = [write(tmp_path / "none.csv", [])] * with_an_export
    for version in ("v1", "v2"):
        said = run("model", "train", *export, "--events", events, "--out", models).stdout
        assert (
            f"{version} of store 'default' is live: 600 sessions, 240 products, no orders" in said
        )
    assert {product[0] for product in also_viewed(models, "3-1")} == {"3"}


def test_with_neither_orders_nor_views_there_is_nothing_to_train_on(models):
    with pytest.raises(UserError, match="no ORDERS were given"):
        run("model", "train", "--out", models)


def test_the_settings_file_lists_the_logs_and_losing_them_is_noticed(orders, events, models):
    settings = events.with_name("shop.toml")
    settings.write_text(f"orders = [{str(orders)!r}]\nevents = [{str(events)!r}]")
    found = report("model", "train", "--config", settings, "--out", models)
    assert found["sessions"] == 600 and found["events_account"]["views"] > 2000
    with pytest.raises(UserError, match="learned from 0 sessions, against the live model's 600"):
        run("model", "train", orders, "--out", models)


def test_until_and_forgetting_apply_to_a_log(models, tmp_path, redis_server):
    visits = [(1, 1, "ab"), (1, 2, "ab"), (1, 3, "ac"), (1, 4, "ac"), (70, 5, "ad"), (70, 6, "ad")]
    events = write_events(tmp_path / "events.csv", visits, user=lambda visitor: f"u{visitor}")
    run("forget", "u3", "--redis-url", redis_server.url)
    given = "--events", events, "--until", "2024-12-01", "--redis-url", redis_server.url
    run("model", "train", *given, "--out", models)
    assert also_viewed(models, "a") == ["b"]


def test_forgetting_covers_what_a_log_shows_before_the_sign_in(models, tmp_path, redis_server):
    events = write_events(
        tmp_path / "events.csv", [(1, n, "ab" if n < 3 else "ac") for n in range(5)]
    )
    events.write_text(f"{events.read_text()}\nv4,ann,c,view,{START + DAY + 60}")
    run("forget", "ann", "--redis-url", redis_server.url)
    run("model", "train", "--events", events, "--redis-url", redis_server.url, "--out", models)
    assert also_viewed(models, "a") == ["b"]


def test_a_log_of_other_ids_than_the_catalogues_is_refused(events, models, tmp_path):
    (catalog := tmp_path / "catalog.csv").write_text("product_id,category\nmug,Kitchen")
    with pytest.raises(UserError, match="catalogue knows the products of only 0%"):
        run("model", "train", "--events", events, "--catalog", catalog, "--out", models)


def test_evaluate_has_tasks_for_guests(events):
    table = run("model", "evaluate", "--events", events, "--cut", "2024-11-15").stdout
    assert all(word in table for word in ("guest_next_view", "co-view counts", "Hit rate"))
