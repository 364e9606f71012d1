"""Everything that training hands to scoring: plain arrays, which need no pickle."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]
Arrays = Mapping[str, NDArray[Any]]

# A product's vector, and the vector of a shopper or cart that it is multiplied with, have 5 parts.
TASTE = slice(0, 48)  # Directions in which shoppers' purchases differ.
ERAS = slice(48, 57)  # When the product sold; when the shopper bought.
TRAITS = slice(57, 65)  # Demand, trend, age and so on; ones on the shopper's side.
WEEKS = slice(65, 96)  # The product's share of each week's sales; the shopper's lines in each.
PRICE = 96  # How dear the product is; how dear the shopper's purchases are.
WIDTH = PRICE + 1


class SparseRows(NamedTuple):
    """Lists of products, end to end, with a value for each product. The highest comes first."""

    starts: Indices
    products: Indices
    values: NDArray[Any]  # Floats, of either 16 or 32 bits.

    @classmethod
    def of(cls, lists: Sequence[tuple[Indices, Floats]]) -> "SparseRows":
        return cls(
            starts_of([len(products) for products, _ in lists]),
            np.concatenate([np.zeros(0, np.int32), *(p for p, _ in lists)], dtype=np.int32),
            np.concatenate([np.zeros(0, np.float32), *(v for _, v in lists)], dtype=np.float32),
        )

    @classmethod
    def empty(cls, count: int) -> "SparseRows":
        return cls.of([])._replace(starts=np.zeros(count + 1, np.int64))

    def narrowed(self, values: type[np.floating] = np.float32) -> "SparseRows":
        return SparseRows(self.starts, narrowed(self.products), self.values.astype(values))

    def row(self, number: int) -> tuple[Indices, Floats]:
        span = slice(self.starts.item(number), self.starts.item(number + 1))
        return self.products[span], self.values[span]


def narrowed(products: Indices) -> Indices:
    """In as few bytes as hold them, since a server keeps them all in memory."""
    return products.astype(np.min_scalar_type(products.max(initial=0)))


def starts_of(lengths: Sequence[int] | Indices) -> Indices:
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


class BrowsingTables(NamedTuple):
    """Products are numbered by `product_ids`: the whole catalogue, sold or not."""

    product_ids: NDArray[np.uint8]  # A list in JSON.
    demand: Floats  # Recent viewers and buyers. Only products that have some have rows below.
    traits: Floats  # Products by `signals.demand_traits`.
    after: SparseRows  # What is wanted after each product, with its probability to `power`.
    also_viewed: SparseRows  # The same, of the products that several visitors viewed with it.
    weights: Floats  # One for each of `browsing.signals.SIGNALS`.
    decay: NDArray[np.float64]  # One number: the weight of a view, as a share of the next one's.
    # One number, to which probabilities are raised before a session's are added up. Above 1, a
    # close match to one view beats a loose match to several.
    power: NDArray[np.float64]


class Tables(NamedTuple):
    """Products are numbered from the most in demand; shoppers, in the order of `pseudonyms`."""

    pseudonyms: NDArray[np.uint64]  # Ascending.
    shopper_vectors: NDArray[np.floating]
    # Shopper s has bought `bought[history(s)]`, likeliest to be bought again first.
    starts: Indices
    bought: Indices
    bought_weights: Floats  # How much each purchase says about the shopper today.
    again: Floats  # The score of each for `buy_again`.
    # A long history's neighbours, summed in training: row `summary_row[s]`, which is -1 otherwise.
    summary_row: Indices
    summary_products: Indices
    summary_strengths: NDArray[np.floating]

    product_vectors: Floats
    title_vectors: NDArray[np.int8]  # With no columns if no title is known.
    momentum: Floats  # What a product's affinity is multiplied by to compete for the shortlist.
    # What each product's buyers also buy, padded with a strength of 0.
    for_you_neighbours: Indices
    for_you_strengths: Floats
    partners: SparseRows  # What is ordered with each product.

    # A blend is a weight for each of `signals.SIGNALS`.
    for_you_blend: Floats
    product_blend: Floats  # For what is related to one product,
    cart_blend: Floats  # and to several.
    # The top of the commonest answers, ranked in training. Scoring works out any that is empty.
    ranked_for_shopper: SparseRows
    ranked_for_product: SparseRows

    @classmethod
    def empty(cls) -> "Tables":
        """For a shop that has sold nothing yet."""
        rows = SparseRows.empty(0)
        fields: dict[str, Any] = dict.fromkeys(cls._fields, np.zeros(0, np.int32))
        fields |= dict.fromkeys(("partners", "ranked_for_shopper", "ranked_for_product"), rows)
        return cls(**fields)._replace(pseudonyms=np.zeros(0, np.uint64), starts=rows.starts)

    def history(self, shopper: int | None) -> slice:
        if shopper is None:
            return slice(0)
        return slice(self.starts.item(shopper), self.starts.item(shopper + 1))


def flattened(record: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    """The arrays of a NamedTuple, and of those in it, by names such as `partners.starts`."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in record._asdict().items():
        nested = isinstance(value, tuple)
        arrays |= flattened(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return arrays


def assembled(kind: Any, arrays: Arrays, prefix: str = "") -> Any:
    """Undoes `flattened`. Raises KeyError if an array is missing."""
    if not hasattr(kind, "_fields"):
        return arrays[prefix.removesuffix(".")]
    fields = kind.__annotations__.items()
    return kind(*(assembled(field, arrays, f"{prefix}{name}.") for name, field in fields))
