"""The last day of trade in an export, strays aside."""

from collections.abc import Mapping
from datetime import date, timedelta

_WEEK = timedelta(days=7)


def last_trading_day(orders: Mapping[date, int], today: date) -> date | None:
    """Strays are dated in the future, or are a handful that follow a week of silence."""
    days = sorted(day for day in orders if day <= today + timedelta(days=1))
    if not days:
        return None
    last, later = days[-1], 0
    for position in range(len(days) - 1, 0, -1):
        later += orders[days[position]]
        before = days[position - 1]
        if days[position] - before >= _WEEK:
            week = sum(orders.get(before - timedelta(days=back), 0) for back in range(7))
            if later <= max(3, week / 50) and 3 * later <= week:
                last = before
    return last
