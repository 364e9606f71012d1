"""A widget's conditions on the catalogue. The gateway and the model server both apply them."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from msgspec import Struct

from understudy_models.assortment import Assortment


class Filters(Struct, frozen=True):
    """Each field has a rule below, and a namesake in a widget and in a model's query."""

    category: str = ""

    @classmethod
    def of(cls, message: object) -> "Filters":
        return cls(*[getattr(message, name) for name in RULES])

    def conditions(self) -> list[tuple["Rule", Any]]:
        """The rule of each field that is set, and the value that it asks for."""
        return [(rule, wanted) for name, rule in RULES.items() if (wanted := getattr(self, name))]


class Rule(NamedTuple):
    """In two parts, so that the model server can test each distinct fact once."""

    fact: Callable[[Assortment, str], Hashable]  # Of a product that is on sale.
    holds: Callable[[Any, Any], bool]  # Given that fact, and the value asked for.


RULES = {"category": Rule(Assortment.categories_of, operator.contains)}
NO_FILTERS = Filters()
