"""Each shopper's and guest's recent products (their trail), in a bounded amount of memory."""

import sys
from collections import OrderedDict

import msgspec

from understudy.shoppers.entries import CART_ADD, CART_REMOVE, PURCHASE, REFUND, StreamEntry

MOST_VIEWED, MOST_IN_CART, MOST_BOUGHT = 50, 100, 500
_BYTES_PER_PERSON = 300  # The measured memory overhead of one person's key and dict slot.

Person = tuple[str, int]  # A store, and a shopper's or a visitor's pseudonym.
Times = dict[str, int]  # Product -> the millisecond of its latest event. Ties are oldest first.


class Trail(msgspec.Struct, array_like=True, gc=False):
    """One person's recent activity: when they last viewed, carted or bought each product."""

    viewed: Times = {}
    carted: Times = {}
    bought: Times = {}
    uncarted: Times = {}
    refunded: Times = {}
    last_active: int = 0
    claimed_until: int = 0  # For a guest: events up to this time now belong to a shopper.

    @property
    def has_unclaimed(self) -> bool:
        return self.last_active > self.claimed_until

    def add(self, events: list[tuple[str, str]], at: int) -> None:
        by_type = {
            PURCHASE: self.bought,
            REFUND: self.refunded,
            CART_ADD: self.carted,
            CART_REMOVE: self.uncarted,
        }
        for event_type, product in events:
            # Events of one API call share a timestamp, so an event deletes the one that it
            # reverses: adding to the cart, for example, deletes an earlier removal.
            if event_type == CART_ADD:
                self.uncarted.pop(product, None)
            elif event_type == PURCHASE:
                self.refunded.pop(product, None)
            times = by_type.get(event_type, self.viewed)
            times[product] = max(at, times.pop(product, 0))
        self.last_active = max(at, self.last_active)

    def take_over(self, other: "Trail") -> None:
        """Adds the events of `other` that no shopper has claimed yet."""
        for mine, theirs in (
            (self.viewed, other.viewed),
            (self.carted, other.carted),
            (self.bought, other.bought),
            (self.uncarted, other.uncarted),
            (self.refunded, other.refunded),
        ):
            for product, at in theirs.items():
                if at > other.claimed_until:
                    mine[product] = max(at, mine.pop(product, 0))

    def shorten(self) -> None:
        for times, most in (
            (self.viewed, MOST_VIEWED),
            (self.carted, MOST_IN_CART),
            (self.bought, MOST_BOUGHT),
            (self.uncarted, MOST_IN_CART),
            (self.refunded, MOST_BOUGHT),
        ):
            if len(times) > most:
                for product in sorted(times, key=times.__getitem__)[:-most]:
                    del times[product]


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Trail).decode


class Trails:
    """A table of each person's recent activity. One thread writes; any thread may call `get`.

    Trails are kept packed: that takes a fifth of the memory, gives the garbage collector nothing
    to walk, and hands each reader a copy of its own.
    """

    def __init__(self) -> None:
        self._packed: OrderedDict[Person, bytes] = OrderedDict()  # Least recently active first.
        self.size = 0  # The table's estimated memory use, in bytes.
        # The period, in milliseconds, whose events Redis has dropped and which must not be served.
        self.trimmed = range(0)

    def get(self, person: Person) -> Trail | None:
        packed = self._packed.get(person)
        return _unpack(packed) if packed else None

    def apply(self, entry: StreamEntry, at: int) -> None:
        if (owner := entry.owner) is None:
            return
        if entry.erased:
            self._drop((entry.store, owner))
            return
        store = sys.intern(entry.store)  # Otherwise each key would hold a copy of the name.
        trail = self.get((store, owner)) or Trail()
        if entry.shopper is not None and entry.visitor is not None:
            guest = self.get((store, entry.visitor))
            if guest and guest.has_unclaimed:
                trail.take_over(guest)
                guest.claimed_until = at
                self._put((store, entry.visitor), guest)
            elif not entry.events:
                return
        trail.add(entry.events, at)
        trail.shorten()
        self._put((store, owner), trail)

    def _drop(self, person: Person) -> None:
        if packed := self._packed.pop(person, None):
            self.size -= len(packed) + _BYTES_PER_PERSON

    def split_off(self, store: str) -> "Trails":
        """Moves one store's people to a table of their own."""
        own = Trails()
        for person in [person for person in self._packed if person[0] == store]:
            own._put(person, _unpack(self._packed[person]))
            self._drop(person)
        return own

    def expire(self, idle_before: int, most_bytes: float) -> None:
        while self._packed:
            person, packed = next(iter(self._packed.items()))
            if self.size <= most_bytes and _unpack(packed).last_active >= idle_before:
                return
            self._drop(person)

    def _put(self, person: Person, trail: Trail) -> None:
        before, packed = self._packed.get(person), _pack(trail)
        self._packed[person] = packed
        self._packed.move_to_end(person)
        self.size += len(packed) - (len(before) if before else -_BYTES_PER_PERSON)
