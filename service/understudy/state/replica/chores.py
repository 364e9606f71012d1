"""What a server does at each poll besides reading Redis: reread the settings, save the state folder
and restore lost data. Each job has its own thread, so none can delay blocking a product.
"""

import math
import time
from collections.abc import Callable
from functools import partial

from redis import Redis

from understudy.state.configured import ConfiguredRestrictions
from understudy.state.redis import deployment
from understudy.state.redis.connection import REDIS_ERRORS, cause_of
from understudy.state.replica.background_task import BackgroundTask
from understudy.state.replica.copy import Copy, Saved
from understudy.state.replica.losses import Losses, RemoveEvents
from understudy.state.replica.rules import StateReplica
from understudy.state.replica.state_folder import StateFolder
from understudy_models.errors import UserError

_HUNG_SECONDS = 4
_POLLS_BETWEEN_FOLDER_CHECKS = 4
_RETRY_PUT_BACK_SECONDS = 2
# How long a restore of Redis is reported: enough for a person or Prometheus to see it.
_REPORT_PUT_BACK_SECONDS = 60
_RECENT_SECONDS = 3600


class ConfigReader:
    def __init__(
        self, read: Callable[[], ConfiguredRestrictions], now: Callable[[], float], patience: float
    ) -> None:
        self._read, self._patience = read, patience
        self._task = BackgroundTask[ConfiguredRestrictions](now)
        self.restrictions = self._last_read = read()
        self.problem = ""

    def poll(self) -> None:
        if self._task.idle:
            self._task.start(self._read, self._patience)
        try:
            if read := self._task.collect():
                # A restriction is lifted only when two reads in a row lack it, because a file that
                # is being saved is briefly empty.
                self.restrictions, self._last_read, self.problem = read | self._last_read, read, ""
        except UserError as error:
            self.problem = str(error)
        if self._task.seconds_running > _HUNG_SECONDS:
            self.problem = "the --config file's disk does not answer"


class FolderKeeper:
    """Loads the state folder into the server's in-memory copy, and saves changes back to disk."""

    def __init__(
        self, folder: StateFolder, replica: StateReplica, now: Callable[[], float], patience: float
    ) -> None:
        self._folder, self._replica, self._patience = folder, replica, patience
        self._task = BackgroundTask[Saved](now)
        self._sent: Copy | None = None
        self._polls_since_check = 0
        self.problem, self.had_a_copy = "", False
        self._task.start(folder.load, max(patience, _HUNG_SECONDS))
        self._collect()

    def poll(self) -> None:
        own = self._replica.own
        self._polls_since_check += 1
        check_all = self._polls_since_check >= _POLLS_BETWEEN_FOLDER_CHECKS
        is_due = check_all or own is not self._sent
        # Save only after this deployment's Redis has answered. Until then, the server's copy may
        # lack blocked products or whole stores.
        if is_due and self._task.idle and self._replica.losses is not None:
            self._sent = own
            if check_all:
                self._polls_since_check = 0
            exchange = partial(self._folder.exchange, own, check_all=check_all)
            self._task.start(exchange, self._patience)
        self._collect()

    def _collect(self) -> None:
        try:
            if saved := self._task.collect():
                self.problem = "; ".join(saved.problems)
                if saved.copy and saved.copy is not self._sent:
                    self._replica.learn(saved.copy)
                    self.had_a_copy = True
        except OSError as error:
            self.problem = str(error)
        if self._task.seconds_running > _HUNG_SECONDS:
            self.problem = "the disk of --state-dir does not answer, so changes are not saved"


class Restorer:
    """Writes back what Redis has lost, so that new servers and jobs see it too."""

    def __init__(
        self,
        redis: Callable[[], Redis],
        remove_events: RemoveEvents,
        now: Callable[[], float] = time.time,
    ) -> None:
        self._redis, self._remove_events, self._now = redis, remove_events, now
        self._task = BackgroundTask[bool](now)
        self._failed_at = self._wrote_at = -math.inf
        self.refills = 0
        self.obstacle = ""  # Why the lost data is not being written back to Redis.

    @property
    def wrote_lately(self) -> bool:
        return self._now() - self._wrote_at < _REPORT_PUT_BACK_SECONDS

    def poll(self, losses: Losses | None) -> None:
        try:
            if self._task.collect():
                self._wrote_at, self.refills = self._now(), self.refills + 1
        except (*REDIS_ERRORS, UserError) as error:
            self.obstacle, self._failed_at = cause_of(error), self._now()
        if losses is None or not losses.tables:
            self.obstacle = ""
            if losses and not (losses.reading.is_empty or losses.reading.heads.deployment):
                self._start(self._give_redis_an_id)
        elif abs(self._now() - losses.copy.current_at) > _RECENT_SECONDS:
            self.obstacle = "its copy was last known to be current over an hour ago"
        else:
            self._start(partial(losses.put_back, self._redis(), self._remove_events))

    def _start(self, work: Callable[[], bool]) -> None:
        if self._task.idle and abs(self._now() - self._failed_at) >= _RETRY_PUT_BACK_SECONDS:
            self._task.start(work, patience=0)

    def _give_redis_an_id(self) -> bool:
        deployment.begin(self._redis())
        return False
