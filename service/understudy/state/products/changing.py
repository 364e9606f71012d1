"""Writes changes to single products to Redis, or undoes a file's changes.

The work grows with the number of changed products, not with the size of the catalogue.
"""

import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, cast

import msgspec
from redis import Redis
from redis.client import Pipeline

from understudy.state.products.applying import in_force
from understudy.state.products.planning import ChangePlan, ChangeResult, ChangeUndo
from understudy.state.redis import deployment, heads, history, keys, product_tables, versions
from understudy.state.redis.catalog_parts import LiveCatalog
from understudy.state.redis.clock import redis_time
from understudy.state.redis.heads import CATALOG, EDITS, STOCK, Heads, Place
from understudy.state.redis.keys import TableKeys
from understudy_models.catalog.edits import Edit, ProductChange
from understudy_models.errors import TryAgain

UNDOS_KEPT = 10
MOST_PUSHED = 1000  # The most products in one UpdateProducts call.
# Files with up to this many rows have even their unchanged values written again (see `ChangePlan`).
# A longer file is usually a recurring export in which few rows have changed.
_MOST_RESTATED = 100
# A safety check. Given a change's effect and the number of products now on sale, it returns the
# reasons to refuse the change.
Guard = Callable[[ChangeResult, int], list[str]]


class ChangeCounts(NamedTuple):
    products: int
    on_sale: int

    def noted(self, tokens: str) -> str:
        """Formats the counts for Redis, with `tokens` to identify the table versions they
        are for."""
        return f"{tokens} {self.products} {self.on_sale}"


def tokens_of(found: Heads, store: str) -> str:
    return f"{found.token(Place(STOCK, store))}+{found.token(Place(EDITS, store))}"


def next_stamp(redis: Redis, store: str, *, dry_run: bool) -> int:
    """A timestamp in microseconds that is later than the store's last change.

    Redis's clock is used, except in a dry run, whose Redis user may not be allowed to read it.
    """
    now = time.time() if dry_run else redis_time(redis)
    last = cast(bytes | None, redis.get(TableKeys(STOCK, store).stamp))
    return max(int(now * 1e6), int(last or 0) + 1)


def last_undo(redis: Redis, place: Place) -> ChangeUndo | None:
    """The undo entry of the latest stock feed, or of the latest file with edits."""
    stored = cast(bytes | None, redis.lindex(TableKeys(*place).undo, 0))
    return msgspec.msgpack.decode(zlib.decompress(stored), type=ChangeUndo) if stored else None


