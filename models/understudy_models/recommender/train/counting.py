"""Builds the model's arrays that are computed directly from purchases, with no backtest."""

import numpy as np

from understudy_models.recommender.train import blend, features
from understudy_models.recommender.train.history import History
from understudy_models.recommender.train.neighbours import Affinity
from understudy_models.recommender.train.partners import partners
from understudy_models.recommender.train.titles import title_vectors, word_weights
from understudy_models.recommender.trained_arrays import Indices, SparseRows, Tables, narrowed

# For a shopper who bought more products than this, training precomputes the candidate products, to
# keep requests fast.
_LONG_HISTORY = 20


def counted_tables(
    history: History, shoppers: Indices, ridge: float, *, with_partners: bool = True
) -> Tables:
    """Builds the model's arrays with default feature weights, which training fits afterwards."""
    evidence, momentum = features.evidence(history), features.momentum(history)
    vectors = features.product_vectors(history, evidence)
    profiles = features.profiles(history)[shoppers]
    titles = word_weights(history.titles)
    affinity, alike = Affinity(evidence, titles, ridge), title_vectors(titles)
    long = history.breadth[shoppers] > _LONG_HISTORY
    summary_products, summary_strengths = affinity.summaries(profiles[long], momentum)
    return Tables(
        pseudonyms=history.purchases.pseudonyms[shoppers],
        shopper_vectors=features.shopper_vectors(history, shoppers, vectors),
        starts=profiles.indptr,
        bought=profiles.indices,
        bought_weights=profiles.data,
        again=profiles.data,
        summary_row=np.where(long, long.cumsum() - 1, -1),
        summary_products=narrowed(summary_products),
        summary_strengths=summary_strengths.astype(np.float16),
        product_vectors=vectors,
        title_vectors=alike,
        momentum=momentum,
        for_you_neighbours=affinity.neighbours,
        for_you_strengths=affinity.strengths,
        partners=partners(history, alike) if with_partners else SparseRows.empty(history.products),
        for_you_blend=blend.DEFAULT,
        product_blend=blend.DEFAULT,
        cart_blend=blend.DEFAULT,
        ranked_for_shopper=SparseRows.empty(len(shoppers)),
        ranked_for_product=SparseRows.empty(history.products),
    )
