"""The jobs' guards, applied by a server to a release that its job had nothing to compare with."""

from typing import Any

from understudy.jobs import guard
from understudy.store.versions import LISTS, Manifest


def findings(new: Manifest, new_content: Any, held: Manifest, held_content: Any) -> list[str]:
    if new.kind == LISTS:
        return guard.release_findings(new.about, new_content, held.about, held_content)
    products = held_content.products, new_content.products
    on_sale = len(held_content.on_sale), len(new_content.on_sale)
    return list(guard.catalog_findings(products, on_sale, unknown_rows=0))
