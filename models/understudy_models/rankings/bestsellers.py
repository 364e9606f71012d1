"""The week's bestsellers: by distinct buyers, then units, then id."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from understudy_models.orders.reader import Sales

# A guest's order is one buyer, and so is a line with neither customer nor order. Buyers are
# hashed because numbers are grouped in much less memory than text.
_RANKING = """
    SELECT product, sum(CASE WHEN buyer IS NULL THEN lines ELSE 1 END) AS buyers FROM (
        SELECT product, CASE WHEN coalesce(customer, order_id) IS NOT NULL
            THEN xxhash64(coalesce(customer, order_id), customer IS NULL) END AS buyer,
            count(*) AS lines, sum(units) AS units
        FROM {sales} GROUP BY 1, 2) AS by_buyer
    GROUP BY product ORDER BY buyers DESC, sum(units) DESC, product"""


def week_before(as_of: float, zone: ZoneInfo) -> float:
    """Returns the time seven local days before `as_of`, which is not always 168 hours."""
    return (datetime.fromtimestamp(as_of, zone) - timedelta(days=7)).timestamp()


def buyers(sales: Sales) -> dict[str, int]:
    """Returns each product's number of buyers, with the best-selling product first."""
    return dict(sales.engine.rows(_RANKING.format(sales=sales)))
