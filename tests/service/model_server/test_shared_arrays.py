"""Workers that are given one folder hold each model's arrays once."""

import shutil
from dataclasses import replace

import psutil
import pytest

from tests.support.callers import workers_of
from tests.support.gateway import ModelServer
from tests.support.processes import eventually
from tests.support.purchases import planted_orders, purchases_of
from understudy.model_server.live_models import LiveModels
from understudy.model_server.scorer import Scorer
from understudy.state.snapshot import Snapshot
from understudy.v1 import model_pb2 as pb
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder
from understudy_models.recommender.train.training import train

KEY = Pseudonyms()
QUERIES = [
    pb.Query(store="default", count=30, **fields)
    for fields in (
        {"placement": "for_you", "user_id": "u0"},
        {"placement": "for_you", "user_id": "u0", "viewed_product_ids": ["1-1"]},
        {"placement": "buy_again", "user_id": "u0"},
        {"placement": "related", "product_ids": ["1-1", "2-2"]},
    )
]


@pytest.fixture(scope="module")
def model():
    orders = ((day, KEY(f"u{who}"), ids) for day, who, ids in planted_orders())
    return replace(train(purchases_of(orders)).model, key_fingerprint=KEY.fingerprint)


@pytest.fixture
def root(tmp_path, model):
    folder.save(tmp_path / "root", "default", model, {}, "ann", make_live=True)
    return tmp_path / "root"


def loaded(root, shared_folder=None):
    models = LiveModels(root, Snapshot, KEY, shared_folder)
    models.poll()
    return models


def answers(models):
    response = Scorer(models, KEY).predict(QUERIES)
    assert all(prediction.product_ids for prediction in response.predictions)
    return response


def mapped_files(process):
    return {each.path for each in process.memory_maps() if ".arrays" in each.path}


def test_answers_stay_the_same_even_when_the_model_folder_is_overwritten(root, tmp_path):
    expected, workers = answers(loaded(root)), [loaded(root, tmp_path) for _ in range(2)]
    for file in root.rglob("*.npy"):
        file.write_bytes(b"")
    assert list(map(answers, workers)) == [expected, expected]


def test_a_new_version_replaces_the_file_and_a_worker_that_lags_still_answers(
    root, tmp_path, model
):
    first, lagging = loaded(root, tmp_path), loaded(root, tmp_path)
    before, (old_file,) = answers(lagging), tmp_path.rglob("*.arrays")
    tables = model.tables._replace(again=model.tables.again + 1)
    folder.save(root, "default", replace(model, tables=tables), {}, "ann", make_live=True)
    first.poll()
    (new_file,) = old_file.parent.iterdir()
    assert new_file != old_file
    assert answers(lagging) == before != answers(first)


def test_with_a_nearly_full_disk_a_worker_keeps_its_own_copy(root, tmp_path, monkeypatch):
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    assert answers(loaded(root, tmp_path)) == answers(loaded(root))
    assert not list(tmp_path.rglob("*.arrays"))


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux lists a process's mapped files")
def test_a_servers_workers_map_the_same_file(root, tmp_path):
    with ModelServer(tmp_path, root, "--workers", 2) as server:
        eventually(lambda: server.events("server_started"))
        one, other = map(mapped_files, workers_of(server))
    assert len(one) == 1
    assert one == other
