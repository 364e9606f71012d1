"""A deployment is the data in one Redis and the servers' copies of it. A random id names it."""

import secrets
import time

from redis import Redis
from redis.client import Pipeline

from understudy.state.redis import heads, keys
from understudy.state.redis.heads import Heads

PUT_BACK_WAIT_SECONDS = 2.0  # Eight of a gateway's polls.


def wait_for_put_back(redis: Redis) -> None:
    """A job calls this before it reads. An empty Redis may just have lost its data, which a
    gateway is about to put back, and writing first would begin a new deployment."""
    give_up_at = time.monotonic() + PUT_BACK_WAIT_SECONDS
    while not heads.read(redis).fields and time.monotonic() < give_up_at:
        time.sleep(0.05)


def start_writing(transaction: Pipeline, found: Heads, ids: frozenset[str] = frozenset()) -> None:
    """Takes the place of MULTI in every change, so that no data is written without an id.

    The transaction must have watched HEADS since it read `found`. `ids` are those of a copy that
    is being put back. A Redis without an id gets a new one as well, because the copy may come from
    a Redis that is still in use, and changes made here must never be put back there.
    """
    transaction.multi()
    ids |= found.deployment or {secrets.token_hex(8)}
    if ids != found.deployment:
        heads.write_deployment(transaction, ids)


def begin(redis: Redis) -> None:
    """Gives Redis an id at once, if it has none."""
    redis.transaction(lambda pipe: start_writing(pipe, heads.read(pipe)), keys.HEADS)
