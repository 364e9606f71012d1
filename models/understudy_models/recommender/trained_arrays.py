"""Everything that training hands to scoring: plain arrays, which need no pickle."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]
Arrays = Mapping[str, NDArray[Any]]

# Products, shoppers and carts each have a vector with the five parts below. Multiplying a product's
# vector by a shopper's or cart's, part by part, gives the ranking features.
TASTE = slice(0, 48)  # Latent factors, from an SVD of the buyer-by-product matrix.
ERAS = slice(48, 57)  # How the product's sales, or the shopper's purchases, spread over time.
TRAITS = slice(57, 65)  # The product's demand, trend, age and so on. All 1 in a shopper's vector.
WEEKS = slice(65, 96)  # Per week: the product's share of sales, or the shopper's order lines.
PRICE = 96  # The product's log price, or the average log price of the shopper's purchases.
WIDTH = PRICE + 1


class SparseRows(NamedTuple):
    """Many lists of products and their values, stored end to end. Each list is best first."""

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
    """Converts product numbers to the smallest integer type that fits, to save server memory."""
    return products.astype(np.min_scalar_type(products.max(initial=0)))


def starts_of(lengths: Sequence[int] | Indices) -> Indices:
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


class BrowsingTables(NamedTuple):
    """The arrays learned from browsing. Product numbers are indices into `product_ids`, which lists
    the whole catalogue, sold or not.
    """

    product_ids: NDArray[np.uint8]  # The bytes of a JSON list of product ids.
    # Each product's recent viewers and buyers. A product with none has empty lists in `after` and
    # `also_viewed`.
    demand: Floats
    traits: Floats  # A row of demand features for each product, from `signals.demand_traits`.
    # For each product: the products wanted next, with their probabilities raised to `power`.
    after: SparseRows
    # For each product: the products that several visitors viewed with it, scored as in `after`.
    also_viewed: SparseRows
    weights: Floats  # The weight of each ranking feature in `browsing.signals.SIGNALS`.
    # A scalar: each older view weighs this fraction of the view after it.
    decay: NDArray[np.float64]
    # A scalar exponent, applied to the probabilities from each view before they are summed. Above
    # 1, a close match to one view beats a loose match to several.
    power: NDArray[np.float64]


class Tables(NamedTuple):
    """The arrays learned from orders. Products are numbered by demand, highest first, and shoppers
    by their position in `pseudonyms`.
    """

    pseudonyms: NDArray[np.uint64]  # Hashes of the shoppers' ids, in ascending order.
    shopper_vectors: NDArray[np.floating]
    # Shopper s has bought `bought[history(s)]`, likeliest to be bought again first.
    starts: Indices
    bought: Indices
    bought_weights: Floats  # How much each purchase says about the shopper today.
    again: Floats  # The `buy_again` score of each product in `bought`.
    # Precomputed candidate products for shoppers with long purchase histories. Shopper s has row
    # `summary_row[s]` of the next two arrays, or -1 if their history is short.
    summary_row: Indices
    summary_products: Indices
    summary_strengths: NDArray[np.floating]

    product_vectors: Floats
    # Each product's title as a vector. Has zero width if no product has a title.
    title_vectors: NDArray[np.int8]
    # Each product's sales trend, which boosts rising products when candidates are chosen.
    momentum: Floats
    # What each product's buyers also buy, padded with a strength of 0.
    for_you_neighbours: Indices
    for_you_strengths: Floats
    partners: SparseRows  # For each product, the products that are often in the same order.

    # A blend holds the weight of each ranking feature in `serve.signals.SIGNALS`.
    for_you_blend: Floats
    product_blend: Floats  # Feature weights for `related` queries about one product.
    cart_blend: Floats  # Feature weights for `related` queries about several products.
    # Rankings precomputed in training for recent shoppers and popular products. Where a list is
    # empty, the ranking is computed at request time.
    ranked_for_shopper: SparseRows
    ranked_for_product: SparseRows

    @classmethod
    def empty(cls) -> "Tables":
        """Returns empty arrays, for a shop that has sold nothing yet."""
        rows = SparseRows.empty(0)
        fields: dict[str, Any] = dict.fromkeys(cls._fields, np.zeros(0, np.int32))
        fields |= dict.fromkeys(("partners", "ranked_for_shopper", "ranked_for_product"), rows)
        return cls(**fields)._replace(pseudonyms=np.zeros(0, np.uint64), starts=rows.starts)

    def history(self, shopper: int | None) -> slice:
        if shopper is None:
            return slice(0)
        return slice(self.starts.item(shopper), self.starts.item(shopper + 1))


def flattened(record: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    """Returns the arrays in a nested NamedTuple, keyed by dotted names such as
    `partners.starts`.
    """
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
