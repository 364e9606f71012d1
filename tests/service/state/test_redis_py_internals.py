"""What the connection needs of redis-py beyond its documentation.

Raise its upper bound in pyproject.toml only when these pass, together with
test_redis_topologies.py, which covers a failover and the error of a Cluster with no slots.
"""

import pytest
from redis.exceptions import ResponseError

from tests.support.processes import free_port
from understudy.state.redis.connection import cause_of, connected
from understudy_models.errors import TryAgain


@pytest.mark.parametrize("transaction", [True, False])
def test_a_pipeline_s_error_is_shown_without_its_payload(redis_server, transaction):
    pipeline = redis_server.client.pipeline(transaction)
    pipeline.set("text", "a").rpush("text", "private payload")
    with pytest.raises(ResponseError) as raised:
        pipeline.execute()
    assert cause_of(raised.value).startswith("WRONGTYPE")
    assert "private" not in cause_of(raised.value)


def test_redis_py_finds_the_primary_through_our_own_discovery():
    url = f"redis+sentinel://127.0.0.1:{free_port()}/shop"
    with pytest.raises(TryAgain, match="no Sentinel names a primary"), connected(url) as client:
        client.ping()
