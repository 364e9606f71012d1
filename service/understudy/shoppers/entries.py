"""How shoppers' events are stored: in Redis streams, with an entry for each API call."""

from dataclasses import dataclass

import msgspec

from understudy.state.redis import keys

TYPES = ("view", "cart_add", "purchase", "click", "cart_remove", "refund")
VIEW, CART_ADD, PURCHASE, CLICK, CART_REMOVE, REFUND = TYPES

DAY = 86400
# Purchases and refunds have their own stream, so that a flood of views cannot push them out.
BROWSING, BUYING = KINDS = (keys.VIEWS, keys.PURCHASES)
LIFETIMES = {BROWSING: 2 * DAY, BUYING: 14 * DAY}
# A "space" is a pair of Redis streams, one for browsing and one for buying. A store with published
# data has its own space. All other stores share this one, because a caller can invent any number of
# store names.
SHARED_SPACE = ""


class StreamEntry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One API call's browsing or buying events. `shopper` and `visitor` (a browser) are pseudonyms.

    An entry that has both also records a sign-in. The shopper then claims, as their own, what was
    done as a guest on that browser since its last sign-in.
    """

    store: str
    shopper: int | None
    visitor: int | None
    events: list[tuple[str, str]]  # Pairs of event type and product id, oldest first.
    erased: bool = False  # An erasure notice: gateways drop `shopper` from memory.

    @property
    def owner(self) -> int | None:
        return self.visitor if self.shopper is None else self.shopper


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(StreamEntry).decode


@dataclass(frozen=True)
class Stream:
    kind: str
    space: str

    @property
    def key(self) -> str:
        return f"{self.kind}:v2:{keys.escape(self.space)}"

    def decode(self, encoded: bytes) -> StreamEntry:
        return _decode(encoded)
