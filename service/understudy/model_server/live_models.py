"""Each store's live model. A new version replaces the old only once it has loaded whole."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from understudy.model_server.shared_arrays import shared
from understudy.model_server.stocked_model import StockedModel, stocked
from understudy.older_formats.model_folder import upgraded
from understudy.state.snapshot import Snapshot
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder
from understudy_models.recommender.bucket import ModelRoot
from understudy_models.recommender.serve.scoring import TrainedModel

_RETRY_SECONDS = 10


class _Attempt(NamedTuple):
    token: str
    files: int  # A hash of the model files' sizes and change times, from `folder.last_written`.
    at: float


class LiveModels:
    def __init__(
        self,
        root: ModelRoot,
        snapshot: Callable[[], Snapshot],
        pseudonyms: Pseudonyms,
        shared_folder: Path | None = None,
    ) -> None:
        """Processes with the same `shared_folder` share one copy of each model's arrays."""
        self.by_store: dict[str, StockedModel] = {}
        self.problems: dict[str, str] = {}  # by store
        self._root, self._snapshot, self._pseudonyms = root, snapshot, pseudonyms
        self._shared_folder = shared_folder
        self._attempts: dict[str, _Attempt] = {}  # Each store's latest attempt to load a model.
        self._trained: dict[str, TrainedModel] = {}

    def poll(self) -> None:
        self.load()
        self.restock()

    def load(self) -> None:
        """Loads each store's new live model version. May run on a different thread from
        `restock`.
        """
        models, problems, attempts = dict(self._trained), dict(self.problems), dict(self._attempts)
        for store, token in folder.live_versions(self._root).items():
            if not self._is_worth_trying(store, token):
                continue
            files = folder.last_written(self._root, store, token)
            attempts[store] = _Attempt(token, files, time.monotonic())
            try:
                loaded = folder.load(self._root, store, token, upgraded)
                models[store] = self._taken_up(store, loaded)
                problems.pop(store, None)
            except (UserError, OSError) as error:
                problems[store] = str(error)
                if store not in models:
                    with suppress(UserError, OSError):
                        last_good = folder.load_last_good(self._root, store, upgraded)
                        models[store] = self._taken_up(store, last_good)
        self._trained, self.problems, self._attempts = models, problems, attempts

    def restock(self) -> None:
        """Starts serving the loaded models, with the latest stock and blocked products."""
        snapshot = self._snapshot()
        self.by_store = {
            store: stocked(model, snapshot.shop(store), self.by_store.get(store))
            for store, model in self._trained.items()
        }

    def _is_worth_trying(self, store: str, token: str) -> bool:
        """Whether to load this model version: it is new, or a failed load is due for a retry.

        A load may have failed only because the files were still being copied.
        """
        last = self._attempts.get(store)
        if last is None or last.token != token:
            return True
        return store in self.problems and (
            time.monotonic() - last.at > _RETRY_SECONDS
            or folder.last_written(self._root, store, token) != last.files
        )

    def _taken_up(self, store: str, model: TrainedModel) -> TrainedModel:
        if model.key_fingerprint != self._pseudonyms.fingerprint:
            raise UserError(f"--user-key is not the key that {model.name} was trained with")
        return shared(self._shared_folder, store, model) if self._shared_folder else model
