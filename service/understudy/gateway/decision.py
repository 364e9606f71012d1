"""The whole decision: floor, ask, review, fall back. It does no I/O of its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from understudy.gateway.fallback import Fallback
from understudy.gateway.review import review
from understudy.gateway.titles import Titles
from understudy.gateway.vocabulary import Answer, Page, Query, Reason, Reply, Widget
from understudy.store.snapshot import Shop, Snapshot
from understudy_models.placements import BUY_AGAIN, FOR_YOU, RELATED
from understudy_models.pseudonyms import Pseudonyms

_SHORTEST_BUDGET = 0.001


class Model(Protocol):
    def ask(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        """One reply for each query, within `budget` seconds. Never raises."""


@dataclass(frozen=True)
class Decider:
    snapshot: Callable[[], Snapshot]
    pseudonyms: Pseudonyms
    models: Mapping[str, Model]  # by role
    choose_role: Callable[[Shop, str], str]
    fallback: Fallback
    titles: Titles
    model_timeout: float
    reserve: float  # Kept back from the caller's deadline, for answering.

    def answer(self, page: Page, time_left: float) -> list[Answer]:
        shop = self.snapshot().shop(page.store)
        budget = min(self.model_timeout, time_left - self.reserve)
        user_id = "" if shop.must_forget(page.user_id, self.pseudonyms) else page.user_id
        for widget in page.widgets:
            widget.product_ids = shop.served_ids(widget.product_ids)
            widget.exclude = shop.served_ids(widget.exclude)

        plans = list(_plans(page, user_id, shop, budget))
        queries = [plan for plan in plans if isinstance(plan, Query)]
        role = self.choose_role(shop, user_id)
        replies = iter(self.models[role].ask(queries, budget) if queries else ())

        answers = []
        shown: list[str] = []
        for widget, plan in zip(page.widgets, plans, strict=True):
            unwanted = {*shown, *widget.product_ids, *widget.exclude}
            if isinstance(plan, Query):
                answer = self._from_model(page, widget, shop, unwanted, plan, next(replies))
                answer.role = role
            else:
                answer = self.fallback.answer(plan, page, widget, shop, unwanted)
            shown += answer.product_ids
            answers.append(answer)
        return answers

    def _from_model(
        self, page: Page, widget: Widget, shop: Shop, unwanted: set[str], query: Query, reply: Reply
    ) -> Answer:
        if isinstance(reply, Reason):
            return self.fallback.answer(reply, page, widget, shop, unwanted)
        verdict, product_ids, scores = review(reply, widget, shop, unwanted)
        if product_ids:
            placement = RELATED if reply.from_products else query.placement
            answer = Answer(reply.source, self.titles(page.locale)[placement], product_ids, scores)
        else:
            answer = self.fallback.answer(Reason.REJECTED, page, widget, shop, unwanted)
        answer.verdict = verdict
        return answer


def _plans(page: Page, user_id: str, shop: Shop, budget: float) -> Iterator[Query | Reason]:
    """The floor. For each widget: what to ask the model, or why not to ask."""
    spare = 10 + min(len(shop.blocked), 100)  # Review drops some, and the widget should still fill.
    for widget in page.widgets:
        placement = RELATED if widget.placement == FOR_YOU and not user_id else widget.placement
        if page.opt_out:
            yield Reason.OPTED_OUT
        elif (placement == RELATED and not widget.product_ids) or (
            placement == BUY_AGAIN and not user_id
        ):
            yield Reason.COLD_START
        elif shop.switched_off:
            yield Reason.SWITCHED_OFF
        elif budget < _SHORTEST_BUDGET:
            yield Reason.NO_TIME
        else:
            yield Query(
                user_id,
                widget.product_ids,
                placement,
                page.store,
                widget.category,
                widget.count + spare,
                widget.exclude,
            )
        spare += widget.count  # An earlier widget may take what a later one would show.
