"""All events that Redis holds of one store, for training."""

import heapq
from collections.abc import Container, Iterator
from operator import attrgetter
from typing import NamedTuple

from redis import Redis

from understudy.shoppers import streams
from understudy.shoppers.entries import SHARED_SPACE, Stream


class StoredEvent(NamedTuple):
    # Milliseconds since the epoch, by Redis's clock. The same for all events of one API call.
    at: int
    shopper: int | None  # A pseudonym. At least one of `shopper` and `visitor` is set.
    visitor: int | None
    type: str
    product_id: str  # As the storefront sent it, so it may be a variant's id.


def stored_events(
    redis: Redis, store: str, forgotten: Container[int], after: int = 0
) -> Iterator[StoredEvent]:
    """The events later than `after`, oldest first, without those of `forgotten` pseudonyms.

    Nothing is ever stored of a shopper who has opted out.
    """

    def is_forgotten(person: int | None) -> bool:
        return person is not None and person in forgotten

    def events_in(stream: Stream) -> Iterator[StoredEvent]:
        for _, entry_id, entry in streams.read(redis, {stream: streams.last_id_at(after)}):
            if entry is None or entry.store != store or is_forgotten(entry.shopper):
                continue
            visitor = None if is_forgotten(entry.visitor) else entry.visitor
            if entry.shopper is not None or visitor is not None:
                at = streams.milliseconds(entry_id)
                for event_type, product_id in entry.events:
                    yield StoredEvent(at, entry.shopper, visitor, event_type, product_id)

    sources = streams.streams_of({store, SHARED_SPACE})
    return heapq.merge(*map(events_in, sources), key=attrgetter("at"))
