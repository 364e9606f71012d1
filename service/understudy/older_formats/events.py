"""Shoppers' events as earlier releases stored them. They are read in place until they expire."""

import msgspec

from understudy.shoppers.entries import (
    BUYING,
    KINDS,
    PURCHASE,
    SHARED_SPACE,
    VIEW,
    Stream,
    StreamEntry,
)


class _Format1Stream(Stream):
    """Reads a Redis stream of storage format 1, in which all stores shared one stream for views and
    one for purchases, with one event in each entry.
    """

    @property
    def key(self) -> str:
        return self.kind

    def decode(self, encoded: bytes) -> StreamEntry:
        store, shopper, product_id = msgspec.json.decode(encoded, type=tuple[str, int, str])
        event_type = PURCHASE if self.kind == BUYING else VIEW
        return StreamEntry(store, shopper, None, [(event_type, product_id)])


OLDER_STREAMS = [_Format1Stream(kind, SHARED_SPACE) for kind in KINDS]


def older_spellings(as_sent: str, normalized: str) -> set[str]:
    """Returns the spellings of a user id under which older events may be stored. Storage formats 1
    and 2 used the id as it was sent, such as `15221.0` for `15221`.
    """
    return {as_sent, f"{normalized}.0"} if normalized.isdecimal() else {as_sent}
