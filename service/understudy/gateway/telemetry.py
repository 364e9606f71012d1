"""Turns answers and the gateway's state into log events and metrics."""

from collections.abc import Iterable, Mapping

from understudy.cohorts import Cohort, outcome_of
from understudy.gateway import metrics
from understudy.gateway.decision import REASON_FOR
from understudy.gateway.pages import Page, Served, Shelf
from understudy.gateway.sources import Sources
from understudy.model_client.breaker import Breaker
from understudy.model_client.predictions import ModelFailure
from understudy.outcomes import CANDIDATE
from understudy.runtime.event_log import EventLog
from understudy.store import records, rollouts
from understudy.store.follower import PROBLEMS, REDIS, Follower
from understudy.store.history import ALL_STORES


class Telemetry:
    def __init__(self, request_log: EventLog, log: EventLog) -> None:
        self._request_log, self._log = request_log, log
        request_log.on_dropped = log.on_dropped = metrics.dropped_lines.inc

    def served(self, served: Served) -> None:
        metrics.request_seconds.observe(served.seconds)
        for shelf, cohort in zip(served.shelves, served.cohorts, strict=True):
            self._shelf_served(served.page, shelf, cohort, round(served.seconds * 1000, 3))

    def _shelf_served(self, page: Page, shelf: Shelf, cohort: Cohort, ms: float) -> None:
        reason, request_id = shelf.reason, shelf.request_id
        metrics.widgets[cohort].inc()
        if shelf.verdict:
            metrics.verdicts[shelf.verdict,].inc()
        if reason:
            metrics.requests[shelf.source,].inc()
            metrics.fallbacks[reason, shelf.source].inc()
            self._request_log.emit("fallback_started", request_id=request_id, reason=reason)
        else:
            metrics.requests[CANDIDATE if shelf.role == CANDIDATE else "model",].inc()
        self._request_log.emit(
            "run_completed",
            request_id=request_id,
            source=shelf.source,
            status="STATUS_COMPLETED_WITH_FALLBACK" if reason else "STATUS_COMPLETED",
            duration_ms=ms,
            verdict=shelf.verdict,
            store=page.store,
            placement=cohort.placement,
            items=len(shelf.product_ids),
        )

    def bug(self, error: Exception) -> None:
        self._log.emit_bug(error)
        metrics.errors["internal",].inc()

    def model_called(self, role: str, seconds: float, failure: ModelFailure | None) -> None:
        metrics.model_seconds.labels(role).observe(seconds)
        if failure:
            reason = REASON_FOR[type(failure)]
            self._log.emit("model_call_failed", model=role, reason=reason, detail=str(failure))

    def report_user_key(self, problems: Mapping[str, str]) -> None:
        self._log.track("user_key", problems)
        metrics.problem.labels("user_key").set(bool(problems))

    def report_state(
        self, follower: Follower, sources: Sources, breakers: Mapping[str, Breaker]
    ) -> None:
        for role, breaker in breakers.items():
            metrics.breaker_state.labels(role).set(breaker.state)
        self._log.track("store", follower.problems)
        metrics.redis_up.set(REDIS not in follower.problems)
        for what in PROBLEMS:
            metrics.problem.labels(what).set(what in follower.problems)
        snapshot = follower.snapshot
        refreshes = {r.store: r.value for r in snapshot.records if r.kind == records.REFRESH}
        metrics.lists_held.set(sum(bool(shop.lists) for shop in snapshot.shops.values()))
        for store in {"default", *snapshot.shops} - {ALL_STORES}:
            shop = snapshot.shop(store)
            if shop.lists:
                metrics.list_age.labels(store).set(max(0, sources.now() - shop.lists.as_of))
                metrics.list_stale.labels(store).set(sources.is_stale(shop.lists))
            metrics.refresh_refused.labels(store).set(refreshes.get(store) == records.REFUSED)
            metrics.switched_off.labels(store).set(shop.switched_off)
            metrics.blocked_products.labels(store).set(len(shop.blocked))
            metrics.rollout_stage.labels(store).set(rollouts.STAGES.index(shop.rollout.stage))
            metrics.rolled_back.labels(store).set(shop.rollout.note.startswith(rollouts.AUTOMATIC))


def count_copies(shelves: Iterable[Shelf]) -> None:
    for shelf in shelves:
        if shelf.role:
            metrics.copies[shelf.role, outcome_of(shelf.reason)].inc()
