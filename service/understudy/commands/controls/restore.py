"""Restores data that Redis has lost, from the copy in a gateway's state folder."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from redis import Redis

from understudy.shoppers.lookup import remove_events
from understudy.state.redis import versions
from understudy.state.redis.clock import stamp_after
from understudy.state.redis.heads import EDITS, STOCK, Head
from understudy.state.redis.versions import Corrupt
from understudy.state.replica.copy import Copy, table_of
from understudy.state.replica.losses import Losses
from understudy.state.replica.mirror import Mirror
from understudy.state.replica.state_folder import StateFolder
from understudy_models.errors import TryAgain, UserError

_ATTEMPTS = 20  # A retry is needed only if another client writes to Redis during the restore.


def restore(redis: Redis, state_dir: Path, *, approve: bool = False) -> tuple[list[str], list[str]]:
    """Merges the state folder into Redis. Where both have an item, the newer one wins.

    Returns what was done, and any problems. With `approve`, a folder from another deployment is
    merged too, and the two deployments become one.
    """
    saved, problems = StateFolder(state_dir).load()
    if not (saved and (saved.deployment or saved.ahead_of(Copy()))):
        raise UserError("; ".join(problems) or f"{state_dir} holds no gateway's copy")
    mirror = Mirror()
    for _ in range(_ATTEMPTS):
        reading = mirror.read(redis)
        copy = _in_place_of_damaged_versions(redis, saved, reading.copy)
        losses = Losses(copy, reading, copy.ahead_of(reading.copy))
        is_its_own = saved.belongs_to(reading.copy) and saved.deployment <= reading.copy.deployment
        if not (approve or reading.is_empty or is_its_own):
            raise UserError(_refusal(state_dir, losses))
        if losses.put_back(redis, remove_events):
            return list(_in_words(losses, "Restored", "Kept")), problems
    raise TryAgain("Redis kept changing, so nothing was restored; run it again")


def _in_place_of_damaged_versions(redis: Redis, saved: Copy, found: Copy) -> Copy:
    """If a list or catalogue in Redis is damaged, gives the state folder's copy of it a newer
    timestamp, so that the copy wins the merge.
    """
    tables = dict(saved.tables)
    for place in saved.heads.keys() & found.heads.keys():
        ours, theirs = saved.heads[place], found.heads[place]
        try:
            versions.fetch(redis, *place, theirs.version).verify()
        except Corrupt:
            tables[place] = table_of(Head(ours.version, stamp_after(theirs.at, ours.at)))
    return replace(saved, tables=tables)


def _refusal(state_dir: Path, losses: Losses) -> str:
    return "\n".join(
        [
            f"{state_dir} belongs to another deployment than this Redis, so nothing was restored.",
            *(f"  {line}" for line in _in_words(losses, "It would restore", "It would keep")),
            "If both are the same shop, as when a job ran in an emptied Redis or a backup was "
            "loaded after a refill, pass --approve.",
        ]
    )


def _in_words(losses: Losses, restored: str, kept: str) -> Iterator[str]:
    count = len(losses.lost_records())
    yield f"{restored} {count:,} blocks, switches and other records that Redis lacked."
    for place in sorted(losses.tables):
        if place.kind in (STOCK, EDITS):
            yield f"{restored} the {place.kind} of store {place.store!r}."
    for place, head in sorted(losses.copy.heads.items()):
        if place in losses.tables:
            yield f"{restored} the {place.kind} of store {place.store!r}: {head.version}."
        else:
            yield f"{kept} the {place.kind} that Redis has for store {place.store!r}."
