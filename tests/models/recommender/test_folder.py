import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from understudy_models.assortment import Assortment
from understudy_models.errors import UserError
from understudy_models.recommender import folder
from understudy_models.recommender.scoring import ScoringQuery, TrainedModel


@pytest.fixture
def root(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def save(root, model):
    def save(store="default", live=True, model=model):
        return folder.save(root, store, model, {}, "ann", make_live=live).name

    return save


def live(root, store="default"):
    return folder.load(root, store, folder.live_versions(root)[store])


def test_a_saved_model_answers_alike_from_private_mapped_files(root, save, model):
    assortment = Assortment({"1-1": "0"}, {"0": ["mugs"]}, {}, {})
    save(model=TrainedModel(model.tables, model.product_ids, "", "print", 12.5, assortment))
    loaded, queries = live(root), [ScoringQuery(3, p, ["1-1"], 9) for p in ("for_you", "related")]
    assert loaded.recommend(queries) == model.recommend(queries)
    assert (loaded.name, loaded.key_fingerprint) == ("reco_model_v1", "print")
    assert (loaded.trained_at, loaded.assortment) == (12.5, assortment)
    assert not any(table.flags.owndata for table in loaded.tables)
    assert not any(path.stat().st_mode & 0o077 for path in [root, *root.rglob("*")])


def test_each_store_counts_its_own_versions_whatever_its_name(root, save):
    assert [save(), save(), save("../한국")] == ["reco_model_v1", "reco_model_v2", "reco_model_v1"]
    assert set(folder.live_versions(root)) == {"default", "../한국"}
    assert list(root.parent.iterdir()) == [root]


def test_runs_at_the_same_time_get_different_versions(root, save):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(save, ["default"] * 3))) == 3
    assert live(root).name == "reco_model_v3"


def test_an_emptied_folder_gives_a_new_token_for_the_same_name(root, save):
    save()
    before = folder.live_versions(root)
    shutil.rmtree(root)
    assert folder.live_versions(root) == {}
    save()
    assert folder.live_versions(root) != before


def test_a_run_that_dies_while_writing_leaves_the_live_version_whole(root, save, monkeypatch):
    save()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(folder, "write_whole", lambda *_: 1 / 0)
        save()
    assert live(root).name == "reco_model_v1"
    assert save() == live(root).name == "reco_model_v2"


@pytest.mark.parametrize("name", ["manifest.json", "products.json", "for_you_strengths.npy"])
@pytest.mark.parametrize("harm", ["cut", "changed", "deleted"])
def test_a_damaged_version_is_refused_and_the_last_good_one_found(root, save, name, harm):
    save(), save(live=False), save()
    file = root / "default" / "reco_model_v3" / name
    content = file.read_bytes()
    file.unlink()
    if harm != "deleted":
        file.write_bytes(content[:-1] + b"?" * (harm == "changed"))
    with pytest.raises(UserError, match=r"reco_model_v3 .* cannot be loaded"):
        live(root)
    assert folder.load_last_good(root, "default").name == "reco_model_v1"
    assert folder.roll_back(root, "default", "bob").name == "reco_model_v1"


def test_another_format_is_named(root, save, monkeypatch):
    save()
    monkeypatch.setattr(folder, "FORMAT", 2)
    with pytest.raises(UserError, match="has format 1"):
        live(root)


def test_rollback_retraces_what_was_live(root, save):
    save(), save()
    folder.roll_back(root, "default", "bob")
    save()
    assert folder.roll_back(root, "default", "bob").name == live(root).name == "reco_model_v1"
    with pytest.raises(UserError, match="no earlier model"):
        folder.roll_back(root, "default", "bob")
    assert folder.roll_back(root, "default", "bob", "reco_model_v2").name == live(root).name
    latest = folder.history(root, "default")[0]
    assert (latest.action, latest.version, latest.by) == ("rollback", "reco_model_v2", "bob")


def test_rollback_refuses_a_damaged_version(root, save):
    save(), save()
    (root / "default" / "reco_model_v1" / "bought.npy").write_bytes(b"")
    with pytest.raises(UserError, match=r"bought\.npy"):
        folder.roll_back(root, "default", "bob")
    assert live(root).name == "reco_model_v2"


def test_held_versions_never_push_out_the_live_one_or_its_predecessor(root, save):
    for number in range(1, 10):
        save(live=number <= 3)
    names = [manifest.name for manifest in folder.kept(root, "default")]
    assert names == [f"reco_model_v{number}" for number in (9, 8, 7, 6, 5, 3, 2)]
