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


def price_of(product: str) -> float:
    return 1 + int(product.rpartition("-")[2]) * 7 % 20


def brand_of(product: str) -> str:
    return "Acme" if int(product.rpartition("-")[2]) % 3 else "Bolt"


def bought_with(store: str) -> dict[str, list[str]]:
    """Of the four products whose pages are visited, two have a list."""
    return {products(store)[n]: list(products(store)[10 + n : 40 : 2]) for n in (0, 1)}


def views(store: str) -> tuple[str, ...]:
    """What VIEWER has looked at, latest first."""
    return products(store)[20:2:-3]


VIEWER = "regular-0"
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
    """The model's products and scores: different for everyone, and blind to blocks and stock."""
    rng = random.Random(repr((store, user_id, placement, viewing)))
    size = {"empty": 0, "terse": 3}.get(user_id.partition("-")[0], 24)
    chosen = rng.sample([*products(store), "discontinued-0"], size)
    return dict(zip(chosen, sorted((rng.random() for _ in chosen), reverse=True), strict=True))
