"""What a poll does besides reading Redis. Each has a thread, so that none can hold up a block."""

import math
from collections.abc import Callable
from functools import partial

from redis import Redis

from understudy.state.configured import ConfiguredRestrictions
from understudy.state.redis.connection import REDIS_ERRORS, cause_of
from understudy.state.redis.versions import Corrupt
from understudy.state.replica.background_task import BackgroundTask
from understudy.state.replica.copy import Copy
from understudy.state.replica.losses import Losses
from understudy.state.replica.state_folder import Saved, StateFolder
from understudy_models.errors import UserError

_HUNG_SECONDS = 4
_RETRY_PUT_BACK_SECONDS = 2
_TELL_OF_PUT_BACK_SECONDS = 5


class ConfigReader:
    def __init__(
        self, read: Callable[[], ConfiguredRestrictions], now: Callable[[], float], patience: float
    ) -> None:
        self._read, self._patience, self._task = (
            read,
            patience,
            BackgroundTask[ConfiguredRestrictions](now),
        )
        self.restrictions = self._last_read = read()
        self.problem = ""

    def poll(self) -> None:
        if self._task.idle:
            self._task.start(self._read, self._patience)
        try:
            if read := self._task.collect():
                # Lifting takes two readings, since a file that is being saved is briefly empty.
                self.restrictions, self._last_read, self.problem = read | self._last_read, read, ""
        except UserError as error:
            self.problem = str(error)
        if self._task.seconds_running > _HUNG_SECONDS:
            self.problem = "the --config file's disk does not answer"


class FolderKeeper:
    def __init__(
        self, folder: StateFolder, copy: Copy, now: Callable[[], float], patience: float
    ) -> None:
        self._folder, self._copy, self._patience = folder, copy, patience
        self._task = BackgroundTask[Saved](now)
        self.problem = ""
        copy.unsaved = []
        self._task.start(folder.load, max(patience, _HUNG_SECONDS))
        self._collect()

    def poll(self) -> None:
        copy = self._copy
        # A copy saved before the restrictions are known would seem to hold them all.
        if self._task.idle and copy.knows_restrictions:
            changes, copy.unsaved = copy.unsaved or [], []
            exchange = partial(self._folder.exchange, changes, copy.stock.tables, copy.releases())
            self._task.start(exchange, self._patience)
        self._collect()

    def _collect(self) -> None:
        try:
            if saved := self._task.collect():
                self.problem = "; ".join(saved.problems)
                self._copy.learn(saved)
        except (Corrupt, OSError) as error:
            self.problem = str(error)
        if self._task.seconds_running > _HUNG_SECONDS:
            self.problem = "the disk of --state-dir does not answer, so changes are not saved"


class Restorer:
    """Puts back what Redis has lost, so that new replicas and jobs see it too."""

    def __init__(self, redis: Callable[[], Redis], now: Callable[[], float]) -> None:
        self._redis, self._now, self._task = redis, now, BackgroundTask[bool](now)
        self._failed_at = self._wrote_at = -math.inf
        self.failure = ""

    @property
    def wrote_lately(self) -> bool:
        return self._now() - self._wrote_at < _TELL_OF_PUT_BACK_SECONDS

    def poll(self, losses: Losses) -> None:
        try:
            if self._task.collect():
                self._wrote_at = self._now()
        except REDIS_ERRORS as error:
            self.failure, self._failed_at = cause_of(error), self._now()
        if not losses:
            self.failure = ""
        elif self._task.idle and self._now() - self._failed_at >= _RETRY_PUT_BACK_SECONDS:
            self._task.start(partial(losses.put_back, self._redis()), patience=0)
