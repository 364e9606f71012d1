"""Stores records as JSON. Fields are only ever added, so any release can read a product block."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from understudy.state.records.kinds import (
    CANARY,
    LIVE,
    Block,
    Erasure,
    Holdout,
    JobRun,
    Promotion,
    Record,
    Refresh,
    RolloutClaim,
    RolloutStage,
    ShareChange,
    Switch,
)
from understudy.state.redis import keys
from understudy.state.tables import Entry

KINDS: dict[type[Record], str] = {
    Block: "block",
    Switch: "switch",
    Refresh: "refresh",
    JobRun: "job",
    Erasure: "forget",
    RolloutStage: "rollout",
    RolloutClaim: "rollout_claim",
    Holdout: "holdout",
    Promotion: "promotion",
}
_NUMBER = r"[0-9]+(\.[0-9]+)?"


class RecordRow(Struct, omit_defaults=True, gc=False):
    kind: str
    store: str
    subject: str
    value: str
    at: float
    by: str
    note: str = ""
    entries: dict[str, str] = {}
    earlier: tuple[ShareChange, ...] = ()
    terms: dict[str, Any] = {}


_ROW = msgspec.json.Decoder(RecordRow)


def field_of(record: Record, store: str | None = None) -> str:
    """The record's field name in the RECORDS hash; with `store`, its name in that store."""
    head = keys.head(KINDS[type(record)], record.store if store is None else store)
    return f"{head}:{keys.escape(record.subject)}"


def entry_of(record: Record) -> Entry:
    return Entry(record.at, msgspec.json.encode(to_row(record)))


def stored_entry(stored: bytes) -> Entry | None:
    """The entry for a stored record, or None if the record is damaged."""
    try:
        return Entry(_ROW.decode(stored).at, stored)
    except ValueError:
        return None


def decoded(entries: Iterable[Entry]) -> Iterator[Record]:
    """Decodes records, skipping any that is damaged or of a kind that only later releases know."""
    for entry in entries:
        with suppress(ValueError):
            yield from_row(_ROW.decode(entry.value))


def to_row(record: Record) -> RecordRow:
    kind = KINDS[type(record)]
    row = RecordRow(kind, record.store, record.subject, "on", record.at, record.by, record.note)
    match record:
        case Block():
            row.value, row.entries = "off" if record.lifted else "on", record.served_as
        case Switch():
            row.value = "off" if record.off else "on"
        case Refresh():
            row.value = "refused" if record.refused else "published"
        case Erasure():
            row.note = record.key_fingerprint
        case RolloutStage():
            row.value = f"{CANARY} {record.percent:g}" if record.stage == CANARY else record.stage
            row.earlier = record.earlier
        case RolloutClaim():
            row.value, row.note = record.candidate, repr(float(record.stage_at))
        case _:
            fields = msgspec.structs.asdict(record).items()
            row.terms = {name: v for name, v in fields if name not in Record.__struct_fields__}
    return row


def from_row(row: RecordRow) -> Record:
    common: dict[str, Any] = {"store": row.store, "by": row.by, "at": row.at}
    if row.kind == "forget" and re.fullmatch("[0-9]{1,20}", row.subject):
        return Erasure(**common, pseudonym=int(row.subject), key_fingerprint=row.note)
    if row.kind == "rollout_claim" and re.fullmatch(_NUMBER, row.note):
        return RolloutClaim(**common, candidate=row.value, stage_at=float(row.note))
    common["note"] = row.note
    match row.kind, *row.value.split(" "):
        case "block", "on" | "off" as state:
            lifted = state == "off"
            return Block(**common, product_id=row.subject, lifted=lifted, served_as=row.entries)
        case "switch", "on" | "off" as state:
            return Switch(**common, off=state == "off")
        case "refresh", "published" | "refused" as outcome:
            return Refresh(**common, refused=outcome == "refused")
        case "rollout", "off" | "shadow" | "live" as stage:
            percent = 100 if stage == LIVE else 0
            return RolloutStage(**common, stage=stage, percent=percent, earlier=row.earlier)
        case "rollout", "canary", share if re.fullmatch(_NUMBER, share):
            return RolloutStage(**common, stage=CANARY, percent=float(share), earlier=row.earlier)
        case "holdout", "on":
            return msgspec.convert(row.terms | common, Holdout)
        case "job", "on":
            return msgspec.convert(row.terms | common, JobRun)
        case "promotion", "on":
            return msgspec.convert(row.terms | common, Promotion)
    raise ValueError(f"not a {row.kind} record")
