"""Operators' decisions as timestamped records. The latest wins, and a missing one lifts nothing."""

import math
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import cast

import msgspec
from msgspec.structs import replace
from redis import Redis
from redis.client import Pipeline

from understudy.store import history, keys
from understudy.store.history import ALL_STORES

BLOCK = "block"  # subject: a product id; value: ON or OFF
SWITCH = "switch"  # value: ON, or OFF while the model is switched off
REFRESH = "refresh"  # value: PUBLISHED or REFUSED; note: what the guard saw
FORGET = "forget"  # subject: a shopper's pseudonym; value: ON; note: the key's fingerprint
ROLLOUT = "rollout"  # value: the stage and, for a canary, its percentage
ROLLOUT_CLAIM = "rollout_claim"  # value: a candidate's name; note: `at` of the ROLLOUT record
ON, OFF = "on", "off"
PUBLISHED, REFUSED = "published", "refused"


class Record(msgspec.Struct, frozen=True):
    kind: str
    store: str  # or ALL_STORES
    subject: str
    value: str
    at: float
    by: str
    note: str = ""
    # Of a block, by store: the entry served for it then, which a later catalogue may not tell.
    entries: dict[str, str] = {}

    def __post_init__(self) -> None:
        """Damage that is still JSON is refused here, before it can reach a snapshot or the disk."""
        pattern, text = {
            FORGET: (r"[0-9]{1,20}", self.subject),
            ROLLOUT: (r"off|shadow|live|canary [0-9]+(\.[0-9]+)?", self.value),
            ROLLOUT_CLAIM: (r"[0-9]+\.[0-9]+", self.note),
        }.get(self.kind, (r"on|off|published|refused", self.value))
        if not re.fullmatch(pattern, text):
            raise ValueError(f"not a {self.kind} record")

    @property
    def field(self) -> str:
        return f"{keys.head(self.kind, self.store)}:{keys.escape(self.subject)}"


def merge(*sources: Iterable[Record]) -> list[Record]:
    """The latest record on each matter, oldest first. Blocking again frees no entry."""
    ordered = sorted((r for source in sources for r in source), key=lambda r: (r.at, r.field))
    latest: dict[tuple[str, str, str], Record] = {}
    for record in ordered:
        matter = record.kind, record.store, record.subject
        if (older := latest.get(matter)) and older.entries and older.value == record.value == ON:
            record = replace(record, entries=older.entries | record.entries)
        latest[matter] = record
    return sorted(latest.values(), key=lambda r: (r.at, r.field))


def in_force(records: Sequence[Record], kind: str, store: str) -> dict[str, Record]:
    """By subject, from merged records: the later of the store's own and that for all stores."""
    return {r.subject: r for r in records if r.kind == kind and r.store in (store, ALL_STORES)}


def blocks(records: Sequence[Record], store: str) -> dict[str, str]:
    """Each blocked id -> the entry that was served for it when it was blocked."""
    standing = (r for r in in_force(records, BLOCK, store).values() if r.value == ON)
    return {r.subject: r.entries.get(store, r.subject) for r in standing}


def forgotten(records: Sequence[Record], store: str) -> frozenset[int]:
    return frozenset(map(int, in_force(records, FORGET, store)))


def read(redis: Redis) -> list[Record]:
    found = []
    for stored in cast(list[bytes], redis.hvals(keys.RECORDS)):
        with suppress(ValueError):  # One damaged record must not hide the others.
            found.append(msgspec.json.decode(stored, type=Record))
    return merge(found)


def write(
    redis: Redis,
    kind: str,
    store: str,
    value: str,
    subjects: Sequence[str] = ("",),
    *,
    note: str = "",
    entries: Mapping[str, dict[str, str]] | None = None,  # By subject.
    action: str | None = None,
    unless_after: float = math.inf,
) -> None:
    """Records one decision; with `action`, it also enters the history under that name.

    Does nothing if a record of this kind for this store is later than `unless_after`.
    """

    def add(transaction: Pipeline) -> None:
        # Redis's clock orders the records, so that operators' own clocks need not agree.
        seconds, microseconds = redis.time()
        existing = read(transaction)
        if any(r.at > unless_after for r in in_force(existing, kind, store).values()):
            return
        latest = existing[-1].at if existing else 0.0
        at, by = max(seconds + microseconds / 1e6, latest + 1e-3), history.operator()
        transaction.multi()
        new = (
            Record(kind, store, s, value, at, by, note, entries[s] if entries else {})
            for s in subjects
        )
        put(transaction, new)
        if action:
            history.note(transaction, store, action, ids=list(filter(None, subjects)), note=note)

    redis.transaction(add, keys.RECORDS)


def put(transaction: Pipeline, records: Iterable[Record]) -> None:
    for record in records:
        transaction.hset(keys.RECORDS, record.field, msgspec.json.encode(record))
    transaction.hset(keys.HEADS, keys.RECORDS_HEAD, secrets.token_hex(8))
