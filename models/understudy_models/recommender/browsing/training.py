"""Learns from sessions and orders which products people want after viewing each product.

The ranking features' weights are fitted by predicting the latest sessions from the earlier ones.
The final table of next products is then built from all sessions.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress
from math import log2
from typing import NamedTuple

import msgspec
import numpy as np

from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.purchases import Purchases
from understudy_models.rankings.similar import Similar
from understudy_models.recommender.browsing.counting import Counts
from understudy_models.recommender.browsing.sessions import Sessions, from_purchases
from understudy_models.recommender.browsing.signals import (
    DEFAULT_WEIGHTS,
    KEPT,
    NO_BROWSING,
    likeliest,
    mixed,
    signals,
)
from understudy_models.recommender.train import logit
from understudy_models.recommender.train.history import between
from understudy_models.recommender.trained_arrays import (
    BrowsingTables,
    Floats,
    Indices,
    SparseRows,
)

_CASES = 4000
_HELD_OUT_SHARE = 0.25  # The largest share of multi-product sessions held out to fit weights.
# Regularization: the default feature weights count as much as this many training examples.
_PULL_TO_DEFAULT = 20
_AHEAD = 0.7 ** np.arange(5)  # The credit for predicting the next product, the one after, etc.
_DECAYS, _POWERS = (0.5, 0.65, 0.95), (1.5, 2.0, 3.0)  # Values tried besides the defaults.
_SEEN = 5  # How many recent views a training example gets as input.
_FEWEST_CASES = 100
_FEWEST_VIEWERS = 2  # Visitors who must have viewed both products for `also_viewed` to pair them.
_ALSO_VIEWED_KEPT = 60


class _Case(NamedTuple):
    seen: Indices  # The products viewed so far, latest first.
    ahead: Indices


class _Candidates:
    """Finds the products that may be wanted after a product, and their ranking features."""

    def __init__(self, views: Sessions, purchases: Purchases, similar: Similar) -> None:
        self.counts = Counts(views, from_purchases(purchases).within(views.product_ids))
        self.similar = similar.with_demand(self.counts.demand)

    def after(self, product: int) -> tuple[Indices, Floats]:
        return signals(product, self.counts.evidence(product), self.counts.traits, self.similar)


def train_browsing(
    views: Sessions,
    purchases: Purchases,
    assortment: Assortment | None,
    titles: Mapping[str, str],
    prices: Mapping[str, float],
) -> BrowsingTables:
    """Learns the browsing tables. `titles` and `prices`, from the orders, fill catalogue gaps."""
    catalog = assortment or _without_a_catalog(views, purchases)
    if not catalog.products:
        return NO_BROWSING
    views = views.renamed(catalog.served_id).within(catalog.facts.ids)
    similar = Similar(catalog, titles, prices)
    chosen = _fit(views, purchases, similar)

    candidates, nothing = _Candidates(views, purchases, similar), SparseRows.empty(1).row(0)
    counts, after, also_viewed = candidates.counts, [], []
    for product in range(catalog.products):
        # Nobody viewed or bought this product, so its list is computed at serving time.
        if not counts.people[product]:
            after.append(nothing)
            also_viewed.append(nothing)
            continue
        evidence = counts.evidence(product)
        others, values = signals(product, evidence, counts.traits, candidates.similar)
        others, chances = likeliest(others, chosen.weights @ values, chosen.power.item())
        after.append((others[:KEPT].copy(), chances[:KEPT].copy()))
        viewed_with = evidence.direct[evidence.counts[-1] >= _FEWEST_VIEWERS]
        places = np.flatnonzero(np.isin(others, viewed_with, kind="table"))[:_ALSO_VIEWED_KEPT]
        also_viewed.append((others[places], chances[places]))
    return chosen._replace(
        product_ids=np.frombuffer(msgspec.json.encode(catalog.facts.ids), np.uint8),
        demand=counts.demand,
        traits=counts.traits,
        after=SparseRows.of(after).narrowed(),
        also_viewed=SparseRows.of(also_viewed).narrowed(),
    )


def _without_a_catalog(views: Sessions, purchases: Purchases) -> Assortment:
    """Builds a catalogue of the products that sold or that several visitors viewed. Any other
    product id may be fake.
    """
    viewers = np.bincount(views.product[views.counted_rows()], minlength=len(views.product_ids))
    sold = (purchases.product_ids[i] for i in np.unique(purchases.product).tolist())
    return Assortment.of(map(Product, sorted({*sold, *compress(views.product_ids, viewers > 1)})))


def _fit(views: Sessions, purchases: Purchases, similar: Similar) -> BrowsingTables:
    """Chooses the weights, decay and power, and returns them in otherwise empty tables.

    If the shop has little browsing data, these parameters are fitted on its orders.
    """
    browsed = np.count_nonzero(np.diff(views.starts()) > 1) * _HELD_OUT_SHARE >= _FEWEST_CASES
    sessions = views if browsed else from_purchases(purchases).within(views.product_ids)
    starts = sessions.starts()
    last_rows = starts[1:][np.diff(starts) > 1] - 1
    if not (held_out := min(_CASES, int(len(last_rows) * _HELD_OUT_SHARE))):
        return NO_BROWSING
    cut = sessions.time[last_rows[-held_out]]
    # A browsing session is held out whole. A buyer's purchases can span years, so they are split at
    # the time `cut`.
    is_past = views.session < views.session[last_rows[-held_out]] if browsed else views.time < cut
    # Drop repeated sessions, or a visitor who comes every hour would dominate the fitted weights.
    future = (
        views.select(~is_past).without_repeats()
        if browsed
        else sessions.select(sessions.time >= cut)
    )
    cases = _cases(future)
    past = _Candidates(views.select(is_past), between(purchases, end=cut), similar)
    after = cache(past.after)

    chosen = NO_BROWSING._replace(weights=_fit_weights(cases, after))
    if len(cases) < _FEWEST_CASES:
        return chosen

    @cache
    def row(product: int, power: float) -> tuple[Indices, Floats]:
        others, values = after(product)
        others, chances = likeliest(others, chosen.weights @ values, power)
        return others[:KEPT].copy(), chances[:KEPT].copy()

    @cache
    def marks(decay: float, power: float) -> Floats:
        """Returns each test case's NDCG@10 for predicting the next product."""
        found = np.zeros(len(cases), np.float32)
        for number, case in enumerate(cases):
            seen, wanted = case.seen.tolist(), case.ahead.item(0)
            products, _ = mixed([row(p, power) for p in seen], decay ** np.arange(len(seen)))
            ranking = [p for p in products[: 10 + len(seen)].tolist() if p not in seen][:10]
            if wanted in ranking:
                found[number] = 1 / log2(ranking.index(wanted) + 2)
        return found

    decay, power = chosen.decay.item(), chosen.power.item()
    if browsed:  # Order lines have no sequence, so they cannot be used to choose the decay.
        decay = _best(decay, _DECAYS, lambda each: marks(each, power))
    power = _best(power, _POWERS, lambda each: marks(decay, each))
    return chosen._replace(decay=np.array(decay), power=np.array(power))


