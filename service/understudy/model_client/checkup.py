"""Tests one replica of a model with sample queries, and reports what would trouble a gateway."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle, islice
from math import ceil
from statistics import median

from msgspec.structs import replace

from understudy.core.filters import NO_FILTERS
from understudy.core.placements import MODEL_PLACEMENTS, PLACEMENTS
from understudy.core.session import Session
from understudy.model_client.predictions import (
    PERHAPS_A_QUERY,
    Blame,
    ModelFailure,
    Prediction,
    Query,
    Reply,
    Transport,
    outcome_of,
)
from understudy.model_client.redaction import without_shopper
from understudy.model_client.scheduling.limits import CALL_SHARE
from understudy_models.placements import FOR_YOU

UNKNOWN_ID = "understudy-check"  # A shopper or a product that no model knows.
_TIMEOUT = 10.0
_REPEATS, _SECONDS_PER_SIZE, _SLOWEST_TIMED = 9, 1.0, 1.0
_PARALLEL_CALLS = _MIXED_BATCH = 4


@dataclass
class Timing:
    size: int
    median_ms: float
    slowest_ms: float


@dataclass
class Findings:
    replica: str
    reached: bool = True
    # Describes the model's answer for each placement, and for a guest.
    answers: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    runs_calls_side_by_side: bool | None = None
    timeout_ms: int | None = None  # The shortest --model-timeout-ms that would fit.


def sample_queries(
    store: str, user_id: str, product_ids: list[str], with_session: bool
) -> list[Query]:
    """Builds a sample query for each placement, with product lists of differing lengths."""
    queries = [
        Query(
            user_id, product_ids * PLACEMENTS[name].needs_products, name, store, NO_FILTERS, 20, ()
        )
        for name in MODEL_PLACEMENTS
    ]
    if with_session:
        guest = Query("", [], FOR_YOU, store, NO_FILTERS, 20, (), visitor_id=UNKNOWN_ID)
        queries.append(replace(guest, session=Session(viewed=product_ids)))
    return queries


def _label(query: Query) -> str:
    return query.placement if query.user_id else "guest"


def examine(name: str, model: Transport, queries: Sequence[Query], max_batch: int) -> Findings:
    found = Findings(name)
    answered: list[tuple[Query, Prediction]] = []
    for query in queries:
        outcome = outcome_of(model, [query], _TIMEOUT)
        if isinstance(outcome, ModelFailure) and outcome.blame not in PERHAPS_A_QUERY:
            found.reached = outcome.blame is not Blame.CONNECTION
            found.problems.append(f"{_label(query)}: {_why(outcome, query)}")
            # The failure is not specific to this query, so skip the remaining queries.
            return found
        reply = outcome if isinstance(outcome, ModelFailure) else outcome[0]
        found.problems += [f"{_label(query)}: {fault}" for fault in _faults(reply, query)]
        if isinstance(reply, Prediction):
            answered.append((query, reply))
            size = len(reply.product_ids)
            found.answers[_label(query)] = "cold_start" if reply.cold_start else f"{size} products"
    if answered:
        found.notes += _notes(answered)
        found.problems += _faults_in_a_batch(model, answered[: min(max_batch, _MIXED_BATCH)])
        _time(model, [query for query, _ in answered], max_batch, found)
    return found


def _why(failure: ModelFailure, query: Query) -> str:
    said = without_shopper(failure.said, query)
    return f"{failure}: {said}" if said else str(failure)


def _faults(reply: Reply, query: Query) -> Iterator[str]:
    if isinstance(reply, ModelFailure):
        yield _why(reply, query)
    elif not reply.cold_start:
        if not reply.product_ids:
            yield "an empty list; if the model knows nothing, it should say `cold_start`"
        if len(set(reply.product_ids)) < len(reply.product_ids):
            yield "a product is listed twice"
        if list(reply.scores) != sorted(reply.scores, reverse=True):
            yield "the scores do not fall; products are shown in the order sent, best first"


def _notes(answered: list[tuple[Query, Prediction]]) -> Iterator[str]:
    if all(reply.cold_start for _, reply in answered):
        yield "Every answer is `cold_start`: give a --user-id and a --product-id that it knows."
    elif any({*q.session.viewed} - {UNKNOWN_ID} and r.cold_start for q, r in answered):
        yield "A guest who viewed --product-id is a `cold_start`: does the model read the session?"
    if any(q.user_id == UNKNOWN_ID and not q.product_ids and not r.cold_start for q, r in answered):
        yield (
            "It has products for a shopper whom it cannot know. Unless it says `cold_start`, "
            "they appear under a personal title."
        )


def _faults_in_a_batch(model: Transport, answered: list[tuple[Query, Prediction]]) -> Iterator[str]:
    queries = [query for query, _ in answered]
    outcome = outcome_of(model, queries, _TIMEOUT)
    if isinstance(outcome, ModelFailure):
        yield (
            f"a batch of {len(queries)} placements: {_why(outcome, queries[0])}; "
            "if it takes no batches, set --model-max-batch 1"
        )
        return
    for query, reply in zip(queries, outcome, strict=True):
        if isinstance(reply, ModelFailure):
            yield f"{_label(query)}, in a batch: {reply}"
    alone = [list(reply.product_ids) for _, reply in answered]
    together = [list(reply.product_ids) for reply in outcome if isinstance(reply, Prediction)]
    if together != alone and sorted(together) == sorted(alone):
        yield "a batch's predictions are out of order, so shoppers would get each other's"


def _time(model: Transport, queries: list[Query], max_batch: int, found: Findings) -> None:
    for size in sorted({min(2**power, max_batch) for power in range(8)}):
        batch, times = list(islice(cycle(queries), size)), list[float]()
        while len(times) < _REPEATS and (len(times) < 3 or sum(times) < _SECONDS_PER_SIZE):
            started = time.monotonic()
            if isinstance(failure := outcome_of(model, batch, _TIMEOUT), ModelFailure):
                found.notes.append(f"A batch of {size} fails ({failure}); a gateway sends fewer.")
                break
            times.append(time.monotonic() - started)
        else:
            found.timings.append(Timing(size, *(round(f(times) * 1000, 1) for f in (median, max))))
            if median(times) < _SLOWEST_TIMED:
                continue
        break
    if found.timings:
        single = found.timings[0]
        found.runs_calls_side_by_side = _side_by_side(model, queries[:1], single.median_ms)
        # A model that runs one call at a time needs batches, so its timeout must fit one of 8.
        usual = found.timings[: 1 if found.runs_calls_side_by_side else 4][-1]
        needed = max(usual.median_ms, single.median_ms) / CALL_SHARE
        found.timeout_ms = 10 * ceil(max(needed, 1.2 * single.slowest_ms) / 10)


def _side_by_side(model: Transport, queries: list[Query], alone_ms: float) -> bool | None:
    if alone_ms < 5:
        # Calls under 5 ms are too quick to show whether the model runs them in parallel.
        return None

    def at_once(threads: ThreadPoolExecutor) -> float:
        started = time.monotonic()
        list(threads.map(lambda _: outcome_of(model, queries, _TIMEOUT), range(_PARALLEL_CALLS)))
        return (time.monotonic() - started) * 1000

    with ThreadPoolExecutor(_PARALLEL_CALLS) as threads:
        return min(at_once(threads) for _ in range(3)) < alone_ms * _PARALLEL_CALLS * 0.65
