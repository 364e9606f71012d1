from math import inf
from types import SimpleNamespace

import pytest

from tests.support.core import Replying, decider
from understudy.core.cohorts import COHORTS
from understudy.gateway.decision import Recommender
from understudy.gateway.limits import Malformed
from understudy.gateway.pages import Page, WidgetRequest
from understudy.gateway.request_ids import RequestIds
from understudy.model_client.predictions import Prediction
from understudy_models.pseudonyms import Pseudonyms

IDS = RequestIds(Pseudonyms("key"))
PAGE = Page("u", [WidgetRequest()])
DECIDER = decider(Replying(Prediction("m", ["P1"])))


def broken(*_):
    raise RuntimeError


def test_a_bug_in_the_decision_hides_the_widget_and_is_still_observed():
    bugs, seen = [], []
    (shelf,) = Recommender(
        SimpleNamespace(decide=broken), IDS, [seen.append], bugs.append
    ).recommend(PAGE, inf)
    assert (shelf.source, len(bugs), seen[0].shelves) == ("presentation_fallback", 1, [shelf])


def test_a_bug_in_one_observer_spoils_neither_the_answer_nor_the_next_observer():
    bugs, seen = [], []
    (shelf,) = Recommender(DECIDER, IDS, [broken, seen.append], bugs.append).recommend(PAGE, inf)
    assert (shelf.product_ids, len(bugs), len(seen)) == (["P1"], 1, 1)


def test_limits_hold_behind_any_front():
    page = Page("u", [WidgetRequest(), WidgetRequest(count=101)])
    with pytest.raises(Malformed, match=r"^count") as raised:
        Recommender(DECIDER, IDS, [], broken).recommend(page, inf)
    assert raised.value.widget == 1


def test_every_cohort_is_known_by_its_request_id():
    assert [IDS.cohort_of(IDS.issue(cohort, "default"), "default") for cohort in COHORTS] == COHORTS


def test_an_invented_request_id_has_no_cohort():
    real = IDS.issue(COHORTS[0], "default")
    altered = ("1" if real[0] == "0" else "0") + real[1:]
    foreign = RequestIds(Pseudonyms("another key")).issue(COHORTS[0], "default")
    for invented in (altered, foreign, IDS.issue(COHORTS[0], "outlet"), "", "-", "x-y-z"):
        assert IDS.cohort_of(invented, "default") is None
