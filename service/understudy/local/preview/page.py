"""The preview page's data: widgets from a running gateway, product search and counts."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from understudy.client import UNREACHABLE, Client, Shopper
from understudy.commands.common.monitoring import scrape
from understudy.core.outcomes import UNHEALTHY, Reason
from understudy.core.placements import PLACEMENTS
from understudy.local.preview.products import Products
from understudy_models.errors import UserError
from understudy_models.tables.ids import customer_id

TIMEOUT_SECONDS = 3
_COUNT, _FOUND = 6, 12
_HOME = ("for_you", "buy_again", "recently_viewed")
_PRODUCT_PAGE = ("related", "also_viewed", "similar", "for_you", "recently_viewed")
_LISTS = ("new_arrivals", "bestsellers")
# The page shows a switched-off model as an outage too.
_SHOWN_AS_FAILED = UNHEALTHY | {Reason.SWITCHED_OFF}
_WHY: dict[str | None, str] = {
    Reason.TIMEOUT: "The model did not answer in time.",
    Reason.MODEL_ERROR: "The model could not be reached, or answered with an error.",
    Reason.RATE_LIMITED: "The model refused the call, to limit its rate.",
    Reason.EMPTY_OUTPUT: "The model answered with no products.",
    Reason.INVALID_OUTPUT: "The model's answer could not be used.",
    Reason.REJECTED: "Too few of the model's products are on sale and allowed.",
    Reason.COLD_START: "The model knows too little about this shopper or product.",
    Reason.CIRCUIT_OPEN: "The model has been failing, so it was not asked.",
    Reason.OVERLOADED: "Too many requests were waiting for the model.",
    Reason.NO_TIME: "The deadline left no time to ask the model.",
    Reason.OPTED_OUT: "The shopper refused personalization.",
    Reason.SWITCHED_OFF: "The model is switched off.",
    Reason.HELD_OUT: "The shopper is in the holdout, which never sees the model.",
    Reason.NOT_READY: "The gateway has not yet read the blocks and erasures.",
}


class PreviewRequest(msgspec.Struct):
    user_id: str = ""
    visitor_id: str = ""
    locale: str = ""
    product_id: str = ""  # The product whose page is open.
    lists: bool = False  # Whether the page of bestsellers and new arrivals is open.
    request_id: str = ""  # The request id of the widget in which the product was clicked.
    search: str = ""

    @property
    def shopper(self) -> Shopper:
        """The shopper's ids, with the user id normalized as in exports (15221.0 becomes 15221)."""
        return Shopper(user_id=customer_id(self.user_id), visitor_id=self.visitor_id)


Routes = dict[str, Callable[[PreviewRequest], object]]


@dataclass(frozen=True)
class Preview:
    client: Client
    products: Products
    metrics_urls: Sequence[str]
    # A random id for this process, by which an open browser tab notices a restart.
    run: str = field(default_factory=secrets.token_hex)

    def routes(self) -> Routes:
        return {"page": self.page, "search": self.search, "state": lambda _: self.state()}

    def search(self, question: PreviewRequest) -> list[dict[str, str]]:
        shop = self.products.shop()
        return self.products.describe(self.products.search(question.search, _FOUND, shop), shop)

    def page(self, question: PreviewRequest, *, counted: bool = False) -> dict[str, Any]:
        """Asks the gateway for a page's widgets. The request appears in the gateway's metrics and
        log only if `counted` is true.
        """
        viewed = [question.product_id] if question.product_id else []
        placements = _PRODUCT_PAGE if viewed else _LISTS if question.lists else _HOME
        widgets: list[Any] = [
            {"placement": name, "count": _COUNT, "allow_promoted": True}
            | {"product_ids": viewed if PLACEMENTS[name].needs_products else []}
            for name in placements
        ]
        shopper = question.shopper | Shopper(store=self.products.store)
        answers = self.client.page(widgets, locale=question.locale, preview=not counted, **shopper)
        if UNREACHABLE in answers:
            raise UserError("The gateway does not answer, so a storefront would hide its widgets.")
        shop = self.products.shop()
        return {
            "viewed": next(iter(self.products.describe(viewed, shop)), None),
            "widgets": [
                asdict(answer)
                | {
                    "placement": placement,
                    "kind": _kind(answer.fallback_reason),
                    "why": _WHY.get(answer.fallback_reason),
                    "products": self.products.describe(answer.product_ids, shop),
                    "events": [],
                }
                for placement, answer in zip(placements, answers, strict=True)
            ],
        }

    def state(self) -> dict[str, Any]:
        return {"counts": self._counts(), "time": time.time(), "run": self.run}

    def _counts(self) -> Counter[str] | None:
        """Counts the widgets served since the gateways started, as model answers, normal fallbacks
        ("healthy") and outage fallbacks ("failed"). Returns None if the metrics cannot be read.
        """
        try:
            samples = [sample for url in self.metrics_urls for sample in scrape(url)]
        except UserError:
            return None
        counts = Counter(model=0, healthy=0, failed=0)
        for sample in (s for s in samples if s.labels.get("store") == self.products.store):
            if sample.name == "understudy_fallbacks_total":
                counts[_kind(sample.labels["reason"])] += int(sample.value)
            elif sample.name == "understudy_requests_total":
                counts["model"] += int(sample.value) * (sample.labels["source"] == "model")
        return counts if samples else None


def _kind(reason: str | None) -> str:
    return "model" if reason is None else "failed" if reason in _SHOWN_AS_FAILED else "healthy"
