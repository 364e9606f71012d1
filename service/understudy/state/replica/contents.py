"""Decodes stored versions and applies stock, giving the lists and catalogues that requests use."""

import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from redis import Redis

from understudy.state.lists import Lists
from understudy.state.products.applying import applied, gone_off_sale
from understudy.state.redis import catalog_parts, versions
from understudy.state.redis.heads import CATALOG, EDITS, LISTS, STOCK, NewerFormat, Place
from understudy.state.redis.product_tables import NO_CHANGES, ProductTables
from understudy.state.redis.versions import Corrupt, Version
from understudy.state.replica.copy import Copy
from understudy.state.snapshot import Content
from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.edits import Listing
from understudy_models.errors import UserError
from understudy_models.pacing import GiveWay
from understudy_models.table_lines import Pause

_RETRY_SECONDS = 5
# How many entries of a replaced table are freed in one step. Each may be a long list.
_FREED_AT_ONCE = 32


@dataclass
class _Stocked:
    listed: Assortment  # The products as the catalogue lists them, before stock feeds and edits.
    listing: Listing
    applied: ProductTables
    result: Assortment


@dataclass(frozen=True)
class _Failure:
    version_id: str
    at: float
    error: UserError


class ReplicaContents:
    """Each store's decoded content. Decoding is slow, so it calls `pause` between short steps."""

    def __init__(self, now: Callable[[], float], pause: Pause) -> None:
        self.by_store: dict[str, Content] = {}
        self._now, self._pause = now, pause
        self._decoded: dict[str, Any] = {}  # Lists or an Assortment, by version id.
        self._stocked: dict[str, _Stocked] = {}
        self._source: tuple[Copy, int] = Copy(), 0
        # The copy of the state that `take_off_sale` last checked for sold-out products.
        self._checked = Copy()
        # For each store, the products found to be sold out since `update` began.
        self._sold_out: dict[str, set[str]] = defaultdict(set)
        self._unfetched: dict[Place, _Failure] = {}
        # For each store whose data cannot be used, the error.
        self._unusable: dict[str, UserError] = {}
        self._retired: deque[dict[str, Any]] = deque()

    def problems(self, kind: type[UserError]) -> list[str]:
        errors = [(place.store, failure.error) for place, failure in self._unfetched.items()]
        errors += self._unusable.items()
        return [f"store {store!r}: {error}" for store, error in errors if isinstance(error, kind)]

    def fetch(self, redis: Redis, wanted: Mapping[Place, str]) -> dict[str, Version]:
        """Fetches list and catalogue versions from Redis, and returns those that are undamaged."""
        self._unfetched = {
            place: failure
            for place, failure in self._unfetched.items()
            if wanted.get(place) == failure.version_id and self._now() - failure.at < _RETRY_SECONDS
        }
        fetched = {}
        for place, version_id in sorted(wanted.items()):  # CATALOG sorts before LISTS.
            if place in self._unfetched or self._waits_for_its_catalog(place):
                continue
            try:
                version = versions.fetch(redis, *place, version_id)
                version.verify()  # Checks all parts: stock changes and restores need them later.
                self._content_of(version)
                fetched[version_id] = version
            except (Corrupt, NewerFormat) as error:
                self._unfetched[place] = _Failure(
                    version_id, self._now(), error.with_traceback(None)
                )
        return fetched

    def update(self, served: Copy, switches: int) -> None:
        """Brings `by_store` up to date with `served`. Only new stock and edits are applied, unless
        `switches` has changed, which means that the copy was replaced."""
        if served is self._source[0] and not any(self._sold_out.values()):
            return
        if switches != self._source[1]:
            self._stocked = {}
        self._checked, self._sold_out = self._source[0], defaultdict(set)
        by_store, self._unusable = {}, {}
        for store in {place.store for place in served.heads}:
            try:
                by_store[store] = self._of_store(served, store)
            except (Corrupt, NewerFormat) as error:
                self._unusable[store] = error.with_traceback(None)
                by_store[store] = self.by_store.get(store, Content())
        self.by_store = {s: _without(self._sold_out[s], content) for s, content in by_store.items()}
        self._source, self._checked = (served, switches), served
        self._decoded = {i: content for i, content in self._decoded.items() if i in served.versions}

    def take_off_sale(self, served: Copy) -> None:
        """Removes newly sold-out products from sale while a long load is still running.

        They stay off sale until the next `update`, which applies all other changes.
        """
        checked, self._checked = self._checked, served
        for store in self._stocked.keys() & self.by_store.keys():
            tables, since = _tables(served, store), _tables(checked, store)
            if tables != since:
                listing = replace(self._stocked[store].listing, pause=GiveWay())
                with suppress(ValueError, Corrupt):  # The next `update` reports damage.
                    sold_out = gone_off_sale(listing, tables, since)
                    self._sold_out[store].update(sold_out)
                    self.by_store[store] = _without(sold_out, self.by_store[store])

    def free_retired(self) -> None:
        """Frees replaced versions in small steps, since doing it at once would stall requests."""
        while self._retired:
            table = self._retired.pop()
            while table:
                for _ in range(min(_FREED_AT_ONCE, len(table))):
                    table.popitem()
                self._pause()

    def _waits_for_its_catalog(self, place: Place) -> bool:
        """Whether to hold back a store's lists because its first catalogue could not be loaded.

        Without the catalogue, sold-out products could not be filtered from the lists.
        """
        has_one = self.by_store.get(place.store, Content()).assortment is not None
        return Place(CATALOG, place.store) in self._unfetched and not has_one

    def _of_store(self, served: Copy, store: str) -> Content:
        def live(kind: str) -> Version | None:
            head = served.heads.get(Place(kind, store))
            return served.versions[head.version] if head else None

        lists, catalog = live(LISTS), live(CATALOG)
        return Content(
            self._content_of(lists) if lists else None,
            self._with_changes(catalog, _tables(served, store)) if catalog else None,
        )

    def _with_changes(self, catalog: Version, tables: ProductTables) -> Assortment:
        """The catalogue with stock and edits applied: the same object until the result changes."""
        store, listed = catalog.manifest.store, self._content_of(catalog)
        last = self._stocked.get(store)
        if last is None or last.listed is not listed:
            listing = catalog_parts.listing_of(catalog, self._pause)
            last = self._stocked[store] = _Stocked(listed, listing, NO_CHANGES, listed)
        try:
            last.result = applied(last.result, last.listing, tables, last.applied)
        except ValueError as error:
            raise Corrupt(f"its stock or edits cannot be applied: {error}") from None
        last.applied = tables
        return last.result

    def _content_of(self, version: Version) -> Any:
        if version.manifest.id not in self._decoded:
            content: Lists | Assortment
            owner: object
            if version.manifest.kind == LISTS:
                owner = content = version.decode(Lists.decode, self._pause)
            else:
                content = catalog_parts.assortment_of(version, self._pause)
                # Every Assortment derived from this catalogue refers to `facts`, so `facts` is
                # freed last.
                owner = content.facts
            # When no request uses `owner` any more, its tables are queued for `free_retired`.
            weakref.finalize(owner, self._retired.extend, content.large_tables())
            self._decoded[version.manifest.id] = content
        return self._decoded[version.manifest.id]


def _tables(copy: Copy, store: str) -> ProductTables:
    return ProductTables(copy.table(Place(STOCK, store)), copy.table(Place(EDITS, store)))


def _without(sold_out: Iterable[str], content: Content) -> Content:
    if content.assortment is None:
        return content
    flags = dict.fromkeys(filter(content.assortment.is_on_sale, sold_out), False)
    return Content(content.lists, content.assortment.restocked(flags)) if flags else content
