"""What keeps a wrong file from replacing a good catalogue. Plain values, no I/O."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from understudy_models.catalog.assortment import Assortment

FEW = 10  # Products. A change to no more than these may be anything.
_SAMPLE = 1000


def findings(before: Assortment | None, after: Assortment) -> list[str]:
    if before and 2 * after.products < before.products:
        return [
            f"the catalogue would shrink from {before.products:,} products to {after.products:,}"
        ]
    return emptied(len(before.on_sale) if before else 0, len(after.on_sale))


def emptied(on_sale_before: int, on_sale: int) -> list[str]:
    if not on_sale or (2 * on_sale < on_sale_before and on_sale_before - on_sale > FEW):
        return [f"{on_sale:,} products would be on sale, against {on_sale_before:,} now"]
    return []


def none_known(rows: int, known: bool) -> list[str]:
    if rows > FEW and not known:
        return [f"none of the file's {rows:,} products is in the live catalogue"]
    return []


def stock_for_catalog(new_is_stock_only: bool, live_is_stock_only: bool) -> list[str]:
    if new_is_stock_only and not live_is_stock_only:
        return ["the file has only ids and stock, so it looks like a stock feed, not a catalogue"]
    return []


def replacement_findings(
    new_about: Mapping[str, Any],
    new: Assortment,
    held_about: Mapping[str, Any],
    held: Assortment,
) -> list[str]:
    """Why a catalogue that was made in an emptied Redis must not replace a server's copy."""
    only_stock = [bool(about.get("stock_only")) for about in (new_about, held_about)]
    found = findings(held, new) + stock_for_catalog(*only_stock)
    return found + list(_losses(new_about, new, held_about, held))


def _losses(
    new_about: Mapping[str, Any], new: Assortment, held_about: Mapping[str, Any], held: Assortment
) -> Iterator[str]:
    sample = list(islice(held.facts.row_of, 0, None, max(1, held.products // _SAMPLE)))
    if (column := held_about.get("serve_column")) and not new_about.get("serve_column"):
        yield f"it was made without --serve-column {column}"
    elif 2 * sum(product_id in new.facts.row_of for product_id in sample) < len(sample):
        yield f"it serves other ids, and lacks such as {', '.join(sample[:3])}"


def repeats_older_file(new_about: Mapping[str, Any], held_about: Mapping[str, Any]) -> bool:
    """Whether it was made from a file that the held catalogue has moved on from."""
    digest = new_about.get("file_digest")
    has_moved_on = bool(held_about.get("partial")) or digest != held_about.get("file_digest")
    return bool(digest) and digest in held_about.get("known_files", ()) and has_moved_on
