"""Applies stock and edits to a catalogue, processing only what has changed since the last time."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from redis import Redis

from understudy.state.redis import catalog_parts, product_tables
from understudy.state.redis.product_tables import NO_CHANGES, ProductTables
from understudy.state.redis.versions import Version
from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.edits import Listing
from understudy_models.catalog.families import Families
from understudy_models.catalog.stock import Variant, is_on_sale

_MOST_AT_ONCE = 2000  # `gone_off_sale` skips a table in which more entries than this have changed.


def applied(
    assortment: Assortment,
    listing: Listing,
    tables: ProductTables,
    since: ProductTables = NO_CHANGES,
) -> Assortment:
    """Returns `assortment` with `tables` applied, or the same object if nothing changes.

    `since` is the earlier state of the tables, which `assortment` already includes.
    """
    pause, stock = listing.pause, tables.stock
    if tables.edits.buckets:
        listing = replace(listing, read_edits=tables.edits.buckets.get)
    new_edits = tables.edits.changes_since(since.edits, pause)
    edited = [item_id for item_id, edit in new_edits if edit.stamp > listing.as_of]
    assortment, variants = _with_facts(assortment, listing, edited)
    # Most feed rows say "in stock" of a product that is already on sale, and can be skipped.
    restocked = [
        item_id
        for item_id, level in stock.changes_since(since.stock, pause)
        if not (level.in_stock and assortment.is_on_sale(assortment.served_id(item_id)))
    ]
    if not (variants or restocked):
        return assortment
    variants |= listing.find([*(i for i, some in variants.items() if not some), *restocked])[1]
    levels = stock.get((variant.id for some in variants.values() for variant in some), pause)
    on_sale = {}
    for product_id, some in variants.items():
        on_sale[product_id] = is_on_sale(some, levels)
        pause()
    return assortment.restocked(on_sale, pause)


def gone_off_sale(listing: Listing, tables: ProductTables, since: ProductTables) -> list[str]:
    """Returns the products that were changed after `since` and are not on sale. To stay quick, it
    skips a stock or edit table with very many changes.
    """
    ids: list[str] = []
    for changes in (
        tables.stock.changes_since(since.stock),
        tables.edits.changes_since(since.edits),
    ):
        some = [item_id for item_id, _ in islice(changes, _MOST_AT_ONCE + 1)]
        ids += some if len(some) <= _MOST_AT_ONCE else []
    _, variants = replace(listing, read_edits=tables.edits.buckets.get).find(ids)
    levels = tables.stock.get(variant.id for some in variants.values() for variant in some)
    return [product_id for product_id, some in variants.items() if not is_on_sale(some, levels)]


def in_force(redis: Redis, store: str, version: Version) -> Assortment:
    """The catalogue as servers see it: `version` with the current stock and edits applied."""
    listed, listing = catalog_parts.assortment_of(version), catalog_parts.listing_of(version)
    return applied(listed, listing, product_tables.read_both(redis, store))


def _with_facts(
    assortment: Assortment, listing: Listing, edited: Iterable[str]
) -> tuple[Assortment, dict[str, list[Variant]]]:
    """Returns the edited assortment, and the variants of each product that the items belong or
    belonged to. An id that is no longer a product keeps its row, and has no variants."""
    names = {name for item_id in edited for name in (item_id, assortment.served_id(item_id))}
    if not names:
        return assortment, {}
    items = listing.items(names)
    families, names = Families(items, listing.pause), names | items.keys()
    before = {i for i in map(assortment.served_id, names) if i in assortment.facts.row_of}
    served_as = {name: name for name in names} | families.served_as()
    variants: dict[str, list[Variant]] = {product_id: [] for product_id in before}
    changed = assortment.with_products(families.products.values(), served_as)
    return changed, variants | families.variants()
