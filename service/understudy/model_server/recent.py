"""What each shopper did since training, followed from one Redis stream into memory."""

from collections import OrderedDict
from collections.abc import Sequence

from redis import Redis

from understudy.store.shopper_events import LIFETIMES, MOST_ENTRIES, read_after


class Recent:
    def __init__(self, stream: str, most_per_shopper: int) -> None:
        self._stream, self._most_per_shopper = stream, most_per_shopper
        self._cursor = b"0"
        # (store, pseudonym) -> when they last acted, and their products; the idlest come first.
        self._shoppers: OrderedDict[tuple[str, int], tuple[float, tuple[str, ...]]] = OrderedDict()
        self._products_held = 0

    def of(self, store: str, shopper: int) -> Sequence[str]:
        """Oldest first, each product once."""
        return self._shoppers.get((store, shopper), (0, ()))[1]

    def catch_up(self, redis: Redis) -> None:
        for entry_id, event in read_after(redis, self._stream, self._cursor):
            self._cursor = entry_id
            key, before = (event.store, event.shopper), self.of(event.store, event.shopper)
            products = (*(p for p in before if p != event.product_id), event.product_id)
            products = products[-self._most_per_shopper :]
            self._shoppers[key] = (int(entry_id.partition(b"-")[0]) / 1000, products)
            self._shoppers.move_to_end(key)
            self._products_held += len(products) - len(before)

    def expire(self, now: float) -> None:
        while self._shoppers:
            last_active, products = next(iter(self._shoppers.values()))
            if now - last_active < LIFETIMES[self._stream] and self._products_held <= MOST_ENTRIES:
                return
            self._shoppers.popitem(last=False)
            self._products_held -= len(products)
