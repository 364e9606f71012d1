"""Everything that training hands to scoring: plain arrays, so that they can be memory-mapped."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.integer]

# A product's vector, and the vector of a shopper or cart that it is multiplied with, have 3 parts.
TASTE = slice(0, 48)  # Directions in which shoppers' purchases differ.
ERAS = slice(48, 57)  # When the product sold; when the shopper bought.
TRAITS = slice(57, 64)  # Demand, trend, age and so on; ones on the shopper's side.
WIDTH = TRAITS.stop


class Tables(NamedTuple):
    """Products are numbered from the most in demand; shoppers, in the order of `pseudonyms`."""

    pseudonyms: NDArray[np.uint64]  # Ascending.
    shopper_vectors: Floats
    # Shopper s has bought `bought[history(s)]`, likeliest to be bought again first.
    starts: Indices
    bought: Indices
    bought_weights: Floats  # How much each purchase says about the shopper today.
    again: Floats  # The score of each for `buy_again`.
    # A long history's neighbours, summed in training: row `summary_row[s]`, which is -1 otherwise.
    summary_row: Indices
    summary_products: Indices
    summary_strengths: Floats

    product_vectors: Floats
    momentum: Floats  # What a product's affinity is multiplied by to compete for the shortlist.
    # Every product's neighbours, padded with a strength of 0.
    for_you_neighbours: Indices
    for_you_strengths: Floats
    related_neighbours: Indices
    related_strengths: Floats
    # A blend is a weight for each of `signals.SIGNALS`.
    for_you_blend: Floats
    product_blend: Floats  # For what is related to one product,
    cart_blend: Floats  # and to several.

    def history(self, shopper: int | None) -> slice:
        return (
            slice(0) if shopper is None else slice(self.starts[shopper], self.starts[shopper + 1])
        )
