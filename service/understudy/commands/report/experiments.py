"""Compares revenue and orders between the groups (arms) of a store's latest A/B tests: the holdout,
whose shoppers get no model, and the canary, whose shoppers get a candidate model.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import inf

from scipy.stats import binomtest

from understudy.core.outcomes import CANDIDATE, CURRENT, HOLDOUT
from understudy.gateway.rollouts.arms import in_canary, in_holdout
from understudy.shoppers import events as shopper_events
from understudy.state.records import records, rollouts
from understudy.state.records.kinds import Holdout, ShareChange
from understudy.state.redis.connection import connected
from understudy_models.errors import UserError
from understudy_models.lift import Lift, lift
from understudy_models.orders.spending import Spending, read_spending
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.sources.fetch import fetched
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.read_summary import ReadSummary

# Below this p-value, the report warns that buyers are not split between the test groups as
# configured.
_MISMATCH_P_VALUE = 0.001


@dataclass(frozen=True)
class Run:
    """An unbroken period during which an A/B test (holdout or canary) applied to some shoppers, but
    not to all.
    """

    start: float
    end: float  # Infinity if the test is still running.
    percents: list[float]  # Each percentage of shoppers that the test was set to, oldest first.


@dataclass(frozen=True)
class Arm:
    name: str
    share: float  # This arm's share of the shoppers who are compared.
    buyers: int
    orders: int
    revenue: float


@dataclass(frozen=True)
class Experiment:
    kind: str
    start: str
    end: str | None
    treated: Arm
    control: Arm
    revenue: Lift
    orders: Lift
    warnings: list[str]


def latest_run(changes: Sequence[ShareChange]) -> Run | None:
    def splits(change: ShareChange) -> bool:
        return 0 < change.percent < 100

    for last in reversed(range(len(changes))):
        if splits(changes[last]):
            run = [*takewhile(splits, changes[last::-1])][::-1]
            end = changes[last + 1].at if changes[last + 1 :] else inf
            return Run(run[0].at, end, [change.percent for change in run])
    return None


def read_experiments(
    redis_url: str, store: str, pseudonyms: Pseudonyms, inputs: Inputs
) -> Iterator[tuple[Experiment, ReadSummary]]:
    with connected(redis_url) as redis:
        shopper_events.check_key(redis, pseudonyms)
        ledger = records.read(redis)
    holdouts = record.changes if (record := ledger.latest(Holdout, store)) else ()
    runs = {
        HOLDOUT: latest_run(holdouts),
        "canary": latest_run(rollouts.rollout_of(ledger, store).changes),
    }
    if not any(runs.values()):
        raise UserError(
            f"store {store!r} has had no holdout or canary: start one with "
            "`understudy rollout holdout PERCENT`"
        )
    forgotten = ledger.forgotten(store)
    with fetched(inputs) as inputs:
        for kind, run in runs.items():
            if run is None:
                continue
            spent, summary = read_spending(inputs, run.start, min(run.end, time.time() + DAY))
            held_out = 0 if kind == HOLDOUT else _largest_share(holdouts, run)
            buyers = {
                shopper: spending
                for user_id, spending in spent.items()
                if (shopper := pseudonyms(user_id)) not in forgotten
                and not in_holdout(shopper, held_out)
            }
            yield compare(kind, run, buyers, inputs.iso), summary


def compare(
    kind: str, run: Run, buyers: dict[int, Spending], iso: Callable[[float], str]
) -> Experiment:
    """Compares revenue and orders between the two groups of an A/B test. Shoppers who changed
    group, because the test's percentage changed, are left out.
    """
    is_inside = in_holdout if kind == HOLDOUT else in_canary
    least, most = min(run.percents), max(run.percents)
    inside = [spent for shopper, spent in buyers.items() if is_inside(shopper, least)]
    outside = [spent for shopper, spent in buyers.items() if not is_inside(shopper, most)]
    share = least / (least + 100 - most)
    if kind == HOLDOUT:
        names, treated, control, control_share = ("model", HOLDOUT), outside, inside, share
    else:
        names, treated, control, control_share = (CANDIDATE, CURRENT), inside, outside, 1 - share

    warnings = []
    if least < most:
        steps = ", then ".join(f"{percent:g}%" for percent in run.percents)
        moved = len(buyers) - len(inside) - len(outside)
        warnings.append(
            f"The share changed midway ({steps}), "
            f"so the {moved:,} buyers who changed arms are left out."
        )
    if (compared := len(inside) + len(outside)) and binomtest(
        len(inside), compared, share
    ).pvalue < _MISMATCH_P_VALUE:
        warnings.append(
            f"The arms are the wrong size: one has {len(inside) / compared:.1%} of the buyers and "
            f"{share:.1%} of the shoppers. Unless the arm itself changes who buys by that much, "
            "the export lacks some orders and the result is not to be trusted."
        )
    return Experiment(
        kind,
        iso(run.start),
        None if run.end == inf else iso(run.end),
        _arm(names[0], 1 - control_share, treated),
        _arm(names[1], control_share, control),
        lift([s.revenue for s in treated], [s.revenue for s in control], control_share),
        lift([s.orders for s in treated], [s.orders for s in control], control_share),
        warnings,
    )


def _arm(name: str, share: float, buyers: list[Spending]) -> Arm:
    revenue = round(sum(spent.revenue for spent in buyers), 2)
    return Arm(name, share, len(buyers), sum(spent.orders for spent in buyers), revenue)


def _largest_share(changes: Sequence[ShareChange], during: Run) -> float:
    before = [change for change in changes if change.at <= during.start][-1:]
    within = [change for change in changes if during.start < change.at < during.end]
    return max((change.percent for change in before + within), default=0)
