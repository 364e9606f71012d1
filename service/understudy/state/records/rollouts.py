"""A store's rollout stage, and the outcomes that all gateways count during it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from redis import Redis

from understudy.state.records.kinds import OFF, RolloutClaim, RolloutStage, ShareChange
from understudy.state.records.ledger import Ledger
from understudy.state.redis import keys

AUTOMATIC = "Rolled back automatically: "  # How the note of an automatic rollback begins.

Tally = Counter[tuple[str, str]]  # Counts requests by model ("current" or "candidate") and outcome.

_PERIOD_SECONDS = 5
_RECENT_PERIODS = 4
_WHOLE_STAGE = "all"


@dataclass(frozen=True)
class Rollout:
    stage: str = OFF
    percent: float = 0  # The share of shoppers who see the candidate model's answers.
    since: float = 0
    by: str = ""
    note: str = ""
    # The candidate that was running when the latest stage other than `off` began, and when.
    candidate: str | None = None
    candidate_since: float = 0
    # The rollout's stages so far, oldest first, ending with the current one.
    changes: tuple[ShareChange, ...] = ()

    @property
    def claimed(self) -> bool:
        return self.candidate_since == self.since

    def applies_to(self, candidate: str) -> bool:
        """Whether this rollout is for `candidate`. A new candidate does not inherit its traffic."""
        return self.stage != OFF and (not self.claimed or self.candidate == candidate)


def rollout_of(ledger: Ledger, store: str) -> Rollout:
    record, claim = ledger.latest(RolloutStage, store), ledger.latest(RolloutClaim, store)
    if record is None:
        return Rollout()
    return Rollout(
        record.stage,
        record.percent,
        record.at,
        record.by,
        record.note,
        claim.candidate if claim else None,
        claim.stage_at if claim else 0,
        record.changes,
    )


def add_to_tally(redis: Redis, store: str, since: float, tally: Tally) -> tuple[Tally, Tally]:
    """Adds `tally`, and returns all gateways' totals for the last 20 s and for the whole stage."""
    period = redis.time()[0] // _PERIOD_SECONDS
    with redis.pipeline(transaction=True) as transaction:
        for name, lifetime in ((period, 60), (_WHOLE_STAGE, 30 * 86400)):
            key = keys.tally(store, since, name)
            for (role, outcome), requests in tally.items():
                transaction.hincrby(key, f"{role}:{outcome}", requests)
            transaction.expire(key, lifetime)
        for age in range(_RECENT_PERIODS):
            transaction.hgetall(keys.tally(store, since, period - age))
        recent = transaction.execute()[-_RECENT_PERIODS:]
    return sum(map(_parse, recent), Tally()), read_tally(redis, store, since)


def read_tally(redis: Redis, store: str, since: float) -> Tally:
    return _parse(cast(dict[bytes, bytes], redis.hgetall(keys.tally(store, since, _WHOLE_STAGE))))


def _parse(stored: Mapping[bytes, bytes]) -> Tally:
    tally = Tally()
    for field, requests in stored.items():
        role, _, outcome = field.decode().partition(":")
        tally[role, outcome] = int(requests)
    return tally
