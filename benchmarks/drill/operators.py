"""The operator, who changes the shop in Redis and tells the oracle."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import grpc
import msgspec
from redis import Redis

from benchmarks.drill import shop
from benchmarks.drill.oracle import Timeline, is_honest
from benchmarks.drill.shop import Facts
from benchmarks.drill.stage import DrilledGateway, Stage
from tests.support.gateway import publish
from tests.support.processes import eventually
from understudy.client import Answer, Visit, Widget
from understudy.state.lists import Lists
from understudy.state.records import records
from understudy.state.records.kinds import Block, Switch
from understudy.state.redis import versions
from understudy.state.redis.catalog_parts import CatalogSummary, lookup_parts
from understudy.state.redis.connection import connected
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.catalog.families import Families
from understudy_models.catalog.items import Item
from understudy_models.catalog.table import Catalog
from understudy_models.tables.read_summary import FilesRead

_HALF = shop.RANKED // 2  # Blocks take one half and stock the other, so that each change shows.


class Operator:
    def __init__(self, stage: Stage, rng: random.Random) -> None:
        self.timelines: dict[str, Timeline] = defaultdict(Timeline)
        self.seconds_to_follow: list[float] = []
        self.hasty = False  # Whether it writes while the replica or a gateway is cut off.
        self._stage, self._rng = stage, rng
        self._sold_out: dict[str, set[str]] = {}  # By store, as is the next.
        self._unpublished: dict[str, list[str]] = defaultdict(list)

    def open_shop(self) -> None:
        self.restock(shop.NEW_STORE)
        for store in shop.BUSY_STORES:
            for change in (self.restock, self.release, self.block, self.push):
                change(store)
            views = [{"type": "EVENT_TYPE_VIEW", "product_id": p} for p in shop.views(store)[::-1]]
            request = pb.RecordEventsRequest(user_id=shop.VIEWER, store=store, events=views)
            self._stage.gateways[0].stub.RecordEvents(request, timeout=30)

    def release(self, store: str) -> None:
        ranking = self._rng.sample(shop.products(store)[: shop.RANKED], shop.RANKED)
        stale = self._rng.random() < 0.2
        as_of = int(time.time()) - 30 * 86400 * stale
        facts = replace(
            self.timelines[store].latest, ranking=tuple(ranking), as_of=as_of, stale=stale
        )
        lists = Lists(as_of, _by_category(ranking), shop.bought_with(store))
        self._change(store, facts, partial(publish, content=lists, store=store))

    def release_and_roll_back(self, store: str) -> None:
        before = self.timelines[store].latest
        self.release(store)
        self._change(store, before, lambda redis: versions.roll_back(redis, versions.LISTS, store))

    def restock(self, store: str) -> None:
        facts, products = self.timelines[store].latest, shop.products(store)
        sold_out = self._sold_out[store] = set(self._rng.sample(products[_HALF : shop.RANKED], 8))
        items = {
            p: Item(
                p,
                categories=[shop.category_of(p)],
                in_stock=p not in sold_out,
                added_at=int(time.time()) - number if number >= shop.RANKED else None,
                brand=shop.brand_of(p),
                price=shop.price_of(p),
            )
            for number, p in enumerate(products)
        }
        catalog = Catalog(items, "", FilesRead(["drill"], "plain", {}))
        facts = replace(facts, on_sale=self._on_sale(store))
        self._change(store, facts, partial(_publish_catalog, catalog=catalog, store=store))

    def push(self, store: str) -> None:
        """Unpublishes a product through a gateway or, once there are two, publishes one again."""
        unpublished = self._unpublished[store]
        choices = unpublished if unpublished[1:] else shop.products(store)[_HALF : shop.RANKED]
        product = self._rng.choice(choices)
        published = product in unpublished
        (unpublished.remove if published else unpublished.append)(product)
        change = pb.ProductUpdate(product_id=product, published=published)
        request = pb.UpdateProductsRequest(store=store, products=[change])
        gateway = self._rng.choice(self._stage.gateways)
        facts = replace(self.timelines[store].latest, on_sale=self._on_sale(store))
        self._change(store, facts, lambda _: eventually(partial(_stores, gateway, request)))

    def _on_sale(self, store: str) -> frozenset[str]:
        off_sale = self._sold_out[store].union(self._unpublished[store])
        return frozenset(shop.products(store)) - off_sale

    def block(self, store: str, product: str | None = None) -> str:
        """Blocks `product` or one more or, once there are eight, lifts a block."""
        facts = self.timelines[store].latest
        lifting = len(facts.blocked) >= 8 and not product
        choices = facts.blocked if lifting else set(shop.products(store)[:_HALF]) - facts.blocked
        product = product or self._rng.choice(sorted(choices))
        self._change(
            store,
            replace(facts, blocked=facts.blocked ^ {product}),
            lambda redis: records.add(
                redis, Block(store=store, product_id=product, lifted=lifting)
            ),
        )
        return product

    def flip_switch(self, store: str) -> None:
        facts = self.timelines[store].latest
        switch = Switch(store=store, off=not facts.switched_off)
        self._change(
            store,
            replace(facts, switched_off=not facts.switched_off),
            lambda redis: records.add(redis, switch),
        )

    def _change(self, store: str, facts: Facts, write: Callable[[Redis], object]) -> None:
        if not self.hasty:
            self._stage.redis.settle()
        with self.timelines[store].changing_to(facts), connected(self._stage.redis.url) as redis:
            write(redis)
            written = time.monotonic()
            for gateway in self._stage.gateways:
                eventually(partial(has_followed, gateway, store, facts))
            if not self.hasty:
                self.seconds_to_follow.append(time.monotonic() - written)


def has_followed(gateway: DrilledGateway, store: str, facts: Facts) -> bool:
    """This shopper always gets the whole fallback list, with a reason that shows the switch."""
    visit, widget = Visit(store=store, user_id="unknown-probe"), Widget(count=100)
    return is_honest(facts, visit, [widget], [Answer.of(gateway.recommend(**visit, **widget))])


def _publish_catalog(redis: Redis, catalog: Catalog, store: str) -> None:
    families, previous = Families(catalog.items), versions.live_id(redis, versions.CATALOG, store)
    count = len(catalog.items)
    about = msgspec.to_builtins(CatalogSummary("drill", count, count, count, "", ""))
    parts = {versions.SERVED: families.assortment().encode(), **lookup_parts(catalog, families)}
    versions.publish(
        redis, [versions.Version.pack(versions.CATALOG, store, previous, about, parts)]
    )


def _stores(gateway: DrilledGateway, request: pb.UpdateProductsRequest) -> bool:
    """A gateway that is still finding Redis after a fault asks for the call again."""
    try:
        gateway.stub.UpdateProducts(request, timeout=30, wait_for_ready=True)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.UNAVAILABLE:
            raise
        return False
    return True


def _by_category(ranking: Sequence[str]) -> dict[str, list[str]]:
    lists = {c: [p for p in ranking if shop.category_of(p) == c] for c in shop.CATEGORIES}
    return lists | {"": list(ranking)}
