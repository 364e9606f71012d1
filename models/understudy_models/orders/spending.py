"""What each customer spent between two times, net of cancellations and returns."""

from dataclasses import replace
from typing import NamedTuple

from understudy_models.errors import UserError
from understudy_models.orders.reader import Orders
from understudy_models.sources.fetch import fetched
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.read_summary import ReadSummary


class Spending(NamedTuple):
    orders: int
    revenue: float


def read_spending(
    inputs: Inputs, start: float, end: float
) -> tuple[dict[str, Spending], ReadSummary]:
    """Returns each customer's order count and revenue, and a summary of the read. Customers are
    keyed by storefront id if there is a customer map. Guests are left out.
    """
    with fetched(inputs) as inputs, duck_engine() as engine:
        read = Orders(engine, replace(inputs, assume=True)).read_sales(start, end, None)
        summary = read.summary
        [(priced,)] = engine.rows(f"SELECT count(price) FROM {read.sales}")
        if summary.counted and not priced:
            raise UserError(
                f"{inputs.name} has no prices: name them with --column price=HEADER (of one unit) "
                "or --column line_total=HEADER"
            )
        if priced < summary.counted:
            summary.notes.append(
                f"{summary.counted - priced:,} lines have no price and add no revenue"
            )
        # If the export has no order ids, all of a customer's lines on one day count as one order.
        found = engine.rows(
            f"""SELECT customer, count(DISTINCT coalesce(order_id, (moment // {DAY})::VARCHAR)),
                coalesce(sum((units * price)::DECIMAL(38, 4)), 0)::DOUBLE
            FROM {read.sales} WHERE customer IS NOT NULL GROUP BY customer"""
        )
    return {customer: Spending(orders, revenue) for customer, orders, revenue in found}, summary
