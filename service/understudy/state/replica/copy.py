"""A copy of a deployment's shared state, wherever it is: in Redis, in memory or on disk."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from understudy.state.redis.heads import CATALOG, LISTS, Head, Place
from understudy.state.redis.product_tables import EMPTY
from understudy.state.redis.versions import Version
from understudy.state.tables import Entry, StateTable
from understudy_models.table_lines import Pause, no_pause

Tables = Mapping[Place, StateTable[Any]]
_LIVE = "live"  # The only key in a table of kind CATALOG or LISTS.


def empty_table(place: Place) -> StateTable[Any]:
    return EMPTY.get(place.kind) or StateTable(Entry)


def table_of(head: Head) -> StateTable[Entry]:
    return StateTable(Entry).updated({_LIVE: Entry(head.at, head.version.encode())})


def head_in(table: StateTable[Entry]) -> Head:
    entry = table.get([_LIVE])[_LIVE]
    return Head(entry.value.decode(), entry.stamp)


@dataclass(frozen=True)
class Copy:
    tables: Tables = field(default_factory=dict)
    # The live list and catalogue versions, by version id.
    versions: Mapping[str, Version] = field(default_factory=dict)
    deployment: frozenset[str] = frozenset()  # Deployment ids. Empty until Redis gives one.
    current_at: float = 0  # When Redis was last seen to match this copy, in epoch seconds.

    def table(self, place: Place) -> StateTable[Any]:
        return self.tables.get(place) or empty_table(place)

    @cached_property
    def heads(self) -> dict[Place, Head]:
        return {p: head_in(table) for p, table in self.tables.items() if p.kind in (CATALOG, LISTS)}

    def merged(self, other: "Copy", pause: Pause = no_pause) -> "Copy":
        """Merges two copies, keeping the later of each entry. A new live version of the lists or
        the catalogue is accepted only if its content is present too.
        """
        tables, versions = dict(self.tables), {**self.versions, **other.versions}
        for place, table in other.tables.items():
            if place not in other.heads or other.heads[place].version in versions:
                tables[place] = self.table(place).merged(table, pause)
        live = (head.version for head in Copy(tables).heads.values())
        return Copy(
            tables,
            {version_id: versions[version_id] for version_id in live},
            self.deployment | other.deployment,
            max(self.current_at, other.current_at),
        )

    def ahead_of(self, other: "Copy", pause: Pause = no_pause) -> Tables:
        """The tables in which this copy has a later entry, merged with `other`'s."""
        merged = {p: table.merged(other.table(p), pause) for p, table in self.tables.items()}
        return {place: table for place, table in merged.items() if table != other.table(place)}

    def belongs_to(self, other: "Copy") -> bool:
        """Whether the copies share a deployment id. A copy without ids must add nothing new."""
        if self.deployment:
            return not self.deployment.isdisjoint(other.deployment)
        return not self.ahead_of(other)

    def can_merge_with(self, other: "Copy") -> bool:
        return self.belongs_to(other) or other.belongs_to(self)


class Saved(NamedTuple):
    """What a state folder holds, and what is wrong there."""

    # None if any record of a blocked product or an erased shopper could not be read.
    copy: Copy | None
    problems: list[str]
