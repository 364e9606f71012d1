"""Boolean arrays of which products may be shown, so that filters apply before the top N are taken.

Each class is built off the request path, and rebuilt only when its inputs change. Blocking a
product or changing stock rebuilds `Masks`, and a new price rebuilds `Columns` too. Neither rebuilds
`Placing`.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from understudy.core.filters import NO_FILTERS, Filters, Rule
from understudy_models.catalog.assortment import Assortment
from understudy_models.rankings.similar import Shelves, Similar
from understudy_models.recommender.serve.shortlists import Allowed
from understudy_models.recommender.trained_arrays import Indices, Mask
from understudy_models.table_lines import Pause

_CACHE_BYTES = 32 * 2**20
_AT_ONCE = 1000  # Products to process before pausing to let request threads run.


def cached_masks(make: Callable[[Filters], Any], products: int) -> Callable[[Filters], Any]:
    return lru_cache(min(4096, _CACHE_BYTES // (products + 1)) + 1)(make)


class _Column:
    """One attribute, such as price or brand, of all products. A filter tests numbers as a whole
    array, and other attributes once per distinct value.
    """

    def __init__(self, values: Any, distinct: Sequence[Hashable] | None = None) -> None:
        """If `distinct` is given, `values` holds indices into `distinct`."""
        self._number_of: dict[Hashable, int] = {}
        self._values: Any = np.asarray(values)
        if distinct is not None:
            numbers = [self._number_of.setdefault(fact, len(self._number_of)) for fact in distinct]
            self._values = np.array(numbers, np.int32).take(self._values)

    def passing(self, rule: Rule, wanted: Any) -> Mask:
        if not self._number_of:
            return np.asarray(rule.holds(self._values, wanted) if len(self._values) else [], bool)
        passes = np.fromiter(map(rule.holds, self._number_of, repeat(wanted)), bool)
        return np.asarray(passes.take(self._values))

    def other_than(self, facts: Iterable[Hashable]) -> Mask:
        passes = np.ones(len(self._number_of), bool)
        passes[[self._number_of[fact] for fact in facts]] = False
        return np.asarray(passes.take(self._values))


class Columns:
    """The product attributes that filters test (price, brand, categories), by catalogue row."""

    def __init__(self, assortment: Assortment) -> None:
        self.facts = facts = assortment.facts
        prices, keys, products = np.asarray(facts.prices), facts.category_keys, len(facts.row_of)
        category_sets = [assortment.category_sets[key] for key in keys.distinct]
        self._columns: dict[Any, _Column] = {
            Assortment.price_of: _Column(np.where(prices == 0, np.nan, prices)),
            Assortment.brand_of: _Column(facts.brands.numbers, facts.brands.distinct),
            Assortment.categories_of: _Column(keys.numbers, category_sets),
        }
        # A bound method here would form a reference cycle, and keep an old catalogue in memory.
        passing = partial(_passing, self._columns, products)
        self.passing: Callable[[Filters], Mask] = cached_masks(passing, products)

    def outside(self, category_sets: Iterable[tuple[str, ...]]) -> Mask:
        return self._columns[Assortment.categories_of].other_than(category_sets)


def _passing(columns: Mapping[Any, _Column], products: int, filters: Filters) -> Mask:
    mask = np.ones(products, bool)
    for rule, wanted in filters.conditions():
        mask &= columns[rule.fact].passing(rule, wanted)
    return mask


class Placing:
    """Maps the model's product numbers to the catalogue's row numbers."""

    def __init__(self, product_ids: Sequence[str], row_of: Mapping[str, int], pause: Pause) -> None:
        self._rows: Indices = np.zeros(len(product_ids), np.intp)
        for start in range(0, len(product_ids), _AT_ONCE):
            part = product_ids[start : start + _AT_ONCE]
            self._rows[start : start + _AT_ONCE] = list(map(row_of.get, part, repeat(len(row_of))))
            pause()

    def of_model(self, rows: Mask) -> Mask:
        """Converts a mask over catalogue rows to a mask over the model's products. A product that
        is not in the catalogue gets False.
        """
        return np.append(rows, False).take(self._rows)


class Selection:
    """A subset of the catalogue's products, in the form that each ranking method needs."""

    def __init__(self, rows: Mask, placing: Placing, similar: Similar) -> None:
        self.rows, self._placing, self._similar = rows, placing, similar

    @cached_property
    def for_similar(self) -> Shelves:
        return self._similar.among(None if self.rows.all() else self.rows)

    @cached_property
    def for_model(self) -> Allowed | None:
        """The selected products as the purchase model's filter, or None if all are selected."""
        mask = self._placing.of_model(self.rows)
        return None if mask.all() else Allowed(mask)

    def within(self, rows: Mask) -> "Selection":
        return Selection(self.rows & rows, self._placing, self._similar)


class Masks:
    """The products on sale and not blocked, with a cached subset for each recent filter."""

    def __init__(
        self,
        columns: Columns,
        placing: Placing,
        similar: Similar,
        sale_flags: bytes,
        blocked: frozenset[str],
        before: "Masks | None" = None,
    ) -> None:
        self.columns, self.placing, self.similar = columns, placing, similar
        self.sale_flags, self.blocked = sale_flags, blocked
        changed, row_of = blocked, columns.facts.row_of
        self._unblocked: Mask = np.ones(len(sale_flags), bool)
        if before and before.columns is columns:
            changed = frozenset() if blocked is before.blocked else blocked ^ before.blocked
            self._unblocked = before._unblocked.copy()
        for product_id in changed:
            if (row := row_of.get(product_id)) is not None:
                self._unblocked[row] = product_id not in blocked
        shown = Selection(np.frombuffer(sale_flags, bool) & self._unblocked, placing, similar)
        self.passing: Callable[[Filters], Selection] = cached_masks(
            lambda filters: (
                shown if filters == NO_FILTERS else shown.within(columns.passing(filters))
            ),
            4 * len(sale_flags),
        )
