"""Each shopper's and guest's session, answered from a copy of Redis's events.

A gateway serves only events that Redis still holds. Access and erasure can therefore work from
Redis, and still cover all that any gateway can show.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from redis import Redis
from redis.exceptions import NoPermissionError, ResponseError

from understudy.core.defaults import DEFAULT_STORE
from understudy.core.session import NO_SESSION, Session
from understudy.older_formats.events import older_spellings
from understudy.shoppers.entries import BROWSING, BUYING, LIFETIMES
from understudy.shoppers.event_copy import EventCopy
from understudy.shoppers.identity import identify, normalized
from understudy.shoppers.streams import space_of, written_spaces
from understudy.shoppers.trails import Times, Trail, Trails
from understudy.state.redis.connection import REDIS_ERRORS
from understudy.state.snapshot import Shop, Snapshot
from understudy_models.pseudonyms import Pseudonyms

MOST_BYTES = 128 * 2**20


class SessionFollower:
    """Keeps shoppers' recent activity in step with Redis. One thread polls; any may call `of`."""

    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        pseudonyms: Pseudonyms,
        on_sign_in: Callable[[str, int, int], None] = lambda store, shopper, visitor: None,
        most_bytes: int = MOST_BYTES,
        elapsed: Callable[[], float] = time.monotonic,
    ) -> None:
        """`on_sign_in` is called when a shopper's browser has guest events yet to be claimed."""
        self._snapshot, self._pseudonyms, self._on_sign_in = snapshot, pseudonyms, on_sign_in
        self._most_bytes, self._elapsed = most_bytes, elapsed
        self._clock_offset = time.time() - elapsed()
        # Requests read `_served`, and polls write `_updated`. They are one object, except while
        # events are reread after Redis has lost some.
        self._served = self._updated = EventCopy(most_bytes, self._now)
        self.problems: dict[str, str] = {}

    def of(self, store: str, user_id: str, visitor_id: str = "") -> Session:
        """Returns a person's recent activity.

        For a guest, that is what was done signed out on their browser. For a shopper, it is what
        they did signed in, plus this browser's guest events that belong to no other shopper.
        """
        shop, tables = self._snapshot().shop(store), self._served.tables(store)
        shopper, visitor = identify(shop, self._pseudonyms, user_id, visitor_id)
        owner = visitor if shopper is None else shopper
        if owner is None:
            return NO_SESSION
        trail = _trail_of(tables, store, owner)
        if shopper is not None:
            others = [] if visitor is None else self.notice_sign_in(store, shopper, visitor)
            if (usual := normalized(user_id)) != user_id:
                aliases = {*map(self._pseudonyms, older_spellings(user_id, usual))} - {shopper}
                others += filter(None, (_trail_of(tables, store, alias) for alias in aliases))
            for other in others:
                trail = trail or Trail()
                trail.take_over(other)
        return _session(trail, shop, tables, self._now()) if trail else NO_SESSION

    def notice_sign_in(self, store: str, shopper: int, visitor: int) -> list[Trail]:
        """Returns the browser's guest activity that belongs to no shopper yet. If there is any,
        calls `on_sign_in`.
        """
        found = (table.get((store, visitor)) for table in self._served.tables(store).values())
        if unclaimed := [trail for trail in found if trail and trail.has_unclaimed]:
            self._on_sign_in(store, shopper, visitor)
        return unclaimed

    def load(self, redis: Callable[[], Redis]) -> None:
        """Polls until every stored event is read, or Redis has stopped giving any."""
        read_before = -1
        while self._updated.entries_read > read_before:
            read_before = self._updated.entries_read
            if self.poll(redis):
                return

    def poll(self, redis: Callable[[], Redis]) -> bool:
        """Reads new events from Redis. Returns whether the in-memory copy is up to date."""
        try:
            self.catch_up(redis())
            self.problems = {}
            return True
        except ResponseError as error:
            self.problems = {"events": f"shoppers' events cannot be read: {error}"}
        except REDIS_ERRORS:
            pass  # A Redis outage is already reported by state/replica/follower.py.
        finally:
            self._served.expire()
        return False

    def catch_up(self, redis: Redis) -> None:
        with suppress(NoPermissionError):
            seconds, microseconds = redis.time()
            self._clock_offset = seconds + microseconds / 1e6 - self._elapsed()
        if self._updated.is_ahead_of(redis):
            self._updated = EventCopy(self._most_bytes, self._now)
        snapshot = self._snapshot()
        published = {space_of(store, snapshot) for store in (DEFAULT_STORE, *snapshot.shops)}
        self._updated.update(redis, written_spaces(redis) | published)
        self._served = self._updated

    def _now(self) -> int:
        """Returns the time in milliseconds by Redis's clock, which also timestamps the events."""
        return int((self._elapsed() + self._clock_offset) * 1000)


def _trail_of(tables: dict[str, Trails], store: str, person: int) -> Trail | None:
    browsing, buying = tables[BROWSING].get((store, person)), tables[BUYING].get((store, person))
    if browsing and buying:
        browsing.bought, browsing.refunded = buying.bought, buying.refunded
    return browsing or buying


def _session(trail: Trail, shop: Shop, tables: dict[str, Trails], now: int) -> Session:
    browsed_since, bought_since = now - LIFETIMES[BROWSING] * 1000, now - LIFETIMES[BUYING] * 1000
    viewed = _latest_first(trail.viewed, browsed_since, tables[BROWSING].trimmed, shop)
    if not (trail.carted or trail.bought or trail.refunded):
        return Session(viewed)
    cart = _latest_first(_still_in_cart(trail, shop), browsed_since, tables[BROWSING].trimmed, shop)
    bought = _latest_first(_not_refunded(trail, shop), bought_since, tables[BUYING].trimmed, shop)
    refunded = _latest_first(trail.refunded, bought_since, tables[BUYING].trimmed, shop)
    return Session(viewed, cart, bought, [p for p in refunded if p not in bought] or ())


def _latest_first(times: Times, since: int, trimmed: range, shop: Shop) -> Sequence[str]:
    if not times:
        return ()
    products = [product for product, at in times.items() if at >= since and at not in trimmed]
    products.sort(key=times.__getitem__)
    products.reverse()
    served = shop.served_ids(products)
    return products if served is products else list(dict.fromkeys(served))


def _still_in_cart(trail: Trail, shop: Shop) -> Times:
    """Returns the products still in the cart. Buying or removing any variant takes one out."""
    carted = trail.carted
    for gone in (trail.bought, trail.uncarted):
        if carted and gone:
            gone_at = _by_served_id(gone, shop)
            carted = {
                p: at for p, at in _by_served_id(carted, shop).items() if at > gone_at.get(p, 0)
            }
    return carted


def _not_refunded(trail: Trail, shop: Shop) -> Times:
    """Returns the purchases that were not refunded.

    A refund of one variant leaves the purchase of another, as when one of two sizes goes back.
    Either event may name the product in place of its variant.
    """
    if not trail.refunded:
        return trail.bought
    refunded = trail.refunded | _by_served_id(trail.refunded, shop)
    served_ids = shop.served_ids(list(trail.bought))
    return {
        product: at
        for (product, at), served in zip(trail.bought.items(), served_ids, strict=True)
        if at > max(refunded.get(product, 0), trail.refunded.get(served, 0))
    }


def _by_served_id(times: Times, shop: Shop) -> Times:
    """Replaces variant ids with the product ids that widgets show, keeping each latest time."""
    products = sorted(times, key=times.__getitem__)
    return dict(zip(shop.served_ids(products), map(times.__getitem__, products), strict=True))
