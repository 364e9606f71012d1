"""What `model train` and `model evaluate` learn from: orders, browsing and the catalogue."""

from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from understudy.commands.catalog.update import live_catalog
from understudy.commands.common.read_summary import assumptions_in_words, files_in_words
from understudy.shoppers import events as shopper_events
from understudy.shoppers.entries import CART_ADD, CLICK, VIEW
from understudy.shoppers.stored_events import StoredEvent, stored_events
from understudy.state.records import records
from understudy.state.records.ledger import Ledger
from understudy.state.redis.connection import connected
from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.reading.reader import catalog_questions, current_catalog
from understudy_models.catalog.table import Catalog
from understudy_models.errors import UserError
from understudy_models.events.reader import read_events
from understudy_models.orders.purchases import NoPurchases, open_history
from understudy_models.orders.questions import asking_together
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.purchases import NO_PURCHASES, Purchases
from understudy_models.recommender.browsing import sessions
from understudy_models.recommender.browsing.sessions import NO_SESSIONS, Sessions
from understudy_models.recommender.train.history import without
from understudy_models.sources.fetch import fetched
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import OpenQuestions
from understudy_models.tables.read_summary import ReadSummary


@dataclass(frozen=True)
class TrainingRequest:
    inputs: Inputs
    until: str | None
    store: str
    pseudonyms: Pseudonyms
    redis_url: str | None
    keep_rollback: bool = False

    @property
    def end(self) -> float | None:
        return self.inputs.moment(self.until) if self.until else None


@dataclass(frozen=True)
class InRedis:
    ledger: Ledger
    catalog: Catalog | None = None
    views: Sessions = NO_SESSIONS


@dataclass(frozen=True)
class TrainingData:
    """The data to train on, without forgotten shoppers or anything after `--until`."""

    # A function that returns all purchases. Given a cut-off time, it does not subtract refunds made
    # after that time from purchases made before it.
    known_at: Callable[[int | None], Purchases]
    views: Sessions
    assortment: Assortment | None
    accounts: dict[str, Any]  # Summaries of the orders and events that were read, for `--json`.


def read_redis(request: TrainingRequest) -> InRedis:
    """Reads the erasure records, catalogue and browsing events from Redis. Raises if Redis does not
    answer, because training would otherwise use the data of erased shoppers.
    """
    if not request.redis_url:
        return InRedis(Ledger())
    with connected(request.redis_url) as redis:
        shopper_events.agree_on_key(redis, request.pseudonyms)
        ledger = records.read(redis)
        events = stored_events(redis, request.store, ledger.forgotten(request.store))
        return InRedis(ledger, live_catalog(redis, request.store), _as_sessions(events))


@contextmanager
def opened(
    request: TrainingRequest,
    stored: InRedis,
    progress: Callable[[str], None],
    on_read: Callable[[ReadSummary], None],
) -> Iterator[TrainingData]:
    inputs, forgotten = request.inputs, stored.ledger.forgotten(request.store)
    with asking_together(inputs):
        logged, account = _logged(request, forgotten, progress)
    views = sessions.joined(stored.views, logged)
    if request.end:
        views = views.select(views.time < request.end)
    accounts = {"account": None, "events_account": account}
    with ExitStack() as stack:
        try:
            if not (inputs.orders or inputs.addresses):
                raise NoPurchases("no ORDERS were given, and there are no views to learn from")
            progress(f"Reading {inputs.name}")
            history = stack.enter_context(
                open_history(inputs, request.pseudonyms, request.end, stored.catalog)
            )
        except NoPurchases as error:
            if not views:
                raise
            progress(f"Learning from views alone{f': {error}' if inputs.name else ''}")
            with fetched(replace(inputs, orders=(), addresses=())) as local:
                catalog = current_catalog(local, stored.catalog)
            assortment = catalog.assortment() if catalog else None
            data = TrainingData(lambda _: NO_PURCHASES, views, assortment, accounts)
        else:
            on_read(history.summary)

            def known_at(cut: int | None) -> Purchases:
                purchases = without(history.purchases(cut), forgotten)
                if not (len(purchases.time) or views):
                    raise UserError(f"every purchase in {inputs.name} is a forgotten shopper's")
                return purchases

            accounts["account"] = msgspec.to_builtins(history.summary)
            data = TrainingData(known_at, views, history.assortment, accounts)
        yield _in_catalog(data, inputs, logged)


def _logged(
    request: TrainingRequest, forgotten: Collection[int], progress: Callable[[str], None]
) -> tuple[Sessions, Any]:
    """Returns the sessions in the `--events` logs, and a summary of what was read."""
    if not request.inputs.events:
        return NO_SESSIONS, None
    progress("Reading the events")
    try:
        log = read_events(request.inputs, request.pseudonyms)
    except OpenQuestions as stopped:
        # Add the catalogue's unanswered questions, so that the user sees all of them in one error.
        with fetched(request.inputs) as local, asking_together(local):
            raise OpenQuestions([*stopped.questions, *catalog_questions(local)]) from None
    read = *files_in_words(log.summary.source), log.summary.in_words()
    for line in (*read, *assumptions_in_words(log.summary.questions)):
        progress(line)
    people = np.fromiter(forgotten, np.uint64)
    # Also drop the browsers on which forgotten shoppers signed in, since those browsers' events
    # include what the shoppers viewed as guests.
    browsers = log.visitor[np.isin(log.shopper, people)]
    kept = ~np.isin(log.visitor, np.concatenate((people, browsers)))
    who, what = (log.visitor[kept], log.shopper[kept]), (log.product[kept], log.time[kept])
    found = sessions.from_events(*who, *what, log.is_cart_add[kept], log.product_ids)
    return found, msgspec.to_builtins(log.summary)


def _in_catalog(data: TrainingData, inputs: Inputs, logged: Sessions) -> TrainingData:
    """Maps viewed products to the catalogue's ids, and refuses a log whose ids do not match."""
    if not (data.assortment and data.views):
        return data
    if logged:
        known = np.fromiter(map(data.assortment.knows, logged.product_ids), bool)
        # Check only the latest events, since older ones name discontinued products.
        latest = logged.product[-10_000:]
        if (percent := 100 * known[latest].mean()) < inputs.min_match:
            example = logged.product_ids[latest[known[latest].argmin()]]
            raise UserError(
                f"the catalogue knows the products of only {percent:.0f}% of the latest events, "
                f"and not {example!r}: less than --min-match ({inputs.min_match:g}%). Name the "
                "right column with --events-column product_id=HEADER."
            )
    return replace(data, views=data.views.renamed(data.assortment.served_id))


def _as_sessions(events: Iterable[StoredEvent]) -> Sessions:
    visitor, shopper, product = array("Q"), array("Q"), array("i")
    time, is_cart_add = array("q"), array("b")
    numbers: dict[str, int] = {}
    for event in events:
        if event.type in (VIEW, CLICK, CART_ADD):
            visitor.append(event.visitor or event.shopper or 0)
            shopper.append(event.shopper or 0)
            product.append(numbers.setdefault(event.product_id, len(numbers)))
            time.append(event.at // 1000)
            is_cart_add.append(event.type == CART_ADD)
    return sessions.from_events(
        np.array(visitor, np.uint64),
        np.array(shopper, np.uint64),
        np.array(product, np.int32),
        np.array(time, np.int64),
        np.array(is_cart_add, bool),
        list(numbers),
    )
