"""Extends a ranking until it has enough products within a widget's `max_per_category` limit."""

from collections.abc import Callable

from understudy.core.filters import CategoryCap
from understudy.model_server.masks import Selection
from understudy.model_server.stocked_model import StockedModel
from understudy_models.recommender.serve.scoring import Result

_DEPTH = 100  # Products that are ranked in each pass.
_MOST_LOOKS = 30
# A ranking function. Takes the allowed products, the product ids to skip, and a count.
Rank = Callable[[Selection, list[str], int], Result]


def spread(rank: Rank, live: StockedModel, selection: Selection, most: int, count: int) -> Result:
    """Ranks in passes, and each pass leaves out the categories that already have `most` products.

    Some products over the category limit are kept as spares, since the gateway may filter out
    higher-ranked products.
    """
    cap, categories_of = CategoryCap(live.assortment, most), live.assortment.categories_of
    found = rank(selection, [], _DEPTH)
    result = found._replace(product_ids=[], scores=[])
    missing, runners_up = count, count
    for _ in range(_MOST_LOOKS + count // _DEPTH):
        ids, scores, full = [], [], set()
        for product_id, score in zip(found.product_ids, found.scores, strict=True):
            categories = categories_of(product_id)
            if categories not in full and cap.admits(product_id):
                missing -= 1
            else:
                full.add(categories)
                if (runners_up := runners_up - 1) < 0:
                    continue
            ids.append(product_id)
            scores.append(score)
            if not missing:
                break
        result.extend(ids, scores)
        if not missing or len(found.product_ids) < _DEPTH:
            break
        selection = selection.within(live.masks.columns.outside(full))
        found = rank(selection, result.product_ids, _DEPTH)
    return result
