import pytest
from hypothesis import settings

from tests.support.processes import RedisServer
from understudy.state.redis import deployment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(autouse=True)
def no_wait_for_a_put_back(monkeypatch):
    """Nearly every test begins with an empty Redis. Commands in other processes still wait."""
    monkeypatch.setattr(deployment, "PUT_BACK_WAIT_SECONDS", 0)