def _best(default: float, others: Sequence[float], marks: Callable[[float], Floats]) -> float:
    """Returns `default`, unless another value scores better by more than the standard error."""
    best = max(others, key=lambda value: marks(value).mean())
    gain = marks(best) - marks(default)
    return best if gain.mean() > gain.std() / np.sqrt(len(gain)) else default


def _cases(sessions: Sessions) -> list[_Case]:
    """Makes training examples by splitting sessions at random points into past and next views."""
    random, cases = np.random.default_rng(0), []
    several = [p for p in np.split(sessions.product, sessions.starts()[1:-1]) if len(p) > 1]
    for products in several[-_CASES:]:
        for seen in random.permutation(len(products) - 1)[: max(1, _CASES // len(several))] + 1:
            cases.append(_Case(products[:seen][::-1][:_SEEN], products[seen:][: len(_AHEAD)]))
    return cases


def _fit_weights(cases: Sequence[_Case], after: Callable[[int], tuple[Indices, Floats]]) -> Floats:
    features, choices = [], []
    for case in cases:
        others, values = after(case.seen.item(0))
        if (chosen := (others[:, None] == case.ahead) @ _AHEAD[: len(case.ahead)]).any():
            features.append(values)
            choices.append(chosen.astype(np.float32))
    if not choices:
        return DEFAULT_WEIGHTS
    lengths = np.array(list(map(len, choices)))
    return logit.fit(
        np.hstack(features), lengths, np.hstack(choices), DEFAULT_WEIGHTS, _PULL_TO_DEFAULT
    )
