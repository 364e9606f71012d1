"""Turns answers and the gateway's state into log events and metrics."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from understudy.core.cohorts import outcome_of
from understudy.core.defaults import DEFAULT_STORE
from understudy.core.outcomes import NOTHING, Reason
from understudy.gateway.decision import REASON_FOR
from understudy.gateway.observability import metrics
from understudy.gateway.observability.answer_counts import AnswerCounts
from understudy.gateway.observability.unmatched import unmatched
from understudy.gateway.pages import Page, Served, Shelf
from understudy.gateway.shelves.sources import Sources
from understudy.model_client.predictions import ModelFailure
from understudy.runtime.event_log import EventLog
from understudy.state.records import rollouts
from understudy.state.records.kinds import STAGES
from understudy.state.redis.history import ALL_STORES
from understudy.state.replica.follower import PROBLEMS, REDIS, Follower
from understudy.state.snapshot import Snapshot


class Telemetry:
    def __init__(
        self, snapshot: Callable[[], Snapshot], request_log: EventLog, log: EventLog
    ) -> None:
        self._snapshot, self._request_log, self._log = snapshot, request_log, log
        request_log.on_dropped = log.on_dropped = metrics.dropped_lines.inc
        self.counts, self._refills = AnswerCounts(), 0
        self._once_a_minute = lru_cache(maxsize=1024)(self._log_unmatched)

    def served(self, served: Served) -> None:
        page, ms = served.page, int(served.seconds * 1e6) / 1000
        shop = self._snapshot().shop(page.store)
        counters = metrics.of_store(page.store, shop)
        self.counts.add(counters, served)
        for widget, shelf in zip(page.widgets, served.shelves, strict=True):
            self._log_shelf(page, shelf, widget.placement, ms)
            in_doubt = shelf.source == NOTHING and shelf.reason is not Reason.NOT_READY
            if in_doubt and (found := unmatched(page.store, shop, widget.filters)):
                what, name = found
                counters.unmatched[what].inc()
                self._once_a_minute(page.store, what, name, time.monotonic() // 60)

    def _log_unmatched(self, store: str, what: str, name: str, _minute: float) -> None:
        self._log.emit("request_unmatched", store=store, what=what, name=name)

    def _log_shelf(self, page: Page, shelf: Shelf, placement: str, ms: float) -> None:
        reason, request_id = shelf.reason, shelf.request_id
        if reason:
            self._request_log.emit("fallback_started", request_id=request_id, reason=reason)
        self._request_log.emit(
            "run_completed",
            request_id=request_id,
            source=shelf.source,
            status="STATUS_COMPLETED_WITH_FALLBACK" if reason else "STATUS_COMPLETED",
            duration_ms=ms,
            verdict=shelf.verdict,
            store=page.store,
            placement=placement,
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

    def report_problem(self, what: str, problems: Mapping[str, str]) -> None:
        self._log.track(what, problems)
        metrics.problem.labels(what).set(bool(problems))

    def report_state(
        self, follower: Follower, sources: Sources, breakers: Mapping[str, int]
    ) -> None:
        for role, state in breakers.items():
            metrics.breaker_state.labels(role).set(state)
        self._log.track("store", follower.problems)
        counted, self._refills = self._refills, follower.refills
        metrics.redis_refills.inc(self._refills - counted)
        metrics.poll_age.set(follower.poll_age())
        metrics.redis_up.set(REDIS not in follower.problems)
        for what in PROBLEMS:
            metrics.problem.labels(what).set(what in follower.problems)
        snapshot = follower.snapshot
        metrics.of_store("", snapshot.shop(ALL_STORES))
        metrics.lists_held.set(sum(bool(shop.lists) for shop in snapshot.shops.values()))
        for store in {DEFAULT_STORE, *snapshot.shops} - {ALL_STORES}:
            shop = snapshot.shop(store)
            metrics.of_store(store, shop)
            if shop.lists:
                metrics.list_age.labels(store).set(max(0, sources.now() - shop.lists.as_of))
                metrics.list_stale.labels(store).set(sources.is_stale(shop.lists))
            metrics.refresh_refused.labels(store).set(shop.refresh_refused)
            failed = {"train": False} | {run.job: run.failed for run in shop.job_runs}
            for job, has_failed in failed.items():
                metrics.job_failed.labels(store, job).set(has_failed)
            metrics.switched_off.labels(store).set(shop.switched_off)
            metrics.blocked_products.labels(store).set(len(shop.blocked))
            metrics.rollout_stage.labels(store).set(STAGES.index(shop.rollout.stage))
            metrics.rolled_back.labels(store).set(shop.rollout.note.startswith(rollouts.AUTOMATIC))


def count_copies(shelves: Iterable[Shelf]) -> None:
    for shelf in shelves:
        if shelf.role:
            metrics.copies[shelf.role, outcome_of(shelf.reason)].inc()
