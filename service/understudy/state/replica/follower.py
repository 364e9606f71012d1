"""Keeps a snapshot in step with Redis, off the request path. Nothing bad replaces a good copy."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from redis import Redis

from understudy.state.configured import ConfiguredRestrictions
from understudy.state.redis import records
from understudy.state.redis.connection import REDIS_ERRORS, TOO_OLD, is_too_old
from understudy.state.redis.history import ALL_STORES
from understudy.state.redis.ledger import Ledger
from understudy.state.replica.chores import ConfigReader, FolderKeeper, Restorer
from understudy.state.replica.copy import Copy
from understudy.state.replica.state_folder import StateFolder
from understudy.state.snapshot import Content, SnapshotBuilder
from understudy_models.pacing import GiveWay
from understudy_models.table_lines import no_pause

POLL_SECONDS = 0.25
# Keys of `Follower.problems`.
PROBLEMS = (
    REDIS := "redis",
    REDIS_TOO_OLD := "redis_too_old",
    REDIS_EMPTIED := "redis_emptied",
    REDIS_REFILLED := "redis_refilled",
    RELEASE := "release",
    RELEASE_REFUSED := "release_refused",
    STATE_FOLDER := "state_folder",
    CONFIG := "config",
    NO_FLOOR := "no_floor",
)


class Follower:
    """`patience` is how long a poll waits for a file before it goes on without. One that is
    `for_command` reads no erasures, and has no requests to give way to."""

    def __init__(
        self,
        redis: Callable[[], Redis],
        folder: StateFolder | None,
        configured: Callable[[], ConfiguredRestrictions] | None = None,
        now: Callable[[], float] = time.monotonic,
        *,
        mends_redis: bool = False,
        for_command: bool = False,
        patience: float = 0.5,
    ) -> None:
        self._redis, self._now = redis, now
        self._give_way, self._restrictions_due = GiveWay(), math.inf
        pause = no_pause if for_command else self._pause
        self._copy = Copy(now, pause, with_erasures=not for_command)
        self._config = ConfigReader(configured, now, patience) if configured else None
        self._keeper = FolderKeeper(folder, self._copy, now, patience) if folder else None
        self._restorer = Restorer(redis, now) if mends_redis else None
        self._builder = SnapshotBuilder()
        self._contents: dict[str, Content] = {}
        # Asked anew after each failure, since another server may answer then.
        self._too_old: bool | None = None
        self._finish({})

    @property
    def ledger(self) -> Ledger:
        """For the thread that polls. Others read `snapshot`."""
        return self._copy.records.ledger

    def poll_age(self) -> float:
        """Seconds since blocks were last looked for, whether or not Redis answered."""
        return self._now() - self._finished_at

    def poll(self, only: str = ALL_STORES) -> None:
        """A command's first poll may load the lists and catalogue of `only` one store."""
        self._restrictions_due = self._now() + POLL_SECONDS
        if self._config:
            self._config.poll()
        try:
            problems = self._follow(self._redis(), only)
        except REDIS_ERRORS as error:
            problems, self._too_old = {REDIS: str(error)}, None
        except Exception:
            self._build()  # Not even a bug may keep back the blocks that were read before it.
            raise
        # Saved before it is served, so that a restart never forgets a block that was in force.
        if self._keeper:
            self._keeper.poll()
        self._finish(problems)
        self._copy.versions.leftovers.sweep(self._pause)

    def _follow(self, redis: Redis, only: str) -> dict[str, str]:
        self._copy.poll(redis, only)
        if self._too_old is None:
            self._too_old = is_too_old(redis)
        losses = self._copy.losses()
        if self._restorer:
            self._restorer.poll(losses)
        advice = "; `understudy restore` puts it back"
        if self._restorer and self._restorer.failure:
            advice += f". This server cannot: {self._restorer.failure}"
        return {
            REDIS_TOO_OLD: TOO_OLD if self._too_old else "",
            REDIS_EMPTIED: f"Redis has lost data{advice}" if losses.matter else "",
            RELEASE_REFUSED: "; ".join(filter(None, (lost.refusal for lost in losses.releases))),
        }

    def _pause(self) -> None:
        """A large catalogue or stock feed takes seconds to load, and blocks must not wait."""
        self._give_way()
        if self._now() < self._restrictions_due or not self.snapshot.knows_restrictions:
            return
        if self._config:
            self._config.poll()
        with suppress(*REDIS_ERRORS):  # The poll itself reports those.
            redis = self._redis()
            self._copy.poll_records(redis, records.read_token(redis))
        self._build()
        self._finished_at = self._now()
        self._restrictions_due = self._finished_at + POLL_SECONDS

    def _build(self) -> None:
        self.snapshot = self._builder.build(
            self._contents,
            self.ledger,
            self._config.restrictions if self._config else ConfiguredRestrictions(),
            knows_restrictions=self._copy.knows_restrictions,
        )

    def _finish(self, problems: dict[str, str]) -> None:
        self._contents = self._copy.contents()
        self._build()
        problems[RELEASE] = "; ".join(self._copy.damage)
        problems[CONFIG] = self._config.problem if self._config else ""
        problems[STATE_FOLDER] = self._keeper.problem if self._keeper else ""
        if self._restorer and self._restorer.wrote_lately:
            problems[REDIS_REFILLED] = "Redis had lost data, and this server has put its copy back"
        if REDIS in problems and not self._copy.knows_restrictions:
            problems[NO_FLOOR] = "blocks and erasures were never read, so no product is shown"
        self.problems = {what: detail for what, detail in problems.items() if detail}
        self._finished_at = self._now()
