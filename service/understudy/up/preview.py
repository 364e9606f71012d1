"""What the preview page shows. All of it comes from the running gateway."""

import random
import time
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any
from urllib.request import ProxyHandler, build_opener

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from understudy.client import Answer, Client, Widget
from understudy.outcomes import UNHEALTHY, Reason
from understudy.up.showcase import Showcase
from understudy.up.stack import Stack, logged

_COUNT = 6
_SHOWN_AS_FAILED = UNHEALTHY | {Reason.SWITCHED_OFF}  # To a shop's owner, that is an outage too.
_EVENTS_ARRIVE_WITHIN = 0.5


class Visitor(msgspec.Struct):
    user_id: str = ""
    locale: str = ""


@dataclass(frozen=True)
class Preview:
    stack: Stack
    client: Client
    showcase: Showcase
    leader: str  # The bestseller, which a visitor with no purchases is looking at.

    def shoppers(self) -> list[str]:
        return list(self.showcase.shoppers)

    def page(self, visitor: Visitor) -> dict[str, Any]:
        bought = self.showcase.shoppers.get(visitor.user_id, [])
        viewed = next(iter(bought), self.leader)
        widgets = [
            Widget(placement="for_you", count=_COUNT),
            Widget(placement="related", count=_COUNT, product_ids=[viewed]),
            Widget(placement="buy_again", count=_COUNT),
        ]
        answers = self.client.page(widgets, user_id=visitor.user_id, locale=visitor.locale)
        return {
            "viewed": self._product(viewed),
            "widgets": [
                asdict(answer)
                | {
                    "placement": widget["placement"],
                    "kind": _kind(answer.fallback_reason),
                    "products": list(map(self._product, answer.product_ids)),
                    "events": self._events(answer),
                }
                for widget, answer in zip(widgets, answers, strict=True)
            ],
        }

    def crowd(self) -> None:
        """A few other visitors, one of them a guest, so that the chart has traffic to show."""
        for user_id in ["", *random.choices(self.shoppers() or [""], k=random.randint(3, 7))]:
            self.client.recommend(user_id=user_id)

    def state(self) -> dict[str, Any]:
        return {"model": self.stack.model.state, "counts": self._counts(), "time": time.time()}

    def _product(self, product_id: str) -> dict[str, str]:
        return {
            "id": product_id,
            "name": self.showcase.names.get(product_id, product_id),
            "category": self.showcase.categories.get(product_id, ""),
        }

    def _events(self, answer: Answer) -> list[Any]:
        deadline = time.monotonic() + _EVENTS_ARRIVE_WITHIN
        while answer.request_id:
            events = logged(self.stack.gateway, answer.request_id)
            if time.monotonic() > deadline or any(e["event"] == "run_completed" for e in events):
                return events
            time.sleep(0.02)
        return []

    def _counts(self) -> Counter[str] | None:
        """Widgets served since the gateway started, by kind; None if its metrics do not answer."""
        try:
            with build_opener(ProxyHandler({})).open(self.stack.metrics_url, timeout=2) as page:
                text = page.read().decode()
        except OSError:
            return None
        counts = Counter(model=0, healthy=0, failed=0)
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                if sample.name == "understudy_fallbacks_total":
                    counts[_kind(sample.labels["reason"])] += int(sample.value)
                elif sample.name == "understudy_requests_total":
                    counts["model"] += int(sample.value) * (sample.labels["source"] == "model")
        return counts


def _kind(reason: str | None) -> str:
    return "model" if reason is None else "failed" if reason in _SHOWN_AS_FAILED else "healthy"
