"""Which version is live and since when, so that a rollback can be told from a loss of data."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import cast

import msgspec
from msgspec.structs import replace
from redis import Redis

from understudy.state.redis import keys
from understudy.state.redis.stamps import just_after

Place = tuple[str, str]  # A kind, and a store.
Heads = dict[Place, str]  # The hash HEADS.


class Head(msgspec.Struct, frozen=True, omit_defaults=True):
    version: str
    at: float
    follows: float = 0  # `at` of the head that it replaced.
    # `at` of the release, made with nothing to compare with, from which this one descends.
    founded: float = 0
    forced: bool = False  # A person insisted on it, by a rollback or with --approve.
    overrules: str = ""  # Why a gateway refused the release that it follows.
    implied: bool = False  # Its writer kept no time, so `at` is when the version was made.

    @classmethod
    def implied_by(cls, version_id: str) -> "Head":
        try:
            made = datetime.strptime(version_id[:16], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
        except ValueError:
            return cls(version_id, 0, implied=True)
        return cls(version_id, made.timestamp(), implied=True)

    def is_after(self, other: "Head") -> bool:
        return (self.at, self.version) > (other.at, other.version)

    def placed_after(self, latest: "Head", replacing: "Head") -> "Head":
        """Stamped anew, so that every copy takes it in place of both."""
        return replace(self, at=just_after(latest.at), follows=replacing.at, implied=False)


def read_all(redis: Redis) -> Heads:
    stored = cast(dict[bytes, bytes], redis.hgetall(keys.HEADS))
    return {
        keys.parse_head(field.decode(errors="replace")): value.decode(errors="replace")
        for field, value in stored.items()
    }


def head_in(heads: Heads, kind: str, store: str) -> Head | None:
    if not (version_id := heads.get((kind, store))):
        return None
    with suppress(KeyError, ValueError):
        head = msgspec.json.decode(heads[_since(kind), store], type=Head)
        if head.version == version_id:
            return head
    return Head.implied_by(version_id)


def read(redis: Redis, kind: str, store: str) -> Head | None:
    return head_in(read_all(redis), kind, store)


def write(transaction: Redis, kind: str, store: str, head: Head) -> None:
    transaction.hset(keys.HEADS, keys.head(kind, store), head.version)
    transaction.hset(keys.HEADS, keys.head(_since(kind), store), msgspec.json.encode(head))


def _since(kind: str) -> str:
    return f"{kind}-since"
