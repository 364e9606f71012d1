"""Each store's live model. A new version replaces the old only once it has loaded whole."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from understudy.model_server.masks import Masks
from understudy.store.snapshot import Shop, Snapshot
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder
from understudy_models.recommender.scoring import TrainedModel

_RETRY_SECONDS = 10  # A version that fails to load may still be on its way from another machine.


@dataclass(frozen=True)
class Live:
    model: TrainedModel
    masks: Masks
    shop: Shop


class LiveModels:
    def __init__(
        self, root: Path, snapshot: Callable[[], Snapshot], pseudonyms: Pseudonyms
    ) -> None:
        self.by_store: dict[str, Live] = {}
        self.problems: dict[str, str] = {}  # by store
        self._root, self._snapshot, self._pseudonyms = root, snapshot, pseudonyms
        self._tried: dict[str, tuple[str, float]] = {}  # by store: the token, and when

    def poll(self) -> None:
        models = {store: live.model for store, live in self.by_store.items()}
        for store, token in folder.live_versions(self._root).items():
            tried, when = self._tried.get(store, ("", 0))
            retry = store in self.problems and time.monotonic() - when > _RETRY_SECONDS
            if tried == token and not retry:
                continue
            self._tried[store] = (token, time.monotonic())
            try:
                models[store] = self._checked(folder.load(self._root, store, token))
                self.problems.pop(store, None)
            except (UserError, OSError) as error:
                self.problems[store] = str(error)
                if store not in models:
                    with suppress(UserError, OSError):
                        models[store] = self._checked(folder.load_last_good(self._root, store))
        self.by_store = {store: self._with_floor(store, model) for store, model in models.items()}

    def _checked(self, model: TrainedModel) -> TrainedModel:
        if model.key_fingerprint != self._pseudonyms.fingerprint:
            raise UserError(f"--user-key is not the key that {model.name} was trained with")
        return model

    def _with_floor(self, store: str, model: TrainedModel) -> Live:
        shop, before = self._snapshot().shop(store), self.by_store.get(store)
        if shop.assortment is None:
            shop = replace(shop, assortment=model.assortment)
        if before and before.model is model and before.masks.suits(shop):
            return Live(model, before.masks, shop)
        return Live(model, Masks(model.product_ids, shop), shop)
