"""Answers queries from a trained model's tables. Needs numpy alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from understudy_models.assortment import Assortment
from understudy_models.recommender.tables import Tables


class Query(NamedTuple):
    shopper: int | None  # A pseudonym; None for a guest.
    placement: str
    product_ids: Sequence[str]
    count: int  # type: ignore[assignment]
    exclude: Sequence[str] = ()
    allowed: NDArray[np.bool_] | None = None  # A mask over `Model.product_ids`.
    viewed: Sequence[str] = ()  # Recent views, cart adds and clicks, oldest first.
    bought: Sequence[str] = ()  # Purchases since training, oldest first.


class Result(NamedTuple):
    placement: str  # The one whose title is true of the items.
    product_ids: list[str]
    scores: list[float]
    cold_start: bool


class Model:
    def __init__(
        self,
        tables: Tables,
        product_ids: list[str],
        name: str = "",
        key_fingerprint: str = "",
        trained_at: float = 0.0,
        assortment: Assortment | None = None,
    ) -> None:
        self.tables, self.product_ids, self.name = tables, product_ids, name
        self.key_fingerprint, self.trained_at = key_fingerprint, trained_at
        self.assortment = assortment
        self._index = {product_id: i for i, product_id in enumerate(product_ids)}

    def recommend(self, queries: Sequence[Query]) -> list[Result]:
        return [self._answer(query) for query in queries]

    def _known(self, ids: Sequence[str]) -> list[int]:
        return [self._index[i] for i in ids if i in self._index]

    def _answer(self, query: Query) -> Result:
        t, placement = self.tables, query.placement
        own = self._known(query.bought)
        if query.shopper is not None:
            row = int(t.pseudonyms.searchsorted(np.uint64(query.shopper)))
            if row < len(t.pseudonyms) and t.pseudonyms[row] == query.shopper:
                own += t.bought[t.starts[row] : t.starts[row + 1]].tolist()
        seeds = own + self._known(query.viewed) * (placement == "for_you")
        banned = own * (placement == "for_you")
        if placement == "related" or (placement == "for_you" and not seeds):
            seeds = self._known(query.product_ids)
            placement = "related"
        if not seeds:
            return Result(query.placement, [], [], True)
        scores = np.zeros(len(self.product_ids))
        if placement == "buy_again":
            scores[seeds] = 1
        else:
            np.add.at(scores, t.neighbours[seeds].ravel(), t.strengths[seeds].ravel())
        scores[banned + self._known([*query.product_ids, *query.exclude])] = 0
        if query.allowed is not None:
            scores *= query.allowed
        top = np.argsort(-scores)[: query.count]
        top = top[scores[top] > 0]
        return Result(placement, [self.product_ids[i] for i in top], scores[top].tolist(), False)
