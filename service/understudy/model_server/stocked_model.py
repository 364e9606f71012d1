"""A model together with its shop's catalogue, stock and blocked products."""

from dataclasses import dataclass

from understudy.model_server.masks import Columns, Masks, Placing
from understudy.state.snapshot import Shop
from understudy_models.catalog.assortment import Assortment
from understudy_models.pacing import GiveWay
from understudy_models.recommender.browsing.scoring import SessionScorer, known_products
from understudy_models.recommender.serve.scoring import TrainedModel
from understudy_models.recommender.serve.variants import as_served


@dataclass(frozen=True)
class StockedModel:
    trained: TrainedModel  # The model as it was loaded from the model folder.
    model: TrainedModel  # The model with its product ids mapped to the catalogue's.
    shop: Shop
    # The published catalogue; failing that, the one used in training, or the products sold or
    # viewed.
    assortment: Assortment
    has_catalog: bool
    masks: Masks
    sessions: SessionScorer


def stocked(trained: TrainedModel, shop: Shop, before: StockedModel | None) -> StockedModel:
    """Combines a model with its shop's state, reusing each part of `before` that is still valid."""
    pause, catalog = GiveWay(), shop.assortment or trained.assortment
    same_model = before if before and before.trained is trained else None
    if catalog:
        assortment = catalog
    elif same_model and not same_model.has_catalog:
        assortment = same_model.assortment
    else:
        assortment = known_products(trained, pause)

    if before and before.assortment.facts is assortment.facts:
        columns = before.masks.columns
    else:
        columns = Columns(assortment)

    if same_model and _same_index(same_model.assortment, assortment):
        model, masks, sessions = same_model.model, same_model.masks, same_model.sessions
        if same_model.shop.forgotten is not shop.forgotten:
            sessions.clear_histories()  # A shopper may have been erased.
        if (
            masks.columns is not columns
            or masks.sale_flags is not assortment.sale_flags
            or masks.blocked is not shop.blocked
        ):
            lasting = columns, masks.placing, masks.similar
            masks = Masks(*lasting, assortment.sale_flags, shop.blocked, masks)
    else:
        ids = trained.product_ids
        model = as_served(trained, list(map(assortment.served_as.get, ids, ids)), pause)
        placing = Placing(model.product_ids, assortment.facts.row_of, pause)
        previous = before.masks.similar if before else None
        sessions = SessionScorer(model, assortment, previous, pause)
        masks = Masks(columns, placing, sessions.similar, assortment.sale_flags, shop.blocked)
    return StockedModel(trained, model, shop, assortment, bool(catalog), masks, sessions)


def _same_index(one: Assortment, other: Assortment) -> bool:
    """Whether two catalogues have the same ids, titles and categories, and so can share a
    similarity index. Price and brand changes matter too little to justify a rebuild.
    """
    return (
        one.served_as is other.served_as
        and one.facts.row_of is other.facts.row_of
        and one.facts.titles is other.facts.titles
        and one.facts.category_keys is other.facts.category_keys
    )
