"""Which lines are sales, and which version of an order counts."""

import pytest

from tests.support.exports import HEADER, IN_WEEK, bought, week, write
from understudy_models.errors import UserError

LATER = "2026-03-14 12:00:00"


@pytest.fixture
def orders(tmp_path):
    """Writes rows with these further columns; short rows are filled with blanks."""

    def orders(columns, *rows, name="orders.csv"):
        header = [*HEADER, *columns.split()]
        filled = [[*row, *[""] * (len(header) - len(row))] for row in rows]
        return write(tmp_path / name, [header, *filled])

    return orders


def having(buyers, *cells):
    return [[*row, *cells] for row in bought(buyers)]


def test_an_unknown_status_is_asked_only_if_it_is_in_the_window(orders):
    sold = having({"A": 60}, "Paid")
    assert week(orders("status", *sold, [1, "c", "B", 1, "2026-01-01", "limbo"]))[0] == ["A"]
    path = orders("status", *sold, *having({"B": 2}, "limbo"))
    with pytest.raises(UserError, match=r"limbo \(2\)"):
        week(path)
    ranking, summary = week(path, assume=True)
    assert (ranking, summary.statuses_unknown) == (["A"], {"limbo": 2})
    assert summary.not_sales == {"of unknown status": 2}


@pytest.mark.parametrize("status", ["limbo", "pending"])
def test_a_week_of_unknown_or_unpaid_orders_is_refused_until_they_are_named(orders, status):
    path = orders("status", *having({"A": 4}, "paid"), *having({"B": 5}, status))
    with pytest.raises(UserError, match=rf"(?s){status} \(5\).*--sale-status"):
        week(path)
    assert week(path, sale_status=(status.upper(),))[0] == ["B", "A"]
    assert week(path, cancelled_status=(status,))[0] == ["A"]
    assert week(path, no_sale_status=(f"status={status}",))[0] == ["A"]


@pytest.mark.parametrize(
    ("columns", "cells", "counts"),
    [
        ("status payment_status", ["pending", "paid"], True),
        ("status payment_status", ["shipped", "unpaid"], False),
        ("status payment_status", ["Cancelled by buyer", "paid"], False),
        ("status fulfillment_status", ["paid", "pending"], True),
        ("status fulfillment_status", ["paid", "canceled"], False),
        ("status item_status", ["paid", "pending"], True),
        ("status", ["partially_refunded"], True),
        ("type", ["product"], True),
        ("type", ["shipping"], False),
        ("type", ["refund"], False),
        ("event", ["view"], False),
        ("test", ["t"], False),
        ("test", ["f"], True),
        ("deleted_at", [LATER], False),
        ("is_returned", ["Not returned"], True),
        ("cancelled_at", ["01/01/1970 00:00"], True),
        ("qty_refunded", ["-1"], False),
        ("price", ["$0.00"], False),
        ("price", ["0,50 €"], True),
        ("price", ["#DIV/0!"], True),
        ("line_total", ["0"], False),
    ],
)
def test_what_a_line_says_of_itself(orders, columns, cells, counts):
    usual = ["5"] if columns in ("price", "line_total") else []
    path = orders(columns, *having({"A": 30}, *usual), *having({"B": 1}, *cells))
    ranking, summary = week(path)
    assert ranking == ["A", "B"][: 1 + counts]
    assert summary.counted + summary.cancelled + sum(summary.not_sales.values()) == 31


def test_a_column_of_zero_prices_is_a_placeholder(orders):
    assert week(orders("price", *having({"A": 2}, 0)))[0] == ["A"]


def test_a_guest_is_known_by_their_address(orders):
    rows = [[n, 0, "A", 1, IN_WEEK, f"{'sS'[n % 2]}ame@example.com"] for n in range(9)]
    assert week(orders("billing_email", *rows, *bought({"B": 2})))[0] == ["B", "A"]


def test_a_partial_refund_takes_off_its_units(orders):
    rows = [[1, "c", "A", 5, IN_WEEK, "paid"], [1, "c", "A", 4, LATER, "refunded"]]
    assert week(orders("status", *rows, [2, "c", "B", 2, IN_WEEK, "paid"]))[0] == ["B", "A"]


def test_a_column_that_may_undo_sales_refuses_the_run_only_if_it_matters(orders):
    harmless = [*having({"A": 2}, "paid", "0.00"), *having({"B": 1}, "refunded", "9.50")]
    _, summary = week(orders("status refund_amount note", *harmless))
    assert summary.sources[0].unused == ["refund_amount", "note"]
    path = orders("status refund_amount", *harmless, *having({"C": 1}, "paid", "9.50"))
    with pytest.raises(UserError, match=r"(?s)'refund_amount' could change.*--ignore"):
        week(path)
    assert week(path, ignore=("refund amount",))[0] == ["A", "C"]
    assert week(path, columns={"refunded_at": "refund_amount"})[0] == ["A"]


def test_the_latest_version_wins_even_if_it_goes_back(orders):
    rows = [
        [1, "c", "A", 1, IN_WEEK, "cancelled", IN_WEEK],
        [1, "c", "B", 1, IN_WEEK, "paid", LATER],
    ]
    rows += [
        [2, "c", "C", 1, IN_WEEK, "cancelled", IN_WEEK],
        [2, "c", "C", 1, IN_WEEK, "paid", LATER],
    ]
    ranking, summary = week(orders("status updated_at", *rows))
    assert (ranking, summary.repeated) == (["B", "C"], 2)


def test_lines_with_ids_are_updated_one_by_one(orders):
    rows = [[1, "c", "A", 1, IN_WEEK, 11, IN_WEEK], [1, "c", "B", 1, IN_WEEK, 12, IN_WEEK]]
    assert week(orders("line_id updated_at", *rows, [1, "c", "B", 0, IN_WEEK, 12, LATER]))[0] == [
        "A"
    ]


def test_an_order_that_moved_on_counts_once(orders):
    rows = [
        [1, "c", "A", 2, IN_WEEK, status] for status in ("pending", "failed", "paid", "shipped")
    ]
    assert week(orders("status", *rows, [2, "c", "B", 3, IN_WEEK, "paid"]))[0] == ["B", "A"]


def test_files_that_overlap_without_ids_are_refused(tmp_path):
    rows = [[f"P{n % 3}", f"2026-03-13 10:{n:02}"] for n in range(30)]
    write(tmp_path / "1.csv", [["sku", "date"], *rows[:20]])
    write(tmp_path / "2.csv", [["sku", "date"], *rows[20:]])
    assert week(tmp_path)[1].counted == 30
    write(tmp_path / "2.csv", [["sku", "date"], *rows[10:]])
    with pytest.raises(UserError, match=r"1.csv and .*2.csv overlap"):
        week(tmp_path)


@pytest.mark.parametrize(
    ("cells", "served"),
    [
        (["101.0", "102.00"], ["101", "102"]),
        (["101.0", "101", "USB-3.0"], ["101", "USB-3.0"]),
        (["10.0", "10.5"], ["10.0", "10.5"]),
    ],
)
def test_a_product_loses_its_zero_only_among_whole_numbers(orders, cells, served):
    assert week(orders("", *bought(dict.fromkeys(cells, 1))))[0] == served


def test_latest_says_what_it_set_aside(orders):
    path = orders("", *bought({"A": 30}), *bought({"B": 1}, "2026-06-01"))
    assert "2026-06-01" in week(path, as_of="latest")[1].notes[0]
