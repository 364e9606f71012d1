"""What a shopper or a guest has done lately."""

from collections.abc import Sequence

from msgspec import Struct


class Session(Struct, frozen=True, gc=False):
    """A shopper's recent product ids, by activity. Each list is newest first, without repeats."""

    viewed: Sequence[str] = ()
    cart: Sequence[str] = ()  # Added, and neither bought nor removed since.
    bought: Sequence[str] = ()
    refunded: Sequence[str] = ()  # Refunded, and not bought again since.


NO_SESSION = Session()
