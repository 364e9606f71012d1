"""Puts one gateway process together."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from understudy.channels import Credentials
from understudy.gateway import metrics
from understudy.gateway.batcher import Batcher, Load, Transport
from understudy.gateway.breaker import Breaker
from understudy.gateway.decision import Decider, Model
from understudy.gateway.fallback import Fallback
from understudy.gateway.grpc_model import GrpcModel
from understudy.gateway.recorder import Recorder
from understudy.gateway.rollout import RolloutWatch, role_chooser
from understudy.gateway.service import Service
from understudy.gateway.settings import Settings
from understudy.gateway.telemetry import Telemetry
from understudy.gateway.titles import build_titles
from understudy.gateway.vocabulary import CANDIDATE, CURRENT
from understudy.serving.event_log import STDOUT, EventLog
from understudy.serving.grpc_server import GrpcServer
from understudy.serving.listener import Listener
from understudy.serving.threads import Pool, every
from understudy.store.connection import on_first_use
from understudy.store.follower import POLL_SECONDS, Follower
from understudy.store.shopper_events import user_key_problems
from understudy.store.state_folder import StateFolder
from understudy.v1.recommendation_pb2 import DESCRIPTOR
from understudy_models.pseudonyms import Pseudonyms

_SERVICE = DESCRIPTOR.services_by_name["RecommendationService"]
_MAX_REQUEST_BYTES = 4 * 2**20
_MOST_WORKING = 32


@contextmanager
def running(listener: Listener, settings: Settings, log: EventLog) -> Iterator[None]:
    started = time.monotonic()
    redis = on_first_use(settings.redis_url)
    follower = Follower(redis, StateFolder(settings.state_dir), settings.read_floor)
    log.track("store", follower.problems)
    has_polled = every(POLL_SECONDS, follower.poll, log)

    with ExitStack() as stack:
        on_answer = None
        if listener.otlp_endpoint:
            from understudy.gateway.tracing import annotate_span
            from understudy.serving.tracing import exporting

            stack.enter_context(exporting(listener.otlp_endpoint, "understudy-gateway"))
            on_answer = annotate_span
        telemetry = Telemetry(stack.enter_context(EventLog(STDOUT)), log, on_answer)
        pool = Pool(_MOST_WORKING)
        server = GrpcServer(listener, _SERVICE, pool, _MAX_REQUEST_BYTES)
        models, breakers = _models(settings, telemetry, pool, traced=bool(listener.otlp_endpoint))
        pseudonyms = Pseudonyms(settings.user_key)
        titles = build_titles(settings.titles, settings.default_locale)
        fallback = Fallback(titles, settings.curated, settings.stale_after_days * 86400, time.time)
        decider = Decider(
            snapshot=lambda: follower.snapshot,
            pseudonyms=pseudonyms,
            models=models,
            choose_role=lambda _shop, _user_id: CURRENT,
            fallback=fallback,
            titles=titles,
            model_timeout=settings.model_timeout_ms / 1000,
            reserve=settings.reserve_ms / 1000,
        )
        rollout = None
        if settings.candidate_url:
            chooser = role_chooser(settings.candidate_name, pseudonyms)
            decider = replace(decider, choose_role=chooser)
            rollout = RolloutWatch(settings.candidate_name, decider, redis, log)
            every(1, rollout.judge, log)
        recorder = Recorder(redis, decider.snapshot, pseudonyms)
        every(5, lambda: telemetry.report_user_key(user_key_problems(redis, pseudonyms)), log)

        server.add(Service(decider, telemetry, recorder, rollout, log))

        def report() -> None:
            telemetry.report_state(follower, fallback, breakers)
            holds_a_list = any(shop.lists for shop in follower.snapshot.shops.values())
            server.set_ready(holds_a_list or time.monotonic() - started > settings.ready_timeout)

        has_polled.wait(settings.ready_timeout)  # So that even the first answer knows every block.
        every(POLL_SECONDS, report, log).wait()
        stack.enter_context(server)
        yield


def _models(
    settings: Settings, telemetry: Telemetry, load: Load, traced: bool
) -> tuple[dict[str, Model], dict[str, Breaker]]:
    models: dict[str, Model] = {}
    breakers = {}
    for role, url, name, token in (
        (CURRENT, settings.model_url, settings.model_name, settings.model_token),
        (CANDIDATE, settings.candidate_url, settings.candidate_name, settings.candidate_token),
    ):
        if not url:
            continue
        transport = _transport(url, name, token, settings)
        if traced:
            from understudy.gateway.tracing import TracedModel, TracedTransport

            transport = TracedTransport(transport)
        timeout = settings.model_timeout_ms / 1000
        # A probe needs the whole timeout before the next one takes its place.
        cool_down = max(settings.breaker_cool_down_ms / 1000, timeout * 1.2)
        breakers[role] = Breaker(time.monotonic, cool_down)
        metrics.model_seconds.labels(role)
        on_call = partial(telemetry.model_called, role)
        batcher = Batcher(transport, breakers[role], timeout, settings.max_waiting, on_call, load)
        models[role] = TracedModel(batcher) if traced else batcher
    return models, breakers


def _transport(url: str, name: str, token: str, settings: Settings) -> Transport:
    scheme = url.partition(":")[0].lower()
    credentials = Credentials(token)
    if scheme in ("grpcs", "https"):
        files = (settings.model_ca, settings.model_cert, settings.model_key)
        credentials = Credentials(token, True, *files)
    if scheme.startswith("grpc"):
        return GrpcModel(url, name, credentials)
    from understudy.gateway.http_model import HttpModel  # aiohttp is slow to import.

    return HttpModel(url, name, credentials)
