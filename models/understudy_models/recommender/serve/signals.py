"""The features ("signals") that rank candidate products, shared by training and serving."""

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

# The ranking features, with the default weights for a shop that has too few returning shoppers to
# fit its own. "taste" is the similarity of the shopper's and the product's latent factors. "eras"
# is whether the product sold in the periods when the shopper bought.
SIGNALS = {
    "taste": 1.0,
    "eras": 0,
    # The product's own features, in the order in which `features.traits` returns them.
    "buyers, 1 day": 0,
    "buyers, 3 days": 0.1,
    "buyers, 30 days": 0.1,
    "buyers, ever": 0,
    "first-time buyers, 7 days": 0,
    "age": 0,
    "repeat rate": 0,
    "buyers a day while on sale": 0,
    # How often the shopper would have bought the product by now, if they had bought like everyone
    # else in each week.
    "passed over": 0,
    "price level": 0,
    # "suits" is the shopper-product similarity, clipped: past a point, a closer match adds little,
    # and how well the product sells decides.
    "suits": 0,
    "suits, and sells": 0,
    "affinity": 1.2,
}
ROW = {name: row for row, name in enumerate(SIGNALS)}
# Row i marks the elements of a product's vector that are summed to compute ranking feature i.
_PARTS = np.zeros((len(SIGNALS), WIDTH), np.float32)
for _row, _columns in enumerate((TASTE, ERAS, *range(TRAITS.start, TRAITS.stop), WEEKS, PRICE)):
    _PARTS[_row, _columns] = 1


def signals(product_vectors: Floats, found: Shortlist) -> Floats:
    """Returns the feature matrix: a row for each of `SIGNALS`, a column for each candidate."""
    rows: Floats = (_PARTS * found.vector).dot(product_vectors.take(found.products, 0).T)
    rows[ROW["passed over"]] = np.log(rows[ROW["passed over"]] + 0.01)
    rows[ROW["suits"]] = suits = np.minimum(np.maximum(rows[ROW["taste"]], 0.1), 0.5)
    rows[ROW["suits, and sells"]] = suits * rows[ROW["buyers, ever"]]
    rows[ROW["affinity"]] = found.affinity
    return rows
