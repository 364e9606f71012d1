"""A gateway's handling of events, in this process."""

from collections import namedtuple
from dataclasses import replace
from unittest.mock import patch

from understudy.core.cohorts import COHORTS
from understudy.gateway.observability import metrics
from understudy.gateway.request_ids import RequestIds
from understudy.gateway.shopper_calls.recorder import Recorder
from understudy.gateway.shopper_calls.rights import ShopperRights
from understudy.shoppers import erasure
from understudy.shoppers.events import ShopperEvent
from understudy.state.lists import Lists
from understudy.state.records import records
from understudy.state.snapshot import Shop, Snapshot
from understudy_models.pseudonyms import Pseudonyms

Seen = namedtuple("Seen", "viewed cart bought")


def view(product, event_id=""):
    return ShopperEvent("view", product, event_id=event_id)


def cart_add(product):
    return ShopperEvent("cart_add", product)


def purchase(product):
    return ShopperEvent("purchase", product)


def refund(product):
    return ShopperEvent("refund", product)


def click(product, request_id):
    return ShopperEvent("click", product, request_id)


class Desk:
    """Stores "a" and "b" are published."""

    def __init__(self, redis):
        self.redis, self.pseudonyms, self.snapshot = redis, Pseudonyms("key"), Snapshot()
        for store in "ab":
            self.set_shop(store)
        self.recorder = Recorder(lambda: redis, lambda: self.snapshot, self.pseudonyms)
        sessions = self.recorder.sessions
        self.rights = ShopperRights(lambda: redis, self._latest, sessions.of, self.pseudonyms, None)

    def _latest(self):
        """The snapshot, once it has followed store "a"'s erasures."""
        if forgotten := frozenset(records.read(self.redis).forgotten("a")):
            self.set_shop("a", forgotten=forgotten, forgotten_under=self.pseudonyms.fingerprint)
        return self.snapshot

    def set_shop(self, store, **fields):
        shops = {**self.snapshot.shops, store: Shop(Lists(0, {}), **fields)}
        self.snapshot = replace(self.snapshot, shops=shops)

    def record(self, *events, user="u", visitor="", store="a"):
        return self.recorder.record(store, user, visitor, events)

    def session(self, user="u", visitor="", store="a"):
        self.recorder.poll()
        found = self.recorder.sessions.of(store, user, visitor)
        return Seen(list(found.viewed), list(found.cart), list(found.bought))

    def forget(self, user="u"):
        with patch.object(erasure, "_GATEWAYS_FOLLOW_WITHIN", 0):
            return self.rights.forget("a", user)[1]

    def request_id(self):
        return RequestIds(self.pseudonyms).issue(next(iter(COHORTS)), "a")

    def clicked_widgets(self):
        counters = (metrics.of_store(store, self.snapshot.shop(store)) for store in "ab")
        return sum(counter._value.get() for of in counters for counter in of.clicked.values())
