"""Decides what each widget shows: the model's filtered answer, or a fallback. Does no I/O."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from understudy.core.outcomes import HOLDOUT, NOTHING, Reason, Verdict
from understudy.core.placements import PLACEMENTS, POPULAR, RECENTLY_VIEWED
from understudy.core.session import NO_SESSION, Session
from understudy.gateway.limits import check_page
from understudy.gateway.pages import Page, PageVisit, Served, Shelf, WidgetRequest, cohort_of
from understudy.gateway.queries import placement_to_ask, purchases_query, query_for
from understudy.gateway.request_ids import RequestIds
from understudy.gateway.rollouts.arms import in_holdout
from understudy.gateway.shelves.filling import PageFiller
from understudy.gateway.shelves.sources import Ranking, Sources
from understudy.gateway.shelves.titles import Titles
from understudy.model_client import predictions
from understudy.model_client.predictions import ModelFailure, Prediction, Predictor, Query, Reply
from understudy.shoppers.identity import is_forgotten
from understudy.state.snapshot import Shop, Snapshot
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
    """Validates a page, has the Decider answer it, and tells the observers (metrics, log)."""

    decider: "Decider"
    request_ids: RequestIds
    observers: Sequence[Callable[[Served], None]]
    on_bug: Callable[[Exception], None]

    def recommend(self, page: Page, time_left: float, overloaded: bool = False) -> list[Shelf]:
        """Returns an answer (a Shelf) for each of the page's widgets. Raises only Malformed."""
        started = time.monotonic()
        check_page(page)
        try:
            shelves = self.decider.decide(page, time_left, overloaded)
        except Exception as error:
            shelves = self._hidden(page, error)
        return self._observed(page, shelves, time_left, started)

    async def recommend_async(self, page: Page, time_left: float, overloaded: bool) -> list[Shelf]:
        started = time.monotonic()
        check_page(page)
        try:
            plan = self.decider.plan(page, time_left, overloaded)
            replies = await plan.model.ask_async(plan.queries, plan.budget) if plan.queries else ()
            shelves = self.decider.fill(plan, replies)
        except Exception as error:
            shelves = self._hidden(page, error)
        return self._observed(page, shelves, time_left, started)

    def _hidden(self, page: Page, bug: Exception) -> list[Shelf]:
        """Hides every widget, because even a bug of ours must not fail the page."""
        self.on_bug(bug)
        return [Shelf(NOTHING, reason=Reason.MODEL_ERROR) for _ in page.widgets]

    def _observed(
        self, page: Page, shelves: list[Shelf], time_left: float, started: float
    ) -> list[Shelf]:
        if page.preview:
            return shelves
        cohorts = []
        for widget, shelf in zip(page.widgets, shelves, strict=True):
            cohorts.append(cohort := cohort_of(page, widget, shelf))
            shelf.request_id = self.request_ids.issue(cohort, page.store)
        served = Served(page, shelves, cohorts, time_left, time.monotonic() - started)
        for observe in self.observers:
            try:
                observe(served)
            except Exception as error:
                # A failure in metrics or logging must not spoil a good answer.
                self.on_bug(error)
        return shelves


class Plan(Struct):
    visit: PageVisit
    # For each widget: a query for the model, the reason not to ask, or None if it needs no model.
    steps: list[Query | Reason | None]
    queries: list[Query]  # The queries among `steps`, then perhaps one for the shopper's purchases.
    role: str
    model: Predictor
    budget: float


