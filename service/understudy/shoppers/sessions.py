"""What each shopper and visitor has done lately, followed from Redis into memory."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, cast

from redis import Redis
from redis.exceptions import NoPermissionError, ResponseError

from understudy.core.session import NO_SESSION, Session
from understudy.shoppers import streams as shopper_streams
from understudy.shoppers.streams import (
    BROWSING,
    BUYING,
    KINDS,
    LIFETIMES,
    SHARED_SPACE,
    START,
    Stream,
    milliseconds,
    space_of,
)
from understudy.shoppers.trails import Times, Trail, Trails
from understudy.state.redis.connection import REDIS_ERRORS
from understudy.state.snapshot import Shop, Snapshot
from understudy_models.pseudonyms import Pseudonyms

MOST_BYTES = 128 * 2**20
_SHARED_SPACE_PART = 1 / 16
_EXPIRE_EVERY = 1000  # entries, so that the bound also holds while a long stream is first read


class SessionFollower:
    """One thread calls `poll`; any may call `of`."""

    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        pseudonyms: Pseudonyms,
        on_sign_in: Callable[[str, int, int], None] = lambda store, shopper, visitor: None,
        most_bytes: int = MOST_BYTES,
        elapsed: Callable[[], float] = time.monotonic,
    ) -> None:
        """`on_sign_in` hears of a shopper whose browser has unclaimed guest events."""
        self._snapshot, self._pseudonyms, self._on_sign_in = snapshot, pseudonyms, on_sign_in
        self._most_bytes, self._elapsed = most_bytes, elapsed
        self._spaces = {SHARED_SPACE: {kind: Trails() for kind in KINDS}}
        self._cursors: dict[Stream, bytes] = {}
        self._clock_offset = time.time() - elapsed()
        self.problems: dict[str, str] = {}

    def of(self, store: str, user_id: str, visitor_id: str = "") -> Session:
        """A guest has what their browser did signed out. A shopper has what they did signed in,
        and what this browser did signed out, unless someone else has signed in there since."""
        shop = self._snapshot().shop(store)
        shopper, visitor = people(shop, self._pseudonyms, user_id, visitor_id)
        owner = visitor if shopper is None else shopper
        if owner is None:
            return NO_SESSION
        tables = self._tables(store)
        browsing, buying = tables[BROWSING].get((store, owner)), tables[BUYING].get((store, owner))
        if not (browsing or buying or visitor_id):
            return NO_SESSION
        trail = browsing or Trail()
        if buying:
            trail.bought = buying.bought
        if shopper is not None and visitor is not None:
            for guest in self.notice_sign_in(store, shopper, visitor):
                trail.take_over(guest, after=guest.claimed_until)
        if not (trail.viewed or trail.carted or trail.bought):
            return NO_SESSION
        return _session(trail, shop, self._now())

    def notice_sign_in(self, store: str, shopper: int, visitor: int) -> list[Trail]:
        """The visitor's trails that hold something unclaimed."""
        found = (table.get((store, visitor)) for table in self._tables(store).values())
        if unclaimed := [trail for trail in found if trail and trail.has_unclaimed]:
            self._on_sign_in(store, shopper, visitor)
        return unclaimed

    def poll(self, redis: Callable[[], Redis]) -> None:
        try:
            self.catch_up(redis())
            self.problems = {}
        except ResponseError as error:
            self.problems = {"events": f"shoppers' events cannot be read: {error}"}
        except REDIS_ERRORS:
            pass  # The snapshot's follower reports an outage.
        self._expire()

    def catch_up(self, redis: Redis) -> None:
        with suppress(NoPermissionError):
            seconds, microseconds = redis.time()
            self._clock_offset = seconds + microseconds / 1e6 - self._elapsed()
        spaces, snapshot = shopper_streams.written_spaces(redis), self._snapshot()
        for space in spaces | {space_of(store, snapshot) for store in ("default", *snapshot.shops)}:
            if space not in self._spaces:
                shared = self._spaces[SHARED_SPACE]
                self._spaces[space] = {kind: shared[kind].split_off(space) for kind in KINDS}
        cursors = {s: self._cursor(redis, s) for s in shopper_streams.streams_of(spaces)}
        for count, (stream, entry_id, entry) in enumerate(shopper_streams.read(redis, cursors), 1):
            self._cursors[stream] = entry_id
            if entry is None:
                continue
            table = self._tables(entry.store)[stream.kind]
            if entry.erased and entry.shopper is not None:
                table.drop((entry.store, entry.shopper))
            else:
                table.apply(entry, milliseconds(entry_id))
            if count % _EXPIRE_EVERY == 0:
                self._expire()

    def _cursor(self, redis: Redis, stream: Stream) -> bytes:
        """After a failover or a wipe, a Redis with a slower clock writes behind the cursor."""
        cursor = self._cursors.get(stream, START)
        if milliseconds(cursor) > self._now() + 1000:
            last = cast(list[Any], redis.xrevrange(stream.key, count=1))
            if last and milliseconds(last[0][0]) < milliseconds(cursor):
                return START
        return cursor

    def _expire(self) -> None:
        """Each table is sure of an equal part, and may also use what the others leave."""
        now, left = self._now(), float(self._most_bytes)
        tables = [
            (table, kind, left * _SHARED_SPACE_PART if space == SHARED_SPACE else left)
            for space, by_kind in self._spaces.items()
            for kind, table in by_kind.items()
        ]
        tables.sort(key=lambda row: min(row[0].size, row[2]))
        for done, (table, kind, most) in enumerate(tables):
            table.expire(now - LIFETIMES[kind] * 1000, min(most, left / (len(tables) - done)))
            left -= table.size

    def _tables(self, store: str) -> dict[str, Trails]:
        return self._spaces.get(store) or self._spaces[SHARED_SPACE]

    def _now(self) -> int:
        """In milliseconds, by Redis's clock, which stamped the events."""
        return int((self._elapsed() + self._clock_offset) * 1000)


