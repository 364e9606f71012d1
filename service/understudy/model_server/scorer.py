"""Answers queries from the live models. It does no networking, so jobs can call it too."""

from collections.abc import Sequence
from dataclasses import dataclass

from understudy.core.filters import NO_FILTERS, Filters
from understudy.model_client.predictions import MAX_PRODUCTS
from understudy.model_server.category_spread import spread
from understudy.model_server.live_models import LiveModels
from understudy.model_server.masks import Selection
from understudy.model_server.stocked_model import StockedModel
from understudy.v1 import model_pb2 as pb
from understudy_models.placements import ALSO_VIEWED, BUY_AGAIN, FOR_YOU, RELATED, SIMILAR
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender.serve.scoring import Result, ScoringQuery


@dataclass(frozen=True)
class Scorer:
    models: LiveModels
    pseudonyms: Pseudonyms

    def predict(self, queries: Sequence[pb.Query]) -> pb.PredictResponse:
        response, by_store = pb.PredictResponse(wants_session=True), self.models.by_store
        add = response.predictions.add
        for query in queries:
            live = by_store.get(query.store)
            if live is None:
                # A store with no model gets a normal cold start. A store whose model failed to load
                # gets an empty answer, which the gateway treats as a failure.
                is_sound = query.store not in self.models.problems
                add(cold_start=is_sound, purchases_only=is_sound and query.purchases_only)
            elif query.purchases_only:
                bought = live.model.purchases_of(self.pseudonyms(query.user_id))[:MAX_PRODUCTS]
                add(
                    product_ids=bought,
                    cold_start=not bought,
                    source=live.model.name,
                    purchases_only=True,
                )
            else:
                placement, product_ids, scores, cold_start = self._answer(live, query)
                add(
                    product_ids=product_ids,
                    scores=scores,
                    cold_start=cold_start or (not product_ids and _is_narrow(query)),
                    source=live.model.name,
                    from_products=placement == RELATED,
                )
        return response

    def _answer(self, live: StockedModel, query: pb.Query) -> Result:
        placement, filters, user_id = query.placement, Filters.of(query), query.user_id
        if not live.has_catalog and filters != NO_FILTERS:
            return Result(placement, [], [], True)
        shopper = None
        if user_id and not live.shop.must_forget(user_id, self.pseudonyms):
            shopper = self.pseudonyms(user_id)
        product_ids, exclude = query.product_ids[:], query.exclude_product_ids[:]
        viewed, bought = query.viewed_product_ids[:], query.purchased_product_ids[:]
        cart = query.cart_product_ids[:]
        exclude += cart
        if live.shop.assortment is None and live.assortment.served_as:
            # No catalogue is published, so the gateway could not map variants to their products.
            product_ids, exclude, viewed, bought, cart = (
                list(map(live.assortment.served_id, ids))
                for ids in (product_ids, exclude, viewed, bought, cart)
            )
        if query.exclude_purchased:
            exclude += (*live.model.purchases_of(shopper), *bought)

        def rank(selection: Selection, seen: list[str], count: int) -> Result:
            unwanted = exclude + seen if seen else exclude
            if placement == SIMILAR:
                alike, scores = selection.for_similar.rank(product_ids, count, unwanted)
                return Result(SIMILAR, alike, scores, cold_start=not alike)
            if placement == ALSO_VIEWED:
                return live.sessions.also_viewed(product_ids, count, unwanted, selection.rows)
            allowed = selection.for_model
            asked = ScoringQuery(
                shopper, placement, product_ids, count, unwanted, allowed, viewed, bought, cart
            )
            if placement == FOR_YOU and (viewed or cart):
                return live.sessions.for_you(asked, selection.rows)
            return live.model.answer(asked)

        selection = live.masks.passing(filters)
        if query.max_per_category > 0 and live.has_catalog:
            return spread(rank, live, selection, query.max_per_category, query.count)
        return rank(selection, [], query.count)


def _is_narrow(query: pb.Query) -> bool:
    """Whether an empty result is normal for this query, as with filters or `buy_again`."""
    narrowed = Filters.of(query) != NO_FILTERS or query.product_ids or query.exclude_product_ids
    return bool(narrowed) or query.placement == BUY_AGAIN
