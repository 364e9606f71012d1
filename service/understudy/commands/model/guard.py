"""Keeps a model that was trained on the wrong input from replacing a good one."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

_COLLAPSE = 1 / 3
_SMALLEST_BASELINE = 5  # A drop from a smaller count may be chance.
_SHARED_PRODUCTS = 1 / 5


@dataclass(frozen=True)
class Learned:
    shoppers: int
    products: set[str]  # The ids of the products in the training orders.
    last_order: datetime | None
    sessions: int


def findings(new: Learned, live: Learned, *, may_be_older: bool) -> Iterator[str]:
    if live.shoppers and not new.shoppers:
        yield "knows no shoppers: the orders seem to lack their customer column"
    elif _collapsed(new.shoppers, live.shoppers):
        yield f"knows {new.shoppers:,} shoppers, against the live model's {live.shoppers:,}"
    had, shared = len(live.products), len(new.products & live.products)
    if _collapsed(len(new.products), had):
        yield f"knows {len(new.products):,} products, against the live model's {had:,}"
    elif shared < _SHARED_PRODUCTS * had:
        yield f"knows only {shared:,} of the live model's {had:,} products"
    if _collapsed(new.sessions, live.sessions):
        yield f"learned from {new.sessions:,} sessions, against the live model's {live.sessions:,}"
    # The new model's last order may be up to a day older than the live model's, since the newest
    # orders may have been cancelled after the last training.
    ours, theirs = new.last_order, live.last_order
    if not may_be_older and ours and theirs and (theirs - ours).days > 0:
        yield f"has orders to {ours:%F}, and the live model to {theirs:%F}"


def _collapsed(new: int, usual: int) -> bool:
    return usual >= _SMALLEST_BASELINE and new < _COLLAPSE * usual
