"""Changes a store's products and stock, for `catalog update` and `bestsellers refresh`."""

from dataclasses import dataclass, field

from redis import Redis

from understudy.commands.bestsellers import guard
from understudy.commands.bestsellers.releases import lists_of
from understudy.commands.catalog import guard as catalog_guard
from understudy.commands.catalog.change import CatalogChange
from understudy.older_formats import catalogs as older
from understudy.state.products.changing import ProductChanger, last_undo
from understudy.state.products.planning import ChangeResult
from understudy.state.redis import catalog_parts, deployment, product_tables, requirements, versions
from understudy.state.redis.heads import EDITS, STOCK, Place
from understudy.state.redis.versions import CATALOG, LISTS
from understudy_models.catalog.assortment import EVERY_CATEGORY, Assortment
from understudy_models.catalog.edits import changes_in
from understudy_models.catalog.items import CatalogFile
from understudy_models.catalog.reading.reader import catalog_file, read_catalog
from understudy_models.catalog.table import Catalog
from understudy_models.errors import TryAgain, UserError
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import Question
from understudy_models.tables.read_summary import FilesRead

_FACTS = {"price", "sale_price", "brand", "added_at", "deleted", "withdrawn"}
# A file that describes at least this share of the catalogue is published as a new catalogue
# version, not as edits to single products.
_EXPORT_SHARE = 0.9


@dataclass(frozen=True)
class Update:
    source: FilesRead
    served_ids: str
    version: str | None  # None if nothing was published.
    products: int
    on_sale: int
    put_on_sale: list[str]
    taken_off_sale: list[str]
    findings: list[str]
    notes: list[str]
    # Questions about the file's columns or values, for which a dry run assumed an answer.
    questions: list[Question]
    stock_only: bool = False  # Whether the update changed nothing but stock.
    # Ids that are not in the catalogue, and that this kind of file cannot add.
    unknown: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    # Ids in the file that stay out because they were deleted earlier.
    deleted: list[str] = field(default_factory=list)
    not_in_file: int = 0  # How many catalogue items a partial file did not mention.


def live_catalog(redis: Redis, store: str) -> Catalog | None:
    version = versions.live(redis, CATALOG, store)
    edits = product_tables.read(redis, Place(EDITS, store)).entries()
    return catalog_parts.catalog_of(version).with_edits(edits) if version else None


def for_refresh(
    redis: Redis, store: str, inputs: Inputs, *, dry_run: bool = False
) -> CatalogChange:
    change = CatalogChange(redis, store, replacing=bool(inputs.catalog))
    if file := catalog_file(inputs, change.live):
        stamp = change.stamp(dry_run=dry_run)
        catalog = older.refreshed(file, change.live) or Catalog.refreshed(file, change.live, stamp)
        change.propose(catalog, file)
    return change


def update(
    redis: Redis,
    store: str,
    inputs: Inputs,
    *,
    full: bool,
    dry_run: bool,
    approve: bool,
    absent_sold_out: bool = False,
) -> Update:
    if not dry_run:
        requirements.check_for_job(redis)
        deployment.wait_for_put_back(redis)
    if full:
        change = CatalogChange(redis, store, replacing=True)
        file = read_catalog(inputs, change.live.serve_column if change.live else "")
        stamp = change.stamp(dry_run=dry_run)
        change.propose(Catalog.of(file, change.live, stamp), file)
        return _publish(redis, store, change, whole=True, dry_run=dry_run, approve=approve)

    found = catalog_parts.live(redis, store)
    serve_column = found.summary.serve_column if found else ""
    file = read_catalog(inputs, serve_column, whole=False)
    if absent_sold_out and not file.items:
        raise UserError(f"{file.source.files[0]} holds no products")
    if absent_sold_out and (file.changes_products or not found):
        raise UserError("--absent-sold-out takes a file of ids and stock, and a live catalogue")
    if not found:
        return _first(redis, store, file, dry_run=dry_run, approve=approve)
    if file.serve_column != serve_column:
        raise UserError("changing --serve-column takes the whole catalogue: pass --full")
    says_more = file.describes_products or not _FACTS.isdisjoint(file.source.columns)
    if file.may_be_a_feed and found.listing.index.named(file.items):
        says_more = False
    if file.items and not (file.levels or says_more):
        raise UserError(
            f"{file.source.files[0]} would change nothing: no column was recognized as stock, "
            "published or category, or it is empty. Name one, as in --catalog-column stock=HEADER, "
            "or a column for each warehouse, as in stock=Leeds+Bath."
        )
    if not (file.describes_products and len(file.items) >= _EXPORT_SHARE * found.summary.items):
        changer = ProductChanger(redis, found, dry_run, approve)
        return _some_products(changer, file, absent_sold_out=absent_sold_out)

    change = CatalogChange(redis, store, replacing=False)
    if not change.live:
        raise TryAgain(f"the catalogue of store {store!r} was removed meanwhile")
    stamp = change.stamp(dry_run=dry_run)
    # Apply product edits that are older than this export first, so that they survive in any field
    # that the file does not set.
    live = change.live.with_edits(change.tables.edits.entries(), until=stamp)
    patched = live.patched(file, stamp)
    change.propose(change.live if patched is live else patched, file)
    return _publish(redis, store, change, whole=False, dry_run=dry_run, approve=approve)


