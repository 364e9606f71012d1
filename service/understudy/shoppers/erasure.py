"""Privacy requests: listing the events that Redis holds of a shopper, and erasing them."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from redis import Redis

from understudy.older_formats.events import older_spellings
from understudy.shoppers import events, lookup
from understudy.shoppers.identity import normalized
from understudy.shoppers.streams import milliseconds
from understudy.state.records import records
from understudy.state.records.kinds import Erasure
from understudy.state.redis import history
from understudy_models.pseudonyms import Pseudonyms

_GATEWAYS_FOLLOW_WITHIN = 1.0


@dataclass(frozen=True)
class PastEvent:
    at: datetime
    type: str
    product_id: str
    signed_in: bool


class ShopperRecords:
    """What Redis holds of one shopper in one store, or in ALL_STORES."""

    def __init__(self, redis: Redis, store: str, user_id: str, pseudonyms: Pseudonyms) -> None:
        self._redis, self._store, self._pseudonyms = redis, store, pseudonyms
        usual = normalized(user_id)
        self._shopper = pseudonyms(usual)
        aliases = map(pseudonyms, older_spellings(user_id, usual))
        self._search = lookup.Search(redis, store, {self._shopper, *aliases})
        self.erased: set[int] = set()  # The pseudonyms that `forget` has erased.

    def is_forgotten(self) -> bool:
        return records.is_forgotten(self._redis, self._store, self._shopper)

    def events(self) -> list[PastEvent]:
        """The shopper's events, oldest first, including those from before they signed in."""
        events.check_key(self._redis, self._pseudonyms)
        matches = self._search.run()
        found = sorted(matches.as_guest + matches.signed_in, key=lookup.time_order)
        return [
            PastEvent(
                datetime.fromtimestamp(milliseconds(entry_id) / 1000, UTC),
                event_type,
                product_id,
                signed_in=entry.shopper is not None,
            )
            for _, entry_id, entry in found
            for event_type, product_id in entry.events
        ]

    def forget(self) -> int:
        """Erases the shopper, and returns how many events were removed. Safe to call again.

        The visitor ids of their browsers are erased too, or a late retry or a restored backup would
        bring those sessions back.
        """
        events.agree_on_key(self._redis, self._pseudonyms)
        matches = self._search.run()
        while people := {self._shopper, *matches.pseudonyms} - self.erased:
            self._erase(people)
            # Wait for gateways to read the erasure: until then they can still store the shopper's
            # events.
            time.sleep(_GATEWAYS_FOLLOW_WITHIN)
            matches = self._search.run()
        history.note(self._redis, self._store, "forget")
        return lookup.remove(self._redis, matches)

    def _erase(self, people: set[int]) -> None:
        store, key = self._store, self._pseudonyms.fingerprint
        erasures = (Erasure(store=store, pseudonym=p, key_fingerprint=key) for p in people)
        records.add(self._redis, *erasures)
        self.erased |= people
