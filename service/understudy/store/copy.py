"""All that a server holds of Redis, whether it came from there or from the state folder."""

from collections.abc import Callable

from redis import Redis

from understudy.store import heads, keys
from understudy.store.heads import Place
from understudy.store.losses import Losses, LostRelease
from understudy.store.record_copy import RecordCopy
from understudy.store.record_kinds import Record
from understudy.store.snapshot import Content
from understudy.store.state_folder import Saved
from understudy.store.version_copy import VersionCopy
from understudy.store.versions import CATALOG, LISTS, Release


class Copy:
    def __init__(
        self, now: Callable[[], float], clock: Callable[[], float], *, with_erasures: bool = True
    ) -> None:
        self.records = RecordCopy(clock, with_erasures=with_erasures)
        self.versions = VersionCopy(now, clock)
        self.knows_floor = False
        self.unsaved: list[Record] | None = None  # Kept only once something saves them.

    def learn(self, saved: Saved) -> None:
        self.records.learn(saved.records)
        self.versions.learn(saved.releases)
        self.knows_floor |= saved.has_floor

    def poll(self, redis: Redis) -> None:
        current = heads.read_all(redis)
        changed = self.records.poll(redis, current.get(keys.parse_head(keys.RECORDS_HEAD), ""))
        if self.unsaved is not None:
            self.unsaved += changed
        self.versions.poll(redis, current)
        self.knows_floor = True

    def releases(self) -> dict[Place, Release]:
        return {place: held.release for place, held in self.versions.held.items()}

    def contents(self) -> dict[str, Content]:
        held = {place: held.content for place, held in self.versions.held.items()}
        return {s: Content(held.get((LISTS, s)), held.get((CATALOG, s))) for _, s in held}

    def losses(self) -> Losses:
        """As of the last poll."""
        held, behind = self.versions.held, self.versions.behind
        return Losses(
            self.records.token or "",
            list(self.records.lost.values()),
            [LostRelease(held[place].release, theirs) for place, theirs in behind.items()],
        )
