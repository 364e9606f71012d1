"""What the preview page shows. All of it comes from the running gateway."""

import random
import secrets
import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.request import ProxyHandler, build_opener

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from understudy.client import Answer, Client, Event, Shopper
from understudy.core.outcomes import UNHEALTHY, Reason
from understudy.core.placements import PLACEMENTS
from understudy.local.showcase import Showcase
from understudy.local.stack import Stack, logged
from understudy_models.tables.ids import customer_id

_COUNT, _FOUND = 6, 12
_HOME = ("for_you", "related", "buy_again", "recently_viewed")
_PRODUCT_PAGE = ("related", "similar", "for_you", "recently_viewed")
_LISTS = ("new_arrivals", "bestsellers")
_SHOWN_AS_FAILED = UNHEALTHY | {Reason.SWITCHED_OFF}  # To a shop's owner, that is an outage too.
_EVENTS_ARRIVE_WITHIN = 0.5


class Question(msgspec.Struct):
    user_id: str = ""
    visitor_id: str = ""
    locale: str = ""
    product_id: str = ""  # Whose page is open.
    lists: bool = False  # Whether the page of the lists is.
    request_id: str = ""  # Of the widget in which the product was clicked.
    search: str = ""

    @property
    def shopper(self) -> Shopper:
        """An id that is pasted from an export is read as the export was."""
        return Shopper(user_id=customer_id(self.user_id), visitor_id=self.visitor_id)


@dataclass(frozen=True)
class Preview:
    stack: Stack
    client: Client
    showcase: Showcase
    leader: str  # The bestseller, which a visitor with no purchases is looking at.
    run: str = field(default_factory=secrets.token_hex)  # By which an open tab notices a new shop.

    def shoppers(self) -> list[str]:
        return list(self.showcase.shoppers)

    def search(self, question: Question) -> list[dict[str, str]]:
        return [*map(self.showcase.product, self.showcase.search(question.search, _FOUND))]

    def view(self, question: Question) -> bool:
        event = Event(
            type="click" if question.request_id else "view",
            product_id=question.product_id,
            request_id=question.request_id,
            event_id=secrets.token_hex(8),
        )
        return self.client.record_events([event], **question.shopper)

    def page(self, question: Question) -> dict[str, Any]:
        bought = self.showcase.shoppers.get(question.shopper["user_id"], [])
        viewed = question.product_id or next(iter(bought), self.leader)
        placements = _PRODUCT_PAGE if question.product_id else _LISTS if question.lists else _HOME
        widgets: list[Any] = [
            {"placement": name, "count": _COUNT, "allow_promoted": True}
            | {"product_ids": [viewed] if PLACEMENTS[name].needs_products else []}
            for name in placements
        ]
        answers = self.client.page(widgets, locale=question.locale, **question.shopper)
        return {
            "viewed": self.showcase.product(viewed),
            "widgets": [
                asdict(answer)
                | {
                    "placement": placement,
                    "kind": _kind(answer.fallback_reason),
                    "products": list(map(self.showcase.product, answer.product_ids)),
                    "events": self._events(answer),
                }
                for placement, answer in zip(placements, answers, strict=True)
            ],
        }

    def crowd(self) -> None:
        """A few other visitors, one of them a guest, so that the chart has traffic to show."""
        for user_id in ["", *random.choices(self.shoppers() or [""], k=random.randint(3, 7))]:
            self.client.recommend(user_id=user_id)

    def state(self) -> dict[str, Any]:
        return {
            "model": self.stack.model.state,
            "counts": self._counts(),
            "time": time.time(),
            "run": self.run,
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
