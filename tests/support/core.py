"""The decision with no process around it."""

from tests.support.gateway import assortment
from understudy.core.outcomes import CURRENT
from understudy.core.session import NO_SESSION
from understudy.gateway.decision import Decider
from understudy.gateway.shelves.sources import Sources
from understudy.gateway.shelves.titles import build_titles
from understudy.state.lists import Lists
from understudy.state.snapshot import Shop, Snapshot
from understudy_models.pseudonyms import Pseudonyms

NOW = 1_800_000_000
DAY = 86400
BEST = [f"B{n}" for n in range(30)]
LISTS = Lists(NOW - DAY, {"": BEST, "toys": BEST[20:]})
CATALOG = assortment(
    dict.fromkeys([*BEST[1:20], "N1", "N2", "C1", "P1", "P2", "shoe"], "home")
    | dict.fromkeys([*BEST[20:], "P3"], "toys"),
    served_as={"shoe-41": "shoe", "shoe-42": "shoe"},
    new_arrivals={"": ["N1", "N2"], "home": ["N1", "N2"]},
)


class Clock:
    def __init__(self):
        self.time = 0.0

    def __call__(self):
        return self.time


class Replying:
    def __init__(self, *replies):
        self.replies, self.asked = replies, []

    def ask(self, queries, budget):
        self.asked.append((list(queries), budget))
        return [self.replies[n % len(self.replies)] for n in range(len(queries))]


def decider(
    model,
    shop=None,
    curated=(),
    model_timeout=0.05,
    session=NO_SESSION,
    chains=None,
    knows_restrictions=True,
):
    titles = build_titles({}, "en")
    snapshot = Snapshot(
        {"": Shop(), "default": shop or Shop(LISTS)}, knows_restrictions=knows_restrictions
    )
    return Decider(
        snapshot=lambda: snapshot,
        session=lambda *_: session,
        pseudonyms=Pseudonyms(),
        models={CURRENT: model},
        choose_role=lambda *_: CURRENT,
        sources=Sources({"default": curated}, 8 * DAY, 60 * DAY, lambda: NOW),
        chains=chains or {},
        titles=titles,
        model_timeout=model_timeout,
        reserve=0.01,
    )
