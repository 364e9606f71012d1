"""What is declared of each platform's order export, in `order_formats.toml`."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from understudy_models.tables.formats import Format, Schema


@dataclass(frozen=True)
class OrderFormat(Format):
    order_on_first_row: bool = False  # Its later rows leave the order's status blank.
    times_in_utc: bool = False
    date_order: str | None = None  # For when its dates do not tell.
    not_products: str = ""  # A regular expression for postage and fees.
    excused: str = ""  # One for the headers that only look as if they undo a sale.


_DECLARED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
FORMATS = [OrderFormat(**entry) for entry in _DECLARED["formats"]]
STATUSES: dict[str, list[str]] = _DECLARED["statuses"]
TYPES: dict[str, list[str]] = _DECLARED["types"]

ORDER_STATUSES = ("status", "payment_status", "fulfillment_status")
LINE_STATUSES = ("item_status", "event_type", "line_type")
_UNDO_MARKS = ("cancelled_at", "refunded_at", "returned_at")
DROP_MARKS = ("test", "deleted")
ORDER_STATE = {*ORDER_STATUSES, *_UNDO_MARKS, *DROP_MARKS, "paid", "operation"}
CUSTOMER_IDS = ("customer_id", "email", "visitor_id")  # The first that is filled counts.


def order_schema(chosen: Mapping[str, str]) -> Schema[OrderFormat]:
    return Schema(
        FORMATS,
        ("product_id", "ordered_at"),
        "Each row must be one product of one order. Name the columns with --column "
        "product_id=HEADER --column ordered_at=HEADER (and order_id, customer_id, quantity).",
        chosen,
        incidental=(
            *("line_id", "email", "visitor_id", "other_id", "title", "price", "line_total"),
            *("line_type", "operation"),
        ),
    )


def holds_orders(header: Sequence[str]) -> bool:
    return order_schema({}).match(header).positions.keys() >= {"order_id", "ordered_at"}