def take_back(redis: Redis, store: str, *, stock: bool) -> ChangeResult | None:
    """Undoes the last stock feed or, if `stock` is false, the last file of product edits.

    Returns None if there is nothing to undo. The caller then rolls back the catalogue version.
    """
    deployment.wait_for_put_back(redis)
    if not (found := catalog_parts.live(redis, store)):
        raise UserError(f"store {store!r} has no catalogue to go back to")
    edits, feed = (last_undo(redis, Place(kind, store)) for kind in (EDITS, STOCK))
    if not stock and edits and edits.catalog == found.manifest.id:
        return ProductChanger(redis, found).take_back(EDITS, edits)
    if feed and (stock or not found.manifest.previous):
        return ProductChanger(redis, found).take_back(STOCK, feed)
    if stock:
        raise UserError(f"store {store!r} has no stock feed to take back")
    return None


def _first(redis: Redis, store: str, file: CatalogFile, **flags: bool) -> Update:
    if not (file.describes_products and versions.live_id(redis, LISTS, store)):
        why = (
            "no lists to check this file against"
            if file.describes_products
            else "a stock feed cannot be one"
        )
        raise UserError(
            f"store {store!r} has no catalogue to update, and {why}. If Redis was emptied, run "
            "`understudy restore STATE_DIR` first. If the file is the whole catalogue, pass --full."
        )
    change = CatalogChange(redis, store, replacing=True)
    change.propose(Catalog.of(file), file)
    return _publish(redis, store, change, whole=True, **flags)


def _publish(
    redis: Redis, store: str, change: CatalogChange, *, whole: bool, dry_run: bool, approve: bool
) -> Update:
    file, catalog, after = change.file, change.catalog, change.after
    assert file and catalog and after
    was, found = change.before or Assortment.of([]), change.findings
    if not whole:
        found = found + catalog_guard.none_known(len(file.items), any(map(was.knows, file.items)))
    elif lists := lists_of(versions.live(redis, LISTS, store)):
        leaders = lists.bestsellers[EVERY_CATEGORY]
        found = found + guard.strangers(leaders, set(filter(after.knows, leaders)), "the file", 0.5)
    held_back = dry_run or (found and not approve)
    new = [] if held_back else change.versions()
    if new:
        versions.publish(redis, new)
    left_out = after.unknown(file.items)
    return Update(
        file.source,
        catalog.served_ids,
        new[0].manifest.id if new else None,
        after.products,
        len(after.on_sale),
        put_on_sale=sorted(after.on_sale_but_not_in(was)),
        taken_off_sale=sorted(was.on_sale_but_not_in(after)),
        findings=found,
        notes=change.notes(),
        questions=file.questions,
        unknown=sorted(left_out.difference(catalog.dropped)),
        added=sorted(was.unknown(after.facts.ids)),
        deleted=sorted(left_out.intersection(catalog.dropped)),
        not_in_file=0 if whole else max(0, len(catalog.items) - len(file.items)),
    )


def _some_products(changer: ProductChanger, file: CatalogFile, *, absent_sold_out: bool) -> Update:
    def check(result: ChangeResult, on_sale_before: int) -> list[str]:
        is_any_known = len(result.unknown) + len(result.added) < len(file.items)
        emptied = catalog_guard.emptied(on_sale_before, result.on_sale)
        unknown = catalog_guard.none_known(len(file.items), is_any_known)
        return unknown + (emptied if result.taken_off_sale else [])

    summary, listing = changer.catalog.summary, changer.catalog.listing
    dropped = listing.dropped(file.items) if file.changes_products else set()
    result = changer.apply_file(
        file.source.files[0], changes_in(file, dropped), check, absent_sold_out=absent_sold_out
    )
    return Update(
        file.source,
        summary.served_ids,
        result.version,
        result.products,
        result.on_sale,
        result.put_on_sale,
        result.taken_off_sale,
        result.findings,
        file.notes,
        file.questions,
        stock_only=result.stock_only,
        unknown=[i for i in result.unknown if i not in dropped],
        added=result.added,
        deleted=[i for i in result.unknown if i in dropped],
        not_in_file=max(0, summary.items - len(file.items) + len(result.unknown)),
    )
