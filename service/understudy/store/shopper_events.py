"""What shoppers did, under their pseudonyms, in two bounded and expiring Redis streams."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any, cast

import msgspec
from redis import Redis

from understudy.store import keys
from understudy.store.connection import REDIS_ERRORS
from understudy.store.history import ALL_STORES
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms

VIEW, CART_ADD, PURCHASE, CLICK = TYPES = ("view", "cart_add", "purchase", "click")

_DAY = 86400
# Purchases have their own stream, so that a flood of views cannot push them out before training.
LIFETIMES = {keys.PURCHASES: 14 * _DAY, keys.VIEWS: 2 * _DAY}
MOST_ENTRIES = 500_000
_SEEN_LIFETIME = _DAY
_PAGE = 2000


class Unusable(UserError):
    """This Redis cannot take events until an operator acts, so sending them again is no use."""


class WrongUserKey(Unusable):
    """Pseudonyms made with different keys would never match, and nothing would show it."""


class Event(msgspec.Struct, frozen=True):
    type: str
    product_id: str
    request_id: str = ""
    event_id: str = ""


class Stored(msgspec.Struct, frozen=True, array_like=True):
    store: str
    shopper: int
    product_id: str


def agree_on_key(redis: Redis, pseudonyms: Pseudonyms) -> None:
    """The first to use Redis sets the key's fingerprint; everyone after must match it."""
    if not (found := redis.get(keys.USER_KEY)):
        redis.set(keys.USER_KEY, pseudonyms.fingerprint, nx=True)
        found = redis.get(keys.USER_KEY)
    if found != pseudonyms.fingerprint.encode():
        raise WrongUserKey(
            "--user-key differs from the key that this Redis is used with; give every command "
            "the same one (docs/storage.md says how to change it)"
        )


def user_key_problems(redis: Callable[[], Redis], pseudonyms: Pseudonyms) -> dict[str, str]:
    """For servers, which run on whether or not Redis answers or lets them write."""
    try:
        with suppress(*REDIS_ERRORS):
            agree_on_key(redis(), pseudonyms)
    except WrongUserKey as error:
        return {"user_key": str(error)}
    return {}


def record(
    redis: Redis, store: str, shopper: int | None, events: Sequence[Event], now: float
) -> tuple[list[Event], list[str]]:
    """Returns the events that are new, and the answers that were clicked for the first time."""
    marks = {_mark(store, shopper, event): event for event in events}
    clicks = {_mark(e.request_id): e.request_id for e in events if e.type == CLICK}
    seen = redis.zmscore(keys.SEEN_EVENTS, cast(Any, list(marks)))
    unseen = {mark: event for (mark, event), at in zip(marks.items(), seen, strict=True) if not at}
    with redis.pipeline(transaction=True) as transaction:
        # Two copies of one call can both get here. These replies let only one of them count,
        # and readers treat a shopper's products as a set.
        for mark in (*unseen, *clicks):
            transaction.zadd(keys.SEEN_EVENTS, {mark: now}, nx=True)
        transaction.zremrangebyscore(keys.SEEN_EVENTS, 0, now - _SEEN_LIFETIME)
        transaction.zremrangebyrank(keys.SEEN_EVENTS, 0, -MOST_ENTRIES - 1)
        transaction.expire(keys.SEEN_EVENTS, _SEEN_LIFETIME)
        if shopper is not None:
            for event in unseen.values():
                entry = msgspec.json.encode(Stored(store, shopper, event.product_id))
                transaction.xadd(_stream(event), {"e": entry}, maxlen=MOST_ENTRIES)
            for stream, lifetime in LIFETIMES.items():
                transaction.xtrim(stream, minid=int((now - lifetime) * 1000), approximate=False)
            for stream in {_stream(event) for event in unseen.values()}:
                transaction.expire(stream, LIFETIMES[stream])
        added = iter(transaction.execute())
    return [e for e in unseen.values() if next(added)], [r for r in clicks.values() if next(added)]


def read_after(redis: Redis, stream: str, cursor: bytes) -> Iterator[tuple[bytes, Stored]]:
    """Each entry's id, which is the next cursor, and its content. Start from `b"0"`."""
    while page := cast(list[Any], redis.xrange(stream, b"(" + cursor, count=_PAGE)):
        for cursor, fields in page:
            try:
                yield cursor, msgspec.json.decode(fields[b"e"], type=Stored)
            except (KeyError, ValueError):  # One damaged entry must not hide the later ones.
                continue
        if len(page) < _PAGE:
            return
        time.sleep(0)  # Hands the interpreter to threads that are answering requests.


def remove(redis: Redis, store: str, shopper: int) -> int:
    removed = 0
    for stream in LIFETIMES:
        theirs = [
            entry_id
            for entry_id, entry in read_after(redis, stream, b"0")
            if entry.shopper == shopper and store in (entry.store, ALL_STORES)
        ]
        removed += redis.xdel(stream, *theirs) if theirs else 0
    return removed


def _stream(event: Event) -> str:
    return keys.PURCHASES if event.type == PURCHASE else keys.VIEWS


def _mark(*identity: object) -> bytes:
    return blake2b(msgspec.json.encode(identity), digest_size=12).digest()
