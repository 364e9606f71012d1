"""A new version of a store's catalogue, and how it differs from the live one."""

from functools import cached_property

from redis import Redis

from understudy.commands.catalog import guard as catalog_guard
from understudy.commands.catalog.stock_feed import count_note, next_stamp
from understudy.state.redis import stock, stock_index, versions
from understudy.state.redis.versions import CATALOG, SERVED, Corrupt, Version
from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.families import Families
from understudy_models.catalog.items import CatalogFile
from understudy_models.catalog.reading.reader import note_catalog
from understudy_models.catalog.stock import Index
from understudy_models.catalog.table import Catalog
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.read_summary import ReadSummary

_SAME_COUNT = "its stock is as when it was last loaded, so what feeds have said since stays"


class CatalogChange:
    """From the live catalogue to the next. `before` and `after` are as servers would have them."""

    def __init__(self, redis: Redis, store: str, inputs: Inputs, *, replacing: bool) -> None:
        self._redis, self._store, self._inputs = redis, store, inputs
        self._token, self._stock = stock.token(redis, store), stock.read(redis, store)
        self._live_id = versions.live_id(redis, CATALOG, store)
        self.live: Catalog | None = None
        self._was_listed = self.before = None
        try:
            if self._live_id:
                version = versions.fetch(redis, CATALOG, store, self._live_id)
                listed = Assortment.decode(version.part(SERVED))
                before = stock.restocked(listed, stock_index.index_of(version), self._stock)
                self.live = stock_index.catalog_of(version)
                self._was_listed, self.before = listed, before
        except Corrupt:  # It must not stand in the way of the file that would replace it.
            if not replacing:
                raise
        self.catalog, self.after = self.live, self.before
        self.file: CatalogFile | None = None
        self._listed, self._index = self._was_listed, dict[int, bytes]()

    def stamp(self, *, dry_run: bool) -> int:
        """With no catalogue to compare with, a file may be older than any feed."""
        if self.live is None:
            return 0
        listed = max((item.stock_stamp for item in self.live.items.values()), default=0)
        return max(listed + 1, next_stamp(self._redis, self._store, dry_run=dry_run))

    def propose(self, catalog: Catalog, file: CatalogFile) -> None:
        families = Families(catalog.items)
        self.catalog, self.file, self._listed = catalog, file, families.assortment()
        self._index = Index.pack(families.index())
        self.after = stock.restocked(self._listed, Index(self._index.get), self._stock)

    @cached_property
    def findings(self) -> list[str]:
        if not (self.file and self.catalog and self.after) or self.catalog is self.live:
            return []
        live_is_bare = self.live is None or self.live.stock_only or not self.live.last_full
        return catalog_guard.findings(self.before, self.after) + catalog_guard.stock_for_catalog(
            self.catalog.stock_only, live_is_bare
        )

    def notes(self) -> list[str]:
        if self.file and self.live and self.live.repeats_count(self.file):
            return [*self.file.notes, _SAME_COUNT]
        return self.file.notes if self.file else []

    def note(self, summary: ReadSummary) -> None:
        note_catalog(summary, self._inputs, self.catalog, self.live)
        summary.catalog = self.file.source if self.file else None
        if self.file and self.catalog is not self.live:
            summary.catalog_note = "; ".join(self.notes())

    def versions(self, *, approved: bool = False, partial: bool = False) -> list[Version]:
        """One, or none if nothing would change."""
        catalog, listed = self.catalog, self._listed
        if not (catalog and listed and self.after and self.file):
            return []
        live = self.live
        was = live and (live.last_full, live.items, self._was_listed)
        if was == (catalog.last_full, catalog.items, listed):
            return []
        about = {
            "input": self.file.source.files[0],
            "products": listed.products,
            "on_sale": len(listed.on_sale),
            "on_sale_with_stock": count_note(self._token, len(self.after.on_sale)),
            "items": len(catalog.items),
            "served_ids": catalog.served_ids,
            "serve_column": catalog.serve_column,
            "stock_only": catalog.stock_only,
            "partial": partial,
            "file_digest": catalog.last_full,
            "last_count": catalog.last_count,
            "known_files": [catalog.last_full, catalog.last_refreshed],
        } | ({"forced": True} if approved else {})
        parts = {SERVED: listed.encode(), **stock_index.pack(catalog, self._index)}
        return [Version.pack(CATALOG, self._store, self._live_id, about, parts)]
