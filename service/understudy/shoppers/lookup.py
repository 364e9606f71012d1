"""Finding one shopper's events in Redis, and removing them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from redis import Redis

from understudy.shoppers import streams
from understudy.shoppers.entries import LIFETIMES, SHARED_SPACE, Stream, StreamEntry, encode
from understudy.shoppers.streams import START
from understudy.state.redis.history import ALL_STORES

_Browser = tuple[str, int | None]  # A store, and a visitor's pseudonym.


class Found(NamedTuple):
    stream: Stream
    entry_id: bytes
    entry: StreamEntry


@dataclass(frozen=True)
class Matches:
    """The Redis stream entries that concern one shopper. Each list is oldest first."""

    signed_in: list[Found]
    as_guest: list[Found]  # Entries from before the shopper signed in on the same browser.
    # Entries from the shopper's browsers, by a guest who has not signed in since.
    unclaimed: list[Found]

    @property
    def pseudonyms(self) -> set[int]:
        """The pseudonyms of the shopper and of the browsers that they signed in on."""
        pairs = ((found.entry.shopper, found.entry.visitor) for found in self.signed_in)
        return {person for pair in pairs for person in pair if person is not None}


class Search:
    """Finds one shopper's events in Redis. After the first `run`, only new entries are read."""

    def __init__(self, redis: Redis, store: str, shoppers: Collection[int]) -> None:
        """`shoppers` are the pseudonyms of one person. `store` may be ALL_STORES."""
        self._redis, self._store, self._shoppers = redis, store, shoppers
        self._browsers: set[_Browser] = set()
        self._cursors: dict[Stream, bytes] = {}
        self._found: list[Found] = []

    def run(self) -> Matches:
        self._read_on()
        # A sign-in links a browser to the shopper, but that browser's earlier guest entries were
        # already skipped, so read the streams again.
        while new_browsers := self._signed_in_browsers() - self._browsers:
            self._browsers |= new_browsers
            self._cursors, self._found = {}, []
            self._read_on()
        signed_in, as_guest = [], []
        unclaimed: dict[_Browser, list[Found]] = defaultdict(list)
        for found in sorted(self._found, key=time_order):
            waiting = unclaimed[found.entry.store, found.entry.visitor]
            if found.entry.shopper is None:
                waiting.append(found)
                continue
            if found.entry.shopper in self._shoppers:
                signed_in.append(found)
                as_guest += waiting
            waiting.clear()
        return Matches(signed_in, as_guest, [f for waiting in unclaimed.values() for f in waiting])

    def _signed_in_browsers(self) -> set[_Browser]:
        entries = (found.entry for found in self._found if found.entry.visitor is not None)
        return {(e.store, e.visitor) for e in entries if e.shopper in self._shoppers}

    def _read_on(self) -> None:
        redis, store = self._redis, self._store
        spaces = streams.written_spaces(redis) if store == ALL_STORES else {store, SHARED_SPACE}
        cursors = {s: self._cursors.get(s, START) for s in streams.streams_of(spaces)}
        for stream, entry_id, entry in streams.read(redis, cursors):
            self._cursors[stream] = entry_id
            if (
                entry
                and (
                    entry.shopper in self._shoppers
                    or (entry.store, entry.visitor) in self._browsers
                )
                and store in (entry.store, ALL_STORES)
                and not entry.erased
            ):
                self._found.append(Found(stream, entry_id, entry))


def find(redis: Redis, store: str, shoppers: Collection[int]) -> Matches:
    return Search(redis, store, shoppers).run()


def remove(redis: Redis, matches: Matches) -> int:
    """Deletes the matches, and returns the number of events. Other shoppers' events stay."""
    everything = [*matches.signed_in, *matches.as_guest, *matches.unclaimed]
    entry_ids, owners = defaultdict(list), set()
    for stream, entry_id, entry in everything:
        entry_ids[stream.key].append(entry_id)
        owners.add((Stream(stream.kind, stream.space), entry.store, entry.owner))
    with redis.pipeline(transaction=True) as transaction:
        for key, ids in entry_ids.items():
            transaction.xdel(key, *ids)
        for stream, store, owner in owners:
            notice = encode(StreamEntry(store, owner, None, [], erased=True))
            transaction.xadd(stream.key, {b"e": notice})
            transaction.expire(stream.key, LIFETIMES[stream.kind])
            streams.list_spaces(transaction, [stream.space])
        transaction.execute()
    return sum(len(found.entry.events) for found in everything)


def remove_events(redis: Redis, store: str, shoppers: Collection[int]) -> int:
    return remove(redis, find(redis, store, shoppers))


def time_order(found: Found) -> tuple[int, ...]:
    return tuple(map(int, found.entry_id.split(b"-")))
