"""The Redis commands that Understudy needs and that an old or managed Redis may lack.

Each is tried on a key that does not exist, since a user may not be allowed to ask for the version.
"""

from collections.abc import Callable, Mapping

from redis import Redis
from redis.exceptions import RedisError

from understudy.state.redis import keys
from understudy.state.redis.connection import may_pass
from understudy_models.errors import UserError

TOO_OLD = "Redis is older than 6.2, so it cannot store shoppers' events"

# How servers, proxies and the Cluster client say that a command does not exist. Other errors, as
# from a full Redis or for a read-only user, do not mean that the command is missing.
_REFUSALS = ("unknown command", "doesn't exist", "not support", "unsupported", "without multi")

Probes = Mapping[str, Callable[[Redis], object]]


def _watch(redis: Redis) -> None:
    with redis.pipeline(transaction=True) as transaction:
        transaction.watch(keys.NOTHING)  # type: ignore[no-untyped-call]


def _multi(redis: Redis) -> None:
    with redis.pipeline(transaction=True) as transaction:
        transaction.exists(keys.NOTHING)
        transaction.execute()


_FOR_STATE: Probes = {
    "WATCH": _watch,
    "MULTI/EXEC": _multi,
    "TIME": lambda redis: redis.time(),
    "HSCAN": lambda redis: redis.hscan(keys.NOTHING),
    "GETRANGE": lambda redis: redis.getrange(keys.NOTHING, 0, 0),
}
_FOR_EVENTS: Probes = {"XREAD": lambda redis: redis.xread({keys.NOTHING: "0"})}


def is_too_old(redis: Redis) -> bool:
    return bool(_lacking(redis, {"ZMSCORE": lambda redis: redis.zmscore(keys.NOTHING, [""])}))


def shortfall(redis: Redis) -> str:
    """A message naming the commands that a server needs and Redis lacks, or an empty string."""
    return _lacking(redis, {**_FOR_STATE, **_FOR_EVENTS})


def check_for_job(redis: Redis) -> None:
    """Raises if Redis lacks a command, so that a job fails before its work and not after."""
    if problem := _lacking(redis, _FOR_STATE):
        raise UserError(problem)


def _lacking(redis: Redis, probes: Probes) -> str:
    names = []
    for name, probe in probes.items():
        try:
            probe(redis)
        except RedisError as error:
            if may_pass(error):
                raise
            if any(words in str(error).lower() for words in _REFUSALS):
                names.append(name)
    if not names:
        return ""
    return f"this Redis lacks {', '.join(names)}, which Understudy needs (see docs/operations.md)"
