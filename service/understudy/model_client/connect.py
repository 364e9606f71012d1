"""Builds the gateway's model clients from the settings."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

from understudy.channels import Credentials
from understudy.model_client.predictions import ModelFailure, Predictor, Transport
from understudy.model_client.protocols.discovery import Discovery, ReplicaAddress
from understudy.model_client.protocols.grpc_model import GrpcModel
from understudy.model_client.protocols.tokens import Authenticated, Token
from understudy.model_client.scheduling.batcher import Batcher, ServerLoad
from understudy.model_client.scheduling.breaker import Breaker
from understudy.model_client.scheduling.limits import AdaptiveLimits
from understudy.model_client.scheduling.replicas import Replica, ReplicaSet
from understudy.model_client.scheduling.scheduler import Scheduler
from understudy.model_client.settings import Endpoint, ModelSettings, is_grpc
from understudy.runtime.certificates import Renewals
from understudy.runtime.event_log import EventLog
from understudy.runtime.threads import every

# Called after each model call, with "current" or "candidate", the duration and any failure.
OnCall = Callable[[str, float, ModelFailure | None], None]
_POLL_SECONDS = 0.5  # How often DNS, certificates and token files are checked for changes.


@dataclass(frozen=True)
class Models:
    by_role: dict[str, Predictor] = field(default_factory=dict)
    replicas: dict[str, ReplicaSet] = field(default_factory=dict)

    def breaker_states(self) -> dict[str, int]:
        """Returns the circuit breaker state of each model's healthiest replica."""
        return {role: replicas.state for role, replicas in self.replicas.items()}


def connect(
    settings: ModelSettings, on_call: OnCall, load: ServerLoad, traced: bool, log: EventLog
) -> Models:
    models = Models()
    timeout = settings.model_timeout_ms / 1000
    # The circuit breaker's test call must be able to time out before the next one starts.
    cool_down = max(settings.breaker_cool_down_ms / 1000, timeout * 1.2)
    if traced:
        from understudy.model_client.tracing import TracedModel, TracedTransport

    def new_replica(endpoint: Endpoint, token: Token, address: ReplicaAddress) -> Replica:
        transport = open_transport(endpoint, token, address)
        return Replica(
            str(address),
            TracedTransport(transport) if traced else transport,
            Breaker(time.monotonic, cool_down),
            AdaptiveLimits(settings.model_max_batch, settings.model_max_calls),
        )

    for role, endpoint in settings.endpoints.items():
        scheduler = Scheduler(timeout, cool_down, partial(log.emit, model=role))
        report = partial(on_call, role)
        batcher = Batcher(scheduler, settings.max_waiting, load, report, log.emit_bug)
        token = token_of(endpoint)
        if endpoint.token_file:
            every(_POLL_SECONDS, partial(_refresh, token, role, log), log)
        build = partial(new_replica, endpoint, token)
        discovery = Discovery(endpoint.urls, build, batcher.set_replicas)
        renewals = Renewals(settings.tls_files, discovery.reconnect, log)
        first_poll = every(_POLL_SECONDS, partial(_poll, discovery, renewals), log)
        first_poll.wait(2)  # Slow DNS must not hold up the gateway's start.
        models.by_role[role] = TracedModel(batcher) if traced else batcher
        models.replicas[role] = scheduler.replicas
    return models


def token_of(endpoint: Endpoint) -> Token:
    token = Token(endpoint.token, f"{endpoint.flag}-token-file", endpoint.token_file)
    token.refresh()
    return token


def open_transport(endpoint: Endpoint, token: Token, address: ReplicaAddress) -> Transport:
    tls = endpoint.tls if urlsplit(address.url).scheme in ("grpcs", "https") else Credentials()
    if is_grpc(address.url):
        return Authenticated(GrpcModel(address, endpoint.name, tls, endpoint.send_session), token)
    from understudy.model_client.protocols.http_model import HttpModel  # aiohttp is slow to import.

    model = HttpModel(address, endpoint.name, tls, endpoint.protocol, endpoint.send_session)
    return Authenticated(model, token)


def _poll(discovery: Discovery, renewals: Renewals) -> None:
    """Certificate renewal and DNS both replace replicas, so they are polled on one thread."""
    renewals.poll()
    discovery.poll()


def _refresh(token: Token, role: str, log: EventLog) -> None:
    log.track(f"{role} token", token.refresh())
