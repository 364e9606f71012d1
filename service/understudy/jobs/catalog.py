"""Changes a store's stock and products without ranking again."""

import time
from dataclasses import dataclass

from msgspec.structs import replace
from redis import Redis

from understudy.jobs import guard
from understudy.jobs.releases import lists_of
from understudy.store import versions
from understudy.store.versions import CATALOG, LISTS, SERVED, Version
from understudy_models.assortment import EVERY_CATEGORY, Assortment
from understudy_models.catalog import Catalog
from understudy_models.exports.account import Source
from understudy_models.exports.catalog import read_catalog
from understudy_models.exports.inputs import Inputs

ITEMS = "items.msgpack.zlib"


@dataclass(frozen=True)
class Update:
    source: Source
    served_ids: str
    version: str | None  # None if nothing was published.
    products: int
    on_sale: int
    put_on_sale: list[str]
    taken_off_sale: list[str]
    added: list[str]
    deleted: list[str]  # Named by a partial file, but dropped by a full one.
    not_in_file: int  # Items that a partial update left as they were.
    findings: list[str]


def live_catalog(redis: Redis, store: str) -> Catalog | None:
    return catalog_of(versions.live(redis, CATALOG, store))


def catalog_of(version: Version | None) -> Catalog | None:
    return Catalog.decode(version.part(ITEMS)) if version else None


def pack(
    store: str, previous: str | None, catalog: Catalog, assortment: Assortment, name: str
) -> Version:
    about = {"input": name, "products": len(_products(assortment))}
    about["on_sale"] = len(assortment.on_sale)
    parts = {SERVED: assortment.encode(), ITEMS: catalog.encode()}
    return Version.pack(CATALOG, store, previous, about, parts)


def findings(before: Assortment | None, after: Assortment, unknown_rows: int = 0) -> list[str]:
    before = before or Assortment({}, {}, {}, {})
    products = len(_products(before)), len(_products(after))
    on_sale = len(before.on_sale), len(after.on_sale)
    return list(guard.catalog_findings(products, on_sale, unknown_rows=unknown_rows))


def update(
    redis: Redis, store: str, inputs: Inputs, *, full: bool, dry_run: bool, approve: bool
) -> Update:
    version = versions.live(redis, CATALOG, store)
    live = catalog_of(version)
    before = Assortment.decode(version.part(SERVED)) if version else None
    file = read_catalog(inputs, live)
    kept = None if full else live
    if kept:
        catalog = kept.patched(file, time.time())
    else:
        catalog = replace(Catalog.of(file, live), updated_at=time.time())
    after = catalog.assortment()

    known = _known(before) if before else set()
    unknown_rows = len(file.items) if kept and known.isdisjoint(file.items) else 0
    found = findings(before, after, unknown_rows)
    if not kept and (lists := lists_of(versions.live(redis, LISTS, store))):
        found += guard.strangers(
            lists.bestsellers[EVERY_CATEGORY], _known(after), "the file", 1 / 2
        )

    published = None
    if not dry_run and (approve or not found):
        previous = version.manifest.id if version else None
        new = pack(store, previous, catalog, after, str(inputs.catalog))
        versions.publish(redis, [new])
        published = new.manifest.id
    was_on_sale = before.on_sale.keys() if before else set[str]()
    return Update(
        file.source,
        catalog.served_ids,
        published,
        products=len(_products(after)),
        on_sale=len(after.on_sale),
        put_on_sale=sorted(after.on_sale.keys() - was_on_sale),
        taken_off_sale=sorted(was_on_sale - after.on_sale.keys()),
        added=sorted(_products(after) - known),
        deleted=sorted(file.items.keys() & set(catalog.dropped) - _known(after)),
        not_in_file=max(0, len(catalog.items) - len(file.items)) if kept else 0,
        findings=found,
    )


def _known(assortment: Assortment) -> set[str]:
    return {*assortment.on_sale, *assortment.served_as}


def _products(assortment: Assortment) -> set[str]:
    return {*assortment.on_sale, *assortment.served_as.values()}
