"""Reads and writes records (blocks, switches, erasures and the like) in Redis.

They are kept in one hash. A short log of changed fields saves servers from rereading all of it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, cast

import msgspec
from msgspec.structs import replace
from redis import Redis
from redis.client import Pipeline

from understudy.state.records.encoding import KINDS, decoded, entry_of, field_of, stored_entry
from understudy.state.records.kinds import Block, Erasure, Record
from understudy.state.records.ledger import Ledger
from understudy.state.redis import deployment, heads, history, keys
from understudy.state.redis.clock import redis_time, stamp_after
from understudy.state.redis.heads import RECORDS, Heads, Place
from understudy.state.redis.history import ALL_STORES
from understudy.state.tables import Entry

_BATCH = 2000  # The most hash fields in one Redis command, so that Redis is never held up for long.
_CHANGES_KEPT = 1000
# Matches every field except erasures, the only kind whose name begins with this letter.
_DECISIONS = f"[^{KINDS[Erasure][0]}]*"

Entries = dict[str, Entry]  # Stored records, keyed by their field name in the Redis hash.


class _Change(msgspec.Struct):
    before: str  # The version token of the records, in the HEADS hash, before this change.
    after: str
    fields: list[str]


def read(redis: Redis, *, with_erasures: bool = True) -> Ledger:
    # Raises if a later release wrote the data, since it may keep records elsewhere.
    heads.read(redis)
    return Ledger(decoded(scan(redis, with_erasures=with_erasures).values()))


def read_decisions(redis: Redis) -> Ledger:
    """Reads all records except erasures, which can be very many."""
    return read(redis, with_erasures=False)


def is_forgotten(redis: Redis, store: str, pseudonym: int) -> bool:
    erasure = Erasure(store=store, pseudonym=pseudonym, key_fingerprint="")
    return bool(fetch(redis, [field_of(erasure), field_of(erasure, ALL_STORES)]))


def add(
    redis: Redis, *new: Record, action: str | None = None, unless_after: float = math.inf
) -> None:
    """Writes the records in one transaction; with `action`, also a history entry of that name.

    Does nothing if a record on the same subject is later than `unless_after`.
    """
    if not new:
        return
    if len(list(decoded(map(entry_of, new)))) < len(new):
        raise ValueError("no server could read these records")
    deployment.wait_for_put_back(redis)
    scopes = {ALL_STORES, *(record.store for record in new)}
    if any(record.store == ALL_STORES and not isinstance(record, Erasure) for record in new):
        scopes |= read_decisions(redis).stores()
    fields = [field_of(record, store) for record in new for store in scopes]
    by = history.operator()

    def attempt(transaction: Pipeline) -> None:
        found, now = heads.read(transaction), redis_time(redis)
        existing, entries = Ledger(decoded(fetch(transaction, fields).values())), {}
        for record in new:
            replaced = max((rival.at for rival in existing.rivals(record)), default=0)
            if replaced > unless_after:
                return
            stamped = replace(record, by=by, at=stamp_after(replaced, now))
            older = existing.same_subject(record)
            entries[field_of(record)] = entry_of(stamped.succeeding(older) if older else stamped)
        deployment.start_writing(transaction, found)
        write(transaction, found, entries)
        if action:
            ids = [record.product_id for record in new if isinstance(record, Block)]
            history.note(transaction, new[0].store, action, ids=ids, note=new[0].note)

    redis.transaction(attempt, keys.HEADS)


def write(transaction: Pipeline, found: Heads, entries: Mapping[str, Entry]) -> None:
    """Writes the entries. The transaction must have watched HEADS since it read `found`."""
    for batch in _batches(entries.items()):
        transaction.hset(keys.RECORDS, mapping={field: entry.value for field, entry in batch})
    before, after = found.token(Place(RECORDS)), heads.write_token(transaction, Place(RECORDS))
    if len(entries) <= _BATCH:
        # A larger write is left out of the change log. Servers see the gap and reread every record.
        transaction.lpush(keys.CHANGES, msgspec.json.encode(_Change(before, after, list(entries))))
        transaction.ltrim(keys.CHANGES, 0, _CHANGES_KEPT - 1)


def changed_between(redis: Redis, old_token: str, new_token: str) -> Entries | None:
    """Returns the records changed between two versions, or None if the change log has a gap."""
    for depth in (8, _CHANGES_KEPT):
        token, fields = new_token, set[str]()
        for stored in cast(list[bytes], redis.lrange(keys.CHANGES, 0, depth - 1)):
            with suppress(ValueError):
                if (change := msgspec.json.decode(stored, type=_Change)).after == token:
                    token = change.before
                    fields.update(change.fields)
            if token == old_token:
                return fetch(redis, fields)
    return None


def scan(redis: Redis, *, with_erasures: bool = True) -> Entries:
    found = redis.hscan_iter(keys.RECORDS, None if with_erasures else _DECISIONS, 5 * _BATCH)
    return _entries((field.decode(errors="replace"), stored) for field, stored in found)


def fetch(redis: Redis, fields: Iterable[str]) -> Entries:
    found: Entries = {}
    for batch in _batches(fields):
        values = cast(list[bytes | None], redis.hmget(keys.RECORDS, batch))
        found |= _entries(zip(batch, values, strict=True))
    return found


def _entries(stored: Iterable[tuple[str, bytes | None]]) -> Entries:
    """Parses stored records, skipping damaged ones, which a gateway then restores from its copy."""
    return {field: entry for field, value in stored if value and (entry := stored_entry(value))}


def _batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch
