"""When two products share more orders than chance would give them, in NumPy and in SQL.

If they had nothing to do with each other, the number of shared orders would be hypergeometric. A
pair must beat its mean by two standard deviations, unless the rarer product never sold without the
other, which is all the evidence that a few orders can give.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ORDERS_OF_ONE_BUYER = 25  # More count as this many, or a wholesaler would decide what chance is.
_DEVIATIONS = 2
_ROUNDING = 0.999  # Counts are sums of fractions.


def beats_chance(shared: Any, of_one: Any, of_other: Any, orders: float) -> NDArray[np.bool_]:
    """Each argument counts orders: with both products, with each, and in all."""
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
