"""What a copy holds and Redis lacks, and putting it back."""

from dataclasses import dataclass

from redis import Redis

from understudy.store import history, records, stock, versions
from understudy.store.heads import Head
from understudy.store.history import ALL_STORES
from understudy.store.record_kinds import Erasure, Record, Refresh
from understudy.store.stock import Stock
from understudy.store.versions import Release
from understudy_models.pacing import GiveWay


@dataclass(frozen=True)
class LostRelease:
    release: Release
    in_redis: Head | None

    @property
    def refusal(self) -> str:
        """Why the release in Redis is not served, if it is the newer of the two."""
        head = self.release.head
        return head.overrules if self.in_redis and self.in_redis.at == head.follows else ""

    @property
    def only_its_time(self) -> bool:
        return bool(self.in_redis and self.in_redis.version == self.release.head.version)


@dataclass(frozen=True)
class Losses:
    token: str  # That of the records which were compared.
    records: list[Record]
    stock: dict[str, Stock]  # By store.
    releases: list[LostRelease]  # Catalogues before lists.

    def __bool__(self) -> bool:
        return bool(self.records or self.stock or self.releases)

    @property
    def matter(self) -> bool:
        """Whether a new replica would serve something older than this copy."""
        older = (not (lost.only_its_time or lost.refusal) for lost in self.releases)
        return bool(self.records or self.stock) or any(older)

    def put_back(self, redis: Redis) -> bool:
        """Does the next part, so compare again and repeat. Returns whether it wrote anything."""
        if decisions := [record for record in self.records if not isinstance(record, Erasure)]:
            # Blocks go first, so that a replica which starts meanwhile has no lists without them.
            if not _noted(redis, records.put_back(redis, decisions, only_at=self.token)):
                return False
            self._put_back_stores(redis)
            return True
        if self.stock or self.releases:
            return self._put_back_stores(redis)
        return _noted(redis, records.put_back(redis, self.records))  # Very many can take seconds.

    def _put_back_stores(self, redis: Redis) -> bool:
        written = 0
        for store, table in self.stock.items():
            if stock.put_back(redis, store, table, GiveWay()):
                written += 1
                history.note(redis, store, "restore", ids=[], note="lost stock")
        for lost in self.releases:
            if versions.put_back(redis, lost.release, lost.in_redis):
                written += not lost.only_its_time
                if lost.refusal:  # Its job has reported success, so this is how anyone learns.
                    store = lost.release.version.manifest.store
                    records.add(redis, Refresh(store=store, refused=True, note=lost.refusal))
        return bool(written)


def _noted(redis: Redis, written: int) -> bool:
    if written:
        history.note(redis, ALL_STORES, "restore", ids=[], note=f"lost records: {written:,}")
    return bool(written)
