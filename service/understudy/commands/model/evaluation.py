"""`model evaluate`: read the orders once, and compare the methods on the weeks after each cut."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from understudy.commands.model.training import TrainingRequest
from understudy_models.orders.purchases import open_history
from understudy_models.purchases import Purchases
from understudy_models.recommender.evaluate import evaluation
from understudy_models.recommender.evaluate.evaluation import Score
from understudy_models.tables.read_summary import ReadSummary


class MethodComparison(NamedTuple):
    cuts: list[str]  # Those that had enough on both sides.
    days: int
    scores: list[Score]


def run(
    request: TrainingRequest,
    dates: Sequence[str],
    progress: Callable[[str], None],
    on_read: Callable[[ReadSummary], None],
) -> MethodComparison:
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
    return MethodComparison(used, days, scores)
