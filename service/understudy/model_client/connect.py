"""From the settings to the models that the gateway asks."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from understudy.channels import Credentials
from understudy.model_client.batcher import Batcher, Load, Transport
from understudy.model_client.breaker import Breaker
from understudy.model_client.grpc_model import GrpcModel
from understudy.model_client.predictions import ModelFailure, Predictor
from understudy.model_client.settings import ModelSettings
from understudy.outcomes import CANDIDATE, CURRENT
from understudy.runtime.event_log import EventLog

OnCall = Callable[[str, float, ModelFailure | None], None]  # The role, the seconds, what failed.


@dataclass(frozen=True)
class Models:
    by_role: dict[str, Predictor]
    breakers: dict[str, Breaker]  # by role

    def breaker_states(self) -> dict[str, int]:
        return {role: breaker.state for role, breaker in self.breakers.items()}


def connect(
    settings: ModelSettings, on_call: OnCall, load: Load, traced: bool, log: EventLog | None = None
) -> Models:
    models: dict[str, Predictor] = {}
    breakers = {}
    for role, url, name, token in (
        (CURRENT, settings.model_url, settings.model_name, settings.model_token),
        (CANDIDATE, settings.candidate_url, settings.candidate_name, settings.candidate_token),
    ):
        if not url:
            continue
        transport = _transport(url, name, token, settings)
        if traced:
            from understudy.model_client.tracing import TracedModel, TracedTransport

            transport = TracedTransport(transport)
        timeout = settings.model_timeout_ms / 1000
        # A probe needs the whole timeout before the next one takes its place.
        cool_down = max(settings.breaker_cool_down_ms / 1000, timeout * 1.2)
        breakers[role] = Breaker(time.monotonic, cool_down)
        report = partial(on_call, role)
        batcher = Batcher(transport, breakers[role], timeout, settings.max_waiting, report, load)
        models[role] = TracedModel(batcher) if traced else batcher
    return Models(models, breakers)


def _transport(url: str, name: str, token: str, settings: ModelSettings) -> Transport:
    scheme = url.partition(":")[0].lower()
    credentials = Credentials(token)
    if scheme in ("grpcs", "https"):
        files = (settings.model_ca, settings.model_cert, settings.model_key)
        credentials = Credentials(token, True, *files)
    if scheme.startswith("grpc"):
        return GrpcModel(url, name, credentials)
    from understudy.model_client.http_model import HttpModel  # aiohttp is slow to import.

    return HttpModel(url, name, credentials)
