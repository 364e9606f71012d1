"""The drill's made-up shop: its products, its model's taste, and what operators have decided."""

import random
from dataclasses import dataclass
from functools import cache

BUSY_STORES = ("default", "outlet")  # Lists and a catalogue, which change during the drill.
NEW_STORE, PICKS_STORE, BARE_STORE = "new", "picks", "bare"  # A catalogue; picks; nothing.
CATEGORIES = ("home", "garden", "toys", "tools")
RANKED, ALL = 64, 80  # The products after the ranked ones are the new arrivals.


@cache
def products(store: str) -> tuple[str, ...]:
    return tuple(f"{store}-{number}" for number in range(ALL))


@cache
def category_of(product: str) -> str:
    return CATEGORIES[int(product.rpartition("-")[2]) % len(CATEGORIES)]


PICKS = products(PICKS_STORE)[12:0:-1]


@dataclass(frozen=True)
class Facts:
    """What is true of one store."""

    ranking: tuple[str, ...] = ()
    as_of: int = 0
    stale: bool = False
    on_sale: frozenset[str] | None = None  # None without a catalogue.
    blocked: frozenset[str] = frozenset()
    switched_off: bool = False


@cache
def taste(store: str, user_id: str, placement: str, viewing: tuple[str, ...]) -> dict[str, float]:
    """The model's products and scores: different for everyone, and blind to the floor."""
    rng = random.Random(repr((store, user_id, placement, viewing)))
    size = {"empty": 0, "terse": 3}.get(user_id.partition("-")[0], 24)
    chosen = rng.sample([*products(store), "discontinued-0"], size)
    return dict(zip(chosen, sorted((rng.random() for _ in chosen), reverse=True), strict=True))
