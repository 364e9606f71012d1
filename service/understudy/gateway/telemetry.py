"""Turns answers and the gateway's state into log events and metrics."""

import random
from collections.abc import Callable, Mapping, Sequence

from understudy.gateway import metrics
from understudy.gateway.batcher import ModelFailure
from understudy.gateway.breaker import Breaker
from understudy.gateway.fallback import Fallback
from understudy.gateway.vocabulary import CANDIDATE, PERSONAL, Answer, Page, Reason, Widget
from understudy.serving.event_log import EventLog
from understudy.store import records, rollouts
from understudy.store.follower import PROBLEMS, REDIS, Follower
from understudy.store.history import ALL_STORES

# A request id ends in its cohort's initials, so that any replica can count a click on it.
_SUFFIXES = {
    cohort: f"{cohort[0][0]}{cohort[1][0]}{cohort[2][:2]}{cohort[3][0]}"
    for cohort in metrics.COHORTS
}
_COHORTS = {suffix: cohort for cohort, suffix in _SUFFIXES.items()}
_OUTCOMES = {None: PERSONAL, Reason.COLD_START: metrics.COLD_START}


class Telemetry:
    def __init__(
        self, request_log: EventLog, log: EventLog, on_answer: Callable[[str, Answer], None] | None
    ) -> None:
        self._request_log, self._log, self._on_answer = request_log, log, on_answer
        request_log.on_dropped = log.on_dropped = metrics.dropped_lines.inc

    def answered(self, page: Page, answers: Sequence[Answer], seconds: float) -> list[str]:
        """Returns each answer's request id."""
        metrics.request_seconds.observe(seconds)
        return [
            self._widget_answered(page, widget, answer, round(seconds * 1000, 3))
            for widget, answer in zip(page.widgets, answers, strict=True)
        ]

    def _widget_answered(self, page: Page, widget: Widget, answer: Answer, ms: float) -> str:
        reason, role = answer.reason, answer.role
        cohort = (
            widget.placement,
            "signed_in" if page.user_id else "guest",
            role or "none",
            _OUTCOMES.get(reason, metrics.UNHEALTHY) if role else metrics.NOT_ASKED,
        )
        request_id = f"{random.getrandbits(80):020x}-{_SUFFIXES[cohort]}"
        metrics.widgets[cohort].inc()
        if answer.verdict:
            metrics.verdicts[answer.verdict,].inc()
        if reason:
            metrics.requests[answer.source,].inc()
            metrics.fallbacks[reason, answer.source].inc()
            self._request_log.emit("fallback_started", request_id=request_id, reason=reason)
        else:
            metrics.requests[CANDIDATE if role == CANDIDATE else "model",].inc()
        self._request_log.emit(
            "run_completed",
            request_id=request_id,
            source=answer.source,
            status="STATUS_COMPLETED_WITH_FALLBACK" if reason else "STATUS_COMPLETED",
            duration_ms=ms,
            verdict=answer.verdict,
            store=page.store,
            placement=widget.placement,
            items=len(answer.product_ids),
        )
        if self._on_answer:
            self._on_answer(request_id, answer)
        return request_id

    def model_called(self, role: str, seconds: float, failure: ModelFailure | None) -> None:
        metrics.model_seconds.labels(role).observe(seconds)
        if failure:
            self._log.emit(
                "model_call_failed", model=role, reason=failure.reason, detail=str(failure)
            )

    def report_user_key(self, problems: Mapping[str, str]) -> None:
        self._log.track("user_key", problems)
        metrics.problem.labels("user_key").set(bool(problems))

    def report_state(
        self, follower: Follower, fallback: Fallback, breakers: Mapping[str, Breaker]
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
                metrics.list_age.labels(store).set(max(0, fallback.now() - shop.lists.as_of))
                metrics.list_stale.labels(store).set(fallback.is_stale(shop.lists))
            metrics.refresh_refused.labels(store).set(refreshes.get(store) == records.REFUSED)
            metrics.switched_off.labels(store).set(shop.switched_off)
            metrics.blocked_products.labels(store).set(len(shop.blocked))
            metrics.rollout_stage.labels(store).set(rollouts.STAGES.index(shop.rollout.stage))
            metrics.rolled_back.labels(store).set(shop.rollout.note.startswith(rollouts.AUTOMATIC))


def count_copy(answer: Answer) -> None:
    if answer.role:
        metrics.copies[answer.role, _OUTCOMES.get(answer.reason, metrics.UNHEALTHY)].inc()


def count_click(request_id: str) -> None:
    if cohort := _COHORTS.get(request_id.partition("-")[2]):
        metrics.clicked_widgets[cohort].inc()
