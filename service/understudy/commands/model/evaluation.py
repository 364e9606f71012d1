"""`model evaluate`: trains on the data before each cut-off date, and compares the model with
simpler methods on the weeks after that date.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from understudy.commands.model.training_data import TrainingRequest, opened, read_redis
from understudy_models.errors import UserError
from understudy_models.recommender import folder
from understudy_models.recommender.browsing.sessions import joined
from understudy_models.recommender.bucket import ModelRoot
from understudy_models.recommender.evaluate import evaluation
from understudy_models.recommender.evaluate.evaluation import FEWEST_CASES, Score
from understudy_models.tables.read_summary import ReadSummary


class MethodComparison(NamedTuple):
    cuts: list[str]  # The cut-off dates that had enough orders before and after them.
    days: int
    # The cut-off dates for the tests on browsing sessions, whose data may cover other days than the
    # orders do.
    guest_cuts: list[str]
    guest_days: int
    scores: list[Score]


def run(
    request: TrainingRequest,
    dates: Sequence[str],
    models: ModelRoot | None,
    progress: Callable[[str], None],
    on_read: Callable[[ReadSummary], None],
) -> MethodComparison:
    """Trains on the data before each of `dates`, and scores the methods on the days after it.

    With no dates, the last three fortnights are tested. Browsing sessions that earlier training
    saved in the `models` folder are used too.
    """
    request = replace(request, inputs=replace(request.inputs, assume=True))
    inputs, stored = request.inputs, read_redis(request)
    named = [int(inputs.moment(date)) for date in dates], evaluation.HORIZON_DAYS
    if models:
        kept = folder.kept_sessions(models, request.store)
        stored = replace(stored, views=joined(kept, stored.views))

    def announce(used: list[str], days: int, cut: int) -> None:
        used.append(inputs.iso(cut))
        progress(f"Training before {used[-1]}, and testing on a {days}-day window")

    with opened(request, stored, progress, on_read) as data:
        model = partial(evaluation.trained_model, assortment=data.assortment)
        similar = partial(evaluation.alternatives, assortment=data.assortment)
        cuts, days = named if dates else evaluation.latest_cuts(data.known_at(None).time, 3)
        guest_cuts, guest_days = named if dates else evaluation.latest_cuts(data.views.time, 3)
        found = MethodComparison([], days, [], guest_days, [])
        found.scores.extend(
            evaluation.evaluate(
                data.known_at,
                cuts,
                days,
                contenders=(model, evaluation.simple_methods, similar),
                progress=partial(announce, found.cuts, days),
            )
            + evaluation.evaluate_guests(
                data.known_at,
                data.views,
                data.assortment,
                guest_cuts,
                guest_days,
                progress=partial(announce, found.guest_cuts, guest_days),
            )
        )
    if not found.scores:
        raise UserError(
            "there is too little to evaluate on: it takes orders or views before a cut and, after "
            f"it, {FEWEST_CASES} returning shoppers, or {FEWEST_CASES} orders or sessions of "
            "several products"
        )
    return found
