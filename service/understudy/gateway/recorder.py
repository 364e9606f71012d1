"""Stores shoppers' events: the one kind of call that waits for Redis."""

import time
from collections.abc import Callable, Sequence
from threading import BoundedSemaphore

from redis import Redis

from understudy.gateway import metrics
from understudy.gateway.limits import MAX_STORE_BYTES, Malformed, check_text
from understudy.gateway.request_ids import RequestIds
from understudy.runtime.threads import waiting
from understudy.store import shopper_events
from understudy.store.connection import REDIS_ERRORS
from understudy.store.shopper_activity import Activities
from understudy.store.snapshot import Snapshot
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.pseudonyms import Pseudonyms

MAX_EVENTS = 100
MOST_WAITING = 48  # Each holds a thread, and a frozen Redis must not pile them up.
_EVENT_TYPES = {pb.EventType.Value(f"EVENT_TYPE_{t.upper()}"): t for t in shopper_events.TYPES}


class NotStored(Exception):
    pass


class Recorder:
    def __init__(
        self, redis: Callable[[], Redis], snapshot: Callable[[], Snapshot], pseudonyms: Pseudonyms
    ) -> None:
        self._redis, self._snapshot, self._pseudonyms = redis, snapshot, pseudonyms
        self._request_ids = RequestIds(pseudonyms)
        self._room = BoundedSemaphore(MOST_WAITING)
        self.activities = Activities(snapshot, pseudonyms)

    def poll(self) -> None:
        self.activities.poll(self._redis)

    def record(self, store: str, user_id: str, events: Sequence[shopper_events.Event]) -> int:
        shopper = self._pseudonyms(user_id) if user_id else None
        if shopper is None or shopper in self._snapshot().shop(store).forgotten:
            shopper, events = None, [e for e in events if e.type == shopper_events.CLICK]
        if not events:
            return 0
        if not self._room.acquire(blocking=False):
            raise NotStored("too many calls already wait for Redis; send this one again")
        try:
            with waiting():
                redis = self._redis()
                shopper_events.agree_on_key(redis, self._pseudonyms)
                new, clicked = shopper_events.record(redis, store, shopper, events, time.time())
        except REDIS_ERRORS as error:
            raise NotStored(f"Redis did not confirm ({type(error).__name__}); send again") from None
        finally:
            self._room.release()
        for event in new:
            metrics.events[event.type,].inc()
        for request_id in clicked:
            if cohort := self._request_ids.cohort_of(request_id):
                metrics.clicked_widgets[cohort].inc()
        return len(new)


def read_events(request: pb.RecordEventsRequest) -> tuple[str, str, list[shopper_events.Event]]:
    """The store, the shopper (empty if nothing may be kept of them) and the events."""
    if not 1 <= len(request.events) <= MAX_EVENTS:
        raise Malformed(f"events must hold 1 to {MAX_EVENTS} entries")
    events = []
    for index, event in enumerate(request.events):
        kind = _EVENT_TYPES.get(event.type)
        if kind is None:
            raise Malformed(f"events[{index}].type must be set to a known type")
        if not event.product_id:
            raise Malformed(f"events[{index}].product_id is required")
        if kind == shopper_events.CLICK and not event.request_id:
            raise Malformed(f"events[{index}].request_id is required for a click")
        names = ("product_id", "request_id", "event_id")
        texts = (check_text(f"events[{index}].{name}", getattr(event, name)) for name in names)
        events.append(shopper_events.Event(kind, *texts))
    user_id = check_text("user_id", request.user_id)
    return (
        check_text("store", request.store, MAX_STORE_BYTES) or "default",
        "" if request.opt_out else user_id,
        events,
    )
