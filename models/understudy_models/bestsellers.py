"""The week's bestsellers: by distinct buyers, then units, then id."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from understudy_models.exports.engine import Engine

# A guest's order is one buyer, and so is a line with neither customer nor order.
_RANKING = """
    SELECT product FROM (
        SELECT product, sum(units) AS units,
            count(DISTINCT customer) + count(DISTINCT CASE WHEN customer IS NULL THEN order_id END)
            + sum(CASE WHEN customer IS NULL AND order_id IS NULL THEN n ELSE 0 END) AS buyers
        FROM sales GROUP BY product) AS by_product
    ORDER BY buyers DESC, units DESC, product"""

_ORDERS = """
    SELECT count(DISTINCT order_id) + coalesce(sum(CASE WHEN order_id IS NULL THEN n END), 0)
    FROM sales"""


@dataclass(frozen=True)
class Ranking:
    product_ids: list[str]
    orders: int  # Where the export has no order ids, lines.


def week_before(as_of: float, zone: ZoneInfo) -> float:
    """Seven days on the shop's clock, which is not always 168 hours."""
    return (datetime.fromtimestamp(as_of, zone) - timedelta(days=7)).timestamp()


def rank(engine: Engine) -> Ranking:
    """Ranks the `sales` that the order reader has left in the engine."""
    [(orders,)] = engine.rows(_ORDERS)
    return Ranking([product for (product,) in engine.rows(_RANKING)], int(orders))
