"""Forgetting a shopper."""

import time

from redis import Redis

from understudy.store import history, records, shopper_events
from understudy_models.pseudonyms import Pseudonyms

_GATEWAYS_FOLLOW_WITHIN = 1.0


def forget(redis: Redis, store: str, user_id: str, pseudonyms: Pseudonyms) -> int:
    """Returns how many events were removed."""
    shopper_events.agree_on_key(redis, pseudonyms)
    shopper = pseudonyms(user_id)
    records.write(
        redis, records.FORGET, store, records.ON, [str(shopper)], note=pseudonyms.fingerprint
    )
    history.note(redis, store, "forget")
    time.sleep(_GATEWAYS_FOLLOW_WITHIN)  # Until then, one could still store an event of theirs.
    return shopper_events.remove(redis, store, shopper)
