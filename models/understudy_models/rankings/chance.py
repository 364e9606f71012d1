"""Tests whether two products share more orders than chance would give, in NumPy and SQL.

For two unrelated products, the number of shared orders is hypergeometric. A pair must exceed that
distribution's mean by two standard deviations. A pair also passes if the rarer product never sold
without the other, which is all the evidence that a few orders can give.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# One buyer's orders count as this many at most, so that a wholesaler does not dominate.
ORDERS_OF_ONE_BUYER = 25
_DEVIATIONS = 2
_ROUNDING = 0.999  # Allows for rounding errors, since order counts are sums of fractions.


def beats_chance(shared: Any, of_one: Any, of_other: Any, orders: float) -> NDArray[np.bool_]:
    """Whether two products share more orders than by chance. The arguments count the orders with
    both products, with one, with the other, and in total.
    """
    mean = of_one / orders * of_other
    deviation = np.sqrt(np.abs(mean * (1 - of_one / orders) * (1 - of_other / orders)))
    always = _ROUNDING * np.minimum(of_one, of_other)
    return np.asarray(shared >= np.minimum(mean + _DEVIATIONS * deviation, always))


def beats_chance_sql(shared: str, of_one: str, of_other: str, orders: float) -> str:
    total = f"CAST({max(orders, 1)} AS DOUBLE)"
    mean = f"{of_one} / {total} * {of_other}"
    deviation = f"sqrt(abs({mean} * (1 - {of_one} / {total}) * (1 - {of_other} / {total})))"
    always = f"{_ROUNDING} * least({of_one}, {of_other})"
    return f"{shared} >= least({mean} + {_DEVIATIONS} * {deviation}, {always})"
