"""What the stand-in for redis-server needs of fakeredis beyond its documentation.

Raise the upper bound of fakeredis in pyproject.toml only when these pass.
"""

import subprocess
import sys
from tempfile import TemporaryDirectory

import pytest
import redis

from tests.support.processes import eventually


@pytest.fixture(scope="module")
def connect():
    def answers():
        try:
            return connect().ping()
        except redis.ConnectionError:
            return False

    def connect():
        return redis.Redis.from_url(f"unix://{folder}/redis", socket_timeout=30)

    with TemporaryDirectory() as folder:  # pytest's own folders can be too long for a socket.
        command = [sys.executable, "-m", "understudy.local.memory_redis", f"{folder}/redis"]
        with subprocess.Popen(command) as server:
            try:
                eventually(answers)
                yield connect
            finally:
                server.kill()


def test_a_reply_larger_than_the_socket_s_buffer_arrives_whole(connect):
    client, value = connect(), b"x" * 2**21
    client.rpush("large", value)
    assert client.lrange("large", 0, 0) == [value]


def test_clients_on_a_unix_socket_are_told_apart(connect):
    with connect().pipeline() as transaction:
        transaction.watch("key")
        connect().set("key", "changed by another client")
        transaction.multi()
        transaction.set("key", "ours")
        with pytest.raises(redis.WatchError):
            transaction.execute()
