"""`model evaluate`: read the orders once, and compare the methods on the weeks after each cut."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from understudy.jobs.training import Request
from understudy_models.exports.purchases import open_history
from understudy_models.exports.read_summary import ReadSummary
from understudy_models.purchases import Purchases
from understudy_models.recommender import evaluation
from understudy_models.recommender.evaluation import Score


class Comparison(NamedTuple):
    cuts: list[str]  # Those that had enough on both sides.
    days: int
    scores: list[Score]


def run(
    request: Request,
    dates: Sequence[str],
    progress: Callable[[str], None],
    on_read: Callable[[ReadSummary], None],
) -> Comparison:
    """With no dates, it cuts before each of the last three fortnights."""
    inputs, used = request.inputs, []
    cuts, days = [int(inputs.moment(date)) for date in dates], evaluation.HORIZON_DAYS
    ledger, catalog = request.published()

    def announce(cut: int) -> None:
        used.append(inputs.iso(cut))
        progress(f"Training before {used[-1]}, and testing on a {days}-day window")

    with open_history(inputs, request.pseudonyms, request.end, catalog) as history:

        def known_at(cut: int | None) -> Purchases:
            return request.without_forgotten(history.purchases(cut), ledger)

        purchases = known_at(None)
        on_read(history.summary)
        if not cuts:
            cuts, days = evaluation.latest_cuts(purchases, 3)
        model = partial(evaluation.trained_model, assortment=history.assortment)
        similar = partial(evaluation.alternatives, assortment=history.assortment)
        contenders = model, evaluation.simple_methods, similar
        scores = evaluation.evaluate(known_at, cuts, days, contenders=contenders, progress=announce)
    return Comparison(used, days, scores)
