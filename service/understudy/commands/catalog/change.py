"""A new version of a store's catalogue, and how it differs from the live one."""

from functools import cached_property
from operator import ne

import msgspec
from redis import Redis

from understudy.commands.catalog import guard as catalog_guard
from understudy.state.products.applying import applied
from understudy.state.products.changing import ChangeCounts, next_stamp, tokens_of
from understudy.state.redis import catalog_parts, heads, product_tables, versions
from understudy.state.redis.catalog_parts import CatalogSummary
from understudy.state.redis.heads import Place
from understudy.state.redis.versions import CATALOG, SERVED, Corrupt, Version
from understudy_models.catalog.families import Families
from understudy_models.catalog.items import CatalogFile
from understudy_models.catalog.reading.reader import note_catalog
from understudy_models.catalog.table import EXPORT_AGE, EXPORT_AGE_HOURS, Catalog
from understudy_models.tables.read_summary import ReadSummary

_SAME_COUNT = "its stock is as when it was last loaded, so what feeds have said since stays"


class CatalogChange:
    """The change from the live catalogue to the next one.

    `before` and `after` are the products as servers would see them before and after the change,
    with stock feeds and product edits applied.
    """

    def __init__(self, redis: Redis, store: str, *, replacing: bool) -> None:
        self._redis, self._store = redis, store
        found = heads.read(redis)
        self._tokens, self.tables = tokens_of(found, store), product_tables.read_both(redis, store)
        self._live_id = found.fields.get(Place(CATALOG, store))
        self.live: Catalog | None = None
        self._was_listed = self.before = None
        try:
            if self._live_id:
                version = versions.fetch(redis, CATALOG, store, self._live_id)
                listed = catalog_parts.assortment_of(version)
                before = applied(listed, catalog_parts.listing_of(version), self.tables)
                self.live = catalog_parts.catalog_of(version)
                self._was_listed, self.before = listed, before
        except Corrupt:  # A damaged catalogue must not block the file that would replace it.
            if not replacing:
                raise
        self.catalog, self.after = self.live, self.before
        self.file: CatalogFile | None = None
        self._listed, self._lookups = self._was_listed, dict[str, bytes]()

    def stamp(self, *, dry_run: bool) -> int:
        """Returns the assumed time at which the file was exported, in microseconds."""
        now = next_stamp(self._redis, self._store, dry_run=dry_run)
        return now - EXPORT_AGE

    def propose(self, catalog: Catalog, file: CatalogFile) -> None:
        families = Families(catalog.items)
        self.catalog, self.file, self._listed = catalog, file, families.assortment()
        self._lookups = catalog_parts.lookup_parts(catalog, families)
        self.after = applied(self._listed, catalog_parts.listing_in(self._lookups.get), self.tables)

    @cached_property
    def findings(self) -> list[str]:
        if not (self.file and self.catalog and self.after) or self.catalog is self.live:
            return []
        live_is_bare = self.live is None or self.live.stock_only
        return catalog_guard.findings(self.before, self.after) + catalog_guard.stock_for_catalog(
            self.catalog.stock_only, live_is_bare
        )

    def notes(self) -> list[str]:
        if self.file and self.live and self.live.repeats_count(self.file):
            return [*self.file.notes, _SAME_COUNT]
        if not (self.file and self.after and self._listed):
            return []
        moved = sum(map(ne, self.after.sale_flags, self._listed.sale_flags))
        moved = moved if self.file.stock_digest else 0
        if not moved and self.after.facts is self._listed.facts:
            return self.file.notes
        kept = (
            f"{moved:,} products keep the stock that a feed"
            if moved
            else "products keep what an update"
        )
        return [
            *self.file.notes,
            f"{kept} has stated: an export overrules only changes that are over "
            f"{EXPORT_AGE_HOURS} hours old",
        ]

    def note(self, summary: ReadSummary) -> None:
        note_catalog(summary, self.file, self.catalog, self.live)
        if self.file and self.catalog is not self.live:
            summary.catalog_note = "; ".join(self.notes())

    def versions(self) -> list[Version]:
        """Returns the new catalogue version in a list, which is empty if nothing would change."""
        catalog, listed = self.catalog, self._listed
        if not (catalog and listed and self.after and self.file):
            return []
        live = self.live
        was = live and (live.last_full, live.as_of, live.items, self._was_listed)
        # After a rollback, publish even an unchanged catalogue, so that scheduled runs resume.
        resumes = catalog is not live and versions.is_rolled_back(self._redis, CATALOG, self._store)
        if not resumes and was == (catalog.last_full, catalog.as_of, catalog.items, listed):
            return []
        summary = CatalogSummary(
            input=self.file.source.files[0],
            products=listed.products,
            on_sale=len(listed.on_sale),
            items=len(catalog.items),
            served_ids=catalog.served_ids,
            serve_column=catalog.serve_column,
            on_sale_with_stock=ChangeCounts(self.after.products, len(self.after.on_sale)).noted(
                self._tokens
            ),
        )
        parts = {SERVED: listed.encode(), catalog_parts.ITEMS: catalog.encode(), **self._lookups}
        return [
            Version.pack(CATALOG, self._store, self._live_id, msgspec.to_builtins(summary), parts)
        ]
