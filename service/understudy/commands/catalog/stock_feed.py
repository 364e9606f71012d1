"""Applies a file of ids and stock, or takes one back, at the cost of the rows in it."""

import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec
from msgspec.structs import replace
from redis import Redis
from redis.client import Pipeline

from understudy.commands.catalog import guard as catalog_guard
from understudy.state.redis import deployment, heads, keys, stock
from understudy.state.redis.catalog_parts import LiveCatalog
from understudy.state.redis.clock import redis_time
from understudy.state.redis.heads import CATALOG, STOCK, Place
from understudy.state.redis.keys import StockKeys
from understudy_models.catalog import buckets
from understudy_models.catalog.items import VARIANT_PREFIX, CatalogFile, Item
from understudy_models.catalog.stock import Level, Named, Variant, is_on_sale
from understudy_models.errors import TryAgain, UserError

UNDOS_KEPT = 10
# A feed of up to this many rows is written even where it repeats what Redis has, since Redis may
# be an old dump and a gateway may have something later. A longer feed is a count that comes again.
_ALWAYS_WRITTEN = 100

Products = Mapping[str, list[Variant]]
# Given a variant and its level from earlier feeds, returns its new level, or None for no change.
Rule = Callable[[Variant, Level | None], Level | None]


class FeedUndo(msgspec.Struct):
    input: str
    stamp: int
    levels: dict[str, Level]  # As they were.


@dataclass
class FeedResult:
    input: str
    on_sale: int = 0
    put_on_sale: list[str] = field(default_factory=list)
    taken_off_sale: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    changed: int = 0  # Items.
    version: str | None = None  # None unless a change was written.


def next_stamp(redis: Redis, store: str, *, dry_run: bool) -> int:
    """In microseconds, by Redis's clock. A dry run's Redis user may not be allowed to read that."""
    now = time.time() if dry_run else redis_time(redis)
    last = cast(bytes | None, redis.get(StockKeys(store).stamp))
    return max(int(now * 1e6), int(last or 0) + 1)


def count_note(token: str, on_sale: int) -> str:
    return f"{token} {on_sale}"


