"""The features by which a shortlist is ranked. Training and scoring share this definition."""

import numpy as np

from understudy_models.recommender.serve.shortlists import Shortlist
from understudy_models.recommender.trained_arrays import (
    ERAS,
    PRICE,
    TASTE,
    TRAITS,
    WEEKS,
    WIDTH,
    Floats,
)

# Each signal, with its weight in a shop that has too few returning shoppers to fit weights on.
SIGNALS = {
    "taste": 1.0,
    "eras": 0,
    # The traits, in their order.
    "buyers, 1 day": 0,
    "buyers, 3 days": 0.1,
    "buyers, 30 days": 0.1,
    "buyers, ever": 0,
    "first-time buyers, 7 days": 0,
    "age": 0,
    "repeat rate": 0,
    "buyers a day while on sale": 0,
    # How often the shopper would have bought it by now, if they bought as others did each week.
    "passed over": 0,
    "price level": 0,
    # Past a point, a closer taste adds little, and how well the product sells decides.
    "suits": 0,
    "suits, and sells": 0,
    "affinity": 1.2,
}
ROW = {name: row for row, name in enumerate(SIGNALS)}
_PARTS = np.zeros((len(SIGNALS), WIDTH), np.float32)  # The columns that add up to each signal.
for _row, _columns in enumerate((TASTE, ERAS, *range(TRAITS.start, TRAITS.stop), WEEKS, PRICE)):
    _PARTS[_row, _columns] = 1


def signals(product_vectors: Floats, found: Shortlist) -> Floats:
    """A row for each of `SIGNALS`, and a column for each shortlisted product."""
    rows: Floats = (_PARTS * found.vector).dot(product_vectors.take(found.products, 0).T)
    rows[ROW["passed over"]] = np.log(rows[ROW["passed over"]] + 0.01)
    rows[ROW["suits"]] = suits = np.minimum(np.maximum(rows[ROW["taste"]], 0.1), 0.5)
    rows[ROW["suits, and sells"]] = suits * rows[ROW["buyers, ever"]]
    rows[ROW["affinity"]] = found.affinity
    return rows
