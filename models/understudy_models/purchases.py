"""The purchase history as arrays, which the order reader hands to training and evaluation."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

GUEST = -1


@dataclass(frozen=True)
class Purchases:
    """One row for each product of each order that was neither cancelled nor returned.

    Rows are in a reproducible order: by time, then order, then product.
    """

    shopper: NDArray[np.int32]  # index into `pseudonyms`, or GUEST
    order: NDArray[np.int32]  # order numbers, from 0 with no gaps
    product: NDArray[np.int32]  # index into `product_ids`
    time: NDArray[np.int64]  # seconds since the epoch
    pseudonyms: NDArray[np.uint64]  # ascending
    product_ids: list[str]  # ascending; mapped to the catalogue's ids, if there is a catalogue
    # For each of `product_ids`: its commonest name or "", and its median price or NaN.
    titles: list[str] = field(default_factory=list)
    prices: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))


_NONE = np.zeros(0, np.int32)
NO_PURCHASES = Purchases(_NONE, _NONE, _NONE, np.zeros(0, np.int64), np.zeros(0, np.uint64), [])
