import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.errors import UserError
from understudy_models.recommender import folder, model_files
from understudy_models.recommender.serve.scoring import ScoringQuery, TrainedModel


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


def test_a_saved_model_answers_alike_from_private_files(root, save, model):
    assortment = Assortment.of([Product("1-1", ("mugs",))])
    save(model=TrainedModel(model.tables, model.product_ids, "", "print", 12.5, assortment))
    loaded, queries = live(root), [ScoringQuery(3, p, ["1-1"], 9) for p in ("for_you", "related")]
    assert loaded.recommend(queries) == model.recommend(queries)
    assert (loaded.name, loaded.key_fingerprint) == ("reco_model_v1", "print")
    assert (loaded.trained_at, loaded.assortment) == (12.5, assortment)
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
        patch.setattr(model_files, "write_whole", lambda *_: 1 / 0)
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
    monkeypatch.setattr(model_files, "FORMAT", 1)
    with pytest.raises(UserError, match="has format 3"):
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


def test_a_loaded_model_outlives_files_that_are_overwritten_in_place(root, save, model):
    save()
    loaded, queries = live(root), [ScoringQuery(s, "for_you", (), 9) for s in range(300)]
    for file in root.glob("*/*/*.npy"):
        file.write_bytes(b"")
    assert loaded.recommend(queries) == model.recommend(queries)


def test_erasing_takes_shoppers_out_of_every_version_and_changes_nobody_else(root, save, model):
    save(), save(live=False), save()
    tokens, forgotten = folder.live_versions(root), {*range(0, 300, 7), 2**64 - 1}
    assert set(folder.purchases_held(root, "default", 7)["reco_model_v2"]) == set(
        model.purchases_of(7)
    )
    assert len(folder.erase(root, "default", forgotten)) == 3
    assert folder.erase(root, "default", forgotten) == []
    assert not any(folder.purchases_held(root, "default", shopper) for shopper in forgotten)
    assert folder.live_versions(root) == tokens
    others = [
        ScoringQuery(shopper, placement, (), 9, viewed=viewed)
        for shopper in set(range(300)) - forgotten
        for placement, viewed in (("for_you", ()), ("for_you", ["1-1"]), ("buy_again", ()))
    ]
    assert live(root).recommend(others) == model.recommend(others)
    assert not any(path.stat().st_mode & 0o077 for path in root.rglob("*"))


def test_a_damaged_version_that_holds_a_forgotten_shopper_is_removed(root, save):
    save(), save()
    (root / "default" / "reco_model_v1" / "again.npy").write_bytes(b"")
    folder.erase(root, "default", {7})
    assert [manifest.name for manifest in folder.kept(root, "default")] == ["reco_model_v2"]


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_an_erasure_that_is_killed_is_finished_by_the_next(root, save, monkeypatch, renames):
    save()
    allowed, rename = iter(range(renames)), Path.rename
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Path, "rename", lambda *paths: (next(allowed), rename(*paths))[1])
        folder.erase(root, "default", {7})
    assert folder.stores(root) == ["default"]
    folder.erase(root, "default", {7})
    assert (live(root).purchases_of(7), bool(live(root).purchases_of(8))) == ([], True)
    assert not list((root / "default").glob(".*"))
