"""A widget's conditions on the catalogue. The gateway and the model server both apply them."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from understudy_models.catalog.assortment import Assortment

if TYPE_CHECKING:
    from understudy.v1 import model_pb2
    from understudy.v1 import recommendation_pb2 as pb


class Filters(Struct, frozen=True):
    """Each field has a rule in RULES, and a field of the same name in widgets and model queries."""

    category: str = ""
    min_price: float | None = None
    max_price: float | None = None
    brand: str = ""

    @classmethod
    def of(cls, message: "pb.RecommendRequest | pb.Widget | model_pb2.Query") -> "Filters":
        low = message.min_price if message.HasField("min_price") else None
        high = message.max_price if message.HasField("max_price") else None
        return cls(message.category, low, high, message.brand)

    def conditions(self) -> list[tuple["Rule", Any]]:
        """Returns, for each filter that is set, its rule and the value that the widget asks for."""
        if self == NO_FILTERS:
            return []
        return [(RULES[name], v) for name, v in asdict(self).items() if v not in (None, "")]

    @property
    def need_catalogue(self) -> bool:
        """Whether price or brand is set. A category filter alone can work without a catalogue."""
        return self != Filters(self.category)


class Rule(NamedTuple):
    """How one filter is checked: look up a fact about a product, such as its price, then test it.

    The two steps are separate so that the model server tests each distinct value only once.
    """

    # Looks up the fact by product id. The catalogue may not have that id.
    fact: Callable[[Assortment, str], Hashable]
    holds: Callable[[Any, Any], bool]  # Tests the product's fact against the filter's value.


def _same_text(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()


RULES = {
    "category": Rule(Assortment.categories_of, operator.contains),
    "min_price": Rule(Assortment.price_of, operator.ge),
    "max_price": Rule(Assortment.price_of, operator.le),
    "brand": Rule(Assortment.brand_of, _same_text),
}
NO_FILTERS = Filters()


class CategoryCap:
    """Limits how many products of one list share a category (the most specific ones count)."""

    def __init__(self, assortment: Assortment, most: int) -> None:
        self._assortment, self._most, self._counts = assortment, most, Counter[str]()

    def admits(self, product_id: str) -> bool:
        """Counts the product and returns True, unless one of its categories has reached the cap."""
        categories, counts = self._assortment.leaf_categories_of(product_id), self._counts
        for category in categories:
            if counts.get(category, 0) >= self._most:
                return False
        for category in categories:
            counts[category] += 1
        return True
