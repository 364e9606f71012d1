"""The kinds of widget that a storefront can ask for."""

from dataclasses import dataclass

from understudy_models.placements import ALSO_VIEWED, BUY_AGAIN, FOR_YOU, RELATED, SIMILAR


@dataclass(frozen=True)
class Placement:
    chain: tuple[str, ...]  # The fallback sources, in the order in which they are tried.
    title: str = ""  # Names the title shown above the model's answer. Empty if no model is asked.
    needs_shopper: bool = False
    needs_products: bool = False
    for_new_guests: str | None = None  # The placement used instead for a guest with no events.

    @property
    def asks_model(self) -> bool:
        """Whether a model fills this placement. `bestsellers`, for example, needs no model."""
        return bool(self.title)


RECENTLY_VIEWED = "recently_viewed"
POPULAR = ("bestsellers", "new_arrivals", "curated")
PLACEMENTS = {
    FOR_YOU: Placement(POPULAR, "for_you", needs_shopper=True, for_new_guests=RELATED),
    BUY_AGAIN: Placement(POPULAR, "buy_again", needs_shopper=True),
    RELATED: Placement(
        ("bought_together", "same_category", *POPULAR), "related", needs_products=True
    ),
    SIMILAR: Placement(("same_category", *POPULAR), "similar", needs_products=True),
    ALSO_VIEWED: Placement(("same_category", *POPULAR), "also_viewed", needs_products=True),
    RECENTLY_VIEWED: Placement(("recently_viewed",)),
    "bestsellers": Placement(("bestsellers",)),
    "new_arrivals": Placement(("new_arrivals",)),
}
MODEL_PLACEMENTS = [name for name, placement in PLACEMENTS.items() if placement.asks_model]
LIST_PLACEMENTS = [name for name, placement in PLACEMENTS.items() if not placement.asks_model]
