"""The refresh and the catalogue job as `understudy run` repeats them."""

import pytest

from understudy_models.errors import UserError

SALES = {"A": 6, "B": 5, "C": 4}
HEADER = "product_id,title,category,in_stock"
KEEP = "--keep-rollback"


@pytest.fixture
def good(file):
    return file(HEADER, "A,Red mug,Home,1", "B,Blue mug,Home,1", "C,Old mug,Home,0")


@pytest.fixture
def bad(file):
    return file(HEADER, "A,Red mug,Home,0", "B,Blue mug,Home,1", "C,Old mug,Home,1")


def test_an_unchanged_catalogue_adds_no_version_and_no_history(commands, orders, good):
    commands.refresh(orders(SALES), "--catalog", good, KEEP)
    before = commands.report("bestsellers", "history")
    for _ in range(4):
        assert not commands.update("--catalog", good, KEEP)["published"]
    assert commands.report("bestsellers", "history") == before


def test_a_rollback_of_the_lists_stands_until_a_refresh_by_hand(commands, orders):
    right, wrong = orders(SALES), orders(SALES | {"C": 9})
    commands.refresh(right, KEEP)
    commands.refresh(wrong, KEEP)
    commands.run("bestsellers", "rollback")
    with pytest.raises(UserError, match="paused by a rollback of the lists"):
        commands.refresh(wrong, KEEP)
    assert commands.shown() == list("ABC")
    commands.refresh(right)
    assert commands.refresh(right, KEEP)["published"]


def test_a_rollback_of_the_catalogue_stands_until_an_update_by_hand(commands, orders, good, bad):
    commands.refresh(orders(SALES), "--catalog", good, KEEP)
    commands.update("--catalog", bad, KEEP)
    commands.run("catalog", "rollback")
    with pytest.raises(UserError, match="paused by a rollback of the catalog"):
        commands.update("--catalog", bad, KEEP)
    with pytest.raises(UserError, match="paused by a rollback of the catalog"):
        commands.refresh(orders(SALES), "--catalog", bad, KEEP)
    assert commands.shown() == list("AB")
    commands.update("--catalog", good)  # The mended source equals what is live.
    assert commands.update("--catalog", bad, KEEP)["published"]
