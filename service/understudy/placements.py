"""The kinds of widget that a storefront can ask for."""

from dataclasses import dataclass

from understudy.outcomes import BESTSELLER, CURATED, NEW_ARRIVALS
from understudy_models.placements import BUY_AGAIN, FOR_YOU, RELATED


@dataclass(frozen=True)
class Placement:
    title: str  # The name of the title over the model's answer.
    chain: tuple[str, ...]  # The sources that stand in for the model, in order.
    needs_shopper: bool = False
    needs_products: bool = False
    for_guests: str | None = None  # The placement that a guest gets instead.


_POPULAR = (BESTSELLER, NEW_ARRIVALS, CURATED)
PLACEMENTS = {
    FOR_YOU: Placement("for_you", _POPULAR, needs_shopper=True, for_guests=RELATED),
    BUY_AGAIN: Placement("buy_again", _POPULAR, needs_shopper=True),
    RELATED: Placement("related", _POPULAR, needs_products=True),
}
