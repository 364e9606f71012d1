"""The jobs' guards, applied by a server to a release that its job had nothing to compare with."""

from typing import Any

from understudy.jobs import guard
from understudy.store.versions import LISTS, Manifest
from understudy_models.assortment import EVERY_CATEGORY


def findings(new: Manifest, new_content: Any, held: Manifest, held_content: Any) -> list[str]:
    if new.kind == LISTS:
        known = set().union(*new_content.bestsellers.values())
        leaders = held_content.bestsellers.get(EVERY_CATEGORY, [])
        return guard.strangers(leaders, known, "the new lists")
    products = held_content.products, new_content.products
    on_sale = len(held_content.on_sale), len(new_content.on_sale)
    return list(guard.catalog_findings(products, on_sale, unknown_rows=0))
