"""Checks that stop a wrong file from replacing a good catalogue. They do no I/O."""

from understudy_models.catalog.assortment import Assortment

FEW = 10  # A change to this many products or fewer is never refused for its size.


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
