"""All that a server holds of Redis, whether it came from there or from the state folder."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from redis import Redis

from understudy.state.redis import heads, keys
from understudy.state.redis.heads import Place
from understudy.state.redis.history import ALL_STORES
from understudy.state.redis.record_kinds import Record
from understudy.state.redis.stock import NO_STOCK, Stock, merged
from understudy.state.redis.versions import CATALOG, LISTS, Corrupt, Release
from understudy.state.replica.losses import Losses, LostRelease
from understudy.state.replica.record_copy import RecordCopy
from understudy.state.replica.recount import recounted
from understudy.state.replica.state_folder import Saved
from understudy.state.replica.stock_copy import StockCopy
from understudy.state.replica.version_copy import LoadedRelease, VersionCopy
from understudy.state.snapshot import Content
from understudy_models.catalog.assortment import Assortment
from understudy_models.table_lines import Pause


class Copy:
    def __init__(
        self, now: Callable[[], float], pause: Pause, *, with_erasures: bool = True
    ) -> None:
        self.records = RecordCopy(with_erasures=with_erasures)
        self.versions = VersionCopy(now, pause)
        self.stock, self._pause = StockCopy({}, pause), pause
        self.knows_restrictions = False
        self._catalogs: dict[str, Release] = {}  # By store, as the stock last took note of them.
        self._stocked: dict[str, Assortment] = {}
        self._unapplied_stock: dict[str, str] = {}  # By store: why.
        self.unsaved: list[Record] | None = None  # Kept only once something saves them.

    def learn(self, saved: Saved) -> None:
        self.records.learn(saved.records)
        self._add_stock(saved.stock)
        self.versions.learn(saved.releases)
        self._take_new_counts()
        self.knows_restrictions |= saved.has_restrictions

    def poll(self, redis: Redis, only: str = ALL_STORES) -> None:
        current = heads.read_all(redis)
        self.poll_records(redis, current.get(keys.parse_head(keys.RECORDS_HEAD), ""))
        if only != ALL_STORES:
            current = {place: value for place, value in current.items() if place[1] == only}
        self.stock.poll(redis, current)
        self.versions.poll(redis, current)
        if self._take_new_counts():
            self.stock.poll(redis, current)
        self.knows_restrictions = True

    def poll_records(self, redis: Redis, token: str) -> None:
        changed = self.records.poll(redis, token)
        if self.unsaved is not None:
            self.unsaved += changed

    def releases(self) -> dict[Place, Release]:
        return {place: held.release for place, held in self.versions.held.items()}

    def contents(self) -> dict[str, Content]:
        found = {}
        for store in {store for _, store in self.versions.held}:
            lists, catalog = (self.versions.held.get((kind, store)) for kind in (LISTS, CATALOG))
            stocked = self._with_stock(store, catalog) if catalog else None
            found[store] = Content(lists.content if lists else None, stocked)
        return found

    @property
    def damage(self) -> list[str]:
        return [*self.versions.damage, *self._unapplied_stock.values()]

    def losses(self) -> Losses:
        """As of the last poll."""
        held, behind = self.versions.held, self.versions.behind
        return Losses(
            self.records.token or "",
            list(self.records.lost.values()),
            {store: self.stock.tables[store] for store in self.stock.behind},
            [LostRelease(held[place].release, theirs) for place, theirs in behind.items()],
        )

    def _take_new_counts(self) -> bool:
        """Returns whether the stock has changed."""
        counts = {}
        for (kind, store), new in self.releases().items():
            if kind != CATALOG:
                continue
            old, self._catalogs[store] = self._catalogs.get(store), new
            if old and old.version is not new.version and (table := self.stock.tables.get(store)):
                with suppress(Corrupt, ValueError):  # `_with_stock` reports it.
                    if (count := recounted(old, new, table, self._pause)).buckets:
                        counts[store] = count
        self._add_stock(counts)
        return bool(counts)

    def _add_stock(self, more: Mapping[str, Stock]) -> None:
        """For each item, the later level stays."""
        if not more:
            return
        tables = dict(self.stock.tables)
        for store, table in more.items():
            known = tables.get(store, NO_STOCK).buckets
            both = {n: merged(bucket, known.get(n, bucket)) for n, bucket in table.buckets.items()}
            tables[store] = Stock({**known, **both})
        self.stock = StockCopy(tables, self._pause)

    def _with_stock(self, store: str, catalog: LoadedRelease) -> Assortment:
        """What was last on sale stays so if the stock cannot be applied."""
        try:
            self._stocked[store] = self.stock.apply(store, catalog.release.version, catalog.content)
            self._unapplied_stock.pop(store, None)
        except (Corrupt, ValueError) as error:
            self._unapplied_stock[store] = f"store {store!r}: its stock cannot be applied: {error}"
        return self._stocked.setdefault(store, catalog.content)
