import pytest

from tests.support.gateway import publish
from understudy.state.redis import history, keys, versions
from understudy.state.redis.versions import LISTS, Superseded, Version
from understudy_models.errors import UserError


@pytest.fixture
def redis(redis_server):
    return redis_server.client


def test_of_two_runs_at_once_only_one_publishes(redis):
    seen = publish(redis, ["A"])
    first = publish(redis, ["B"])
    with pytest.raises(Superseded):
        versions.publish(redis, [Version.pack(LISTS, "default", seen, {}, {})])
    assert versions.live_id(redis, LISTS, "default") == first


def test_a_rollback_skips_the_version_that_was_rolled_back_before(redis):
    good = publish(redis, ["good"])
    for _ in range(15):
        publish(redis, ["bad"])
        assert versions.roll_back(redis, LISTS, "default").manifest.id == good
    with pytest.raises(UserError, match="no earlier version"):
        versions.roll_back(redis, LISTS, "default")


def test_a_rollback_never_lands_on_a_damaged_version(redis):
    redis.set(keys.version(LISTS, "default", publish(redis, ["A"])), b"damaged")
    live = publish(redis, ["B"])
    with pytest.raises(UserError, match="damaged"):
        versions.roll_back(redis, LISTS, "default")
    assert versions.live_id(redis, LISTS, "default") == live


def test_versions_and_history_are_bounded(redis):
    for _ in range(history.ENTRIES_KEPT + 5):
        publish(redis, ["A"])
    assert len(redis.keys("*:version:*")) == versions.VERSIONS_KEPT[LISTS]
    assert len(history.entries(redis, "default")) == history.ENTRIES_KEPT
