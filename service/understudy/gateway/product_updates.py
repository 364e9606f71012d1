"""UpdateProducts: checks the shop's changes, and stores them as `catalog update` would."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from redis import Redis

from understudy.core.defaults import DEFAULT_STORE
from understudy.gateway.limits import MAX_STORE_BYTES, Malformed, check_text
from understudy.gateway.shopper_calls.writer import NotStored, Writer
from understudy.state.products.changing import MOST_PUSHED, ProductChanger
from understudy.state.redis import catalog_parts, versions
from understudy.state.redis.catalog_parts import LiveCatalog
from understudy.state.redis.connection import REDIS_ERRORS
from understudy.state.replica.follower import Follower
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.catalog.edits import ProductChange
from understudy_models.catalog.items import VARIANT_PREFIX, Item
from understudy_models.catalog.stock import Level
from understudy_models.errors import TryAgain, UserError
from understudy_models.pacing import GiveWay

MAX_CATEGORIES = 20
MAX_TITLE_BYTES = 1024
_LONGEST_WAIT_SECONDS = 10


class _Update(NamedTuple):
    """One UpdateProducts call."""

    store: str
    changes: Sequence[ProductChange]
    deadline: float  # In `time.monotonic` seconds.


class ProductUpdates:
    """Makes one write at a time. Calls that arrive meanwhile share the next write."""

    def __init__(self, redis: Callable[[], Redis], follower: Follower) -> None:
        self._redis, self._follower = redis, follower
        self._catalogs: dict[str, LiveCatalog] = {}  # The live catalogue of each store.
        self._writer = Writer[_Update, list[str]](self._write, lambda call: len(call.changes))

    def update(self, request: pb.UpdateProductsRequest, time_left: float) -> list[str]:
        """Stores the changes, and returns unknown ids. Raises Malformed, NotStored or UserError."""
        store = check_text("store", request.store, MAX_STORE_BYTES) or DEFAULT_STORE
        deadline = time.monotonic() + min(time_left, _LONGEST_WAIT_SECONDS)
        return self._writer.store(_Update(store, _read_changes(request.products), deadline))

    def _write(self, calls: Sequence[_Update]) -> list[list[str] | Exception]:
        return [outcome for group in _groups(calls) for outcome in self._write_together(group)]

    def _write_together(self, calls: Sequence[_Update]) -> Sequence[list[str] | Exception]:
        """Writes the calls together. Returns the unknown product ids, or the error, of each."""
        # A call that is written after its deadline could overwrite its caller's next call.
        error: Exception = NotStored("earlier calls still wait for Redis; send this one again")
        if time.monotonic() < min(call.deadline for call in calls):
            changes = [change for call in calls for change in call.changes]
            try:
                unknown = set(self._store(calls[0].store, changes))
                return [sorted(unknown & {c.item.id for c in call.changes}) for call in calls]
            except NotStored as not_stored:
                return [not_stored] * len(calls)
            except UserError as refusal:
                error = refusal
        if len(calls) == 1:
            return [error]
        # One late or refused call must not fail the others.
        return [outcome for call in calls for outcome in self._write_together([call])]

    def _store(self, store: str, changes: Sequence[ProductChange]) -> list[str]:
        if not self._follower.is_in_own_deployment:
            raise NotStored("the gateway has not reached its own deployment's Redis; send again")
        try:
            redis = self._redis()
            catalog, ids = self._catalog(redis, store), self._follower.deployment_ids
            return ProductChanger(redis, catalog, deployment_ids=ids).push(changes).unknown
        except (*REDIS_ERRORS, TryAgain, versions.Corrupt) as error:
            self._catalogs.pop(store, None)
            raise NotStored(f"Redis did not confirm ({type(error).__name__}); send again") from None

    def _catalog(self, redis: Redis, store: str) -> LiveCatalog:
        known = self._catalogs.get(store)
        if known and known.manifest.id == versions.live_id(redis, versions.CATALOG, store):
            return known
        if found := catalog_parts.live(redis, store, GiveWay()):
            self._catalogs[store] = found
            return found
        if self._follower.snapshot.shop(store).assortment:
            raise NotStored("Redis has lost the catalogue; send again once it has been put back")
        raise UserError("the store has no catalogue: load one with `understudy catalog update`")


def _groups(calls: Sequence[_Update]) -> list[list[_Update]]:
    """Splits the calls, in order, into groups that can each be one write.

    No two calls in a group name the same item, because one write does not keep their order.
    """
    groups: list[list[_Update]] = []
    named: set[str] = set()
    store, size = "", 0
    for call in calls:
        ids = {i for change in call.changes for i in (*change.ids, change.item.parent) if i}
        if call.store != store or size + len(call.changes) > MOST_PUSHED or named & ids:
            groups.append([])
            store, size, named = call.store, 0, set()
        groups[-1].append(call)
        named |= ids
        size += len(call.changes)
    return groups


def _read_changes(products: Sequence[pb.ProductUpdate]) -> list[ProductChange]:
    if not 1 <= len(products) <= MOST_PUSHED:
        raise Malformed(f"products must hold 1 to {MOST_PUSHED} entries")
    merged: dict[str, dict[str, Any]] = {}
    for index, product in enumerate(products):
        try:
            merged.setdefault(product.product_id, {}).update(_fields(product))
        except Malformed as error:
            raise Malformed(f"products[{index}].{error}") from None
    return [_change(product_id, fields) for product_id, fields in merged.items()]


def _fields(product: pb.ProductUpdate) -> dict[str, Any]:
    fields: dict[str, Any] = {field.name: value for field, value in product.ListFields()}
    if not fields.pop("product_id", ""):
        raise Malformed("product_id is required")
    for name in ("product_id", "parent_id", "brand"):
        check_text(name, getattr(product, name))
    check_text("title", product.title, MAX_TITLE_BYTES)
    if not 0 <= product.price < math.inf:
        raise Malformed("price must be a finite number, 0 or more")
    if not math.isfinite(product.stock):
        raise Malformed("stock must be a finite number")
    if len(product.categories) > MAX_CATEGORIES:
        raise Malformed(f"categories must hold at most {MAX_CATEGORIES} entries")
    if product.categories:
        paths = (check_text("categories", path).split(">") for path in product.categories)
        tidied = (" > ".join(filter(None, map(str.strip, levels))) for levels in paths)
        fields["categories"] = [path for path in tidied if path]
    if "parent_id" in fields:
        parent = fields.pop("parent_id")
        fields["parent"] = "" if parent == product.product_id else parent
    return fields


def _change(product_id: str, fields: dict[str, Any]) -> ProductChange:
    level = Level(in_stock=fields.pop("stock") > 0) if "stock" in fields else None
    may_add = any(map(fields.get, ("parent", "title", "categories", "published")))
    item = Item(product_id, fields.get("parent", ""), added_at=int(time.time()))
    # Unlike in a feed, a number that is both a product's and a variant's means the product.
    ids = item.possible_ids if item.parent else [product_id, VARIANT_PREFIX + product_id]
    return ProductChange(item, ids, fields, level, may_add)
