"""What a server makes of the Redis that it finds. Plain values, no I/O.

- In its own deployment's Redis, the later change wins, and what Redis lacks is a loss.
- An empty Redis has lost everything.
- Another deployment's Redis is followed in a separate copy, and nothing counts as lost. The server
  goes on applying its own blocks and erasures.
- A Redis with only some of the copy's ids is a dump from before a refill, or the Redis that the
  copy was taken from. The later change is served, and only a person may write the copy there.
"""

from dataclasses import replace

from msgspec import structs

from understudy.state.redis.heads import RECORDS, Place
from understudy.state.redis.ledger import Ledger
from understudy.state.redis.record_format import decoded, entry_of, field_of
from understudy.state.redis.record_kinds import Block, Erasure, Record
from understudy.state.replica.copy import Copy, empty_table
from understudy.state.replica.losses import Losses
from understudy.state.replica.mirror import Reading
from understudy_models.table_lines import Pause

_AFTER_ANY_CHANGE = 1e30  # A stamp.


class Replica:
    def __init__(self, pause: Pause) -> None:
        self.own = Copy()  # What the state folder keeps.
        self.foreign: Copy | None = None  # Another deployment's state, while Redis is that one's.
        self.served = self.own
        self.losses: Losses | None = None  # None until Redis is read, and while it is foreign.
        self.switches = 0  # How often `served` has been replaced rather than added to.
        self._reading: Reading | None = None
        self._pause = pause

    @property
    def is_in_other_deployment(self) -> bool:
        """Missing ids matter only while the copy has something that it would write."""
        if self.losses and self.losses.tables and not self.losses.reading.is_empty:
            return not self.own.deployment <= self.losses.reading.copy.deployment
        return self.foreign is not None

    def follow(self, reading: Reading, now: float) -> None:
        if reading is not self._reading:
            self._reading = reading
            self._compare(reading)
        minute = now // 60 * 60  # So that the state folder is written no more often.
        is_current = self.losses and not self.losses.tables and not reading.is_empty
        if is_current and self.own.current_at != minute:
            self.own = replace(self.own, current_at=minute)

    def learn(self, saved: Copy) -> None:
        """Takes what the state folder holds. The folder decides which deployment is our own."""
        if saved is self.own:
            return
        if saved.can_merge_with(self.own):
            self.own = saved.merged(self.own, self._pause)
        else:
            self.own, self.switches = saved, self.switches + 1
        self.served = self.own
        if self._reading:
            self._compare(self._reading)

    def missing_versions(self) -> dict[Place, str]:
        """The ids of Redis's releases that are not served only for want of their versions."""
        followed = self.foreign or self.own
        return {
            place: head.version
            for place, head in (self._reading.copy.heads.items() if self._reading else ())
            if head.version not in followed.versions
            and (place not in followed.heads or followed.heads[place].at <= head.at)
        }

    def _compare(self, reading: Reading) -> None:
        found, foreign = reading.copy, self.foreign
        # An empty Redis does not say whose it is, so it is taken to be whose it last was.
        is_ours = not foreign if reading.is_empty else self.own.belongs_to(found)
        if is_ours:
            self.switches += bool(foreign)
            self.foreign, self.own = None, self.own.merged(found, self._pause)
            self.losses = Losses(self.own, reading, self.own.ahead_of(found, self._pause))
            self.served = self.own
            return
        if not foreign or (found.deployment and not foreign.deployment & found.deployment):
            foreign, self.switches = _restrictions(self.own), self.switches + 1
        self.foreign, self.losses = foreign.merged(found, self._pause), None
        self.served = _with_other_stores(self.foreign, self.own)


def _restrictions(own: Copy) -> Copy:
    """Only its erasures and standing blocks, stamped so that no other deployment lifts them."""
    empty = empty_table(place := Place(RECORDS))
    ledger = Ledger(decoded(entry for _, entry in own.table(place).changes_since(empty)))
    kept: list[Record] = [record for record in ledger if isinstance(record, Erasure)]
    kept += [
        structs.replace(block, store=store, at=_AFTER_ANY_CHANGE)
        for store in ledger.stores()
        for block in ledger.in_force(Block, store)
        if not block.lifted
    ]
    return Copy({place: empty.updated({field_of(record): entry_of(record) for record in kept})})


def _with_other_stores(foreign: Copy, own: Copy) -> Copy:
    """A store for which the other deployment has published nothing keeps its fallback."""
    unpublished = {place.store for place in own.heads} - {place.store for place in foreign.heads}
    kept = {p: t for p, t in own.tables.items() if p.store in unpublished and p.kind != RECORDS}
    return Copy({**foreign.tables, **kept}, {**own.versions, **foreign.versions})
