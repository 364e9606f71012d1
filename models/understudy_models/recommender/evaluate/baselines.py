"""The simple methods that the model has to beat."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from understudy_models.placements import BUY_AGAIN, FOR_YOU
from understudy_models.purchases import GUEST
from understudy_models.recommender.evaluate.holdout import TOP, Case
from understudy_models.recommender.train.history import DAY, History, Matrix, fading
from understudy_models.recommender.train.neighbours import ease, gram
from understudy_models.recommender.trained_arrays import Floats

BESTSELLERS = "weekly bestsellers"
Rankings = list[list[int]]  # For each test case, a ranking of indices into `Purchases.product_ids`.
_SCORES_AT_ONCE = 20_000_000


def every_baseline(history: History, cases: Sequence[Case]) -> dict[str, Rankings]:
    placement = cases[0].placement
    if placement == BUY_AGAIN:
        counts = history.by_buyer(history.sum_by_pair(fading(history.age, 120)))
        return {
            BESTSELLERS: bestsellers(history, cases),
            "own most frequent": _own(history, cases, counts),
            "own most recent": _own(history, cases, history.by_buyer(history.last_row + 1)),
        }
    recent = history.by_buyer(fading(history.age[history.last_row], 60))
    evidence = recent if placement == FOR_YOU else history.by_order(fading(history.age, 120))
    unit = evidence @ sparse.diags_array(evidence.power(2).sum(0) ** -0.5)
    given, together = given_matrix(history, cases, recent), gram(evidence)

    def with_ease(ridge: float) -> Rankings:
        weights = ease(together, ridge)
        return ranked(history, given, lambda part: part[:, : len(weights)] @ weights)

    return {
        BESTSELLERS: bestsellers(history, cases),
        "co-purchase counts": _co_purchases(history, given),
        "item-kNN": ranked(history, given, lambda part: (part @ unit.T @ unit).toarray()),
        **{f"EASE, ridge {ridge}": with_ease(ridge) for ridge in (100, 1000)},
    }


def bestsellers(history: History, cases: Sequence[Case]) -> Rankings:
    """Ranks by distinct buyers in the last 7 days. Except for `buy_again`, leaves out the products
    that the test case already has.
    """
    time = history.purchases.time
    buyers = history.sum_by_product(
        (time[history.last_row] > time[-1] - 7 * DAY).astype(np.float32)
    )
    ranking = history.sold[np.argsort(-buyers, kind="stable")[: np.count_nonzero(buyers)]].tolist()
    skipped = (set() if case.placement == BUY_AGAIN else set(case.given) for case in cases)
    return [[p for p in ranking[: TOP + len(skip)] if p not in skip][:TOP] for skip in skipped]


def given_matrix(history: History, cases: Sequence[Case], profiles: Matrix) -> Matrix:
    """Returns a matrix with a row for each test case and a column for each product. A row is the
    shopper's row of `profiles`, or the cart's contents.
    """
    if cases[0].shopper != GUEST:
        return profiles[[case.shopper for case in cases]]
    rows = np.repeat(np.arange(len(cases)), [len(case.given) for case in cases])
    columns = history.number[np.concatenate([case.given for case in cases])]
    known = columns >= 0
    content = (np.ones(known.sum(), np.float32), (rows[known], columns[known]))
    return sparse.csr_array(content, (len(cases), history.products))


def ranked(history: History, given: Matrix, score: Callable[[Matrix], Floats]) -> Rankings:
    step = max(1, _SCORES_AT_ONCE // max(history.products, history.buyers))
    parts = (given[start : start + step] for start in range(0, given.shape[0], step))
    return [ranking for part in parts for ranking in best_new(history, score(part), part)]


def best_new(history: History, scores: Floats, given: Matrix) -> Rankings:
    """Returns each row's top products that are not in `given`. `scores` may have columns for only
    the most popular products.
    """
    scores[given[:, : scores.shape[1]].nonzero()] = 0
    rankings = []
    for row in scores:
        best = row.argpartition(-TOP)[-TOP:] if len(row) > TOP else np.arange(len(row))
        best = best[np.argsort(-row[best], kind="stable")]
        rankings.append(history.sold[best[row[best] > 0]].tolist())
    return rankings


def _co_purchases(history: History, given: Matrix) -> Rankings:
    """Ranks products by how often they were ordered with the given ones in the last 13 weeks."""
    time = history.purchases.time
    orders = history.by_order((time > time[-1] - 13 * 7 * DAY).astype(np.float32))
    orders.eliminate_zeros()
    return ranked(history, given, lambda part: (part.sign() @ orders.T @ orders).toarray())


def _own(history: History, cases: Sequence[Case], values: Matrix) -> Rankings:
    rows = (slice(*values.indptr[case.shopper : case.shopper + 2]) for case in cases)
    best = (values.indices[row][np.argsort(-values.data[row], kind="stable")[:TOP]] for row in rows)
    return [history.sold[products].tolist() for products in best]
