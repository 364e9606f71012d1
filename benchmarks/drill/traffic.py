"""The storefront: seeded requests through the real client, each answer put to the oracle."""

import random
import time
from array import array
from collections import Counter
from collections.abc import Mapping
from threading import Lock

from benchmarks.drill import shop
from benchmarks.drill.http_client import HttpClient
from benchmarks.drill.oracle import Timeline, is_honest
from understudy.client import UNREACHABLE, Client, Visit, Widget

_STORES = [*shop.BUSY_STORES * 8, shop.NEW_STORE, shop.PICKS_STORE, shop.BARE_STORE]
_SHOPPERS = ["regular"] * 12 + ["terse", "empty", "unknown", "private", "", ""]
_PLACEMENTS = [*("for_you", "related") * 3, *("buy_again", "similar") * 2]
_PLACEMENTS += ["recently_viewed", "bestsellers", "new_arrivals"]
_EXAMPLES = 10


class Traffic:
    def __init__(self, timelines: Mapping[str, Timeline]) -> None:
        self.seconds = array("f")  # One for each request.
        self.sources: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.wrong = Counter(failed=0, dishonest=0)
        self.examples: list[str] = []
        self._timelines, self._lock = timelines, Lock()

    def send_one(self, client: Client | HttpClient, rng: random.Random) -> None:
        visit = _visit(rng)
        widgets = [_widget(rng, visit["store"]) for _ in range(3 if rng.random() < 0.05 else 1)]
        sent = time.monotonic()
        if len(widgets) == 1:
            answers = [client.recommend(**visit, **widgets[0])]
        else:
            answers = client.page(widgets, **visit)
        received = time.monotonic()
        possible = self._timelines[visit["store"]].between(sent, received)
        verdict = None
        if UNREACHABLE in answers:
            verdict = "failed"
        elif not any(is_honest(facts, visit, widgets, answers) for facts in possible):
            verdict = "dishonest"
        with self._lock:
            self.seconds.append(received - sent)
            for answer in answers:
                self.sources[answer.source] += 1
                self.reasons[answer.fallback_reason or "none"] += 1
            if verdict:
                self.wrong[verdict] += 1
                if self.wrong[verdict] <= _EXAMPLES:
                    when = f"{time.strftime('%X')} after {received - sent:.3f} s"
                    self.examples.append(f"{verdict} at {when}: {visit} {widgets} {answers}")


def _visit(rng: random.Random) -> Visit:
    kind = rng.choice(_SHOPPERS)
    user_id = kind and f"{kind}-{rng.choice([0, rng.randrange(100)])}"
    return Visit(store=rng.choice(_STORES), user_id=user_id, opt_out=kind == "private")


def _widget(rng: random.Random, store: str) -> Widget:
    products = shop.products(store)
    widget = Widget(placement=rng.choice(_PLACEMENTS))
    widget["count"] = rng.choice([1, 5, 10, 10, 20])
    if rng.random() < (0.9 if widget["placement"] in ("related", "similar") else 0.2):
        widget["product_ids"] = [rng.choice(products[:4])]
    if rng.random() < 0.2:
        widget["min_count"] = rng.randint(1, widget["count"])
    if rng.random() < 0.2:
        widget["exclude_product_ids"] = rng.sample(products, 8)
    if rng.random() < 0.1:
        widget["offset"] = rng.choice([5, 20])
    if store not in (shop.PICKS_STORE, shop.BARE_STORE):
        filters = {"category": rng.choice(shop.CATEGORIES), "brand": "Bolt", "max_price": 10}
        widget |= {name: value for name, value in filters.items() if rng.random() < 0.1}
    return widget
