"""A replaced release is freed without the garbage collector, in steps, once nothing reads it."""

import gc
import weakref
from types import SimpleNamespace

import pytest

from tests.support.following import shop
from tests.support.gateway import publish
from understudy.core.filters import Filters
from understudy.gateway.pages import WidgetRequest
from understudy.gateway.shelves.sources import Sources
from understudy_models.catalog.assortment import Assortment, Product


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


def catalog(prefix):
    return Assortment.of([Product(f"{prefix}{n}", brand=prefix) for n in range(1000)])


def test_cached_filters_keep_no_old_release_alive(redis, start):
    follower, sources, releases = start(), Sources({}, 1e9, 1e9, lambda: 0), []
    for prefix in "ABCD":
        publish(redis, catalog(prefix))
        publish(redis, [f"{prefix}1"])
        widget = WidgetRequest("bestsellers", filters=Filters(brand=prefix))
        visit = SimpleNamespace(shop=shop(follower))
        for _ in range(5):
            assert [list(r.product_ids) for r in sources.bestsellers(visit, widget)] == [
                [f"{prefix}1"]
            ]
        releases += [weakref.ref(visit.shop.assortment.facts), weakref.ref(visit.shop.lists)]
    assert [release() is not None for release in releases] == [False] * 6 + [True] * 2


def test_a_release_stays_whole_for_its_last_reader_and_is_then_emptied(redis, start):
    publish(redis, catalog("A"))
    follower = start()
    reader = shop(follower)
    rows = reader.assortment.facts.row_of
    publish(redis, catalog("B"))
    assert shop(follower).allows("B7") and shop(follower).allows("B7")
    assert reader.allows("A7") and len(rows) == 1000
    del reader
    follower.poll()
    assert not rows
