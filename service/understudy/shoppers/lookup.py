"""Finding one shopper's events in Redis, and removing them. Each reads whole streams."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from redis import Redis

from understudy.shoppers import streams as shopper_streams
from understudy.shoppers.streams import LIFETIMES, SHARED_SPACE, START, Stream, StreamEntry
from understudy.state.redis.history import ALL_STORES


class Found(NamedTuple):
    stream: Stream
    entry_id: bytes
    entry: StreamEntry


@dataclass(frozen=True)
class Holdings:
    signed_in: list[Found]
    as_guest: list[Found]  # Before they signed in on the same browser.
    unclaimed: list[Found]  # On their browsers, by a guest who has not signed in since.

    @property
    def visitors(self) -> set[int]:
        return {f.entry.visitor for f in self.signed_in if f.entry.visitor is not None}


def find(redis: Redis, store: str, shoppers: Collection[int]) -> Holdings:
    """`shoppers` are the pseudonyms of one person. `store` may be ALL_STORES."""
    signed_in = _scan(redis, store, lambda entry: entry.shopper in shoppers)
    browsers = {(f.entry.store, f.entry.visitor) for f in signed_in if f.entry.visitor is not None}
    as_guest: list[Found] = []
    unclaimed: dict[tuple[str, int | None], list[Found]] = defaultdict(list)
    if browsers:
        for found in _scan(redis, store, lambda entry: (entry.store, entry.visitor) in browsers):
            waiting = unclaimed[found.entry.store, found.entry.visitor]
            if found.entry.shopper is None:
                waiting.append(found)
                continue
            if found.entry.shopper in shoppers:
                as_guest += waiting
            waiting.clear()
    return Holdings(signed_in, as_guest, [f for waiting in unclaimed.values() for f in waiting])


def remove(redis: Redis, holdings: Holdings) -> int:
    """Returns how many events that was. What others did on a shared browser stays."""
    everything = [*holdings.signed_in, *holdings.as_guest, *holdings.unclaimed]
    entry_ids, people = defaultdict(list), set()
    for stream, entry_id, entry in everything:
        entry_ids[stream.key].append(entry_id)
        owner = entry.visitor if entry.shopper is None else entry.shopper
        people.add((Stream(stream.kind, stream.space or SHARED_SPACE), entry.store, owner))
    with redis.pipeline(transaction=True) as transaction:
        for key, ids in entry_ids.items():
            transaction.xdel(key, *ids)
        for stream, store, person in people:
            notice = shopper_streams.encode(StreamEntry(store, person, None, [], erased=True))
            transaction.xadd(stream.key, {b"e": notice})
            transaction.expire(stream.key, LIFETIMES[stream.kind])
            shopper_streams.list_spaces(transaction, [stream.space or SHARED_SPACE])
        transaction.execute()
    return sum(len(found.entry.events) for found in everything)


def order(found: Found) -> tuple[int, ...]:
    return tuple(map(int, found.entry_id.split(b"-")))


def _scan(redis: Redis, store: str, is_wanted: Callable[[StreamEntry], bool]) -> list[Found]:
    """Oldest first."""
    spaces = shopper_streams.written_spaces(redis) if store == ALL_STORES else {store, SHARED_SPACE}
    cursors = dict.fromkeys(shopper_streams.streams_of(spaces), START)
    found = (
        Found(stream, entry_id, entry)
        for stream, entry_id, entry in shopper_streams.read(redis, cursors)
        if entry and is_wanted(entry) and not entry.erased and store in (entry.store, ALL_STORES)
    )
    return sorted(found, key=order)
