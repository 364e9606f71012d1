"""Which bestsellers a store's live lists would serve, and how a new ranking differs from them."""

from collections.abc import Sequence
from dataclasses import dataclass

from redis import Redis

from understudy.core.filters import Filters
from understudy.state.lists import Lists
from understudy.state.products.applying import in_force
from understudy.state.records import records
from understudy.state.redis import versions
from understudy.state.snapshot import Shop, build_shop
from understudy_models.catalog.assortment import EVERY_CATEGORY, Assortment


@dataclass(frozen=True)
class Changes:
    """How the top of a ranking changed. A rank is None where the product is not listed."""

    entered: list[dict[str, object]]
    left: list[dict[str, object]]
    moved: list[dict[str, object]]


def live_assortment(redis: Redis, store: str) -> Assortment | None:
    version = versions.live(redis, versions.CATALOG, store)
    return in_force(redis, store, version) if version else None


def lists_of(version: versions.Version | None) -> Lists | None:
    return version.decode(Lists.decode) if version else None


def served(
    redis: Redis,
    store: str,
    lists: Lists | None,
    assortment: Assortment | None,
    category: str = EVERY_CATEGORY,
) -> list[str]:
    return served_by(build_shop(store, lists, assortment, records.read_decisions(redis)), category)


def served_by(shop: Shop, category: str = EVERY_CATEGORY) -> list[str]:
    ranked = shop.served_ids(shop.lists.bestsellers.get(category, []) if shop.lists else [])
    conditions = Filters(category).conditions()
    return [product for product in dict.fromkeys(ranked) if shop.allows(product, conditions)]


def changes(before: Sequence[str], after: Sequence[str], places: int) -> Changes:
    old, new = ({p: rank for rank, p in enumerate(ids, 1)} for ids in (before, after))
    old_top, new_top = set(before[:places]), set(after[:places])

    def ranks(product_ids: list[str]) -> list[dict[str, object]]:
        return [{"product_id": p, "from": old.get(p), "to": new.get(p)} for p in product_ids]

    return Changes(
        entered=ranks([p for p in after[:places] if p not in old_top]),
        left=ranks([p for p in before[:places] if p not in new_top]),
        moved=ranks([p for p in after[:places] if p in old_top and old[p] != new[p]]),
    )
