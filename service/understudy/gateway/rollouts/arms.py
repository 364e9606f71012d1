"""Which side of an experiment a shopper is on. Gateways and the report work it out alike.

Each shopper has a fixed bucket, so raising a percentage keeps everyone who was already in. The
canary and the holdout take their buckets from different digits of the pseudonym, which makes them
independent.
"""

from collections.abc import Callable

from understudy.core.outcomes import CANDIDATE, CURRENT
from understudy.state.snapshot import Shop

_BUCKETS = 10_000


def in_canary(pseudonym: int, percent: float) -> bool:
    return pseudonym % _BUCKETS < percent * _BUCKETS / 100


def in_holdout(pseudonym: int, percent: float) -> bool:
    return pseudonym // _BUCKETS % _BUCKETS < percent * _BUCKETS / 100


def role_chooser(
    candidate: str | None, pseudonym: Callable[[str], int]
) -> Callable[[Shop, str], str]:
    """Returns a function that picks a shopper's model. Guests get the candidate only at 100%."""

    def choose(shop: Shop, user_id: str) -> str:
        if not (candidate and shop.rollout.applies_to(candidate)):
            return CURRENT
        percent = shop.rollout.percent
        chosen = in_canary(pseudonym(user_id), percent) if user_id else percent == 100
        return CANDIDATE if chosen else CURRENT

    return choose
