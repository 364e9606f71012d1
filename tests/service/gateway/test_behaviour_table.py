"""Each row of docs/behaviour.md, played through the decision, the batcher and a real socket."""

from math import inf
from pathlib import Path
from queue import SimpleQueue

import pytest

from tests.support.core import BEST, LISTS, decider
from tests.support.models import PERSONAL, HttpModel, batcher
from understudy.channels import Credentials
from understudy.core.outcomes import FALLBACK_SOURCES, Reason
from understudy.gateway.pages import Page, WidgetRequest
from understudy.gateway.shelves.titles import BUILT_IN
from understudy.model_client.protocols import http_model
from understudy.model_client.protocols.discovery import ReplicaAddress
from understudy.model_client.scheduling.breaker import BreakerState
from understudy.state.records.kinds import Holdout
from understudy.state.snapshot import Shop
from understudy.v1.recommendation_pb2 import FallbackReason

LINES = (Path(__file__).parents[3] / "docs/behaviour.md").read_text().splitlines()
CELLS = [[c.strip(" `") for c in line.split("|")[1:-1]] for line in LINES if line.startswith("| ")]
OUTCOMES = [row for row in CELLS if len(row) == 3][1:]
SOURCES = [row for row in CELLS if len(row) == 5][1:]


def late(model):
    prompt = model.behaviour
    return lambda *call: (model.hang(), prompt(*call))


SCENARIOS = {
    "The model answers": {},
    "No answer within": {"does": lambda model: model.hang, "timeout": 0.3},
    "The budget ends first": {"does": late, "time_left": 0.3},
    "HTTP 5xx": {"does": lambda model: model.sending(503)},
    "HTTP 429": {"does": lambda model: model.sending(429)},
    "The model refuses": {"does": lambda model: model.sending(400)},
    "An empty list": {"does": lambda model: model.answering(product_ids=[])},
    "Unparseable": {"does": lambda model: model.sending(200, b"<html>")},
    "Fewer than": {"does": lambda model: model.answering(product_ids=["A", "A"])},
    "The model knows nothing": {"does": lambda m: m.answering(product_ids=[], cold_start=True)},
    "A guest with no": {"user_id": ""},
    "The breaker is open": {"permit": None},
    "Too many requests": {"max_waiting": 0},
    "The caller's deadline": {"time_left": 0.009},
    "The request sets": {"opt_out": True},
    "An operator switched": {"shop": {"switched_off": True}},
    "The shopper is in the": {"shop": {"holdout": Holdout(store="default", percent=100)}},
    "The gateway has not yet": {"knows_restrictions": False},
}


class RecordingBreaker:
    generation = 0

    def __init__(self, permit):
        self.state = BreakerState.OPEN if permit is None else BreakerState.CLOSED
        self.admit, self.reports = lambda: permit, SimpleQueue()

    def report(self, _permit, failed):
        self.reports.put("failure" if failed else "success")


@pytest.mark.parametrize(("what", "reason", "breaker_sees"), OUTCOMES)
def test_row(what, reason, breaker_sees):
    (scenario,) = (scenario for start, scenario in SCENARIOS.items() if what.startswith(start))
    given, breaker = scenario.get, RecordingBreaker(scenario.get("permit", 0))
    with HttpModel() as model:
        model.behaviour = given("does", lambda model: model.behaviour)(model)
        transport = http_model.HttpModel(
            ReplicaAddress(model.url, "127.0.0.1"), "ours", Credentials()
        )
        timeout = given("timeout", 30)
        asked = batcher(transport, timeout, given("max_waiting", 1), breaker=breaker)
        shop = Shop(LISTS, **given("shop", {}))
        page = Page(
            given("user_id", "u1"), [WidgetRequest(min_count=2)], opt_out=given("opt_out", False)
        )

        core = decider(
            asked, shop, model_timeout=30, knows_restrictions=given("knows_restrictions", True)
        )
        (answer,) = core.decide(page, given("time_left", inf))

        model.released.set()
        assert (answer.reason or "none") == reason
        if breaker_sees == "not called":
            assert not model.calls and breaker.reports.empty()
        elif breaker_sees == "not counted":
            assert model.calls and breaker.reports.empty()
        else:
            assert breaker.reports.get(timeout=30) == breaker_sees
    expected = ("fallback_bestseller", BEST[:10]) if answer.reason else ("ours", PERSONAL[:10])
    if reason == "not_ready":
        expected = ("presentation_fallback", [])
    assert (answer.source, list(answer.product_ids)) == expected


def test_the_table_the_code_and_the_contract_have_the_same_reasons():
    in_contract = {
        name.removeprefix("FALLBACK_REASON_").lower() for name, _ in FallbackReason.items()
    }
    assert {row[1] for row in OUTCOMES} - {"none"} == set(Reason) == in_contract - {"unspecified"}
    assert len(OUTCOMES) == len(SCENARIOS)


def test_the_table_has_the_built_in_sources_and_titles():
    assert list(dict.fromkeys(row[0] for row in SOURCES))[1:] == [
        *FALLBACK_SOURCES,
        "recently_viewed",
    ]
    assert {row[2]: row[3] for row in SOURCES if row[2]} == BUILT_IN["en"]
    assert {row[2]: row[4] for row in SOURCES if row[2]} == BUILT_IN["ko"]
