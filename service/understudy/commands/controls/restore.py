"""Putting back what Redis has lost, from a gateway's state folder."""

import time
from pathlib import Path

from redis import Redis

from understudy.state.redis import heads, versions
from understudy.state.redis.versions import Corrupt, Release
from understudy.state.replica.copy import Copy
from understudy.state.replica.state_folder import StateFolder
from understudy_models.errors import TryAgain, UserError
from understudy_models.table_lines import no_pause

_ATTEMPTS = 20  # One does it, unless records are written within the same milliseconds.


def restore(redis: Redis, state_dir: Path) -> tuple[list[str], list[str]]:
    """Keeps the later of each thing, as a gateway does. Returns what was done, and problems."""
    saved = StateFolder(state_dir).load()
    if not (saved.records or saved.releases):
        raise UserError("; ".join(saved.problems) or f"{state_dir} holds no gateway's copy")
    copy = Copy(time.monotonic, no_pause)
    copy.learn(saved)
    copy.poll(redis)
    lost = copy.losses()
    for _ in range(_ATTEMPTS):
        if not (losses := copy.losses()):
            break
        losses.put_back(redis)
        copy.poll(redis)
    else:
        raise TryAgain("Redis kept changing, so not everything was restored; run it again")

    done = [f"Restored {len(lost.records):,} blocks, switches and other records that Redis lacked."]
    done += [f"Restored the stock of store {store!r}." for store in sorted(lost.stock)]
    done += [f"In Redis, {each.refusal}." for each in lost.releases if each.refusal]
    restored = {each.release.version.place for each in lost.releases if not each.only_its_time}
    for (kind, store), release in sorted(saved.releases.items()):
        if (kind, store) in restored or _replace_if_damaged(redis, release):
            done.append(f"Restored the {kind} of store {store!r}: {release.head.version}.")
        else:
            done.append(f"Kept the {kind} that Redis has for store {store!r}.")
    return done, saved.problems


def _replace_if_damaged(redis: Redis, release: Release) -> bool:
    place = release.version.place
    if not (head := heads.read(redis, *place)):
        return False
    try:
        versions.fetch(redis, *place, head.version).verify()
    except Corrupt:
        after = release.head.placed_after(head, replacing=head)
        return versions.put_back(redis, Release(after, release.version), head)
    return False
