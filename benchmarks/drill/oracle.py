"""The answers that the documentation allows, worked out with none of the gateway's code."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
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
}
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
    shown: set[str] = set()
    for widget, answer in zip(widgets, answers, strict=True):
        case = _Case(facts, visit, widget, shown)
        if not answer.request_id or replace(answer, request_id="") != case.expected(answer):
            return False
        shown.update(answer.product_ids)
    return True


class _Case:
    def __init__(self, facts: Facts, visit: Visit, widget: Widget, shown: set[str]) -> None:
        self.facts, self.visit, self.widget = facts, visit, widget
        self.store, self.user_id = visit["store"], visit.get("user_id", "")
        self.category, self.viewing = widget.get("category"), tuple(widget.get("product_ids", ()))
        self.placement = widget.get("placement", "for_you")
        if self.placement == "for_you" and not self.user_id:
            self.placement = "related"
        self.banned = {*shown, *self.viewing, *widget.get("exclude_product_ids", ())}

    def expected(self, answer: Answer) -> Answer | None:
        """None if its reason, or its lack of one, cannot be true."""
        reason = answer.fallback_reason
        if floor := self._reasons_not_to_ask():
            return self._fallback(reason) if reason in floor else None
        if reason in _MODEL_TROUBLE:
            return self._fallback(reason)
        if self.user_id.startswith("unknown"):
            return self._fallback("cold_start")
        scores = shop.taste(self.store, self.user_id, self.placement, self.viewing)
        if chosen := self._fill(scores):
            return Answer(NAME, _TITLES[self.placement], chosen, tuple(scores[p] for p in chosen))
        return self._fallback("rejected" if scores else "empty_output")

    def _reasons_not_to_ask(self) -> list[str]:
        basis = self.viewing if self.placement == "related" else self.user_id
        applies = {
            "opted_out": self.visit.get("opt_out"),
            "switched_off": self.facts.switched_off,
            "cold_start": not basis,
        }
        return [reason for reason, holds in applies.items() if holds]

    def _fallback(self, reason: str | None) -> Answer:
        facts = self.facts
        if chosen := self._fill(facts.ranking):
            title = "Popular in this category" if self.category else "Most popular right now"
            as_of = datetime.fromtimestamp(facts.as_of, UTC)
            title = "Bestsellers" if facts.stale else title
            return Answer("fallback_bestseller", title, chosen, (), reason, "", as_of, facts.stale)
        if facts.on_sale and (chosen := self._fill(shop.products(self.store)[shop.RANKED :])):
            return Answer("fallback_new_arrivals", "New arrivals", chosen, (), reason)
        if self.store == shop.PICKS_STORE and (chosen := self._fill(shop.PICKS)):
            return Answer("fallback_curated", "Our picks", chosen, (), reason)
        return Answer("presentation_fallback", fallback_reason=reason)

    def _fill(self, ranking: Iterable[str]) -> tuple[str, ...]:
        on_sale, blocked = self.facts.on_sale, self.facts.blocked
        allowed = [
            product
            for product in ranking
            if product not in self.banned
            and product not in blocked
            and (on_sale is None or product in on_sale)
            and (not self.category or shop.category_of(product) == self.category)
        ][: self.widget.get("count", 10)]
        return tuple(allowed) if len(allowed) >= self.widget.get("min_count", 1) else ()
