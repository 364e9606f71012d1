"""The data types that hold a shop's browsing log (views and cart adds) after it is read."""

from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from understudy_models.tables.questions import Question
from understudy_models.tables.read_summary import FilesRead


class EventSummary(msgspec.Struct):
    source: FilesRead
    lines: int  # The number of rows read, which is the sum of the next five fields.
    views: int
    cart_adds: int
    other_types: int
    without_ids: int  # Events that lack a product id, or lack both a visitor id and a user id.
    unreadable: int
    # Questions about unclear input that the user has not answered, so an answer was assumed.
    questions: list[Question]

    def in_words(self) -> str:
        return (
            f"{self.lines:,} events: {self.views:,} views, {self.cart_adds:,} cart adds, "
            f"{self.other_types:,} of other types, {self.without_ids:,} without a product or "
            f"visitor, {self.unreadable:,} unreadable"
        )


@dataclass(frozen=True)
class BrowsingLog:
    """Views and cart adds, one array element each, in the order of the source."""

    # A hash of the event's visitor_id or, if that is missing, of its user_id.
    visitor: NDArray[np.uint64]
    shopper: NDArray[np.uint64]  # A hash of the event's user_id, or 0 for a guest.
    product: NDArray[np.int32]  # An index into `product_ids`.
    time: NDArray[np.int64]  # Seconds since the epoch.
    is_cart_add: NDArray[np.bool_]
    product_ids: list[str]  # Product ids exactly as the browsing log writes them.
    summary: EventSummary
