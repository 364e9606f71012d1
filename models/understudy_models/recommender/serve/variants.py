"""Maps a model's product ids to those of a catalogue that was added or changed after training.

Variants that the catalogue now treats as one product are merged. The merged product is related to
every product that its variants were, and has the demand of its most popular variant.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.trained_arrays import (
    Floats,
    Indices,
    SparseRows,
    Tables,
    starts_of,
)
from understudy_models.table_lines import Pause, no_pause


def as_served(
    model: TrainedModel, served_ids: Sequence[str], pause: Pause = no_pause
) -> TrainedModel:
    """Returns the model under the catalogue's ids: `served_ids`, one per `model.product_ids`."""
    if served_ids == model.product_ids:
        return model
    numbers = {served: number for number, served in enumerate(dict.fromkeys(served_ids))}
    tables = model.tables
    if len(numbers) < len(served_ids):
        merged = np.fromiter(map(numbers.__getitem__, served_ids), np.int32, len(served_ids))
        tables = _merged_purchases(_merged_products(tables, merged, pause), merged)
    names = list(zip(model.product_ids, served_ids, strict=True))[::-1]
    return replace(
        model,
        tables=tables,
        product_ids=list(numbers),
        titles={served: model.titles[own] for own, served in names if own in model.titles},
        prices={served: model.prices[own] for own, served in names if own in model.prices},
    )


def _merged_products(tables: Tables, merged: Indices, pause: Pause) -> Tables:
    """Merges the per-product arrays of variants. `merged` maps old product numbers to new ones."""
    _, leaders, sizes = np.unique(merged, return_index=True, return_counts=True)
    neighbours = np.zeros_like(tables.for_you_neighbours[leaders])
    strengths, partners = np.zeros(neighbours.shape, np.float32), []
    for product, variants in enumerate(np.split(merged.argsort(), sizes.cumsum()[:-1])):
        of_variants = tables.for_you_neighbours[variants], tables.for_you_strengths[variants]
        others, sums = _summed(merged[of_variants[0].ravel()], of_variants[1].ravel(), product)
        length = min(len(others), neighbours.shape[1])
        neighbours[product, :length] = others[:length]
        strengths[product, :length] = sums[:length] / len(variants)
        others, sums = map(np.concatenate, zip(*map(tables.partners.row, variants), strict=True))
        partners.append(
            _summed(merged[others], sums.astype(np.float32) / np.float32(len(variants)), product)
        )
        pause()
    return tables._replace(
        product_vectors=tables.product_vectors[leaders],
        title_vectors=tables.title_vectors[leaders],
        momentum=tables.momentum[leaders],
        for_you_neighbours=neighbours,
        for_you_strengths=strengths,
        partners=SparseRows.of(partners),
        ranked_for_product=SparseRows.empty(len(leaders)),
    )


def _merged_purchases(tables: Tables, merged: Indices) -> Tables:
    """Merges each shopper's purchases of a product's variants, keeping the likeliest repeat."""
    shoppers = len(tables.pseudonyms)
    shopper, bought = np.arange(shoppers).repeat(np.diff(tables.starts)), merged[tables.bought]
    kept = np.sort(np.unique(shopper * len(merged) + bought, return_index=True)[1])
    return tables._replace(
        starts=starts_of(np.bincount(shopper[kept], minlength=shoppers)),
        bought=bought[kept],
        bought_weights=tables.bought_weights[kept],
        again=tables.again[kept],
        summary_products=merged[tables.summary_products],
        ranked_for_shopper=SparseRows.empty(shoppers),
    )


def _summed(products: Indices, strengths: Floats, but: int) -> tuple[Indices, Floats]:
    """Sums the strengths of each distinct product except `but`, and sorts the strongest first."""
    distinct, place = np.unique(products, return_inverse=True)
    sums = np.bincount(place, strengths) * (distinct != but)
    order = np.argsort(-sums)[: np.count_nonzero(sums)]
    return distinct[order], sums[order].astype(np.float32)
