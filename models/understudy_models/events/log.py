"""What the reader of browsing logs returns."""

from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from understudy_models.tables.questions import Question
from understudy_models.tables.read_summary import FilesRead


class EventSummary(msgspec.Struct):
    source: FilesRead
    lines: int  # The sum of the next five fields.
    views: int
    cart_adds: int
    other_types: int
    without_ids: int  # No product, or neither a visitor nor a user.
    unreadable: int
    questions: list[Question]  # Those to which the run assumed an answer.

    def in_words(self) -> str:
        return (
            f"{self.lines:,} events: {self.views:,} views, {self.cart_adds:,} cart adds, "
            f"{self.other_types:,} of other types, {self.without_ids:,} without a product or "
            f"visitor, {self.unreadable:,} unreadable"
        )


@dataclass(frozen=True)
class BrowsingLog:
    """Views and cart adds, one array element each, in the order of the source."""

    visitor: NDArray[np.uint64]  # The pseudonym of visitor_id or, without one, of user_id.
    shopper: NDArray[np.uint64]  # The pseudonym of user_id; 0 for a guest.
    product: NDArray[np.int32]  # An index into `product_ids`.
    time: NDArray[np.int64]  # Seconds since the epoch.
    is_cart_add: NDArray[np.bool_]
    product_ids: list[str]  # As the log spells them.
    summary: EventSummary
