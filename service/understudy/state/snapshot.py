"""What a server knows of all stores at one moment. It is immutable, so requests need no lock."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from understudy.core.defaults import DEFAULT_STORE
from understudy.core.filters import Rule
from understudy.state.configured import NOTHING_CONFIGURED, ConfiguredRestrictions
from understudy.state.lists import Lists
from understudy.state.records.kinds import Holdout, JobRun, Promotion, Refresh, Switch
from understudy.state.records.ledger import Ledger
from understudy.state.records.rollouts import Rollout, rollout_of
from understudy.state.redis.history import ALL_STORES
from understudy_models.catalog.assortment import Assortment
from understudy_models.pseudonyms import Pseudonyms


@dataclass(frozen=True)
class Shop:
    """One store's lists and restrictions."""

    lists: Lists | None = None
    assortment: Assortment | None = None
    blocked: frozenset[str] = frozenset()  # The blocked products, by the ids that widgets show.
    switched_off: bool = False
    forgotten: Container[int] = frozenset()  # The pseudonyms of erased shoppers.
    forgotten_under: str = ""  # Fingerprint of the --user-key used for the latest erasure.
    rollout: Rollout = field(default_factory=Rollout)
    holdout: Holdout | None = None
    promotions: tuple[Promotion, ...] = ()  # The promotions that were not withdrawn, latest first.
    refresh_refused: bool = False
    job_runs: tuple[JobRun, ...] = ()  # The latest run of each job, such as training.
    # Values derived from the lists and the catalogue. Kept here so that both are freed together.
    cache: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)

    def must_forget(self, user_id: str, pseudonyms: Pseudonyms) -> bool:
        """Whether the shopper is erased. True for everyone if the erasures were made with another
        --user-key, because there is then no telling who was erased."""
        return bool(self.forgotten) and (
            pseudonyms.fingerprint != self.forgotten_under or pseudonyms(user_id) in self.forgotten
        )

    def allows(self, product_id: str, conditions: Sequence[tuple[Rule, Any]] = ()) -> bool:
        """Whether the product may be shown. Without a catalogue, only blocks are checked."""
        if product_id in self.blocked:
            return False
        if (assortment := self.assortment) is None:
            return True
        for rule, wanted in conditions:
            if not rule.holds(rule.fact(assortment, product_id), wanted):
                return False
        return assortment.is_on_sale(product_id)

    def served_ids(self, product_ids: Sequence[str]) -> Sequence[str]:
        if not (product_ids and self.assortment and self.assortment.served_as):
            return product_ids
        return list(map(self.assortment.served_as.get, product_ids, product_ids))


@dataclass(frozen=True)
class Snapshot:
    shops: Mapping[str, Shop] = field(default_factory=lambda: {ALL_STORES: Shop()})
    # False until blocked products and erased shoppers have been read from Redis or from disk.
    knows_restrictions: bool = True

    def shop(self, store: str) -> Shop:
        return self.shops.get(store) or self.shops[ALL_STORES]


def is_real(store: str, shop: Shop) -> bool:
    """Whether the store exists. Callers can make up any number of other names."""
    return bool(shop.lists or shop.assortment) or store == DEFAULT_STORE


def build_shop(
    store: str,
    lists: Lists | None,
    assortment: Assortment | None,
    ledger: Ledger,
    configured: ConfiguredRestrictions = NOTHING_CONFIGURED,
) -> Shop:
    recorded = ledger.blocks(store)
    blocked = configured.blocked.union(recorded, recorded.values())
    if assortment:
        blocked |= {assortment.served_id(product_id) for product_id in blocked}
    switch, refresh = ledger.latest(Switch, store), ledger.latest(Refresh, store)
    promotions = reversed(ledger.in_force(Promotion, store))
    return Shop(
        lists,
        assortment,
        blocked,
        switched_off=configured.switched_off or bool(switch and switch.off),
        forgotten=ledger.forgotten(store),
        forgotten_under=ledger.forgotten_under(store),
        rollout=rollout_of(ledger, store),
        holdout=ledger.latest(Holdout, store),
        promotions=tuple(promotion for promotion in promotions if not promotion.withdrawn),
        refresh_refused=bool(refresh and refresh.refused),
        job_runs=tuple(ledger.in_force(JobRun, store)),
    )


class Content(NamedTuple):
    lists: Lists | None = None
    assortment: Assortment | None = None


class SnapshotBuilder:
    """Rebuilds only the shops that have changed, so that readers' caches of the rest stay valid."""

    def __init__(self) -> None:
        self._snapshot = Snapshot(knows_restrictions=False)
        # For each store, the revision of the ledger and the settings that its shop was built from.
        self._decided: dict[str, tuple[int, ConfiguredRestrictions]] = {}

    def build(
        self,
        contents: Mapping[str, Content],
        ledger: Ledger,
        configured: ConfiguredRestrictions,
        *,
        knows_restrictions: bool,
    ) -> Snapshot:
        changed = {}
        for store in {ALL_STORES, *contents, *ledger.stores()}:
            lists, assortment = contents.get(store, Content())
            old, decided = self._snapshot.shop(store), (ledger.revision(store), configured)
            same_release = old.lists is lists and _same_ids(old.assortment, assortment)
            if self._decided.get(store) != decided or not same_release:
                new = build_shop(store, lists, assortment, ledger, configured)
                same_blocks = new.blocked == old.blocked
                changed[store] = replace(new, blocked=old.blocked) if same_blocks else new
                self._decided[store] = decided
            elif old.assortment is not assortment:
                changed[store] = replace(old, assortment=assortment)
        if changed or knows_restrictions != self._snapshot.knows_restrictions:
            self._snapshot = Snapshot({**self._snapshot.shops, **changed}, knows_restrictions)
        return self._snapshot


def _same_ids(one: Assortment | None, other: Assortment | None) -> bool:
    """Whether two assortments differ in nothing but stock."""
    return one is other or bool(
        one and other and one.facts is other.facts and one.served_as is other.served_as
    )
