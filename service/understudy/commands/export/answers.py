"""Computes a widget for each shopper with the gateway's own logic and an in-process model."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from msgspec.structs import replace
from redis import Redis

from understudy.commands.export.output import Row, WriteRows
from understudy.commands.export.users import Recipients
from understudy.core.outcomes import CURRENT
from understudy.gateway.decision import Decider
from understudy.gateway.limits import Malformed, check_page
from understudy.gateway.messages import read_request
from understudy.gateway.observability.unmatched import unmatched
from understudy.gateway.pages import Page, Shelf
from understudy.gateway.settings import ShelfSettings
from understudy.model_client.predictions import Query, Reply
from understudy.model_client.protocols.grpc_model import to_replies, to_request
from understudy.model_server.live_models import LiveModels
from understudy.model_server.scorer import Scorer
from understudy.shoppers import events as shopper_events
from understudy.shoppers.sessions import SessionFollower
from understudy.state.replica.follower import REDIS, Follower
from understudy.v1.recommendation_pb2 import RecommendRequest
from understudy_models.errors import TryAgain, UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender.bucket import ModelRoot

_BATCH = 256


@dataclass
class Tally:
    rows: int = 0
    by_source: Counter[str] = field(default_factory=Counter)  # Counts shoppers, not rows.
    by_reason: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class _LocalModel:
    scorer: Scorer

    def ask(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        return to_replies(self.scorer.predict(to_request(queries, with_session=True).queries))

    async def ask_async(self, queries: Sequence[Query], budget: float) -> Sequence[Reply]:
        return self.ask(queries, budget)


def page_of(fields: dict[str, Any]) -> Page:
    """Builds a page from a RecommendRequest's fields, and checks it as the gateway would."""
    try:
        check_page(page := read_request(RecommendRequest(**fields)))
    except (Malformed, ValueError) as error:
        raise UserError(str(error)) from None
    return page


def decider_for(
    redis: Redis, root: ModelRoot, store: str, pseudonyms: Pseudonyms, settings: ShelfSettings
) -> Decider:
    """Builds the gateway's `Decider`, which picks each widget's products, from the shop's current
    data in Redis and its model.

    Unlike the gateway, this function raises if Redis or the model cannot be read, because an export
    can be run again later.
    """
    shopper_events.check_key(redis, pseudonyms)
    follower = Follower(lambda: redis, None, settings.read_restrictions)
    follower.poll()
    if problems := follower.problems:
        failure = TryAgain if REDIS in problems else UserError
        raise failure(f"the shop's state cannot be read: {'; '.join(problems.values())}")
    snapshot = follower.snapshot
    if snapshot.shop(store).lists is None:
        raise UserError(
            f"Redis has no lists for store {store!r}, so it may lack its blocks and erasures too. "
            "Check --redis-url and --store, or run `understudy bestsellers refresh`."
        )
    models = LiveModels(root, lambda: snapshot, pseudonyms)
    models.poll()
    if store in models.problems or store not in models.by_store:
        raise UserError(models.problems.get(store, f"{root} holds no model for store {store!r}"))
    sessions = SessionFollower(lambda: snapshot, pseudonyms)
    sessions.catch_up(redis)
    model = _LocalModel(Scorer(models, pseudonyms))
    return settings.decider(lambda: snapshot, sessions.of, pseudonyms, {CURRENT: model}, math.inf)


def export(
    decider: Decider,
    recipients: Recipients,
    template: Page,
    write: WriteRows,
    on_progress: Callable[[int], None],
) -> Tally:
    shop = decider.snapshot().shop(template.store)
    if found := unmatched(template.store, shop, template.widgets[0].filters):
        what, name = found
        raise UserError(f"store {template.store!r} has no {what}{name and f' {name!r}'}")
    tally = Tally()
    for batch in recipients.batches(_BATCH):
        pages = [
            replace(
                template, user_id=r.user_id, locale=r.locale or template.locale, opt_out=r.opt_out
            )
            for r in batch
        ]
        plans = [decider.plan(page, math.inf) for page in pages]
        queries = [query for plan in plans for query in plan.queries]
        replies = iter(decider.models[CURRENT].ask(queries, math.inf))
        for page, plan in zip(pages, plans, strict=True):
            (shelf,) = decider.fill(plan, list(islice(replies, len(plan.queries))))
            write(_rows(page.user_id, shelf))
            tally.rows += len(shelf.product_ids)
            tally.by_source[shelf.source] += 1
            if shelf.reason:
                tally.by_reason[shelf.reason] += 1
        on_progress(len(batch))
    return tally


def _rows(user_id: str, shelf: Shelf) -> Iterator[Row]:
    for place, product_id in enumerate(shelf.product_ids):
        score = shelf.scores[place] if shelf.scores else None
        yield user_id, place + 1, product_id, score, shelf.title, shelf.source, shelf.reason or ""
