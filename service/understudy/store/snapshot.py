"""All that is known of the stores at one moment. It never changes, so readers need no lock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from understudy.store.history import ALL_STORES
from understudy.store.lists import Lists
from understudy.store.records import OFF, SWITCH, Record, blocked_ids, forgotten, in_force
from understudy.store.rollouts import Rollout, rollout_of
from understudy_models.assortment import EVERY_CATEGORY, Assortment


@dataclass(frozen=True)
class Shop:
    """One store's lists and floor."""

    lists: Lists | None = None
    assortment: Assortment | None = None
    blocked: frozenset[str] = frozenset()  # served ids
    switched_off: bool = False
    forgotten: frozenset[int] = frozenset()  # pseudonyms
    rollout: Rollout = field(default_factory=Rollout)

    def allows(self, product_id: str, category: str = EVERY_CATEGORY) -> bool:
        return product_id not in self.blocked and (
            self.assortment is None or self.assortment.offers(product_id, category)
        )

    def served_ids(self, product_ids: Sequence[str]) -> Sequence[str]:
        if self.assortment is None or not self.assortment.served_as:
            return product_ids
        return [self.assortment.served_id(product_id) for product_id in product_ids]


@dataclass(frozen=True)
class ConfiguredFloor:
    """Blocks and the switch from the configuration file. No record lifts them."""

    blocked: frozenset[str] = frozenset()
    switched_off: bool = False


NO_CONFIGURED_FLOOR = ConfiguredFloor()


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
    blocked = configured.blocked | blocked_ids(records, store)
    if assortment:
        blocked |= {assortment.served_id(product_id) for product_id in blocked}
    switch = in_force(records, SWITCH, store).get("")
    switched_off = configured.switched_off or (switch is not None and switch.value == OFF)
    rollout = rollout_of(records, store)
    return Shop(lists, assortment, blocked, switched_off, forgotten(records, store), rollout)
