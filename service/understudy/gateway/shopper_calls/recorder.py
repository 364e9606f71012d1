"""RecordEvents: stores shoppers' events in Redis, and reads them back into sessions for pages."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from redis import Redis
from redis.exceptions import ResponseError

from understudy.core.defaults import DEFAULT_STORE
from understudy.core.ids import MAX_ID_BYTES
from understudy.gateway.limits import MAX_STORE_BYTES, Malformed, check_text
from understudy.gateway.observability import metrics
from understudy.gateway.request_ids import RequestIds
from understudy.gateway.shopper_calls.writer import NotStored as NotStored
from understudy.gateway.shopper_calls.writer import Writer
from understudy.shoppers import events as shopper_events
from understudy.shoppers.entries import BUYING, CLICK, TYPES, VIEW, Stream
from understudy.shoppers.events import EventBatch, Receipt, ShopperEvent, Unusable
from understudy.shoppers.identity import identify
from understudy.shoppers.quota import Quota, RedisFull, info
from understudy.shoppers.sessions import SessionFollower
from understudy.shoppers.streams import space_of
from understudy.state.redis.connection import REDIS_ERRORS
from understudy.state.snapshot import Snapshot
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.pseudonyms import Pseudonyms

MAX_EVENTS = 100
_EVENT_TYPES = {pb.EventType.Value(f"EVENT_TYPE_{name.upper()}"): name for name in TYPES}
_OLDEST_REDIS = (6, 2)
# After a write the writer sleeps this many times as long as it worked. That bounds the CPU which
# events take from pages, and lets the waiting calls gather into one larger write.
_REST = 6


class Recorder:
    def __init__(
        self, redis: Callable[[], Redis], snapshot: Callable[[], Snapshot], pseudonyms: Pseudonyms
    ) -> None:
        self._redis, self._snapshot, self._pseudonyms = redis, snapshot, pseudonyms
        self._request_ids = RequestIds(pseudonyms)
        self._quota = Quota(_count_crowded_out)
        self._writer = Writer(self._write, lambda call: len(call.events), _REST)
        self._sign_ins: set[tuple[str, int, int]] = set()  # Sign-ins queued since the last poll.
        self.sessions = SessionFollower(snapshot, pseudonyms, self._note_sign_in)

    def record(
        self, store: str, user_id: str, visitor_id: str, events: Sequence[ShopperEvent]
    ) -> int:
        """Stores the events in Redis, and returns how many of them are new."""
        snapshot = self._snapshot()
        shopper, visitor = identify(snapshot.shop(store), self._pseudonyms, user_id, visitor_id)
        events, clicked = self._real_clicks(store, events)
        if shopper is None and visitor is None:
            events = [event for event in events if event.type == CLICK]
        elif shopper is not None and visitor is not None:
            self.sessions.notice_sign_in(store, shopper, visitor)
        if not events:
            return 0
        call = EventBatch(store, space_of(store, snapshot), shopper, visitor, events, clicked)
        return len(self._writer.store(call).new_events)

    def poll(self) -> None:
        self.sessions.poll(self._redis)
        self._sign_ins.clear()

    def _note_sign_in(self, store: str, shopper: int, visitor: int) -> None:
        """Queues a sign-in for writing. If it is lost, the shopper's next request repeats it."""
        if (store, shopper, visitor) not in self._sign_ins:
            self._sign_ins.add((store, shopper, visitor))
            space = space_of(store, self._snapshot())
            self._writer.store_later(EventBatch(store, space, shopper, visitor, ()))

    def _real_clicks(
        self, store: str, events: Sequence[ShopperEvent]
    ) -> tuple[list[ShopperEvent], dict[str, float]]:
        """Turns each click whose request id no gateway issued for this store into a plain view."""
        checked, clicked = [], {}
        for event in events:
            if event.type == CLICK and self._request_ids.cohort_of(event.request_id, store):
                clicked[event.request_id] = self._request_ids.issued_at(event.request_id)
            elif event.type == CLICK:
                event = replace(event, type=VIEW)
            checked.append(event)
        return checked, clicked

    def _write(self, calls: Sequence[EventBatch]) -> list[Receipt]:
        try:
            receipts = self._write_to(self._redis(), calls)
        except RedisFull as error:
            raise NotStored(str(error)) from None
        except REDIS_ERRORS as error:
            raise NotStored(f"Redis did not confirm ({type(error).__name__}); send again") from None
        for event_type, count in Counter(e.type for r in receipts for e in r.new_events).items():
            metrics.events[event_type,].inc(count)
        for call, receipt in zip(calls, receipts, strict=True):
            for request_id in receipt.first_clicks:
                if cohort := self._request_ids.cohort_of(request_id, call.store):
                    shop = self._snapshot().shop(call.store)
                    metrics.of_store(call.store, shop).clicked[cohort].inc()
        return receipts

    def _write_to(self, redis: Redis, calls: Sequence[EventBatch]) -> list[Receipt]:
        try:
            shopper_events.agree_on_key(redis, self._pseudonyms)
            self._quota.enforce(redis, self._spaces)
            return shopper_events.record(redis, calls, self._quota)
        except ResponseError:
            version = str(info(redis, "server").get("redis_version", ""))
            if version and tuple(map(int, version.split(".")[:2])) < _OLDEST_REDIS:
                raise Unusable(f"events need Redis 6.2 or later, and this is {version}") from None
            raise

    def _spaces(self) -> set[str]:
        snapshot = self._snapshot()
        return {space_of(store, snapshot) for store in snapshot.shops}


def _count_crowded_out(stream: Stream, entries: int) -> None:
    kind = "purchases" if stream.kind == BUYING else "views"
    metrics.events_dropped.labels(stream.space, kind).inc(entries)


def read_events(request: pb.RecordEventsRequest) -> tuple[str, str, str, list[ShopperEvent]]:
    """Returns the store, user id, visitor id and events. Ids that may not be kept are empty."""
    if not 1 <= len(request.events) <= MAX_EVENTS:
        raise Malformed(f"events must hold 1 to {MAX_EVENTS} entries")
    events = [_event(index, message) for index, message in enumerate(request.events)]
    store = check_text("store", request.store, MAX_STORE_BYTES) or DEFAULT_STORE
    user_id = check_text("user_id", request.user_id)
    visitor_id = check_text("visitor_id", request.visitor_id)
    return (store, "", "", events) if request.opt_out else (store, user_id, visitor_id, events)


def _event(index: int, message: pb.Event) -> ShopperEvent:
    event_type = _EVENT_TYPES.get(message.type)
    if event_type is None:
        raise Malformed(f"events[{index}].type must be set to a known type")
    event = ShopperEvent(event_type, message.product_id, message.request_id, message.event_id)
    if not event.product_id:
        raise Malformed(f"events[{index}].product_id is required")
    if event_type == CLICK and not event.request_id:
        raise Malformed(f"events[{index}].request_id is required for a click")
    if len((event.product_id + event.request_id + event.event_id).encode()) > MAX_ID_BYTES:
        for name in ("product_id", "request_id", "event_id"):
            check_text(f"events[{index}].{name}", getattr(event, name))
    return event
