from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.exports import HEADER, bought, week, write
from understudy_models.errors import UserError
from understudy_models.orders.stages.survey import last_trading_day
from understudy_models.tables import dates
from understudy_models.tables.engine import duck_engine

# All are 09:30 UTC on 13 March 2026, which is 18:30 in Seoul.
SPELLINGS = [
    "2026-03-13T09:30:00Z",
    "2026-03-13T09:30:00.123456+00:00",
    "2026-03-13 04:30:00 -0500",
    "2026-03-13 15:00:00+05:30",
    "2026-03-13 09:30:00+00",
    "2026-03-13 09:30:00 UTC",
    "2026-03-13 02:30:00 PDT",
    "2026-03-13 10:30 BST",
    "2026-03-13 18:30:00",
    " 2026/3/13 18:30 ",
    "2026.03.13 18:30",
    "2026. 3. 13. 오후 6:30:00",
    "2026년 3월 13일 18:30",
    "13/03/2026 18:30",
    "13.03.26 18:30",
    "13-03-26 18:30:00",
    "13/3/2026 6:30 PM",
    "13-Mar-26 18:30",
    "March 13th, 2026 at 6:30\u202fp.m.",
    "Fri, 13 Mar 2026 09:30:00 GMT",
    "1773394200",
    "1773394200.0",
    "1773394200000",
    "20260313183000",
    "46094.7708333333",
]


def read(cells, sample):
    with duck_engine() as engine:
        engine.load("times", ["cell"], ([cell] for cell in cells))
        seconds = dates.Spelling("Asia/Seoul", "dmy").seconds("cell", [sample])
        return dict(engine.rows(f"SELECT cell, {seconds} FROM times"))


@pytest.mark.parametrize("first_in_the_file", SPELLINGS)
def test_every_spelling_is_the_same_moment_whichever_came_first(first_in_the_file):
    moment = datetime(2026, 3, 13, 9, 30, tzinfo=UTC).timestamp()
    assert read(SPELLINGS, first_in_the_file) == dict.fromkeys(SPELLINGS, moment)


def test_nonsense_is_not_a_time():
    cells = [
        "2026-02-30",
        "2026-03-13 25:00",
        "12",
        "infinity",
        "nan",
        "1e400",
        "2026-03-13 1:00 X",
    ]
    assert read(cells, "2026-03-13") == dict.fromkeys(cells)


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        (["03/04/2026", "13/04/2026"], "dmy"),
        (["03/04/26", "03/14/26"], "mdy"),
        (["26.03.13", "26.03.14"], "ymd"),
        (["03/03/2026"], "dmy"),
        (["03/04/2026", "03/05/2026"], None),
        (["03/04/26", "03/05/26"], None),
        (["13/04/2026", "04/13/2026"], None),
        (["03/04/2026"] * 1000 + ["13/04/2026"], None),
        (["13/04/2026"] * 1000 + ["04/13/2026"], "dmy"),
    ],
)
def test_the_order_of_day_and_month_is_never_guessed(cells, order):
    assert dates.date_order((cell, 1) for cell in cells) == order


def test_an_ambiguous_file_names_the_flag_that_settles_it(tmp_path):
    path = write(tmp_path / "o.csv", [HEADER, *bought({"A": 1}, "03/12/2026")])
    with pytest.raises(UserError, match="--date-order"):
        week(path)
    assert week(path, date_order="mdy")[0] == ["A"]
    assert week(path, date_order="dmy")[0] == []


def test_a_date_far_down_the_file_settles_the_order(tmp_path):
    rows = bought({"A": 1500}, "03/12/2026") + bought({"B": 20}, "03/13/2026")
    assert week(write(tmp_path / "o.csv", [HEADER, *rows]))[0] == ["A", "B"]


def test_half_past_eleven_utc_is_tomorrow_in_a_london_summer(tmp_path):
    rows = bought({"LATE": 1}, "2026-07-07T23:30:00Z") + bought(
        {"EARLY": 1}, "2026-06-30T23:30:00Z"
    )
    path = write(tmp_path / "o.csv", [HEADER, *rows])
    assert week(path, as_of="2026-07-08")[0] == ["LATE"]
    assert week(path, as_of="2026-07-08", timezone="Europe/London")[0] == ["EARLY"]


@pytest.mark.parametrize("timezone", ["UTC", "America/New_York", "Pacific/Kiritimati"])
def test_the_week_holds_its_first_second_and_not_its_end(tmp_path, timezone):
    edges = ["2026-03-02 23:59:59", "2026-03-03 00:00:00", "2026-03-09 23:59:59", "2026-03-10"]
    rows = [
        row for name, when in zip("ABCD", edges, strict=True) for row in bought({name: 1}, when)
    ]
    path = write(tmp_path / "o.csv", [HEADER, *rows])
    assert week(path, as_of="2026-03-10", timezone=timezone)[0] == ["B", "C"]


@pytest.mark.parametrize(
    ("orders", "last"),
    [
        ({0: 50, 1: 50, 300: 1}, 1),
        ({0: 50, 1: 50, 40: 1, 300: 2}, 1),
        ({0: 50, 2000: 500}, 0),  # In the future.
        ({0: 300, 12: 30}, 12),  # Open again after a holiday.
        ({0: 1, 10: 1, 20: 1}, 20),  # A very quiet shop.
    ],
)
def test_latest_leaves_strays_aside(orders, last):
    def day(number):
        return date(2026, 1, 1) + timedelta(days=number)

    assert last_trading_day({day(n): count for n, count in orders.items()}, day(999)) == day(last)


def test_files_that_order_day_and_month_differently_are_refused(tmp_path):
    write(tmp_path / "a.csv", [HEADER, *bought({"A": 300}, "13/03/2026")])
    write(
        tmp_path / "b.csv",
        [HEADER, *bought({"B": 300}, "03/12/2026"), *bought({"C": 2}, "03/13/2026")],
    )
    with pytest.raises(UserError, match=r"a.csv is dmy, but .*b.csv is mdy"):
        week(tmp_path)
    write(tmp_path / "a.csv", [HEADER, *bought({"A": 3}, "03/03/2026")])
    assert week(tmp_path)[0] == ["B", "C"]


def test_a_compact_time_without_seconds_is_not_milliseconds(tmp_path):
    rows = [HEADER, *bought({"A": 2}, "202603131000"), *bought({"B": 1}, "20260313100000")]
    assert week(write(tmp_path / "o.csv", rows))[0] == ["A", "B"]
