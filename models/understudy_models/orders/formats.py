"""The headers and statuses of order exports, from `formats.toml`."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from understudy_models.tables.formats import Format, Schema
from understudy_models.tables.inputs import Inputs


@dataclass(frozen=True)
class OrderFormat(Format):
    order_on_first_row: bool = False  # An order's later rows leave its status blank.
    times_in_utc: bool = False
    date_order: str | None = None  # Used when the dates do not show the order of day and month.
    not_products: str = ""  # A regular expression for postage and fees.
    # The platform's table that maps its internal `customer_id` to the storefront's `user_id`.
    customer_table: str = ""


DECLARED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
FORMATS = [OrderFormat(**entry) for entry in DECLARED["formats"]]

ORDER_STATUSES = ("status", "payment_status", "fulfillment_status")
LINE_STATUSES = ("item_status", "event_type", "line_type")
STATUS_ROLES = (*ORDER_STATUSES, *LINE_STATUSES)
FLAG_ROLES = ("cancelled_at", "refunded_at", "returned_at", "test", "deleted")
ORDER_STATE = {*ORDER_STATUSES, *FLAG_ROLES, "paid", "completed_at", "operation"}
CUSTOMER_IDS = ("customer_id", "email", "visitor_id")  # The first that is filled counts.
HINT = (
    "Each row must be one product of one order. Name the columns with --column "
    "product_id=HEADER --column ordered_at=HEADER (and order_id, customer_id, quantity)."
)


def order_schema(inputs: Inputs) -> Schema[OrderFormat]:
    chosen = dict(inputs.columns)
    if chosen.get("completed_at"):
        chosen.setdefault("ordered_at", chosen["completed_at"])
    return Schema(
        FORMATS,
        ("product_id", "ordered_at"),
        HINT,
        chosen,
        incidental=(
            *("line_id", "email", "visitor_id", "other_id", "title", "price", "line_total"),
            *("line_type", "operation"),
        ),
        ignored=inputs.ignore,
        several=(*STATUS_ROLES, *FLAG_ROLES),
        vague=DECLARED["vague"],
    )