@dataclass(frozen=True)
class Decider:
    snapshot: Callable[[], Snapshot]
    # Returns a person's recent activity, given a store, a user id and a visitor id.
    session: Callable[[str, str, str], Session]
    pseudonyms: Pseudonyms
    models: Mapping[str, Predictor]  # The model clients, keyed by "current" or "candidate".
    choose_role: Callable[[Shop, str], str]
    sources: Sources
    # The order of fallback sources, for each placement where the shop has configured one.
    chains: Mapping[str, Sequence[str]]
    titles: Titles
    model_timeout: float
    reserve: float  # Seconds kept back from the caller's deadline, to build and send the answer.
    lists_purchases: bool = True  # Whether the model can be asked what a shopper has bought.

    def decide(self, page: Page, time_left: float, overloaded: bool = False) -> list[Shelf]:
        plan = self.plan(page, time_left, overloaded)
        return self.fill(plan, plan.model.ask(plan.queries, plan.budget) if plan.queries else ())

    def plan(self, page: Page, time_left: float, overloaded: bool = False) -> Plan:
        snapshot = self.snapshot()
        visit = self._visit(page, snapshot.shop(page.store))
        budget = min(self.model_timeout, time_left - self.reserve)
        obstacle = _obstacle(visit.shop, budget, overloaded)
        role = self.choose_role(visit.shop, visit.user_id)
        plan = Plan(visit, [], [], role, self.models[role], budget)
        if not snapshot.knows_restrictions:
            plan.steps = [Reason.NOT_READY for _ in page.widgets]
            return plan
        plan.steps = list(_steps(visit, obstacle))
        plan.queries = [step for step in plan.steps if isinstance(step, Query)]
        can_tell = self.lists_purchases and visit.user_id and not obstacle
        if can_tell and any(widget.exclude_purchased for widget in page.widgets):
            plan.queries.append(purchases_query(page.store, visit.user_id))
        return plan

    def fill(self, plan: Plan, replies: Sequence[Reply]) -> list[Shelf]:
        visit, purchased = plan.visit, plan.visit.session.bought
        if replies and isinstance(replies[-1], Prediction) and replies[-1].purchases_only:
            purchased = [*purchased, *visit.shop.served_ids(replies[-1].product_ids)]
        filler = PageFiller(visit, self.sources, purchased)
        shelves, next_reply = [], iter(replies)
        for index, (widget, step) in enumerate(zip(visit.page.widgets, plan.steps, strict=True)):
            if step is None:
                shelf = filler.own_history.get(index) or filler.asked_for(widget)
            elif isinstance(step, Reason):
                shelf = self._fall_back(step, widget, filler)
            else:
                found = _reviewed(next(next_reply), step, widget, filler)
                shelf = (
                    self._fall_back(found, widget, filler) if isinstance(found, Reason) else found
                )
                shelf.role = plan.role
            shelf.arm = HOLDOUT if visit.held_out else plan.role
            shelves.append(shelf)
        return shelves

    def _visit(self, page: Page, shop: Shop) -> PageVisit:
        user_id, visitor_id, session = page.user_id, page.visitor_id, NO_SESSION
        if page.opt_out or is_forgotten(shop, self.pseudonyms, user_id):
            user_id = visitor_id = ""
        elif user_id or visitor_id:
            session = self.session(page.store, user_id, visitor_id)
        on_page = shop.served_ids([p for widget in page.widgets for p in widget.product_ids])
        held_out = bool(
            user_id and shop.holdout and in_holdout(self.pseudonyms(user_id), shop.holdout.percent)
        )
        in_view, titles = [*on_page, *session.cart], self.titles(page.locale)
        return PageVisit(page, shop, user_id, visitor_id, session, in_view, held_out, titles)

    def _fall_back(self, reason: Reason, widget: WidgetRequest, filler: PageFiller) -> Shelf:
        chain = self.chains.get(widget.placement, PLACEMENTS[widget.placement].chain)
        if reason is Reason.HELD_OUT:
            chain = POPULAR
        shelf = filler.fallback(() if reason is Reason.NOT_READY else chain, widget)
        shelf.reason = reason
        shelf.verdict = Verdict.REJECTED if reason is Reason.REJECTED else None
        return shelf


def _obstacle(shop: Shop, budget: float, overloaded: bool) -> Reason | None:
    """Why the model must not be asked for this page, or None if it may be."""
    if shop.switched_off:
        return Reason.SWITCHED_OFF
    if budget < _SHORTEST_BUDGET:
        return Reason.NO_TIME
    return Reason.OVERLOADED if overloaded else None


def _steps(visit: PageVisit, obstacle: Reason | None) -> Iterator[Query | Reason | None]:
    widgets, taken = visit.page.widgets, 0
    if len(widgets) > 1:  # `recently_viewed` is filled first, wherever it stands.
        taken = sum(widget.count for widget in widgets if widget.placement == RECENTLY_VIEWED)
    for widget in widgets:
        placement = PLACEMENTS[widget.placement]
        if not placement.asks_model:
            yield None
        elif visit.page.opt_out and placement.needs_shopper:
            yield Reason.OPTED_OUT
        elif visit.held_out:
            yield Reason.HELD_OUT
        elif not (asked := placement_to_ask(visit, widget)):
            yield Reason.COLD_START
        else:
            yield obstacle or query_for(visit, widget, asked, taken)
        if widget.placement != RECENTLY_VIEWED:
            taken += widget.count


def _reviewed(
    reply: Reply, query: Query, widget: WidgetRequest, filler: PageFiller
) -> Shelf | Reason:
    """The part of the model's answer that may be shown, or the reason to fall back."""
    if isinstance(reply, ModelFailure):
        return REASON_FOR[type(reply)]
    if reply.cold_start:
        return Reason.COLD_START
    if not reply.product_ids:
        return Reason.EMPTY_OUTPUT
    title = PLACEMENTS[RELATED if reply.from_products else query.placement].title
    ranking = Ranking(reply.source, title, reply.product_ids, reply.scores)
    if not (shelf := filler.from_ranking(ranking, widget)):
        return Reason.REJECTED
    as_sent = reply.product_ids[widget.offset : widget.offset + widget.count]
    shelf.verdict = Verdict.OK if shelf.product_ids == as_sent else Verdict.REVISED
    return shelf
