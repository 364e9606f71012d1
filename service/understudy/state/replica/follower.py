"""Keeps a server's snapshot in step with Redis, off the request path.

Damaged or missing data in Redis never replaces the server's good copy.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from redis import Redis

from understudy.state.configured import NOTHING_CONFIGURED, ConfiguredRestrictions
from understudy.state.records.encoding import decoded
from understudy.state.records.ledger import Ledger
from understudy.state.redis import requirements
from understudy.state.redis.connection import REDIS_ERRORS
from understudy.state.redis.heads import RECORDS, NewerFormat, Place
from understudy.state.redis.history import ALL_STORES
from understudy.state.redis.versions import Corrupt
from understudy.state.replica.chores import ConfigReader, FolderKeeper, Restorer
from understudy.state.replica.contents import ReplicaContents
from understudy.state.replica.mirror import Mirror
from understudy.state.replica.rules import StateReplica
from understudy.state.replica.state_folder import StateFolder
from understudy.state.snapshot import SnapshotBuilder
from understudy.state.tables import Entry, StateTable
from understudy_models.pacing import GiveWay
from understudy_models.table_lines import no_pause

POLL_SECONDS = 0.25
# Keys of `Follower.problems`.
PROBLEMS = (
    REDIS := "redis",
    REDIS_TOO_OLD := "redis_too_old",
    REDIS_LACKS_COMMANDS := "redis_lacks_commands",
    REDIS_EMPTIED := "redis_emptied",
    REDIS_REFILLED := "redis_refilled",
    OTHER_DEPLOYMENT := "other_deployment",
    NEWER_FORMAT := "newer_format",
    RELEASE := "release",
    STATE_FOLDER := "state_folder",
    CONFIG := "config",
    NO_RESTRICTIONS := "no_floor",
)


class Follower:
    """Polls Redis, and keeps the `snapshot` that requests read up to date.

    `patience` is how many seconds a poll waits for the disk. With `for_command` (for CLI commands),
    the follower reads no erasures and never pauses to let requests run.
    """

    def __init__(
        self,
        redis: Callable[[], Redis],
        folder: StateFolder | None,
        configured: Callable[[], ConfiguredRestrictions] | None = None,
        now: Callable[[], float] = time.monotonic,
        *,
        restorer: Restorer | None = None,
        for_command: bool = False,
        patience: float = 0.5,
    ) -> None:
        self._redis, self._now, self._restorer = redis, now, restorer
        self._give_way = no_pause if for_command else GiveWay()
        self._mirror = Mirror(with_erasures=not for_command)
        self._replica = StateReplica(self._give_way)
        self._contents = ReplicaContents(now, no_pause if for_command else self._pause)
        self._config = ConfigReader(configured, now, patience) if configured else None
        self._keeper = FolderKeeper(folder, self._replica, now, patience) if folder else None
        self._has_read_redis, self._records_due = False, math.inf
        # The features that Redis lacks. They are checked again after each failure, since a
        # different Redis server may answer then.
        self._shortfalls: dict[str, str] | None = None
        self._start_afresh()
        self._finish({})

    @property
    def is_in_own_deployment(self) -> bool:
        """Whether this server's own background work may write to Redis."""
        return self._has_read_redis and not self._replica.is_in_other_deployment

    @property
    def deployment_ids(self) -> frozenset[str]:
        return self._replica.own.deployment

    @property
    def refills(self) -> int:
        """How often this server has put its copy back in Redis."""
        return self._restorer.refills if self._restorer else 0

    def poll_age(self) -> float:
        """Seconds since the last poll ended, whether or not Redis answered."""
        return self._now() - self._finished_at

    def poll(self, only: str = ALL_STORES) -> None:
        """Reads what has changed in Redis. A CLI command's first poll may load `only` one store."""
        self._records_due = self._now() + POLL_SECONDS
        if self._config:
            self._config.poll()
        try:
            problems = self._follow(self._redis(), only)
        except REDIS_ERRORS as error:
            problems, self._shortfalls = {REDIS: str(error)}, None
        except NewerFormat as error:
            problems = {NEWER_FORMAT: str(error)}
        except Exception:
            self._build()  # Even after a bug, apply the product blocks that were already read.
            raise
        # Save the state to disk before serving it, so that a restart never forgets a blocked
        # product.
        if self._keeper:
            self._keeper.poll()
        self._finish(problems)
        self._contents.free_retired()

    def _follow(self, redis: Redis, only: str) -> dict[str, str]:
        if self._shortfalls is None:
            self._shortfalls = {
                REDIS_TOO_OLD: requirements.TOO_OLD if requirements.is_too_old(redis) else "",
                REDIS_LACKS_COMMANDS: requirements.shortfall(redis),
            }
        replica = self._replica
        replica.follow(self._mirror.read(redis, only), time.time())
        if versions := self._contents.fetch(redis, replica.missing_versions()):
            # Read Redis again, since decoding the versions may have taken seconds.
            reading = self._mirror.read(redis, only)
            reading = replace(reading, copy=replace(reading.copy, versions=versions))
            replica.follow(reading, time.time())
        self._has_read_redis = True
        losses = None if replica.is_in_other_deployment else replica.losses
        if self._restorer:
            self._restorer.poll(losses)
        problems = dict(self._shortfalls)
        if losses and losses.tables:
            problems[REDIS_EMPTIED] = "Redis has lost data; `understudy restore` puts it back"
            if self._restorer and self._restorer.obstacle:
                problems[REDIS_EMPTIED] += f". This server cannot: {self._restorer.obstacle}"
        return problems

    def _pause(self) -> None:
        """During a long load, lets requests run, and applies newly blocked or sold-out products."""
        self._give_way()
        if self._now() < self._records_due or not self.snapshot.knows_restrictions:
            return
        if self._config:
            self._config.poll()
        with suppress(*REDIS_ERRORS, NewerFormat):  # `poll` reports these errors.
            self._replica.follow(self._mirror.read(self._redis()), time.time())
        self._contents.take_off_sale(self._replica.served)
        self._build()
        self._finished_at = self._now()
        self._records_due = self._finished_at + POLL_SECONDS

    def _start_afresh(self) -> None:
        # Only the polling thread uses the ledger. Other threads read `snapshot`.
        self.ledger = Ledger()
        self._in_ledger: StateTable[Entry] = StateTable(Entry)
        self._builder, self._switches = SnapshotBuilder(), self._replica.switches

    def _build(self) -> None:
        if self._switches != self._replica.switches:
            self._start_afresh()
        records = self._replica.served.table(Place(RECORDS))
        self.ledger.add(decoded(entry for _, entry in records.changes_since(self._in_ledger)))
        self._in_ledger = records
        self.snapshot = self._builder.build(
            self._contents.by_store,
            self.ledger,
            self._config.restrictions if self._config else NOTHING_CONFIGURED,
            knows_restrictions=self._has_read_redis
            or bool(self._keeper and self._keeper.had_a_copy),
        )

    def _finish(self, problems: dict[str, str]) -> None:
        self._contents.update(self._replica.served, self._replica.switches)
        self._build()
        if problems.keys() & {REDIS, NEWER_FORMAT} and not self.snapshot.knows_restrictions:
            problems[NO_RESTRICTIONS] = (
                "blocks and erasures were never read, so no product is shown"
            )
        problems.setdefault(NEWER_FORMAT, "; ".join(self._contents.problems(NewerFormat)))
        problems[RELEASE] = "; ".join(self._contents.problems(Corrupt))
        problems[CONFIG] = self._config.problem if self._config else ""
        problems[STATE_FOLDER] = self._keeper.problem if self._keeper else ""
        if self._restorer and self._restorer.wrote_lately:
            problems[REDIS_REFILLED] = "Redis had lost data, and this server has put its copy back"
        if self._replica.is_in_other_deployment:
            problems[OTHER_DEPLOYMENT] = (
                "Redis belongs to another deployment than this server's copy, or is older than a "
                "refill. The server also applies its own blocks and erasures, and puts nothing back"
            )
        self.problems = {what: detail for what, detail in problems.items() if detail}
        self._finished_at = self._now()