@dataclass(frozen=True)
class ProductChanger:
    redis: Redis
    catalog: LiveCatalog
    dry_run: bool = False
    approve: bool = False
    # The change is written only if Redis has these deployment ids.
    deployment_ids: frozenset[str] = frozenset()

    def push(self, changes: Sequence[ProductChange]) -> ChangeResult:
        """Applies an UpdateProducts call, with no safety check, undo entry or history entry."""
        return self._commit("", len(changes), lambda plan: plan.change(changes), lambda *_: None)

    def apply_file(
        self, name: str, changes: Sequence[ProductChange], guard: Guard, *, absent_sold_out: bool
    ) -> ChangeResult:
        def keep_undo(transaction: Pipeline, plan: ChangePlan) -> None:
            if plan.result.changed:
                key = TableKeys(STOCK if plan.result.stock_only else EDITS, self._store).undo
                transaction.lpush(key, zlib.compress(msgspec.msgpack.encode(plan.undo), level=1))
                transaction.ltrim(key, 0, UNDOS_KEPT - 1)
            if not plan.result.stock_only:
                self._note(transaction, "update", f"{name}: {plan.result.changed:,} changed")

        size = self.catalog.summary.items if absent_sold_out else len(changes)
        return self._commit(
            name,
            size,
            lambda plan: plan.change(changes, absent_sold_out=absent_sold_out),
            keep_undo,
            guard,
        )

    def take_back(self, kind: str, undo: ChangeUndo) -> ChangeResult:
        def drop_undo(transaction: Pipeline, _: ChangePlan) -> None:
            transaction.lpop(TableKeys(kind, self._store).undo)
            if kind == EDITS:
                self._note(transaction, "undo", undo.input)

        def take_back(plan: ChangePlan) -> None:
            if last_undo(self.redis, Place(kind, self._store)) != undo:
                raise TryAgain("another file was applied or taken back meanwhile")
            plan.take_back(undo)

        size = len(undo.levels) + len(undo.fields)
        return self._commit(undo.input, size, take_back, drop_undo, lambda *_: [])

    @property
    def _store(self) -> str:
        return self.catalog.manifest.store

    def _commit(
        self,
        name: str,
        size: int,
        fill: Callable[[ChangePlan], None],
        also_write: Callable[[Pipeline, ChangePlan], None],
        guard: Guard | None = None,
    ) -> ChangeResult:
        """Plans a change and writes it in one transaction.

        If another writer gets in first, a small change is planned again. A large change merges in
        the other writer's entries instead, or frequent small changes would keep it from finishing.
        """
        is_short, plan = size <= MOST_PUSHED, None
        restating = guard is None or size <= _MOST_RESTATED

        def attempt(transaction: Pipeline | None) -> Any:
            nonlocal plan
            if plan is None or is_short:
                plan, counts = self._plan(name, fill, guard, restating=restating)
            else:
                plan.stock.catch_up(lambda *both: max(both, key=attrgetter("stamp")))
                plan.edits.catch_up(Edit.combined)
                counts = None
            if transaction is not None and (self.approve or not plan.result.findings):
                self._write(transaction, plan, counts)
                also_write(transaction, plan)
            return plan.result

        if self.dry_run:
            return cast(ChangeResult, attempt(None))
        watched = (TableKeys(kind, self._store).checksums for kind in (STOCK, EDITS))
        return cast(
            ChangeResult, self.redis.transaction(attempt, *watched, value_from_callable=True)
        )

    def _plan(
        self, name: str, fill: Callable[[ChangePlan], None], guard: Guard | None, *, restating: bool
    ) -> tuple[ChangePlan, ChangeCounts | None]:
        listing, before = self.catalog.listing, self._noted_counts()
        stamp = max(next_stamp(self.redis, self._store, dry_run=self.dry_run), listing.as_of + 1)
        undo = ChangeUndo(name, stamp, {}, catalog=self.catalog.manifest.id)
        fill(plan := ChangePlan(self.redis, self._store, listing, undo, restating=restating))
        if guard and not before:
            version = versions.fetch(self.redis, CATALOG, self._store, self.catalog.manifest.id)
            assortment = in_force(self.redis, self._store, version)
            before = ChangeCounts(assortment.products, len(assortment.on_sale))
        if not before:
            return plan, None
        result = plan.result
        result.products = before.products + plan.more_products
        result.on_sale = before.on_sale + len(result.put_on_sale) - len(result.taken_off_sale)
        result.findings = guard(result, before.on_sale) if guard else []
        return plan, ChangeCounts(result.products, result.on_sale)

    def _noted_counts(self) -> ChangeCounts | None:
        """The product counts stored with the last change or with the catalogue. None if they are
        out of date, as after a rollback or a restore."""
        version_id, summary = self.catalog.manifest.id, self.catalog.summary
        tokens = tokens_of(heads.read(self.redis), self._store)
        noted = cast(bytes | None, self.redis.get(TableKeys(STOCK, self._store).count)) or b""
        for note in (noted.decode(), f"{version_id} {summary.on_sale_with_stock}"):
            if note.startswith(f"{version_id} {tokens} "):
                return ChangeCounts(*map(int, note.split(" ")[2:]))
        return None

    def _write(self, transaction: Pipeline, plan: ChangePlan, counts: ChangeCounts | None) -> None:
        changed = {draft.place: draft.changed_buckets() for draft in (plan.stock, plan.edits)}
        # Watch the HEADS key only now. Blocking a product also changes that key, and would
        # otherwise restart a long stock feed.
        transaction.watch(keys.HEADS)  # type: ignore[no-untyped-call]
        found = heads.read(transaction)
        if Place(CATALOG, self._store) not in found.fields:
            raise TryAgain(f"Redis lost the catalogue of store {self._store!r} meanwhile")
        if not self.deployment_ids <= found.deployment:
            raise TryAgain("Redis belongs to another deployment")
        deployment.start_writing(transaction, found)
        tokens = {p: product_tables.write(transaction, p, b) for p, b in changed.items() if b}
        key, result = TableKeys(STOCK, self._store), plan.result
        transaction.set(key.stamp, plan.undo.stamp)
        if counts:
            noted = counts.noted(tokens_of(Heads({**found.fields, **tokens}), self._store))
            transaction.set(key.count, f"{self.catalog.manifest.id} {noted}")
        if result.changed:
            result.version = f"{'stock' if result.stock_only else 'update'}-{plan.undo.stamp}"

    def _note(self, transaction: Pipeline, action: str, what: str) -> None:
        history.note(transaction, self._store, action, ids=[], note=what)
