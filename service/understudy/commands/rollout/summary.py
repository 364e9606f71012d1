"""Summarizes a store's model rollout, comparing the current model with the candidate."""

from datetime import UTC, datetime
from typing import Any

from redis import Redis

from understudy.core.outcomes import ROLES
from understudy.gateway.rollouts.comparison import failures
from understudy.state.records import records, rollouts
from understudy.state.records.kinds import OFF, Holdout


def describe(redis: Redis, store: str) -> dict[str, Any]:
    """Returns the report that `rollout show` prints. If the rollout is off, the figures are from
    its last active stage.
    """
    ledger = records.read_decisions(redis)
    rollout, holdout = rollouts.rollout_of(ledger, store), ledger.latest(Holdout, store)
    counted = rollout.claimed or rollout.stage == OFF
    tally = rollouts.read_tally(redis, store, rollout.candidate_since if counted else rollout.since)
    since = datetime.fromtimestamp(rollout.since, UTC).isoformat(timespec="seconds")
    report: dict[str, Any] = {
        "store": store,
        "stage": rollout.stage,
        "percent": rollout.percent,
        "since": since if rollout.since else None,
        "by": rollout.by or None,
        "reason": rollout.note or None,
        "candidate_name": rollout.candidate if counted else None,
        "holdout_percent": holdout.percent if holdout else 0,
    }
    for role in ROLES:
        faults, total = failures(tally, role)
        outcomes = {outcome: count for (side, outcome), count in tally.items() if side == role}
        report[role] = {
            "requests": sum(outcomes.values()),
            "outcomes": outcomes,
            "unhealthy_rate": faults / total if total else None,
        }
    return report
