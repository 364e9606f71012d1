"""An in-memory index of records (blocks, switches, erasures…) that says which apply in a store."""

from collections import ChainMap, Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeVar

from understudy.state.records.kinds import Block, Erasure, Record
from understudy.state.redis.history import ALL_STORES

R = TypeVar("R", bound=Record)


class Ledger:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        # Records are indexed by kind and store, then by subject (such as a product id).
        self._tables: dict[tuple[type[Record], str], dict[str | int, Any]] = {}
        self._latest_erasure: dict[str, Erasure] = {}
        self._revisions: Counter[str] = Counter()
        self.add(records)

    def __iter__(self) -> Iterator[Record]:
        return (record for table in self._tables.values() for record in table.values())

    def add(self, records: Iterable[Record]) -> None:
        """Adds records. Each replaces any record with the same kind, store and subject."""
        for record in records:
            self._tables.setdefault((type(record), record.store), {})[_key(record)] = record
            self._revisions[record.store] += 1
            if isinstance(record, Erasure):
                latest = self._latest_erasure.get(record.store)
                if latest is None or record.at >= latest.at:
                    self._latest_erasure[record.store] = record

    def same_subject(self, record: R, store: str | None = None) -> R | None:
        """The record of the same kind and subject, in the same store or in `store`."""
        table = self._tables.get((type(record), record.store if store is None else store))
        return table.get(_key(record)) if table else None

    def rivals(self, record: R) -> list[R]:
        """The records on the same subject that apply in any store where `record` applies."""
        stores = self.stores() if record.store == ALL_STORES else {record.store, ALL_STORES}
        return [found for store in stores if (found := self.same_subject(record, store))]

    def stores(self) -> set[str]:
        return set(self._revisions)

    def revision(self, store: str) -> int:
        """A number that grows with every change that affects the store."""
        return self._revisions[store] + self._revisions[ALL_STORES]

    def decisions(self) -> list[Record]:
        """All records except erasures, which can be very many."""
        tables = (table for (kind, _), table in self._tables.items() if kind is not Erasure)
        return [record for table in tables for record in table.values()]

    def in_force(self, kind: type[R], store: str) -> list[R]:
        """The records of this kind that apply in the store, oldest first.

        If a subject has both a record for this store and one for all stores, the later one applies.
        """
        both = [r for s in (ALL_STORES, store) for r in self._tables.get((kind, s), {}).values()]
        latest = {record.subject: record for record in sorted(both, key=_in_order)}
        return sorted(latest.values(), key=_in_order)

    def latest(self, kind: type[R], store: str) -> R | None:
        found = self.in_force(kind, store)
        return found[-1] if found else None

    def blocks(self, store: str) -> dict[str, str]:
        """Maps each blocked id to the id that widgets showed for it when it was blocked."""
        standing = (block for block in self.in_force(Block, store) if not block.lifted)
        return {b.product_id: b.served_as.get(store, b.product_id) for b in standing}

    def forgotten(self, store: str) -> Collection[int]:
        """The erased pseudonyms. It is a live view: other threads may use only `in` and `bool`."""
        scopes = {store, ALL_STORES}
        tables: list[Any] = [t for s in scopes if (t := self._tables.get((Erasure, s)))]
        if len(tables) > 1:
            return ChainMap(*tables)
        return tables[0].keys() if tables else frozenset()

    def forgotten_under(self, store: str) -> str:
        """The fingerprint of the --user-key with which the latest erasure was made."""
        found = [e for s in (store, ALL_STORES) if (e := self._latest_erasure.get(s))]
        return max(found, key=_in_order).key_fingerprint if found else ""


def _key(record: Record) -> str | int:
    return record.pseudonym if isinstance(record, Erasure) else record.subject


def _in_order(record: Record) -> tuple[float, str]:
    return record.at, record.subject
