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
from understudy_models.errors import UserError
from understudy_models.exports.catalog_reader import read_catalog
from understudy_models.exports.inputs import Inputs
from understudy_models.exports.read_summary import Source

ITEMS = "items.msgpack.zlib"
_NOTHING = Assortment.of([])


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
    about = {"input": name, "products": assortment.products, "on_sale": len(assortment.on_sale)}
    parts = {SERVED: assortment.encode(), ITEMS: catalog.encode()}
    return Version.pack(CATALOG, store, previous, about, parts)


def findings(before: Assortment | None, after: Assortment, unknown_rows: int = 0) -> list[str]:
    before = before or _NOTHING
    products = before.products, after.products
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

    was = before or _NOTHING
    unknown_rows = len(file.items) if kept and not any(map(was.knows, file.items)) else 0
    found = findings(before, after, unknown_rows)
    if not kept and (lists := lists_of(versions.live(redis, LISTS, store))):
        leaders = lists.bestsellers[EVERY_CATEGORY]
        found += guard.strangers(leaders, set(filter(after.knows, leaders)), "the file", 1 / 2)
    elif not (live or full):
        raise UserError(
            f"store {store!r} has no catalogue to update, and no lists to check this file against. "
            "If Redis was emptied, run `understudy restore STATE_DIR` first. If the file is the "
            "whole catalogue, pass --full."
        )

    published = None
    if not dry_run and (approve or not found):
        previous = version.manifest.id if version else None
        new = pack(store, previous, catalog, after, str(inputs.catalog))
        versions.publish(redis, [new])
        published = new.manifest.id
    put_on_sale = [i for i in after.on_sale if i not in was.on_sale]
    return Update(
        file.source,
        catalog.served_ids,
        published,
        products=after.products,
        on_sale=len(after.on_sale),
        put_on_sale=sorted(put_on_sale),
        taken_off_sale=sorted(i for i in was.on_sale if i not in after.on_sale),
        added=sorted(i for i in (*put_on_sale, *after.off_sale()) if not was.knows(i)),
        deleted=sorted(i for i in catalog.dropped if i in file.items and not after.knows(i)),
        not_in_file=max(0, len(catalog.items) - len(file.items)) if kept else 0,
        findings=found,
    )
