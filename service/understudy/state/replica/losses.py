"""What a copy holds and Redis lacks, and putting it back."""

from collections import defaultdict
from dataclasses import dataclass

from redis import Redis

from understudy.shoppers import lookup as shopper_lookup
from understudy.state.redis import history, records, stock, versions
from understudy.state.redis.heads import Head
from understudy.state.redis.history import ALL_STORES
from understudy.state.redis.record_kinds import Erasure, Record, Refresh
from understudy.state.redis.stock import Stock
from understudy.state.redis.versions import Release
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
        """Returns whether it wrote anything. Compare again afterwards, and repeat."""
        erasures = [record for record in self.records if isinstance(record, Erasure)]
        decisions = [record for record in self.records if not isinstance(record, Erasure)]
        written = records.put_back(redis, decisions, only_at=self.token) if decisions else 0
        if decisions and not written:
            return False
        # Records go first: a replica that starts meanwhile is ready as soon as it has a list.
        if written := written + records.put_back(redis, erasures):
            history.note(redis, ALL_STORES, "restore", ids=[], note=f"lost records: {written:,}")
        wrote_stores = self._put_back_stores(redis)
        _remove_events(redis, erasures)
        return bool(written or wrote_stores)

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


def _remove_events(redis: Redis, erasures: list[Erasure]) -> None:
    """A dump from before an erasure also holds the events that were deleted with it."""
    by_store = defaultdict(set)
    for erasure in erasures:
        by_store[erasure.store].add(erasure.pseudonym)
    for store, forgotten in by_store.items():
        shopper_lookup.remove(redis, shopper_lookup.find(redis, store, forgotten))
