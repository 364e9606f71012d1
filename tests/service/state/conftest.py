import pytest

from tests.support.core import Clock
from tests.support.following import restorer
from understudy.state.redis.connection import on_first_use
from understudy.state.replica.follower import Follower
from understudy.state.replica.state_folder import StateFolder


@pytest.fixture
def redis(redis_server):
    return redis_server.client


@pytest.fixture
def start(redis_server, tmp_path):
    """Starts a follower. Those with the same `folder` share it, as a gateway's workers do."""

    def start(now=None, folder="state", url=redis_server.url, patience=30, **options):
        saved_in = StateFolder(tmp_path / folder) if folder else None
        client = options.pop("client", None) or on_first_use(url, 5)
        if options.pop("puts_back", False):
            options["restorer"] = restorer(client, options.pop("hours_later", 0))
        follower = Follower(client, saved_in, now=now or Clock(), patience=patience, **options)
        follower.poll()
        return follower

    return start
