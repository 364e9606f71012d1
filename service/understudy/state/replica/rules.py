"""How a server combines its own copy of the state with what it finds in Redis. No I/O.

- If Redis belongs to the server's deployment, the later change wins, and whatever Redis lacks
  counts as lost. An empty Redis has lost everything.
- If Redis belongs to another deployment, the server follows it in a separate copy, and nothing
  counts as lost. The server goes on applying its own blocks and erasures.
- If Redis has only some of the copy's deployment ids, it is a backup from before a restore, or the
  Redis that the copy came from. The later change is served, but only an operator may write the copy
  to that Redis.
"""

from dataclasses import replace

from msgspec import structs

from understudy.state.records.encoding import decoded, entry_of, field_of
from understudy.state.records.kinds import Block, Erasure, Record
from understudy.state.records.ledger import Ledger
from understudy.state.redis.heads import RECORDS, Place
from understudy.state.replica.copy import Copy, empty_table
from understudy.state.replica.losses import Losses
from understudy.state.replica.mirror import Reading
from understudy_models.table_lines import Pause

_AFTER_ANY_CHANGE = 1e30  # A timestamp later than any real one.


class StateReplica:
    def __init__(self, pause: Pause) -> None:
        # The state of this server's own deployment, which the state folder keeps.
        self.own = Copy()
        # The other deployment's state, while Redis belongs to another deployment.
        self.foreign: Copy | None = None
        self.served = self.own
        # What Redis has lost. None until Redis is read, and while it belongs to another deployment.
        self.losses: Losses | None = None
        self.switches = 0  # How often `served` has been replaced rather than added to.
        self._reading: Reading | None = None
        self._pause = pause

    @property
    def is_in_other_deployment(self) -> bool:
        """Whether Redis is another deployment's, or lacks both data and an id that our copy has."""
        if self.losses and self.losses.tables and not self.losses.reading.is_empty:
            return not self.own.deployment <= self.losses.reading.copy.deployment
        return self.foreign is not None

    def follow(self, reading: Reading, now: float) -> None:
        if reading is not self._reading:
            self._reading = reading
            self._compare(reading)
        # Round to the minute, so that the state folder is rewritten only once a minute.
        minute = now // 60 * 60
        is_current = self.losses and not self.losses.tables and not reading.is_empty
        if is_current and self.own.current_at != minute:
            self.own = replace(self.own, current_at=minute)

    def learn(self, saved: Copy) -> None:
        """Merges in the state folder's copy. If that is another deployment's, it replaces ours."""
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
        """The ids of the live versions that must be fetched before they can be served."""
        followed = self.foreign or self.own
        return {
            place: head.version
            for place, head in (self._reading.copy.heads.items() if self._reading else ())
            if head.version not in followed.versions
            and (place not in followed.heads or followed.heads[place].at <= head.at)
        }

    def _compare(self, reading: Reading) -> None:
        found, foreign = reading.copy, self.foreign
        # An empty Redis has no deployment id, so assume that its deployment has not changed.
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
    """Returns our erasures and product blocks, dated so late that nothing can override them."""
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
    """Adds our own lists and catalogue for each store that the other deployment lacks."""
    unpublished = {place.store for place in own.heads} - {place.store for place in foreign.heads}
    kept = {p: t for p, t in own.tables.items() if p.store in unpublished and p.kind != RECORDS}
    return Copy({**foreign.tables, **kept}, {**own.versions, **foreign.versions})
