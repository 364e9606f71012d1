"""Neither the order of self-contained rows nor their division into files changes a result."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exports import HEADER, IN_WEEK, bought, week, write
from understudy_models.tables.questions import OpenQuestions

TIMES = [IN_WEEK, "14/03/2026 09:00", "2026-03-15T23:30:00-05:00", "1773394200", "2026-01-01"]
COLUMNS = [*HEADER, "status", "updated_at", "price"]
LINES = st.lists(
    st.tuples(
        st.integers(0, 5),
        st.sampled_from(["101.0", "102.0", "USB-3.0", " A", "A"]),
        st.sampled_from([1, 2, 3, 0, -1]),
        st.sampled_from(["paid", "paid", "shipped", "pending", "failed", "cancelled"]),
        st.sampled_from(["", "2026-03-15 10:00", "2026-03-15 11:00"]),
        st.sampled_from(["9.50", "9.50", "0"]),
    ),
    min_size=4,
    max_size=25,
    # The same line in two files is an overlap, and in one file it is two lines.
    unique_by=lambda line: (line[0], line[1].strip(), line[3], line[4]),
)


def result(folder):
    try:
        ranking, summary = week(folder)
    except OpenQuestions as mostly_unpaid:
        return [(question.text, question.seen) for question in mostly_unpaid.questions]
    summary.sources = []
    return ranking, summary


@settings(max_examples=15)
@given(LINES, st.randoms(use_true_random=False), st.integers(1, 3))
def test_shuffling_and_splitting_change_nothing(tmp_path_factory, lines, random, files):
    rows = [
        [order, ["7.0", "7", "", "a@x.io"][order % 4], product, units, TIMES[order % 5], *rest]
        for order, product, units, *rest in lines
    ]
    whole, split = tmp_path_factory.mktemp("whole"), tmp_path_factory.mktemp("split")
    write(whole / "orders.csv", [COLUMNS, *rows])
    random.shuffle(rows)
    for number in range(files):
        write(split / f"{number}.csv", [COLUMNS, *rows[number::files]])
    assert result(split) == result(whole)


def test_nothing_is_decided_by_the_first_thousand_rows(tmp_path):
    rows = bought({"101.0": 1100}) + bought({"USB-3.0": 50}, "14/03/2026")
    rows += [["1", "c", "HEAD", 1, IN_WEEK], ["1", "", "UNDATED", 1, ""]]
    for order in (rows, rows[::-1]):
        ranking, _ = week(write(tmp_path / "o.csv", [HEADER, *order]))
        assert ranking == ["101.0", "USB-3.0", "HEAD", "UNDATED"]


def test_old_rows_may_come_first_or_last(tmp_path):
    old = [[*row, "paid"] for row in bought({"OLD": 150}, "2025-06-01 12:00:00")]
    new = [[*row, "paid"] for row in bought({"A": 3, "B": 3}) * 2 + bought({"B": 1}) * 2]
    new += [[7, "c", "C", 1, IN_WEEK, "refunded"], [8, "c", "D", 1, "soon", "paid"]]
    found = []
    for rows in (old + new, new + old):
        ranking, summary = week(write(tmp_path / "o.csv", [[*HEADER, "status"], *rows]))
        summary.unreadable_lines = [bad.reason for bad in summary.unreadable_lines]
        found.append((ranking, summary))
    assert found[0] == found[1]
    assert (ranking, summary.counted, summary.outside_window) == (["B", "A"], 14, 150)
