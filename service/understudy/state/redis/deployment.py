"""Deployment ids, which keep one installation's data (say, staging's) out of another's Redis.

A deployment is the data in one Redis and the servers' copies of that data. Its ids are random.
"""

import secrets
import time

from redis import Redis
from redis.client import Pipeline

from understudy.state.redis import heads, keys
from understudy.state.redis.heads import Heads

# Time for a gateway to poll Redis eight times, and notice that it is empty.
PUT_BACK_WAIT_SECONDS = 2.0


def wait_for_put_back(redis: Redis) -> None:
    """If Redis is empty, waits briefly for a gateway to restore it. Jobs call this first.

    Redis may just have lost its data, and a job that wrote first would start a new deployment.
    """
    give_up_at = time.monotonic() + PUT_BACK_WAIT_SECONDS
    while not heads.read(redis).fields and time.monotonic() < give_up_at:
        time.sleep(0.05)


def start_writing(transaction: Pipeline, found: Heads, ids: frozenset[str] = frozenset()) -> None:
    """Starts the transaction (MULTI), and makes sure that Redis has a deployment id.

    The transaction must have watched HEADS since it read `found`. `ids` are those of a server's
    copy that is being restored. An empty Redis then gets a new id as well: the copy may come from a
    Redis that is still in use, and changes made here must never be restored to that one.
    """
    transaction.multi()
    ids |= found.deployment or {secrets.token_hex(8)}
    if ids != found.deployment:
        heads.write_deployment(transaction, ids)


def begin(redis: Redis) -> None:
    """Gives Redis a deployment id, if it has none."""
    redis.transaction(lambda pipe: start_writing(pipe, heads.read(pipe)), keys.HEADS)
