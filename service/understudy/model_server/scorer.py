"""Queries in, the live models' predictions out. It has no transport, so jobs can call it too."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from understudy.model_server.live_models import Live, LiveModels
from understudy.store.filters import NO_FILTERS, Filters
from understudy.store.shopper_activity import Activities
from understudy.v1 import model_pb2 as pb
from understudy_models.placements import BUY_AGAIN, RELATED, SIMILAR
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender.scoring import ScoringQuery


@dataclass(frozen=True)
class Scorer:
    models: LiveModels
    pseudonyms: Pseudonyms
    activities: Activities

    def predict(self, queries: Sequence[pb.Query]) -> pb.PredictResponse:
        response = pb.PredictResponse()
        by_store = defaultdict(list)
        for query in queries:
            by_store[query.store].append((query, response.predictions.add()))
        for store, pairs in by_store.items():
            live = self.models.by_store.get(store)
            if live is None:
                # A store without a model is a cold start; one whose model is broken is not healthy.
                for _, prediction in pairs:
                    prediction.cold_start = store not in self.models.problems
                continue
            results = live.model.recommend([self._query(store, live, query) for query, _ in pairs])
            for (query, prediction), result in zip(pairs, results, strict=True):
                if query.placement == SIMILAR:
                    prediction.cold_start = True
                    continue
                prediction.product_ids.extend(result.product_ids)
                prediction.scores.extend(result.scores)
                prediction.source = live.model.name
                prediction.cold_start = result.cold_start or (
                    not result.product_ids and _is_narrow(query)
                )
                prediction.from_products = result.placement == RELATED
        return response

    def _query(self, store: str, live: Live, query: pb.Query) -> ScoringQuery:
        is_guest = not query.user_id or live.shop.must_forget(query.user_id, self.pseudonyms)
        shopper = None if is_guest else self.pseudonyms(query.user_id)
        activity = self.activities.of(store, query.user_id, query.visitor_id)
        return ScoringQuery(
            shopper,
            query.placement,
            query.product_ids[:],
            query.count,
            query.exclude_product_ids[:],
            live.masks.allowed(Filters.of(query)),
            [*activity.cart, *activity.viewed][::-1],
            activity.bought[::-1],
        )


def _is_narrow(query: pb.Query) -> bool:
    """Whether finding nothing is ordinary, as with `buy_again` in a category new to the shopper."""
    narrowed = Filters.of(query) != NO_FILTERS or query.product_ids or query.exclude_product_ids
    return bool(narrowed) or query.placement == BUY_AGAIN
