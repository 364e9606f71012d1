"""Builds and starts the parts of one gateway worker process."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from understudy.core.outcomes import CURRENT
from understudy.gateway.decision import Recommender
from understudy.gateway.observability import metrics
from understudy.gateway.observability.answer_counts import FLUSH_SECONDS
from understudy.gateway.observability.model_probe import PROBE_SECONDS, probe_model
from understudy.gateway.observability.telemetry import Telemetry
from understudy.gateway.pages import Served
from understudy.gateway.product_updates import ProductUpdates
from understudy.gateway.request_ids import RequestIds
from understudy.gateway.rollouts.judge import RolloutWatch
from understudy.gateway.service import RecommendationService
from understudy.gateway.settings import GatewaySettings
from understudy.gateway.shopper_calls.recorder import Recorder
from understudy.gateway.shopper_calls.rights import ShopperRights
from understudy.model_client.connect import connect
from understudy.model_client.settings import is_grpc
from understudy.runtime.event_log import STDOUT, EventLog
from understudy.runtime.listener import Listener
from understudy.runtime.server import Server
from understudy.runtime.threads import Pool, every
from understudy.shoppers.events import user_key_problems
from understudy.shoppers.lookup import remove_events
from understudy.state.redis.connection import on_first_use
from understudy.state.replica.chores import Restorer
from understudy.state.replica.follower import POLL_SECONDS, Follower
from understudy.state.replica.state_folder import StateFolder
from understudy.v1.recommendation_pb2 import DESCRIPTOR
from understudy_models.pseudonyms import Pseudonyms

_SERVICE = DESCRIPTOR.services_by_name["RecommendationService"]
_MAX_REQUEST_BYTES = 4 * 2**20
_MOST_WORKING = 32


@contextmanager
def running(listener: Listener, settings: GatewaySettings, log: EventLog) -> Iterator[Server]:
    started = time.monotonic()
    redis = on_first_use(settings.redis_url)
    follower = Follower(
        redis,
        StateFolder(settings.state_dir),
        settings.shelves.read_restrictions,
        restorer=Restorer(redis, remove_events),
    )
    log.track("store", follower.problems)
    has_polled = every(POLL_SECONDS, follower.poll, log)

    with ExitStack() as stack:
        telemetry = Telemetry(lambda: follower.snapshot, stack.enter_context(EventLog(STDOUT)), log)
        every(FLUSH_SECONDS, telemetry.counts.flush, log)
        observers: list[Callable[[Served], None]] = [telemetry.served]
        if listener.otlp_endpoint:
            from understudy.gateway.observability.tracing import annotate_span
            from understudy.runtime.tracing import exporting

            stack.enter_context(exporting(listener.otlp_endpoint, "understudy-gateway"))
            observers.append(annotate_span)
        pool = Pool(_MOST_WORKING)
        server = Server(listener, _SERVICE, pool, _MAX_REQUEST_BYTES, log)
        models = connect(
            settings.models, telemetry.model_called, pool, bool(listener.otlp_endpoint), log
        )
        every(PROBE_SECONDS, lambda: probe_model(settings.models.model_url), log)
        for role in models.by_role:
            metrics.model_seconds.labels(role)
        pseudonyms = Pseudonyms(settings.user_key)
        candidate = settings.models.candidate_name if settings.models.candidate_url else None
        recorder = Recorder(redis, lambda: follower.snapshot, pseudonyms)
        lists_purchases = all(map(is_grpc, settings.models.model_url))
        decider = settings.shelves.decider(
            lambda: follower.snapshot,
            recorder.sessions.of,
            pseudonyms,
            models.by_role,
            settings.models.model_timeout_ms / 1000,
            settings.reserve_ms / 1000,
            candidate,
            lists_purchases,
        )
        if candidate:
            rollout = RolloutWatch(candidate, decider, redis, log)
            observers.append(rollout.observe)
            every(1, lambda: rollout.judge() if follower.is_in_own_deployment else None, log)

        def check_user_key() -> None:
            problems = user_key_problems(redis, pseudonyms, may_set=follower.is_in_own_deployment)
            telemetry.report_problem("user_key", problems)

        recommender = Recommender(decider, RequestIds(pseudonyms), observers, telemetry.bug)
        lister = models.by_role[CURRENT] if lists_purchases else None
        rights = ShopperRights(redis, decider.snapshot, recorder.sessions.of, pseudonyms, lister)
        products = ProductUpdates(redis, follower)
        server.add(RecommendationService(recommender, recorder, rights, products, telemetry.bug))

        def report() -> None:
            telemetry.report_state(follower, decider.sources, models.breaker_states())
            telemetry.report_problem("events", recorder.sessions.problems)
            holds_a_list = any(shop.lists for shop in follower.snapshot.shops.values())
            waited = time.monotonic() - started > settings.ready_timeout
            server.set_ready(follower.snapshot.knows_restrictions and (holds_a_list or waited))

        # Wait for the first poll of Redis, so that even the first answer omits blocked products.
        has_polled.wait(settings.ready_timeout)
        every(5, check_user_key, log)
        # Load all stored shopper events before serving, however long that takes.
        recorder.sessions.load(redis)
        every(POLL_SECONDS, recorder.poll, log)
        every(POLL_SECONDS, report, log).wait()
        stack.enter_context(server)
        yield server
