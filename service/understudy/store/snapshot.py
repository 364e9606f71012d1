"""All that is known of the stores at one moment. It never changes, so readers need no lock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from understudy.store.configured import NO_CONFIGURED_FLOOR, ConfiguredFloor
from understudy.store.filters import Rule
from understudy.store.history import ALL_STORES
from understudy.store.lists import Lists
from understudy.store.records import FORGET, OFF, SWITCH, Record, blocks, forgotten, in_force
from understudy.store.rollouts import Rollout, rollout_of
from understudy_models.assortment import Assortment
from understudy_models.pseudonyms import Pseudonyms


@dataclass(frozen=True)
class Shop:
    """One store's lists and floor."""

    lists: Lists | None = None
    assortment: Assortment | None = None
    blocked: frozenset[str] = frozenset()  # served ids
    switched_off: bool = False
    forgotten: frozenset[int] = frozenset()  # pseudonyms
    forgotten_under: str = ""  # The fingerprint of the key behind the latest of them.
    rollout: Rollout = field(default_factory=Rollout)

    def must_forget(self, user_id: str, pseudonyms: Pseudonyms) -> bool:
        """Under another key, nobody can be told apart from those who are forgotten."""
        return bool(self.forgotten) and (
            pseudonyms.fingerprint != self.forgotten_under or pseudonyms(user_id) in self.forgotten
        )

    def allows(self, product_id: str, conditions: Sequence[tuple[Rule, Any]] = ()) -> bool:
        """Without a catalogue there are no facts to hold against `conditions`."""
        if product_id in self.blocked:
            return False
        if (assortment := self.assortment) is None:
            return True
        return product_id in assortment.on_sale and (
            not conditions
            or all(rule.holds(rule.fact(assortment, product_id), v) for rule, v in conditions)
        )

    def served_ids(self, product_ids: Sequence[str]) -> Sequence[str]:
        if not (product_ids and self.assortment and self.assortment.served_as):
            return product_ids
        return list(map(self.assortment.served_as.get, product_ids, product_ids))


@dataclass(frozen=True)
class Snapshot:
    shops: Mapping[str, Shop] = field(default_factory=lambda: {ALL_STORES: Shop()})
    records: Sequence[Record] = ()

    def shop(self, store: str) -> Shop:
        return self.shops.get(store) or self.shops[ALL_STORES]


def build_shop(
    store: str,
    lists: Lists | None,
    assortment: Assortment | None,
    records: Sequence[Record],
    configured: ConfiguredFloor = NO_CONFIGURED_FLOOR,
) -> Shop:
    recorded = blocks(records, store)
    blocked = configured.blocked.union(recorded, recorded.values())
    if assortment:
        blocked |= {assortment.served_id(product_id) for product_id in blocked}
    switch = in_force(records, SWITCH, store).get("")
    switched_off = configured.switched_off or (switch is not None and switch.value == OFF)
    keys = [record.note for record in in_force(records, FORGET, store).values()]
    return Shop(
        lists,
        assortment,
        blocked,
        switched_off,
        forgotten(records, store),
        keys[-1] if keys else "",
        rollout_of(records, store),
    )
