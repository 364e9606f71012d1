"""The gateway's settings, checked before any worker starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from understudy.gateway.titles import build_titles
from understudy.model_client.settings import ModelSettings
from understudy.store.configured import ConfiguredFloor


@dataclass(frozen=True, repr=False)
class GatewaySettings:
    redis_url: str
    state_dir: Path
    user_key: str
    models: ModelSettings
    reserve_ms: float
    stale_after_days: float
    ready_timeout: float
    default_locale: str
    titles: Mapping[str, Mapping[str, str]]
    curated: Mapping[str, Sequence[str]]
    read_floor: Callable[[], ConfiguredFloor]

    def check(self) -> None:
        build_titles(self.titles, self.default_locale)
        self.models.check()
