"""Telling what is held of a shopper, and forgetting them."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from redis import Redis

from understudy.shoppers import events as shopper_events
from understudy.shoppers import lookup as shopper_lookup
from understudy.shoppers.streams import milliseconds
from understudy.state.redis import history, records
from understudy.state.redis.record_kinds import Erasure
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.tables.ids import customer_id

_GATEWAYS_FOLLOW_WITHIN = 1.0


@dataclass(frozen=True)
class HeldEvent:
    at: datetime
    type: str
    product_id: str
    signed_in: bool


def spellings(user_id: str) -> list[str]:
    """Orders are read with `15221.0` as `15221`, while events carry an id as it was sent."""
    return [spelling for spelling in dict.fromkeys([customer_id(user_id), user_id]) if spelling]


def is_forgotten(redis: Redis, store: str, user_id: str, pseudonyms: Pseudonyms) -> bool:
    return records.is_forgotten(redis, store, pseudonyms(spellings(user_id)[0]))


def events_of(redis: Redis, store: str, user_id: str, pseudonyms: Pseudonyms) -> list[HeldEvent]:
    """Oldest first, with those from before they signed in."""
    shopper_events.check_key(redis, pseudonyms)
    held = shopper_lookup.find(redis, store, set(map(pseudonyms, spellings(user_id))))
    return [
        HeldEvent(
            datetime.fromtimestamp(milliseconds(entry_id) / 1000, UTC),
            event_type,
            product_id,
            signed_in=entry.shopper is not None,
        )
        for _, entry_id, entry in sorted(held.as_guest + held.signed_in, key=shopper_lookup.order)
        for event_type, product_id in entry.events
    ]


def forget(redis: Redis, store: str, user_id: str, pseudonyms: Pseudonyms) -> int:
    """Returns how many events were removed. If it is cut short, running it again finishes it."""
    shopper_events.agree_on_key(redis, pseudonyms)
    shoppers = set(map(pseudonyms, spellings(user_id)))
    _record(redis, store, shoppers, pseudonyms)
    history.note(redis, store, "forget")
    time.sleep(_GATEWAYS_FOLLOW_WITHIN)  # Until then, one could still store an event of theirs.
    held = shopper_lookup.find(redis, store, shoppers)
    # Their browsers too, or a late retry or a restored backup would bring those sessions back.
    _record(redis, store, held.visitors, pseudonyms)
    return shopper_lookup.remove(redis, held)


def _record(redis: Redis, store: str, people: set[int], pseudonyms: Pseudonyms) -> None:
    key = pseudonyms.fingerprint
    records.add(redis, *(Erasure(store=store, pseudonym=p, key_fingerprint=key) for p in people))
