"""Checks that stop a bad order export from replacing good bestseller lists. They do no I/O."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from statistics import median_low
from typing import Any, Self

from understudy_models.tables.inputs import DAY

COLLAPSE = 1 / 3
SMALLEST_BASELINE = 5  # Smaller counts vary too much by chance to be compared.
LEADERS = 100
LEADERS_EXPECTED = 1 / 5
HALF_LIFE = 14 * DAY
USUAL_WEEKS = 4  # A weekday's usual orders are its median over this many earlier weeks.
MISSING_SHARE = 1 / 10  # A day with at most this share of its usual orders is missing.
# Tolerate a single day without orders: it may be a holiday, or the export may be made overnight.
MISSING_DAYS = 2
MISSING_ORDERS = 10  # A shortfall of fewer orders than this can be chance in a small shop.

Daily = Mapping[date, int]  # The number of orders on each day, in the shop's time zone.


@dataclass(frozen=True)
class Week:
    as_of: float
    orders: float
    products: int

    @classmethod
    def of_release(cls, about: Mapping[str, Any]) -> Self | None:
        """Reads the week's totals from the metadata of published lists, to compare a new week with.
        Returns None if the metadata lacks them.
        """
        if not {"sales_until", "usual_orders", "products"} <= about.keys():
            return None
        return cls(int(about["sales_until"]), about["usual_orders"], about["products"])


def usual_orders(new: Week, live: Week | None) -> float:
    """Returns the order count that the next refresh is compared with.

    This baseline falls only slowly, so that a feed which shrinks a little each day is noticed.
    """
    if live is None:
        return new.orders
    return max(new.orders, _expected_orders(new, live))


def week_findings(new: Week, live: Week | None, now: float) -> Iterator[str]:
    if new.as_of > now + 2 * DAY:
        yield "the week ends in the future"
    if live is None:
        return
    if new.as_of < live.as_of:
        yield "the week ends before the live one does"
    if _collapsed(new.orders, expected := _expected_orders(new, live)):
        yield f"the week has {new.orders:,.0f} orders, against about {expected:,.0f} lately"
    if _collapsed(new.products, live.products):
        yield f"the week has {new.products:,} products, against {live.products:,} in the live one"


def days_of_release(about: Mapping[str, Any]) -> Daily:
    return {date.fromisoformat(day): n for day, n in about.get("daily_orders", {}).items()}


def missing_days(orders: Daily, live: Daily, end: datetime) -> list[str]:
    """Returns a warning if the last days before the week's `end` have almost no orders, although
    the shop usually sells on those weekdays.

    `live` has the daily order counts saved with the published lists. Orders are expected on any day
    that has some in `live`, whatever earlier weeks say.
    """
    today, first = end.date(), min(orders, default=date.max)
    missing: dict[date, int] = {}
    for day in (today - timedelta(days=back) for back in range(8)):
        earlier = (day - timedelta(weeks=back) for back in range(1, USUAL_WEEKS + 1))
        usual = median_low([orders.get(d, 0) for d in earlier if d >= first] or [0])
        usual = max(usual, live.get(day, 0))
        if orders.get(day, 0) > MISSING_SHARE * usual:
            break
        if usual and day < today:  # The day on which the week ends is not over.
            missing[day] = usual
    if len(missing) < MISSING_DAYS or sum(missing.values()) < MISSING_ORDERS:
        return []
    found = sum(orders.get(day, 0) for day in missing)
    return [
        f"the week's last days are missing: {min(missing)} to {max(missing)} have {found:,} "
        f"orders, against about {sum(missing.values()):,} expected"
    ]


def recent_days(orders: Daily, live: Daily, end: datetime) -> dict[date, int]:
    """Returns recent order counts by day. Days before the export begins are taken from `live`, the
    counts saved with the published lists.
    """
    first = min(orders, default=date.max)
    days = {day: count for day, count in live.items() if day <= first}
    days |= {day: max(count, days.get(day, 0)) for day, count in orders.items()}
    since = end.date() - timedelta(weeks=USUAL_WEEKS + 1)
    return {day: days[day] for day in sorted(days) if since <= day <= end.date()}


def strangers(
    leaders: Sequence[str], known: Collection[str], where: str, expected: float = LEADERS_EXPECTED
) -> list[str]:
    """Returns a warning if too few of `leaders`, the current top sellers, are among the `known`
    product ids. That suggests a file from another shop.
    """
    found = sum(product_id in known for product_id in leaders[:LEADERS])
    if found >= expected * (asked := len(leaders[:LEADERS])):
        return []
    return [
        f"only {found} of the live list's first {asked} products (such as "
        f"{', '.join(leaders[:3])}) appear in {where}, which suggests the wrong file or store"
    ]


def _expected_orders(new: Week, live: Week) -> float:
    return float(live.orders * 0.5 ** (max(0, new.as_of - live.as_of) / HALF_LIFE))


def _collapsed(new: float, usual: float) -> bool:
    return usual >= SMALLEST_BASELINE and new < COLLAPSE * usual
