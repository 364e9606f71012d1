"""Compares a candidate model with the current one, and ends the rollout if it is clearly worse."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Lock

from redis import Redis

from understudy.core.outcomes import CANDIDATE, CURRENT, MODEL_FAULTS, PERSONAL, Reason
from understudy.gateway.decision import Decider
from understudy.gateway.observability.telemetry import count_copies
from understudy.gateway.pages import Page, Served, Shelf
from understudy.gateway.rollouts.comparison import why_worse
from understudy.runtime.event_log import EventLog
from understudy.runtime.threads import Pool
from understudy.state.records import records, rollouts
from understudy.state.records.kinds import OFF, SHADOW, RolloutClaim, RolloutStage
from understudy.state.records.rollouts import Rollout, Tally
from understudy.state.redis.connection import REDIS_ERRORS
from understudy.state.redis.heads import NewerFormat

# The most requests that are being copied to the other model at once, for comparison. While one more
# is queued, new copies are dropped.
_MOST_COPIES = 8
# A model with less than this share of traffic gets copied requests, so there is enough to compare.
_LEAST_PERCENT = 5


class RolloutWatch:
    def __init__(
        self, candidate: str, decider: Decider, redis: Callable[[], Redis], log: EventLog
    ) -> None:
        self._candidate, self._snapshot = candidate, decider.snapshot
        self._redis, self._log = redis, log
        self._copy_to = {
            CURRENT: replace(decider, choose_role=lambda *_: CURRENT),
            CANDIDATE: replace(decider, choose_role=lambda *_: CANDIDATE),
        }
        self._copying = Pool(_MOST_COPIES)
        self._lock = Lock()
        self._unsent: dict[tuple[str, float], Tally] = defaultdict(Tally)

    def observe(self, served: Served) -> None:
        """Counts a page's outcome, and may send its request to the other model too.
        Never blocks."""
        page, shelves, time_left = served.page, served.shelves, served.time_left
        rollout = self._snapshot().shop(page.store).rollout
        asked = next((shelf for shelf in shelves if shelf.role), None)
        if asked is None or not rollout.applies_to(self._candidate):
            return
        self._count(page.store, rollout, shelves)
        if asked.reason is Reason.OVERLOADED or self._copying.queued:
            return
        if asked.role == CURRENT:
            other, shortfall = CANDIDATE, _LEAST_PERCENT - rollout.percent
        else:
            other, shortfall = CURRENT, _LEAST_PERCENT - (100 - rollout.percent)
        if rollout.stage == SHADOW or random.uniform(0, 100) < shortfall:
            self._copying.submit(self._copy, other, page, time_left, rollout)

    def judge(self) -> None:
        """Adds this worker's counts to Redis's totals, and rolls back a clearly worse candidate."""
        with self._lock:
            unsent, self._unsent = self._unsent, defaultdict(Tally)
        problems = {}
        try:
            for store, shop in self._snapshot().shops.items():
                if shop.rollout.applies_to(self._candidate):
                    self._judge(store, shop.rollout, unsent[store, shop.rollout.since])
        except (*REDIS_ERRORS, NewerFormat) as error:
            problems["rollout"] = f"the candidate is not being judged: {error}"
        self._log.track("rollout", problems)

    def _judge(self, store: str, rollout: Rollout, tally: Tally) -> None:
        redis, since = self._redis(), rollout.since
        if not rollout.claimed:
            claim = RolloutClaim(store=store, candidate=self._candidate, stage_at=since)
            records.add(redis, claim, unless_after=since)
        if not tally:
            return
        recent, whole = rollouts.add_to_tally(redis, store, since, tally)
        if why := why_worse(recent) or why_worse(whole):
            off = RolloutStage(store=store, stage=OFF, note=rollouts.AUTOMATIC + why)
            records.add(redis, off, action="rollout off", unless_after=since)
            self._log.emit("rollout_rolled_back", store=store, detail=why)

    def _copy(self, role: str, page: Page, time_left: float, rollout: Rollout) -> None:
        try:
            shelves = self._copy_to[role].decide(page, time_left)
        except Exception as error:
            self._log.emit_bug(error)
            return
        self._count(page.store, rollout, shelves)
        count_copies(shelves)

    def _count(self, store: str, rollout: Rollout, shelves: Sequence[Shelf]) -> None:
        """Counts a page once, by its worst widget, since a page's widgets tend to fail together."""
        asked = [(shelf.role, shelf.reason or PERSONAL) for shelf in shelves if shelf.role]
        if asked:
            worst = max(asked, key=lambda outcome: outcome[1] in MODEL_FAULTS)
            with self._lock:
                self._unsent[store, rollout.since][worst] += 1
