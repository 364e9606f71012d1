"""Takes shoppers out of a model that is already trained."""

import numpy as np

from understudy_models.recommender.trained_arrays import Mask, SparseRows, Tables, starts_of


def without_shoppers(tables: Tables, forgotten: Mask) -> Tables:
    """Removes the `forgotten` shoppers' rows. Product totals still include their orders."""
    kept, purchases = ~forgotten, np.diff(tables.starts)
    kept_purchases = kept.repeat(purchases)
    summary_row = tables.summary_row[kept]
    summarized = summary_row >= 0
    ranked, depths = tables.ranked_for_shopper, np.diff(tables.ranked_for_shopper.starts)
    kept_ranked = kept.repeat(depths)
    return tables._replace(
        pseudonyms=tables.pseudonyms[kept],
        shopper_vectors=tables.shopper_vectors[kept],
        starts=starts_of(purchases[kept]),
        bought=tables.bought[kept_purchases],
        bought_weights=tables.bought_weights[kept_purchases],
        again=tables.again[kept_purchases],
        summary_row=np.where(summarized, summarized.cumsum() - 1, -1),
        summary_products=tables.summary_products[summary_row[summarized]],
        summary_strengths=tables.summary_strengths[summary_row[summarized]],
        ranked_for_shopper=SparseRows(
            starts_of(depths[kept]), ranked.products[kept_ranked], ranked.values[kept_ranked]
        ),
    )
