"""The whole decision: whether to ask, ask, review, fall back. It does no I/O of its own."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from understudy.gateway.limits import check_page
from understudy.gateway.pages import Page, Served, Shelf, WidgetRequest, cohort_of
from understudy.gateway.request_ids import RequestIds
from understudy.gateway.review import select
from understudy.gateway.sources import SOURCES, Sources
from understudy.gateway.titles import Titles
from understudy.model_client import predictions
from understudy.model_client.predictions import ModelFailure, Predictor, Query, Reply
from understudy.outcomes import NOTHING, Reason, Verdict
from understudy.placements import PLACEMENTS
from understudy.store.snapshot import Shop, Snapshot
from understudy_models.placements import RELATED
from understudy_models.pseudonyms import Pseudonyms

_SHORTEST_BUDGET = 0.001
REASON_FOR = {
    ModelFailure: Reason.MODEL_ERROR,
    predictions.TooSlow: Reason.TIMEOUT,
    predictions.Throttled: Reason.RATE_LIMITED,
    predictions.Garbled: Reason.INVALID_OUTPUT,
    predictions.BreakerOpen: Reason.CIRCUIT_OPEN,
    predictions.QueueFull: Reason.OVERLOADED,
}


@dataclass(frozen=True)
class Recommender:
    """What every front calls."""

    decide: Callable[[Page, float], list[Shelf]]
    request_ids: RequestIds
    observers: Sequence[Callable[[Served], None]]
    on_bug: Callable[[Exception], None]

    def recommend(self, page: Page, time_left: float) -> list[Shelf]:
        """One shelf for each widget. Raises Malformed, and nothing else."""
        started = time.monotonic()
        check_page(page)
        try:
            shelves = self.decide(page, time_left)
        except Exception as error:  # Even a bug of ours must not fail the page.
            self.on_bug(error)
            shelves = [Shelf(NOTHING, reason=Reason.MODEL_ERROR) for _ in page.widgets]
        cohorts = [cohort_of(page, *pair) for pair in zip(page.widgets, shelves, strict=True)]
        for shelf, cohort in zip(shelves, cohorts, strict=True):
            shelf.request_id = self.request_ids.issue(cohort)
        served = Served(page, shelves, cohorts, time_left, time.monotonic() - started)
        for observe in self.observers:
            try:
                observe(served)
            except Exception as error:  # Nor may bookkeeping spoil a good answer.
                self.on_bug(error)
        return shelves


@dataclass(frozen=True)
class Decider:
    snapshot: Callable[[], Snapshot]
    pseudonyms: Pseudonyms
    models: Mapping[str, Predictor]  # by role
    choose_role: Callable[[Shop, str], str]
    sources: Sources
    titles: Titles
    model_timeout: float
    reserve: float  # Kept back from the caller's deadline, for answering.

    def decide(self, page: Page, time_left: float) -> list[Shelf]:
        shop = self.snapshot().shop(page.store)
        budget = min(self.model_timeout, time_left - self.reserve)
        user_id = "" if shop.must_forget(page.user_id, self.pseudonyms) else page.user_id
        plans = list(_plans(page, user_id, shop, budget))
        queries = [plan for plan in plans if isinstance(plan, Query)]
        role = self.choose_role(shop, user_id)
        replies = iter(self.models[role].ask(queries, budget) if queries else ())

        shelves = []
        shown: list[str] = []
        for widget, plan in zip(page.widgets, plans, strict=True):
            unwanted = {*shown, *shop.served_ids([*widget.product_ids, *widget.exclude])}
            if isinstance(plan, Query):
                shelf = _reviewed(next(replies), plan, widget, shop, unwanted)
                shelf.role = role
            else:
                shelf = Shelf(NOTHING, reason=plan)
            if shelf.reason:
                shelf = self._fall_back(shelf, page, widget, shop, unwanted)
            shelf.title = shelf.title and self.titles(page.locale)[shelf.title]
            shown += shelf.product_ids
            shelves.append(shelf)
        return shelves

    def _fall_back(
        self, empty: Shelf, page: Page, widget: WidgetRequest, shop: Shop, unwanted: set[str]
    ) -> Shelf:
        """The first source in the placement's chain that has enough products answers."""
        for source in PLACEMENTS[widget.placement].chain:
            ranking = SOURCES[source](self.sources, page, widget, shop)
            if ranking and (kept := select(ranking.product_ids, widget, shop, unwanted)):
                found = replace(empty, source=source, title=ranking.title, product_ids=list(kept))
                found.list_as_of, found.stale = ranking.as_of, ranking.stale
                return found
        return empty


def _plans(page: Page, user_id: str, shop: Shop, budget: float) -> Iterator[Query | Reason]:
    """For each widget: what to ask the model, or why not to ask."""
    spare = 10 + min(len(shop.blocked), 100)  # Review drops some, and the widget should still fill.
    for widget in page.widgets:
        name = (not user_id and PLACEMENTS[widget.placement].for_guests) or widget.placement
        placement = PLACEMENTS[name]
        if page.opt_out:
            yield Reason.OPTED_OUT
        elif (placement.needs_shopper and not user_id) or (
            placement.needs_products and not widget.product_ids
        ):
            yield Reason.COLD_START
        elif shop.switched_off:
            yield Reason.SWITCHED_OFF
        elif budget < _SHORTEST_BUDGET:
            yield Reason.NO_TIME
        else:
            products, exclude = shop.served_ids(widget.product_ids), shop.served_ids(widget.exclude)
            count = widget.count + spare
            yield Query(user_id, products, name, page.store, widget.filters, count, exclude)
        spare += widget.count  # An earlier widget may take what a later one would show.


def _reviewed(
    reply: Reply, query: Query, widget: WidgetRequest, shop: Shop, unwanted: set[str]
) -> Shelf:
    """What may be shown of the model's answer, or an empty shelf with the reason."""
    if isinstance(reply, ModelFailure):
        return Shelf(NOTHING, reason=REASON_FOR[type(reply)])
    if reply.cold_start:
        return Shelf(NOTHING, reason=Reason.COLD_START)
    if not reply.product_ids:
        return Shelf(NOTHING, reason=Reason.EMPTY_OUTPUT)
    if not (kept := select(reply.product_ids, widget, shop, unwanted)):
        return Shelf(NOTHING, reason=Reason.REJECTED, verdict=Verdict.REJECTED)
    product_ids = list(kept)
    scores = [reply.scores[place] for place in kept.values()] if reply.scores else []
    verdict = Verdict.OK if product_ids == reply.product_ids[: widget.count] else Verdict.REVISED
    title = PLACEMENTS[RELATED if reply.from_products else query.placement].title
    return Shelf(reply.source, title, product_ids, scores, verdict=verdict)
