"""Models in a real S3 server. Each `ModelBucket` stands for another machine."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.support import databases
from tests.support.databases import BUCKET
from tests.support.gateway import PATIENT, Gateway, ModelServer, publish
from tests.support.processes import RedisServer, eventually, free_port, understudy
from tests.support.run import Run
from tests.support.shop import SHOPPER, write_orders
from understudy_models.errors import TryAgain, UserError
from understudy_models.recommender import bucket, folder
from understudy_models.recommender.bucket import ModelBucket
from understudy_models.sources.address import Address
from understudy_models.sources.s3 import Objects

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch, databases.seaweedfs(patch) as client:
        yield client


@pytest.fixture
def prefix(s3, tmp_path):
    return tmp_path.name


@pytest.fixture
def machine(prefix):
    return lambda: ModelBucket(Address("s3", f"{BUCKET}/{prefix}"))


@pytest.fixture
def save(machine, model):
    def save(store="default", live=True):
        return folder.save(machine(), store, model, {}, "ann", make_live=live).name

    return save


def index(s3, prefix):
    return json.load(s3.get_object(Bucket=BUCKET, Key=f"{prefix}/index.json")["Body"])["stores"]


def unused(s3, prefix):
    found = s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{prefix}/files/")["Contents"]
    used = {f"{prefix}/{key}" for files in index(s3, prefix).values() for key in files.values()}
    return {entry["Key"] for entry in found} - used


def test_a_bucket_behaves_as_a_folder_does(machine, model, tmp_path, s3, prefix):
    shopper, store = int(model.tables.pseudonyms[0]), "../한국"

    def story(root):
        for number in range(7):
            yield folder.save(root(), store, model, {}, "ann", make_live=number != 4).name
        yield [folder.roll_back(root(), store, "bob").name for _ in range(2)]
        yield folder.purchases_held(root(), store, shopper)
        yield folder.erase(root(), store, [shopper])
        yield folder.purchases_held(root(), store, shopper)
        yield [(change.action, change.version) for change in folder.history(root(), store)]
        yield [manifest.name for manifest in folder.kept(root(), store)], folder.stores(root())
        live = folder.load(root(), store, folder.live_versions(root())[store])
        yield live.name, live.tables.pseudonyms.tolist()

    assert list(story(machine)) == list(story(lambda: tmp_path))
    assert not unused(s3, prefix)  # So nothing is left of the erased shopper.


def test_runs_at_the_same_time_lose_nothing(machine, save, s3, prefix):
    with ThreadPoolExecutor(4) as pool:
        names = list(pool.map(save, ["a", "a", "a", "b"]))
    assert sorted(names) == [f"reco_model_v{n}" for n in (1, 1, 2, 3)]
    assert [len(folder.history(machine(), store)) for store in "ab"] == [3, 1]
    assert not unused(s3, prefix)


def test_a_run_that_dies_changes_nothing_and_its_objects_go_later(
    machine, save, s3, prefix, monkeypatch
):
    save()
    s3.put_object(Bucket=BUCKET, Key=(foreign := f"{prefix}/files/notes.txt"), Body=b"not ours")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Objects, "replace", lambda *_: 1 / 0)
        save()
    assert folder.load_last_good(machine(), "default").name == "reco_model_v1"
    assert save() == "reco_model_v2"
    assert len(unused(s3, prefix)) > 1  # They might be the uploads of a run that is still going.
    monkeypatch.setattr(bucket, "_LONGEST_UPLOAD", timedelta(seconds=-5))
    save()
    assert unused(s3, prefix) == {foreign}


def test_a_version_with_a_lost_object_can_be_rolled_back(machine, save, s3, prefix):
    save(), save()
    lost = index(s3, prefix)["default"]["reco_model_v2/products.json"]
    s3.delete_object(Bucket=BUCKET, Key=f"{prefix}/{lost}")
    assert folder.load_last_good(machine(), "default").name == "reco_model_v1"
    assert folder.roll_back(machine(), "default", "bob").name == "reco_model_v1"


@pytest.mark.parametrize(
    "content",
    ["<html>", '{"format": 2}', '{"format": 1, "stores": {"default": {"../live": "files/0"}}}'],
)
def test_an_index_that_is_not_ours_is_refused_and_kept(content, save, s3, prefix):
    at = {"Bucket": BUCKET, "Key": f"{prefix}/index.json"}
    s3.put_object(**at, Body=content)
    with pytest.raises(UserError, match="no index of models"):
        save()
    assert s3.get_object(**at)["Body"].read().decode() == content


def test_errors_name_the_bucket(machine, prefix, monkeypatch):
    with pytest.raises(UserError, match=f"no models in s3://{BUCKET}/{prefix}"):
        folder.roll_back(machine(), "default", "bob")
    with pytest.raises(UserError, match="NoSuchBucket"):
        folder.stores(ModelBucket(Address("s3", "no-such-bucket")))
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(TryAgain, match="did not answer"):
        folder.load_last_good(machine(), "default")


def test_the_commands_train_serve_roll_back_and_forget(prefix, tmp_path, monkeypatch):
    url, orders = f"s3://{BUCKET}/{prefix}", write_orders(tmp_path / "orders.csv")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.chdir(scratch)

    def run(*words):
        variables = {"UNDERSTUDY_REDIS_URL": redis.url, "TMPDIR": str(scratch)}
        return json.loads(understudy(*words, "--json", env=variables).stdout)

    with (
        RedisServer(tmp_path) as redis,
        ModelServer(tmp_path, url) as model,
        Gateway(tmp_path, redis.url, model.url, *PATIENT) as gateway,
    ):
        publish(redis.client, ["B1"])
        run("model", "train", orders, "--out", url, "--approve")
        gateway.until(lambda answer: answer.source == "reco_model_v1", user_id=SHOPPER)
        assert run("forget", "shopper-1", "--models", url)["model_versions"] == ["reco_model_v1"]
        run("model", "train", orders, "--out", url, "--approve")
        assert run("shopper", "shopper-1", "--models", url)["models"] == {}
        gateway.until(lambda answer: answer.source == "reco_model_v2", user_id=SHOPPER)
        run("model", "rollback", url)
        gateway.until(lambda answer: answer.source == "reco_model_v1", user_id=SHOPPER)
        actions = [change["action"] for change in run("model", "history", url)["history"]]
        assert actions == ["rollback", "publish", "erase", "publish"]
    assert not list(scratch.iterdir())


def test_run_keeps_its_models_in_a_bucket(machine, tmp_path):
    with Run(tmp_path, f'[model.train]\nout = "{machine()}"') as run:
        run.wait_for_model()
        assert "reco_model_v1 (live)" in run.command("model", "history").stdout
    assert folder.live_name(machine(), "default") == "reco_model_v1"


def test_a_server_waits_for_a_bucket_that_is_down(prefix, tmp_path):
    down = {"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{free_port()}"}
    with ModelServer(tmp_path, f"s3://{BUCKET}/{prefix}", env=down) as server:
        (problem,) = eventually(lambda: server.events("problem_started"))
    assert "did not answer" in problem["detail"]
