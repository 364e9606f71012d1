"""Stores shoppers' events: the one kind of call that waits for Redis."""

import time
from collections.abc import Callable, Sequence
from threading import BoundedSemaphore

from redis import Redis

from understudy.gateway import metrics
from understudy.gateway.telemetry import count_click
from understudy.serving.threads import waiting
from understudy.store import shopper_events
from understudy.store.connection import REDIS_ERRORS
from understudy.store.snapshot import Snapshot
from understudy_models.pseudonyms import Pseudonyms

MOST_WAITING = 48  # Each holds a thread, and a frozen Redis must not pile them up.


class NotStored(Exception):
    pass


class Recorder:
    def __init__(
        self, redis: Callable[[], Redis], snapshot: Callable[[], Snapshot], pseudonyms: Pseudonyms
    ) -> None:
        self._redis, self._snapshot, self._pseudonyms = redis, snapshot, pseudonyms
        self._room = BoundedSemaphore(MOST_WAITING)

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
            count_click(request_id)
        return len(new)
