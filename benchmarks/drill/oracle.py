"""The answers that the documentation allows, worked out with none of the gateway's code."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from benchmarks.drill import shop
from benchmarks.drill.model import NAME
from benchmarks.drill.shop import Facts
from understudy.client import Answer, Visit, Widget

_TITLES = {
    "for_you": "Recommended for you",
    "buy_again": "Buy it again",
    "related": "Often bought together",
    "similar": "Similar products",
}
_NOTHING = "presentation_fallback"
_MODEL_TROUBLE = {
    *("timeout", "model_error", "rate_limited", "empty_output", "invalid_output"),
    *("circuit_open", "overloaded", "no_time"),
}


@dataclass
class _Era:
    facts: Facts
    began: float = -math.inf
    ended: float = math.inf  # When every gateway was seen to have moved on.


class Timeline:
    """One store's facts. While a change spreads, the old and the new are both right."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._eras, self._clock = [_Era(Facts())], now

    @property
    def latest(self) -> Facts:
        return self._eras[-1].facts

    @contextmanager
    def changing_to(self, facts: Facts) -> Iterator[None]:
        self._eras.append(_Era(facts, self._clock()))
        yield
        self._eras[-2].ended = self._clock()

    def between(self, sent: float, received: float) -> Iterator[Facts]:
        for era in reversed(self._eras):
            if era.ended < sent:
                return
            if era.began <= received:
                yield era.facts


def is_honest(
    facts: Facts, visit: Visit, widgets: Sequence[Widget], answers: Sequence[Answer]
) -> bool:
    """Whether every field of every answer is as it must be, given the reason that it states."""
    banned = {product for widget in widgets for product in widget.get("product_ids", ())}
    cases = [_Case(facts, visit, widget, banned) for widget in widgets]
    # With its category, each title that a fallback may not repeat.
    titles = {(case.asked_list().title, case.category) for case in cases if case.is_a_full_list()}
    in_filling_order = sorted(
        zip(cases, answers, strict=True), key=lambda pair: pair[0].placement != "recently_viewed"
    )
    for case, answer in in_filling_order:
        allowed = case.allowed(answer.fallback_reason, titles)
        if not answer.request_id or replace(answer, request_id="", arm="") not in allowed:
            return False
        banned.update(answer.product_ids)
    return True


class _Case:
    def __init__(self, facts: Facts, visit: Visit, widget: Widget, banned: set[str]) -> None:
        self.facts, self.widget, self.banned = facts, widget, banned
        self.store, self.opt_out = visit["store"], visit.get("opt_out", False)
        self.user_id = "" if self.opt_out else visit.get("user_id", "")
        self.category, self.viewing = widget.get("category"), tuple(widget.get("product_ids", ()))
        self.placement = widget.get("placement", "for_you")
        self.asked = (
            "related" if self.placement == "for_you" and not self.user_id else self.placement
        )
        self.is_a_list = self.placement not in _TITLES

    def allowed(self, reason: str | None, titles: set[tuple[str, str | None]]) -> list[Answer]:
        """Empty if the reason, or the lack of one, cannot be true."""
        if self.is_a_list:
            shown = self._shown(replace(self.asked_list(), source=self.placement))
            # Views are lost with Redis, if a gateway restarts before they are sent again.
            lost = [Answer(_NOTHING)] * (self.placement == "recently_viewed")
            return [shown or Answer(_NOTHING), *lost]
        if reasons := self._reasons_not_to_ask():
            return [self._fallback(reason, titles)] if reason in reasons else []
        if reason in _MODEL_TROUBLE:
            return [self._fallback(reason, titles)]
        if self.user_id.startswith("unknown"):
            return [self._fallback("cold_start", titles)]
        scores = shop.taste(self.store, self.user_id, self.asked, self.viewing)
        if shown := self._shown(Answer(NAME, _TITLES[self.asked], tuple(scores))):
            return [replace(shown, scores=tuple(map(scores.get, shown.product_ids)))]
        return [self._fallback("rejected" if scores else "empty_output", titles)]

    def is_a_full_list(self) -> bool:
        whole = self.asked_list() if self.is_a_list else Answer("")
        return self._shown(whole) is not None

    def asked_list(self) -> Answer:
        if self.placement == "recently_viewed":
            viewed = shop.views(self.store) if self.user_id == shop.VIEWER else ()
            return Answer("", "Recently viewed", viewed)
        if self.placement == "bestsellers":
            return self._bestsellers(self.category)
        return self._new_arrivals()

    def _reasons_not_to_ask(self) -> list[str]:
        basis = self.viewing if self.asked in ("related", "similar") else self.user_id
        applies = {
            "opted_out": self.opt_out and self.placement in ("for_you", "buy_again"),
            "switched_off": self.facts.switched_off,
            "cold_start": not basis,
        }
        return [reason for reason, holds in applies.items() if holds]

    def _fallback(self, reason: str | None, titles: set[tuple[str, str | None]]) -> Answer:
        for whole in self._chain():
            others = {category for title, category in titles if title == whole.title}
            repeats = others and (not self.category or others & {self.category, None})
            if not repeats and (shown := self._shown(whole)):
                titles.add((whole.title, self.category))
                return replace(shown, fallback_reason=reason)
        return Answer(_NOTHING, fallback_reason=reason)

    def _chain(self) -> Iterator[Answer]:
        facts = self.facts
        if self.viewing and facts.ranking:
            together = shop.bought_with(self.store).get(self.viewing[0])
            if self.placement == "related" and together:
                as_of = datetime.fromtimestamp(facts.as_of, UTC)
                yield Answer(
                    "fallback_bought_together",
                    "Customers also bought",
                    tuple(together),
                    list_as_of=as_of,
                    stale=facts.stale,
                )
            if self.placement in ("related", "similar") and facts.on_sale:
                yield self._bestsellers(shop.category_of(self.viewing[0]))
        yield self._bestsellers(self.category)
        yield self._new_arrivals()
        if self.store == shop.PICKS_STORE:
            yield Answer("fallback_curated", "Our picks", shop.PICKS)

    def _bestsellers(self, category: str | None) -> Answer:
        facts = self.facts
        title = "Popular in this category" if category else "Most popular right now"
        return Answer(
            "fallback_bestseller",
            "Bestsellers" if facts.stale else title,
            tuple(p for p in facts.ranking if category in (None, shop.category_of(p))),
            list_as_of=datetime.fromtimestamp(facts.as_of, UTC),
            stale=facts.stale,
        )

    def _new_arrivals(self) -> Answer:
        newest = shop.products(self.store)[shop.RANKED :] if self.facts.on_sale else ()
        return Answer("fallback_new_arrivals", "New arrivals", newest)

    def _shown(self, whole: Answer) -> Answer | None:
        """The widget's part of a whole list; None if that list has too little."""
        widget, on_sale, offset = self.widget, self.facts.on_sale, self.widget.get("offset", 0)
        unwanted = {*self.banned, *self.facts.blocked, *widget.get("exclude_product_ids", ())}
        allowed = [
            product
            for product in whole.product_ids
            if product not in unwanted
            and (on_sale is None or product in on_sale)
            and self.category in (None, shop.category_of(product))
            and widget.get("brand") in (None, shop.brand_of(product))
            and shop.price_of(product) <= widget.get("max_price", math.inf)
        ]
        if len(allowed) < (fewest := widget.get("min_count", 1)):
            return None
        part = tuple(allowed[offset : offset + widget.get("count", 10)])
        return replace(whole, product_ids=part) if len(part) >= fewest else Answer(_NOTHING)