@dataclass(frozen=True)
class Feeder:
    redis: Redis
    catalog: LiveCatalog
    dry_run: bool = False
    approve: bool = False

    @property
    def _store(self) -> str:
        return self.catalog.manifest.store

    def feed(self, file: CatalogFile, *, absent_sold_out: bool = False) -> FeedResult:
        ids = [i for item in file.items.values() for i in _names(item)]
        named, products = self.catalog.index.find(
            self.catalog.index.ids() if absent_sold_out else ids
        )
        rows: list[tuple[Named, Level | None]] = []
        unknown = []
        for item in file.items.values():
            name = next(filter(named.__contains__, _names(item)), None)
            # An unknown variant's row applies to its parent only if the parent has no variants.
            if name and (name != item.parent or _stands_alone(products[named[name].product], name)):
                rows.append((named[name], file.levels.get(item.id)))
            else:
                unknown.append(item.id)
        stated: dict[str, Level | None] = {}
        # The last row for an item counts: put variants after parents, and rows in stock last.
        rows.sort(key=lambda row: (bool(row[0].variant), bool(row[1] and row[1].in_stock)))
        for target, level in rows:
            whole = (variant.id for variant in products[target.product])
            stated |= dict.fromkeys([target.variant] if target.variant else whole, level)
        places = dict.fromkeys((p for level in file.levels.values() for p in level.warehouses), 0.0)

        def rule(variant: Variant, known: Level | None) -> Level | None:
            level = stated.get(variant.id)
            if absent_sold_out and level and level.warehouses:
                level = replace(level, warehouses=places | level.warehouses)
            elif absent_sold_out and variant.id not in stated:
                level = Level(in_stock=False, warehouses=places)
            return level and variant.after_feed(known, level)

        findings = catalog_guard.none_known(len(file.items), bool(rows))
        done = self._change(file.source.files[0], products, rule, findings)
        done.unknown = sorted(unknown)
        return done

    def undo(self) -> FeedResult:
        """Feeds the earlier levels again with a new stamp, since copies take only later changes."""
        stored = cast(bytes | None, self.redis.lindex(StockKeys(self._store).undo, 0))
        if not stored:
            raise UserError(f"store {self._store!r} has no stock feed to take back")
        undo = msgspec.msgpack.decode(zlib.decompress(stored), type=FeedUndo)

        def rule(variant: Variant, _: Level | None) -> Level | None:
            counted_since = variant.listed.stamp >= undo.stamp
            return None if counted_since else undo.levels.get(variant.id)

        return self._change(undo.input, self.catalog.index.find(undo.levels)[1], rule, [], stored)

    def _change(
        self, name: str, products: Products, rule: Rule, findings: list[str], undone: bytes = b""
    ) -> FeedResult:
        store, place = self._store, StockKeys(self._store)
        variants = [variant for some in products.values() for variant in some]
        variant_ids = [variant.id for variant in variants]

        def attempt(transaction: Pipeline | None) -> Any:
            table = stock.read(self.redis, store, buckets.by_bucket(variant_ids))
            known = table.get(variant_ids)
            ruled = [(v, new) for v in variants if (new := rule(v, known.get(v.id)))]
            clock = next_stamp(self.redis, store, dry_run=self.dry_run)
            earlier = [
                *(level.stamp for level in known.values()),
                *(v.listed.stamp for v in variants),
            ]
            stamp = max(clock, max(earlier, default=0) + 1)
            written, was = {}, {}
            for variant, new in ruled:
                old, new = known.get(variant.id), replace(new, stamp=stamp)
                in_force = old if old and old.stamp > variant.listed.stamp else None
                if len(ruled) <= _ALWAYS_WRITTEN or not (in_force and in_force.says_the_same(new)):
                    written[variant.id] = new
                if _differ(variant.level(old), variant.level(new)):
                    was[variant.id] = in_force or Level(warehouses=variant.level(old).warehouses)
            done = self._outcome(name, products, known, known | written)
            done.changed, done.findings = len(was), findings + done.findings
            if transaction is None or (done.findings and not (self.approve or undone)):
                return done
            updated = table.updated(written)
            self._start_writing(transaction)
            if written:
                note = count_note(stock.write(transaction, store, updated, table), done.on_sale)
                transaction.set(place.stamp, stamp)
                transaction.set(place.count, f"{self.catalog.manifest.id} {note}")
            if undone:
                transaction.lrem(place.undo, 1, undone)  # type: ignore[arg-type]
            elif was:
                undo = zlib.compress(msgspec.msgpack.encode(FeedUndo(name, stamp, was)), level=1)
                transaction.lpush(place.undo, undo)
                transaction.ltrim(place.undo, 0, UNDOS_KEPT - 1)
            done.version = f"stock-{stamp}" if was else None
            return done

        if self.dry_run:
            return cast(FeedResult, attempt(None))
        return cast(
            FeedResult, self.redis.transaction(attempt, place.checksums, value_from_callable=True)
        )

    def _start_writing(self, transaction: Pipeline) -> None:
        """HEADS is watched only from here, or a long feed would start again at every block."""
        transaction.watch(keys.HEADS)  # type: ignore[no-untyped-call]
        found = heads.read(transaction)
        if Place(CATALOG, self._store) not in found.fields:
            raise TryAgain(f"Redis lost the catalogue of store {self._store!r} meanwhile")
        deployment.start_writing(transaction, found)

    def _outcome(
        self, name: str, products: Products, old: Mapping[str, Level], new: Mapping[str, Level]
    ) -> FeedResult:
        done, before = FeedResult(name), self._on_sale()
        for product_id in sorted(products):
            was, now = (is_on_sale(products[product_id], known) for known in (old, new))
            if was != now:
                (done.put_on_sale if now else done.taken_off_sale).append(product_id)
        done.on_sale = before + len(done.put_on_sale) - len(done.taken_off_sale)
        if done.taken_off_sale:
            done.findings = catalog_guard.emptied(before, done.on_sale)
        return done

    def _on_sale(self) -> int:
        """How many products are on sale. It is counted only after a rollback or a put-back."""
        store, summary = self._store, self.catalog.summary
        token = heads.read(self.redis).token(Place(STOCK, store))
        noted = cast(bytes | None, self.redis.get(StockKeys(store).count)) or b""
        for note in (noted.decode(), f"{self.catalog.manifest.id} {summary.on_sale_with_stock}"):
            if note.startswith(f"{self.catalog.manifest.id} {token} "):
                return int(note.rpartition(" ")[2])
        known = dict(stock.read(self.redis, store).changes_since(stock.NO_STOCK))
        products = self.catalog.index.find(known)[1].values()
        return summary.on_sale + sum(is_on_sale(p, known) - is_on_sale(p) for p in products)


def _names(item: Item) -> Sequence[str]:
    if not (item.parent or item.aliases):
        return VARIANT_PREFIX + item.id, item.id
    return [*item.possible_ids, *item.aliases, *filter(None, [item.parent])]


def _stands_alone(variants: list[Variant], product_id: str) -> bool:
    return [variant.id for variant in variants] == [product_id]


def _differ(old: Level, new: Level) -> bool:
    return old.sellable != new.sellable or old.warehouses != new.warehouses
