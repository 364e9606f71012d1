"""What a model sent, checked: first that it is well formed, then what of it may be shown."""

from collections.abc import Container, Sequence
from math import isfinite

from understudy.gateway.vocabulary import (
    MAX_ID_BYTES,
    Prediction,
    Reason,
    Reply,
    Verdict,
    Widget,
    may_name_a_model,
)
from understudy.store.snapshot import Shop

MAX_PRODUCTS = 10_000
MAX_REPLY_BYTES = 8 * 2**20


def as_reply(prediction: Prediction, cold_start: bool) -> Reply:
    product_ids, scores = prediction.product_ids, prediction.scores
    if cold_start:
        return Reason.COLD_START
    if (
        len(product_ids) > MAX_PRODUCTS
        or len(scores) not in (0, len(product_ids))
        or not all(map(isfinite, scores))
        or not all(product_ids)
        or any_too_long(product_ids)
        or not may_name_a_model(prediction.source)
    ):
        return Reason.INVALID_OUTPUT
    return prediction if product_ids else Reason.EMPTY_OUTPUT


def any_too_long(ids: Sequence[str]) -> bool:
    joined = "".join(ids)  # Encoding each id is slow, and seldom needed.
    sizes = map(len, ids if joined.isascii() else map(str.encode, ids))
    return len(joined.encode()) > MAX_ID_BYTES and max(sizes) > MAX_ID_BYTES


def review(
    prediction: Prediction, widget: Widget, shop: Shop, unwanted: Container[str]
) -> tuple[Verdict, list[str], list[float]]:
    """The products to show and their scores; none if they are rejected."""
    kept = select(prediction.product_ids, widget, shop, unwanted)
    if not kept:
        return Verdict.REJECTED, [], []
    product_ids = list(kept)
    scores = [prediction.scores[i] for i in kept.values()] if prediction.scores else []
    untouched = product_ids == prediction.product_ids[: widget.count]
    return Verdict.OK if untouched else Verdict.REVISED, product_ids, scores


def select(
    ranking: Sequence[str], widget: Widget, shop: Shop, unwanted: Container[str]
) -> dict[str, int]:
    """What any source may show, with its places in the ranking; nothing if that is too few."""
    kept: dict[str, int] = {}
    served_as = shop.assortment.served_as if shop.assortment else {}
    for position, any_id in enumerate(ranking):
        product_id = served_as.get(any_id, any_id)
        if product_id not in unwanted and shop.allows(product_id, widget.category):
            kept.setdefault(product_id, position)
            if len(kept) == widget.count:
                break
    return kept if len(kept) >= widget.min_count else {}
