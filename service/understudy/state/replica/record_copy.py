"""A server's copy of the records, and what of it Redis has lost."""

import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace
from redis import Redis

from understudy.state.redis import keys, records
from understudy.state.redis.ledger import Ledger
from understudy.state.redis.record_format import field_of
from understudy.state.redis.record_kinds import Erasure, Record
from understudy.state.redis.stamps import just_after, later_despite_stamps, present


class RecordCopy:
    def __init__(self, *, with_erasures: bool = True) -> None:
        self.ledger = Ledger()
        self.token: str | None = None  # Redis's, when it was last compared with this copy.
        self.lost: dict[str, Record] = {}  # By field.
        self._with_erasures = with_erasures
        self._count_in_redis = 0
        self._from_elsewhere: list[Record] = []

    def learn(self, saved: Iterable[Record]) -> None:
        """Takes records from the state folder, which Redis may or may not have."""
        changed = self.ledger.merge(saved)
        if self.token is not None:
            self._from_elsewhere += changed

    def poll(self, redis: Redis, token: str) -> list[Record]:
        """Returns what changed. Only the first poll and a loss of data read every record."""
        count = redis.hlen(keys.RECORDS)
        news = self._news(redis, token) if count >= self._count_in_redis else None
        if news is None:
            found = Ledger(records.scan(redis, with_erasures=self._with_erasures))
            in_doubt: Iterable[Record] = self.ledger
        else:
            found = Ledger(news + list(records.fetch(redis, map(field_of, self._from_elsewhere))))
            in_doubt = [*found, *self._from_elsewhere]
        unseen = [record for record in found if self.ledger.namesake(record) != record]
        now = present(redis) if unseen and (self.lost or news is None) else math.inf

        # Nothing below asks Redis, so a failure there leaves this copy as it was.
        self.token, self._count_in_redis, self._from_elsewhere = token, count, []
        changed = self.ledger.merge(unseen)
        self._note_losses(in_doubt, found)
        if restamped := self.ledger.merge(list(self._ahead_of_the_future(unseen, now))):
            self._note_losses(restamped, found)
        return changed + restamped

    def _news(self, redis: Redis, token: str) -> list[Record] | None:
        if self.token is None:
            return None
        return [] if token == self.token else records.changed_between(redis, self.token, token)

    def _note_losses(self, in_doubt: Iterable[Record], found: Ledger) -> None:
        for record in in_doubt:
            held = self.ledger.namesake(record)
            if held and held != found.namesake(record):
                self.lost[field_of(held)] = held
            elif self.lost:
                self.lost.pop(field_of(record), None)

    def _ahead_of_the_future(self, unseen: list[Record], now: float) -> Iterator[Record]:
        """Their writers could not see what Redis had lost, so they are stamped after it here."""
        for record in unseen if self.lost else ():
            lost_rivals = (r for r in self.ledger.rivals(record) if field_of(r) in self.lost)
            muting = [r.at for r in lost_rivals if later_despite_stamps(record, r, now)]
            if muting and not isinstance(record, Erasure):
                yield replace(record, at=just_after(max(muting)), follows=record.at)