def people(
    shop: Shop, pseudonyms: Pseudonyms, user_id: str, visitor_id: str
) -> tuple[int | None, int | None]:
    """The shopper's and the visitor's pseudonyms, where they are given and may be used."""
    if user_id and shop.must_forget(user_id, pseudonyms):
        return None, None
    visitor = pseudonyms.visitor(visitor_id) if visitor_id else None
    return (
        pseudonyms(user_id) if user_id else None,
        None if visitor is None or visitor in shop.forgotten else visitor,
    )


def _session(trail: Trail, shop: Shop, now: int) -> Session:
    browsed_since, bought_since = now - LIFETIMES[BROWSING] * 1000, now - LIFETIMES[BUYING] * 1000
    carted = trail.carted
    for gone in (trail.bought, trail.uncarted):
        if carted and gone:
            gone_at = dict(_served_times(gone, shop))
            carted = {p: at for p, at in _served_times(carted, shop) if at > gone_at.get(p, 0)}
    return Session(
        _latest_first(trail.viewed, browsed_since, shop),
        _latest_first(carted, browsed_since, shop),
        _latest_first(trail.bought, bought_since, shop),
    )


def _served_times(times: Times, shop: Shop) -> list[tuple[str, int]]:
    """Oldest first, so that of a product's variants the latest comes last."""
    products = sorted(times, key=times.__getitem__)
    return list(zip(shop.served_ids(products), map(times.__getitem__, products), strict=True))


def _latest_first(times: Times, since: int, shop: Shop) -> Sequence[str]:
    if not times:
        return ()
    products = sorted(times, key=times.__getitem__)
    products.reverse()
    while products and times[products[-1]] < since:
        products.pop()
    served = shop.served_ids(products)
    return products if served is products else list(dict.fromkeys(served))
