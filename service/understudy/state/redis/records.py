"""Records in Redis: one hash, and a short log by which followers learn what changed in it."""

import math
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, cast

import msgspec
from msgspec.structs import replace
from redis import Redis
from redis.client import Pipeline

from understudy.state.redis import history, keys
from understudy.state.redis.history import ALL_STORES
from understudy.state.redis.ledger import Ledger
from understudy.state.redis.record_format import KINDS, decode, encode, field_of
from understudy.state.redis.record_kinds import Block, Erasure, Record
from understudy.state.redis.stamps import just_after, redis_time

_BATCH = 2000  # Fields in one command, so that Redis is never held up for long.
_CHANGES_KEPT = 1000
# Every field but an erasure's, which alone begin with this letter.
_DECISIONS = f"[^{KINDS[Erasure][0]}]*"


class _Change(msgspec.Struct):
    before: str  # The token in HEADS.
    after: str
    fields: list[str]


def read(redis: Redis) -> Ledger:
    return Ledger(scan(redis))


def read_decisions(redis: Redis) -> Ledger:
    """Without the erasures, which can be very many."""
    return Ledger(scan(redis, with_erasures=False))


def is_forgotten(redis: Redis, store: str, pseudonym: int) -> bool:
    erasure = Erasure(store=store, pseudonym=pseudonym, key_fingerprint="")
    return any(fetch(redis, [field_of(erasure), field_of(erasure, ALL_STORES)]))


def add(
    redis: Redis, *new: Record, action: str | None = None, unless_after: float = math.inf
) -> None:
    """Records one decision; with `action`, it also enters the history under that name.

    Does nothing if a record on the same subject is later than `unless_after`.
    """
    for record in new:
        decode(encode(record))  # What no follower could read must not pass for written.
    scopes = {ALL_STORES, *(record.store for record in new)}
    if any(record.store == ALL_STORES and not isinstance(record, Erasure) for record in new):
        scopes |= read_decisions(redis).stores()
    fields = [field_of(record, store) for record in new for store in scopes]
    by = history.operator()

    def write(transaction: Pipeline) -> None:
        existing = Ledger(fetch(transaction, fields))
        follows = [max((rival.at for rival in existing.rivals(r)), default=0) for r in new]
        if max(follows) > unless_after:
            return
        now, token = redis_time(redis), read_token(transaction)
        stamped = (
            replace(record, by=by, at=max(now, just_after(latest)), follows=latest)
            for record, latest in zip(new, follows, strict=True)
        )
        transaction.multi()
        _put(transaction, token, existing.merge(stamped))
        if action:
            ids = [record.product_id for record in new if isinstance(record, Block)]
            history.note(transaction, new[0].store, action, ids=ids, note=new[0].note)

    if new:
        redis.transaction(write, keys.HEADS)


def put_back(redis: Redis, lost: Sequence[Record], only_at: str | None = None) -> int:
    """Returns how many Redis lacked. With `only_at`, nothing is written once that token changes."""

    def merge(transaction: Pipeline, batch: Sequence[Record]) -> Any:
        token = read_token(transaction)
        if only_at not in (None, token):
            return 0
        changed = Ledger(fetch(transaction, map(field_of, batch))).merge(batch)
        transaction.multi()
        if changed:
            _put(transaction, token, changed)
        return len(changed)

    written = 0
    for batch in _batches(lost) if only_at is None else [lost]:
        work = partial(merge, batch=batch)
        written += cast(int, redis.transaction(work, keys.HEADS, value_from_callable=True))
    return written


def _put(transaction: Pipeline, token: str, records: Sequence[Record]) -> None:
    """The transaction must have watched HEADS since it read `token`."""
    stored = {field_of(record): encode(record) for record in records}
    after = secrets.token_hex(8)
    for batch in _batches(stored.items()):
        transaction.hset(keys.RECORDS, mapping=dict(batch))
    transaction.hset(keys.HEADS, keys.RECORDS_HEAD, after)
    if len(stored) <= _BATCH:  # A gap in the log makes followers read everything.
        transaction.lpush(keys.CHANGES, msgspec.json.encode(_Change(token, after, list(stored))))
        transaction.ltrim(keys.CHANGES, 0, _CHANGES_KEPT - 1)


def read_token(redis: Redis) -> str:
    """It changes with every record."""
    token = cast(bytes | None, redis.hget(keys.HEADS, keys.RECORDS_HEAD))
    return (token or b"").decode(errors="replace")


def changed_between(redis: Redis, old_token: str, new_token: str) -> list[Record] | None:
    """None if the log does not lead from one to the other, as after a loss of data."""
    for depth in (8, _CHANGES_KEPT):
        token, fields = new_token, set[str]()
        for stored in cast(list[bytes], redis.lrange(keys.CHANGES, 0, depth - 1)):
            with suppress(ValueError):
                if (change := msgspec.json.decode(stored, type=_Change)).after == token:
                    token = change.before
                    fields.update(change.fields)
            if token == old_token:
                return list(fetch(redis, fields))
    return None


def scan(redis: Redis, *, with_erasures: bool = True) -> Iterator[Record]:
    found = redis.hscan_iter(keys.RECORDS, None if with_erasures else _DECISIONS, 5 * _BATCH)
    return _decoded(stored for _, stored in found)


def fetch(redis: Redis, fields: Iterable[str]) -> Iterator[Record]:
    for batch in _batches(fields):
        yield from _decoded(cast(list[bytes | None], redis.hmget(keys.RECORDS, batch)))


def _decoded(values: Iterable[bytes | None]) -> Iterator[Record]:
    for stored in filter(None, values):
        try:
            yield decode(stored)
        except ValueError:
            continue  # One damaged record must not hide the others.


def _batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch
