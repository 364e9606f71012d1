"""The gateway's settings, checked before any worker starts."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from understudy.core.placements import MODEL_PLACEMENTS
from understudy.core.session import Session
from understudy.gateway.decision import Decider
from understudy.gateway.rollouts.arms import role_chooser
from understudy.gateway.shelves.sources import FALLBACKS, Sources
from understudy.gateway.shelves.titles import build_titles
from understudy.model_client.predictions import Predictor
from understudy.model_client.settings import ModelSettings
from understudy.state.configured import ConfiguredRestrictions
from understudy.state.snapshot import Snapshot
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms

_DAY = 86400


@dataclass(frozen=True)
class ShelfSettings:
    stale_after_days: float
    new_for_days: float
    chains: Mapping[str, Sequence[str]]
    default_locale: str
    titles: Mapping[str, Mapping[str, str]]
    curated: Mapping[str, Sequence[str]]
    read_restrictions: Callable[[], ConfiguredRestrictions]

    def check(self) -> None:
        build_titles(self.titles, self.default_locale)
        for placement, chain in self.chains.items():
            if placement not in MODEL_PLACEMENTS or not FALLBACKS.keys() >= set(chain):
                raise UserError(
                    f"--chains: each of {', '.join(MODEL_PLACEMENTS)} may have a list of "
                    f"{', '.join(FALLBACKS)}; check {placement!r}"
                )

    def decider(
        self,
        snapshot: Callable[[], Snapshot],
        session: Callable[[str, str, str], Session],
        pseudonyms: Pseudonyms,
        models: Mapping[str, Predictor],
        model_timeout: float,
        reserve: float = 0,
        candidate: str | None = None,
        lists_purchases: bool = True,
    ) -> Decider:
        return Decider(
            snapshot=snapshot,
            session=session,
            pseudonyms=pseudonyms,
            models=models,
            choose_role=role_chooser(candidate, pseudonyms),
            sources=Sources(
                self.curated, self.stale_after_days * _DAY, self.new_for_days * _DAY, time.time
            ),
            chains=self.chains,
            titles=build_titles(self.titles, self.default_locale),
            model_timeout=model_timeout,
            reserve=reserve,
            lists_purchases=lists_purchases,
        )


@dataclass(frozen=True, repr=False)
class GatewaySettings:
    redis_url: str
    state_dir: Path
    user_key: str
    models: ModelSettings
    shelves: ShelfSettings
    reserve_ms: float
    ready_timeout: float
