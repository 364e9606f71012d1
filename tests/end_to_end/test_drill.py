"""One round of the fault drill, and proof that its oracle would notice a lie."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from benchmarks.drill import shop
from benchmarks.drill.model import NAME
from benchmarks.drill.oracle import Timeline, is_honest
from understudy.client import Answer

pytestmark = pytest.mark.slow


@pytest.mark.timeout(900)
def test_every_answer_is_honest_and_none_fails_through_every_fault(tmp_path):
    options = "--requests=0 --deadline-ms=10000 --callers=4 --pause=0.005 --status-seconds=60"
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.drill", *options.split()],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert len(report["sources"]) == 9
    assert {"none", "timeout", "model_error", "circuit_open"} <= report["reasons"].keys()


PRODUCTS = shop.products("default")
FACTS = shop.Facts(PRODUCTS[:3], as_of=1000, on_sale=frozenset(PRODUCTS))
VISIT = {"store": "default", "user_id": "regular-1"}
CHOSEN, SCORES = zip(*shop.taste("default", "regular-1", "for_you", ()).items(), strict=True)
PERSONAL = Answer(NAME, "Recommended for you", CHOSEN[:2], SCORES[:2], None, "id")
FALLBACK = Answer(
    "fallback_bestseller",
    "Most popular right now",
    PRODUCTS[:2],
    fallback_reason="timeout",
    request_id="id",
    list_as_of=datetime.fromtimestamp(1000, UTC),
)
LIES = {
    "bestsellers under a personal title": (replace(FALLBACK, title=PERSONAL.title), {}, {}),
    "a fallback that gives no reason": (replace(FALLBACK, fallback_reason=None), {}, {}),
    "a reason that is untrue": (replace(FALLBACK, fallback_reason="cold_start"), {}, {}),
    "a padded list": (replace(PERSONAL, product_ids=(CHOSEN[0], PRODUCTS[0])), {}, {}),
    "another shopper's products": (PERSONAL, {}, {"user_id": "regular-2"}),
    "invented scores": (replace(FALLBACK, scores=(0.9, 0.8)), {}, {}),
    "an old list called current": (FALLBACK, {"stale": True}, {}),
    "an empty widget despite a list": (
        Answer("presentation_fallback", "", (), (), "timeout", "id"),
        {},
        {},
    ),
    "a blocked product": (FALLBACK, {"blocked": {PRODUCTS[1]}}, {}),
    "a sold-out product": (PERSONAL, {"on_sale": FACTS.on_sale - {CHOSEN[0]}}, {}),
    "a list asked for that passes for a fallback's": (
        replace(FALLBACK, source="bestsellers"),
        {},
        {},
    ),
    "the model while it is off": (PERSONAL, {"switched_off": True}, {}),
    "the model despite an opt-out": (PERSONAL, {}, {"opt_out": True}),
}


@pytest.mark.parametrize("answer", [PERSONAL, FALLBACK])
def test_the_oracle_accepts_the_truth(answer):
    assert is_honest(FACTS, VISIT, [{"count": 2}], [answer])


@pytest.mark.parametrize(("answer", "facts", "visit"), LIES.values(), ids=LIES)
def test_the_oracle_notices(answer, facts, visit):
    assert not is_honest(replace(FACTS, **facts), VISIT | visit, [{"count": 2}], [answer])


def test_old_facts_excuse_an_answer_only_while_a_change_spreads():
    timeline, old = Timeline(now=iter([10, 20]).__next__), shop.Facts()
    with timeline.changing_to(FACTS):
        pass

    assert list(timeline.between(8, 9)) == [old]
    assert list(timeline.between(14, 15)) == [FACTS, old]
    assert list(timeline.between(21, 22)) == [FACTS]
