from datetime import date, datetime, timedelta

import pytest

from tests.support.exports import HEADER, bought
from understudy.commands.bestsellers import guard
from understudy_models.errors import UserError

MONDAY = date(2026, 3, 16)
SHOP = {"A": 5, "B": 4, "C": 3}


def trade(silent, usual=(50,) * 7):
    """Five weeks of daily orders, which stop so many days before MONDAY."""
    days = (MONDAY - timedelta(days=back) for back in range(silent + 1, 36))
    return {day: usual[day.weekday()] for day in days if usual[day.weekday()]}


@pytest.mark.parametrize(
    ("orders", "refused"),
    [
        (trade(0), False),
        (trade(1), False),
        (trade(2), True),
        (trade(6), True),
        (trade(3) | {MONDAY - timedelta(days=1): 2}, True),  # A straggler.
        (trade(3) | {MONDAY: 20}, False),  # Open again.
        (trade(3, (50, 50, 50, 50, 50, 0, 0)), False),  # A holiday before a closed weekend.
        (trade(4, (50, 50, 50, 50, 50, 0, 0)), True),
        (trade(4, (1,) * 7), False),  # Chance.
        ({MONDAY - timedelta(days=5): 500}, False),  # Nothing says on which days it sells.
    ],
)
def test_missing_days(orders, refused):
    assert bool(guard.missing_days(orders, {}, datetime(2026, 3, 16, 9))) == refused


def export(file, first, last):
    days = (MONDAY + timedelta(days=n) for n in range(first, last))
    return file(HEADER, *(line for day in days for line in bought(SHOP, f"{day} 12:00")))


def test_an_export_that_stops_early_is_refused_until_approved(commands, file):
    path = export(file, -28, -3)
    with pytest.raises(UserError, match=r"(?s)missing: 2026-03-13 to 2026-03-15.*--approve"):
        commands.refresh(path, as_of=MONDAY)
    assert commands.refresh(path, "--dry-run", as_of="latest")["product_ids"] == list(SHOP)
    assert commands.refresh(path, "--approve", as_of=MONDAY)["published"]


def test_an_export_that_lacks_days_of_the_live_week_is_refused(commands, file):
    commands.refresh(export(file, -7, 0), as_of=MONDAY)
    with pytest.raises(UserError, match="last days are missing"):
        commands.refresh(export(file, -7, -2), as_of=MONDAY)


def test_a_weeks_export_is_judged_by_the_days_that_earlier_ones_showed(commands, file):
    commands.refresh(export(file, -7, 0), as_of=MONDAY)
    commands.refresh(export(file, -6, 0), as_of=MONDAY + timedelta(days=1))
    with pytest.raises(UserError, match="last days are missing"):
        commands.refresh(export(file, -5, 0), as_of=MONDAY + timedelta(days=2))
