"""Gives a candidate its share of shoppers, compares it with the current model, and withdraws it."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf
from threading import Lock

from redis import Redis

from understudy.gateway.comparison import PERSONAL, why_worse
from understudy.gateway.decision import Decider
from understudy.gateway.telemetry import count_copy
from understudy.gateway.vocabulary import CANDIDATE, CURRENT, Answer, Page, Reason
from understudy.serving.event_log import EventLog
from understudy.serving.threads import Pool
from understudy.store import records, rollouts
from understudy.store.connection import REDIS_ERRORS
from understudy.store.rollouts import Rollout, Tally
from understudy.store.snapshot import Shop

_MOST_COPIES = 32  # In progress at once. Beyond that they are dropped, never queued.
# Of the candidate's pages, also shown to the current model: else `live` has no yardstick.
_YARDSTICK_SHARE = 0.1


def role_chooser(candidate: str, pseudonym: Callable[[str], int]) -> Callable[[Shop, str], str]:
    """A shopper's place in line is fixed, so all replicas agree and a larger share keeps them."""

    def choose(shop: Shop, user_id: str) -> str:
        if not shop.rollout.applies_to(candidate):
            return CURRENT
        place = pseudonym(user_id) % 10_000 if user_id else 9_999  # Guests come last.
        return CANDIDATE if place < shop.rollout.percent * 100 else CURRENT

    return choose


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

    def observe(self, page: Page, answers: Sequence[Answer]) -> None:
        """Called once the shopper's answers are decided, and waits for nothing."""
        rollout = self._snapshot().shop(page.store).rollout
        asked = next((answer for answer in answers if answer.role), None)
        if asked is None or not rollout.applies_to(self._candidate):
            return
        self._count(page.store, rollout, answers)
        if asked.reason is Reason.OVERLOADED or self._copying.unfinished >= _MOST_COPIES:
            return
        if rollout.stage == rollouts.SHADOW:
            self._copying.submit(self._copy, CANDIDATE, page, rollout)
        elif asked.role == CANDIDATE and random.random() < _YARDSTICK_SHARE:
            self._copying.submit(self._copy, CURRENT, page, rollout)

    def judge(self) -> None:
        """Pools this worker's counts with every other's, and acts on the sum."""
        with self._lock:
            unsent, self._unsent = self._unsent, defaultdict(Tally)
        problems = {}
        try:
            for store, shop in self._snapshot().shops.items():
                if shop.rollout.applies_to(self._candidate):
                    self._judge(store, shop.rollout, unsent[store, shop.rollout.since])
        except REDIS_ERRORS as error:
            problems["rollout"] = f"the candidate is not being judged: {error}"
        self._log.track("rollout", problems)

    def _judge(self, store: str, rollout: Rollout, tally: Tally) -> None:
        redis, since = self._redis(), rollout.since
        if not rollout.claimed:
            claim = (records.ROLLOUT_CLAIM, store, self._candidate)
            records.write(redis, *claim, note=repr(since), unless_after=since)
        if not tally:
            return
        recent, whole = rollouts.add_to_tally(redis, store, since, tally)
        if why := why_worse(recent) or why_worse(whole):
            note, action = rollouts.AUTOMATIC + why, "rollout off"
            off = (records.ROLLOUT, store, records.OFF)
            records.write(redis, *off, note=note, action=action, unless_after=since)
            self._log.emit("rollout_rolled_back", store=store, detail=why)

    def _copy(self, role: str, page: Page, rollout: Rollout) -> None:
        try:
            answers = self._copy_to[role].answer(page, inf)
        except Exception as error:
            self._log.emit_bug(error)
            return
        self._count(page.store, rollout, answers)
        for answer in answers:
            count_copy(answer)

    def _count(self, store: str, rollout: Rollout, answers: Sequence[Answer]) -> None:
        with self._lock:
            self._unsent[store, rollout.since].update(
                (answer.role, answer.reason or PERSONAL) for answer in answers if answer.role
            )
