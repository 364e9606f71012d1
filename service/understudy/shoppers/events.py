"""Writes shoppers' events to Redis, those of many API calls in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any, cast

import msgspec
from redis import Redis
from redis.client import Pipeline

from understudy.shoppers.entries import (
    BROWSING,
    BUYING,
    KINDS,
    LIFETIMES,
    PURCHASE,
    REFUND,
    Stream,
    StreamEntry,
    encode,
)
from understudy.shoppers.quota import CLICKED, MARK_BYTES, MARK_LIFETIME, Quota, marks_key
from understudy.shoppers.streams import list_spaces
from understudy.state.redis import keys
from understudy.state.redis.connection import REDIS_ERRORS
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms


class Unusable(UserError):
    """This Redis cannot take events until an operator acts, so sending them again is no use."""


class WrongUserKey(Unusable):
    """--user-key is not the key that Redis is used with, so pseudonyms would never match."""


class ShopperEvent(msgspec.Struct, frozen=True, array_like=True, gc=False):
    type: str
    product_id: str
    request_id: str = ""
    event_id: str = ""


class EventBatch(msgspec.Struct, gc=False):
    """One call's events. With neither a shopper nor a visitor, they are only counted. A batch with
    both and no events records that the shopper has signed in on that browser."""

    store: str
    space: str
    shopper: int | None
    visitor: int | None
    events: Sequence[ShopperEvent]
    # Maps each clicked widget's verified request id to the time it was issued.
    clicked: dict[str, float] = {}


class Receipt(msgspec.Struct, gc=False):
    new_events: list[ShopperEvent] = []
    first_clicks: list[str] = []  # The request ids of widgets that were clicked for the first time.


def agree_on_key(redis: Redis, pseudonyms: Pseudonyms) -> None:
    """Stores the --user-key's fingerprint if Redis has none. Raises if Redis has another key's."""
    if not check_key(redis, pseudonyms):
        redis.set(keys.USER_KEY, pseudonyms.fingerprint, nx=True)
        check_key(redis, pseudonyms)


def check_key(redis: Redis, pseudonyms: Pseudonyms) -> bool:
    """Returns whether Redis has a --user-key fingerprint. Raises if it is of a different key."""
    found = redis.get(keys.USER_KEY)
    if found and found != pseudonyms.fingerprint.encode():
        raise WrongUserKey(
            "--user-key differs from the key that this Redis is used with; give every command "
            "the same one (docs/operations.md says how to change it)"
        )
    return bool(found)


def user_key_problems(
    redis: Callable[[], Redis], pseudonyms: Pseudonyms, *, may_set: bool = True
) -> dict[str, str]:
    """Reports a wrong --user-key as a problem. Ignores Redis errors, since servers must run on."""
    try:
        with suppress(*REDIS_ERRORS):
            (agree_on_key if may_set else check_key)(redis(), pseudonyms)
    except WrongUserKey as error:
        return {"user_key": str(error)}
    return {}


def record(redis: Redis, calls: Sequence[EventBatch], quota: Quota) -> list[Receipt]:
    """Stores the events of all the API calls or of none. Returns which were new in each call.

    An event that was seen before counts once. Unless its `event_id` shows it to be a retry, it is
    stored again, since a shopper who returns to a product has made it their latest.
    """
    marks = [_marks(call) for call in calls]
    by_space: dict[str, list[bytes]] = defaultdict(list)
    for call, its_marks in zip(calls, marks, strict=True):
        by_space[call.space] += its_marks
    retried = _retried(redis, calls, marks)
    now = quota.now()
    clicked = {r: min(issued, now) for call in calls for r, issued in call.clicked.items()}
    marked = {space: found for space, found in by_space.items() if found}

    with redis.pipeline(transaction=True) as transaction:
        for space, found in marked.items():
            _ask_scores(transaction, marks_key(space), found)
        if clicked:
            _add_clicks(transaction, clicked, quota.most_clicks)
        for space, found in marked.items():
            _add_marks(transaction, space, found, now, quota)
        _add_entries(transaction, calls, marks, retried, quota)
        replies = iter(transaction.execute())

    unseen = {
        mark
        for found in marked.values()
        for mark, score in zip(found, next(replies), strict=True)
        if score is None
    }
    first_clicks = _first_clicks(clicked, replies) if clicked else set()
    receipts = []
    for call, its_marks in zip(calls, marks, strict=True):
        receipt = Receipt()
        for event, mark in zip(call.events, its_marks, strict=True):
            if mark in unseen:
                unseen.remove(mark)  # Two copies of a call can be in one transaction.
                receipt.new_events.append(event)
        if call.clicked:
            receipt.first_clicks = [r for r in call.clicked if r in first_clicks]
            first_clicks.difference_update(call.clicked)
        receipts.append(receipt)
    return receipts


def _marks(call: EventBatch) -> list[bytes]:
    """Returns a hash (a "mark") of each event, by which a repeated event is recognized."""
    who = encode((call.store, call.visitor if call.shopper is None else call.shopper))
    return [blake2b(who + encode(event), digest_size=12).digest() for event in call.events]


def _retried(redis: Redis, calls: Sequence[EventBatch], marks: list[list[bytes]]) -> set[bytes]:
    asked: dict[str, list[bytes]] = defaultdict(list)
    for call, its_marks in zip(calls, marks, strict=True):
        for event, mark in zip(call.events, its_marks, strict=True):
            if event.event_id:
                asked[call.space].append(mark)
    return {
        mark
        for space, found in asked.items()
        for mark, score in zip(found, _ask_scores(redis, marks_key(space), found), strict=True)
        if score is not None
    }


def _ask_scores(redis: Redis, key: str, members: Iterable[bytes | str]) -> Any:
    return redis.zmscore(key, cast(Any, list(members)))


def _add_marks(
    transaction: Pipeline, space: str, marks: list[bytes], now: float, quota: Quota
) -> None:
    key = marks_key(space)
    transaction.zadd(key, dict.fromkeys(marks, cast(float, b"%.3f" % now)), nx=True)
    transaction.zremrangebyrank(key, 0, -quota.most_marks(space) - 1)
    transaction.expire(key, MARK_LIFETIME)
    quota.count_written(len(marks) * MARK_BYTES)


def _add_clicks(transaction: Pipeline, clicked: dict[str, float], most: int) -> None:
    """Records the clicked request ids, keeping the `most` latest issued.

    An id that was dropped is older than all the kept ones. If it is clicked again, it is dropped
    again at once, and so is not counted twice.
    """
    scores = {
        blake2b(request_id.encode(), digest_size=12).digest(): issued
        for request_id, issued in clicked.items()
    }
    _ask_scores(transaction, CLICKED, scores)
    transaction.zadd(CLICKED, scores, nx=True)
    transaction.zremrangebyrank(CLICKED, 0, -most - 1)
    _ask_scores(transaction, CLICKED, scores)
    transaction.expire(CLICKED, LIFETIMES[BUYING])


def _first_clicks(clicked: Iterable[str], replies: Iterable[Any]) -> set[str]:
    before, _added, _trimmed, after, *_ = replies
    return {
        request_id
        for request_id, was, is_now in zip(clicked, before, after, strict=True)
        if was is None and is_now is not None
    }


def _add_entries(
    transaction: Pipeline,
    calls: Sequence[EventBatch],
    marks: list[list[bytes]],
    retried: set[bytes],
    quota: Quota,
) -> None:
    entries: dict[tuple[str, str], list[bytes]] = defaultdict(list)
    for call, its_marks in zip(calls, marks, strict=True):
        if call.shopper is None and call.visitor is None:
            continue
        by_kind: dict[str, list[tuple[str, str]]] = {BROWSING: [], BUYING: []}
        for event, mark in zip(call.events, its_marks, strict=True):
            if mark not in retried:
                kind = BUYING if event.type in (PURCHASE, REFUND) else BROWSING
                by_kind[kind].append((event.type, event.product_id))
        for kind, events in by_kind.items():
            if events or not call.events:
                entry = StreamEntry(call.store, call.shopper, call.visitor, events)
                entries[kind, call.space].append(encode(entry))
    # Purchases go last, so that none is stamped before the `cart_add` that it was sent with.
    for kind, space in sorted(entries, key=lambda place: KINDS.index(place[0])):
        key = Stream(kind, space).key
        for encoded in entries[kind, space]:
            transaction.xadd(key, {b"e": encoded})
        transaction.expire(key, LIFETIMES[kind])
        quota.count_written(sum(map(len, entries[kind, space])))
    list_spaces(transaction, {call.space for call in calls})
