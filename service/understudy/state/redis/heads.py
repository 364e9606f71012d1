"""HEADS, the small Redis hash that servers poll to learn whether any shared state has changed.

It holds the deployment's ids, the storage format, the id of each live version, and a random token
for each other table (records, stock, edits) that is replaced on every write to that table.
"""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, cast

import msgspec
from redis import Redis

from understudy.older_formats.heads import implied_time
from understudy.state.redis import keys
from understudy_models.errors import UserError

FORMAT = 3
RECORDS, STOCK, EDITS, CATALOG, LISTS = "records", "stock", "edits", "catalog", "lists"
KINDS = (RECORDS, STOCK, EDITS, CATALOG, LISTS)
_DEPLOYMENT, _FORMAT = "deployment", "format"


class NewerFormat(UserError):
    """Raised for data written by a later release, which this one must not read or replace."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} was written by a newer Understudy, and is left as it is: upgrade this "
            "program, or go back as that release's changelog says"
        )


class Place(NamedTuple):
    """Identifies one table, such as the stock of the store `default`."""

    kind: str
    store: str = ""  # Empty for RECORDS, where one table serves all stores.


class Head(msgspec.Struct, frozen=True):
    """Which version is live, and since when. A rollback gives an old version a new time."""

    version: str
    at: float


@dataclass(frozen=True)
class Heads:
    fields: Mapping[Place, str]

    @property
    def deployment(self) -> frozenset[str]:
        """The deployment's ids. Restoring an empty Redis adds one, as does `restore --approve`."""
        return frozenset(self.fields.get(Place(_DEPLOYMENT), "").split())

    @property
    def places(self) -> list[Place]:
        return [place for place in self.fields if place.kind in KINDS]

    def token(self, place: Place) -> str:
        """Returns a version token for the table: a value that changes whenever the table does."""
        return self.fields.get(place, "") + self.fields.get(_since(place), "")

    def live(self, place: Place) -> Head | None:
        if not (version_id := self.fields.get(place)):
            return None
        with suppress(KeyError, ValueError):
            head = msgspec.json.decode(self.fields[_since(place)], type=Head)
            if head.version == version_id:
                return head
        return Head(version_id, implied_time(version_id))


def read(redis: Redis) -> Heads:
    """Reads HEADS. Raises NewerFormat if a later release has written the data."""
    stored = cast(dict[bytes, bytes], redis.hgetall(keys.HEADS))
    fields = {
        Place(*keys.parse_head(field.decode(errors="replace"))): value.decode(errors="replace")
        for field, value in stored.items()
    }
    stored_format = fields.get(Place(_FORMAT), "")
    if stored_format.isdecimal() and int(stored_format) > FORMAT:
        raise NewerFormat(f"the data in Redis (format {stored_format})")
    return Heads(fields)


def write_live(transaction: Redis, place: Place, head: Head) -> None:
    transaction.hset(keys.HEADS, keys.head(*place), head.version)
    transaction.hset(keys.HEADS, keys.head(*_since(place)), msgspec.json.encode(head))


def write_token(transaction: Redis, place: Place) -> str:
    token = secrets.token_hex(8)
    transaction.hset(keys.HEADS, RECORDS if place.kind == RECORDS else keys.head(*place), token)
    return token


def write_deployment(transaction: Redis, ids: frozenset[str]) -> None:
    transaction.hset(keys.HEADS, mapping={_DEPLOYMENT: " ".join(sorted(ids)), _FORMAT: FORMAT})


def _since(place: Place) -> Place:
    return Place(f"{place.kind}-since", place.store)
