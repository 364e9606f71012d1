"""What counts as a sale, and the account of every line."""

import re
from datetime import datetime, timedelta

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exports import HEADER, IN_WEEK, PLAIN, bought, week, write
from understudy_models.errors import UserError
from understudy_models.orders.purchases import open_history, read_purchases
from understudy_models.orders.reader import Orders
from understudy_models.orders.spending import Spending, read_spending
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.purchases import GUEST
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.ids import MAYBE_UNCLEAN, clean_id
from understudy_models.tables.inputs import Inputs

LATER = "2026-03-14 12:00:00"


@pytest.fixture
def orders(tmp_path):
    return lambda rows, header=HEADER: write(tmp_path / "orders.csv", [header, *rows])


@pytest.mark.parametrize("customer", ["c{}", "", "0"])
@pytest.mark.parametrize("credit_note", ["{}", "C{}"])
def test_a_hundred_sold_and_refunded_lose_to_five_sold(orders, customer, credit_note):
    rows = [[n, customer.format(n), "A", 1, IN_WEEK] for n in range(100)]
    rows += [[credit_note.format(n), customer.format(n), "A", -1, LATER] for n in range(100)]
    assert week(orders(rows + bought({"B": 5})))[0] == ["B"]


@pytest.mark.parametrize(
    ("further_rows", "leader"),
    [
        ([["A", 2, LATER, "Refunded"]], "B"),
        ([['="A"', 2, LATER, "İptal Edildi"]], "B"),
        ([["A", "", LATER, "refunded"]], "B"),
        ([["A", 1, LATER, "refunded"]] * 2, "B"),
        ([["A", 1, LATER, "refunded"]], "A"),
        ([["A", 2, IN_WEEK, "paid"], ["A", 2, LATER, "refunded"]], "A"),
        ([["A", 2, IN_WEEK, "refunded"]], "B"),  # The same line, further on.
        ([["A", 2, "2026-03-12", "cancelled"]], "A"),
        ([["A", 2, LATER, "failed"]], "A"),
        ([["A", 2, LATER, "viewed"]], "A"),
    ],
)
def test_a_refund_may_be_a_later_row_of_its_order(orders, further_rows, leader):
    order = [["A", 2, IN_WEEK, "paid"], *further_rows]
    rows = [[n, f"c{n}", *row] for n in range(9) for row in order]
    path = orders(rows + [[*row, ""] for row in bought({"B": 5})], [*HEADER, "status"])
    assert week(path, cancelled_status=("İptal Edildi",))[0][0] == leader


@pytest.mark.parametrize("cell", ["ann@example.com", '="ann@example.com"', "Ann <ann@example.com>"])
def test_an_address_that_slipped_into_the_product_column_is_not_served(orders, cell):
    ranking, account = week(orders(bought({"A": 20, "2@5": 2, cell: 1})))
    assert (ranking, account.unreadable) == (["A", "2@5"], 1)


def test_a_return_undoes_only_its_own_purchase(orders):
    rows = [[n, "", "A", 1, IN_WEEK] for n in range(3)] + bought({"B": 2})
    rows += [["big", "", "A", 500, IN_WEEK], ["C1", "", "A", -500, LATER]]
    rows += [["C2", "bought last month", "A", -80995, LATER]]
    rows += [["C3", "c0", "B", -1, "2026-03-10"]]  # Before this week's purchase.
    assert week(orders(rows))[0] == ["A", "B"]


@pytest.mark.parametrize("cell", [" é ", "é\u00a0", '="é"', "e\u0301"])
def test_a_return_meets_its_sale_however_the_id_was_typed(orders, cell):
    rows = [[1, "c", cell, 5, IN_WEEK], [2, "c", "é", -5, LATER], *bought({"B": 1})]
    assert week(orders(rows))[0] == ["B"]


def test_a_partial_return_leaves_a_buyer_with_fewer_units(orders):
    rows = [[1, "c", "A", 5, IN_WEEK], [1, "", "A", -4, LATER], [2, "c", "B", 2, IN_WEEK]]
    assert week(orders(rows))[0] == ["B", "A"]


@pytest.mark.parametrize(
    "spelling", ["-5,000", "(5 000)", "5000-", "\u22125000,0", "-5.000,00", "-\uff15000"]
)
def test_quantities_as_people_spell_them(orders, spelling):
    rows = [[1, "c", "A", 5000, IN_WEEK], [2, "c", "A", spelling, LATER], *bought({"B": 1})]
    assert week(orders(rows))[0] == ["B"]


def test_identical_rows_are_real_when_only_product_and_time_are_known(orders):
    rows = [["B", IN_WEEK]] * 3 + [["A", IN_WEEK], ["A", LATER]]
    assert week(orders(rows, ["sku", "date"]))[0] == ["B", "A"]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from("PQR"), st.integers(-3, 3)), min_size=1
    )
)
def test_the_ranking_is_buyers_then_units_then_id(tmp_path_factory, lines):
    net = {}
    for customer, product, quantity in lines:
        net[product, customer] = net.get((product, customer), 0) + quantity
    kept = {p: [u for (q, _), u in net.items() if q == p and u > 0] for p in "PQR"}
    rows = [[n, *line, IN_WEEK] for n, line in enumerate(lines)]
    ranking, account = week(write(tmp_path_factory.mktemp("o") / "o.csv", [HEADER, *rows]))
    assert ranking == sorted(filter(kept.get, kept), key=lambda p: (-len(kept[p]), -sum(kept[p])))
    assert account.counted + account.cancelled == account.lines == len(lines)


@pytest.mark.parametrize("ragged", [[], [[9, "c", "A", 1, IN_WEEK, "", "extra"]]])
def test_unreadable_lines_are_numbered_as_in_an_editor(orders, ragged):
    rows = [[1, "c", "A", 1, IN_WEEK, "two\nlines"], [], [2, "c", "A", 1, "soon", ""]]
    rows += [[3, "c", "", 1, IN_WEEK, ""], [4, "c", "8.8E+12", 1, IN_WEEK, ""], *ragged]
    rows += [[*row, ""] for row in bought({"B": 300})]
    _, account = week(orders(rows, [*HEADER, "note"]))
    assert [bad.line for bad in account.unreadable_lines] == [5, 6, 7, 8][: 3 + len(ragged)]
    assert account.lines == account.counted + account.unreadable == 304 + len(ragged)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_each_file_numbers_its_own_lines(tmp_path, ending):
    for name, above in (("a", 0), ("b", 150), ("c", 200)):
        rows = [*bought({name: above}), [9, "c", name, 1, "soon" if above else IN_WEEK]]
        write(tmp_path / f"{name}.csv", [["Orders"], HEADER, *rows], lineterminator=ending)
    found = [(bad.file[-5:], bad.line) for bad in week(tmp_path)[1].unreadable_lines]
    assert found == [("b.csv", 153), ("c.csv", 203)]


@given(st.text(" \t\n\0\u00a0\u200b\u0301='\"e1", max_size=5))
def test_no_id_that_needs_cleaning_passes_for_clean(cell):
    assert clean_id(cell) == cell or re.search(MAYBE_UNCLEAN, cell)


def test_too_many_unreadable_lines_refuse_the_run_and_quote_nobody(orders):
    path = orders([[1, "x", "A", 1, "ann@example.com"]] * 5 + bought({"B": 95}))
    with pytest.raises(UserError, match=r"(?s)5 of 100 lines.*line 2: the time") as refusal:
        week(path)
    assert "ann" not in str(refusal.value)
    assert "ann" not in str(msgspec.to_builtins(week(path, max_unreadable=5)[1]))


@pytest.mark.parametrize("customer", ["ann@example.com", "ann"])
@pytest.mark.parametrize("rest", [["A", 1, IN_WEEK], ["MUG", "today"], ["email", "MUG"]])
def test_a_file_without_a_header_is_not_quoted(orders, customer, rest):
    with pytest.raises(UserError, match="has no column") as refusal:
        week(orders([], [customer, *rest]))
    assert "ann" not in str(refusal.value)


@pytest.mark.parametrize("null", ["NULL", "\\N", "nan", " NULL "])
def test_a_null_marker_is_no_id(orders, null):
    rows = [[null, null, "A", 1, IN_WEEK]] * 30 + bought({"NA": 2, "NAN": 1, null: 1})
    ranking, account = week(orders(rows))
    assert (ranking, account.unreadable) == (["A", "NA", "NAN"], 1)


def test_what_stands_only_on_an_orders_first_row_holds_for_the_others(orders):
    rows = [[1, "c", "A", 1, IN_WEEK, "입금전 취소"], [1, "", "B", 1, IN_WEEK, ""]]
    for order in (2, 3, 4):
        rows += [[order, "d", "C", 1, IN_WEEK, "paid"], [order, "", "D", 1, IN_WEEK, ""]]
    rows += [[*row, "paid"] for row in bought({"E": 2})]
    assert week(orders(rows, [*HEADER, "status"]))[0] == ["E", "C", "D"]


def test_a_status_of_single_lines_stays_with_them(orders):
    rows = [[1, "c", "A", 1, IN_WEEK, ""], [1, "", "B", 1, IN_WEEK, "returned"]]
    assert week(orders(rows, [*HEADER, "status"]))[0] == ["A"]


@pytest.mark.parametrize("direction", [1, -1])
def test_a_file_that_begins_in_the_week_and_runs_past_it(orders, direction):
    start = datetime(2026, 3, 9)
    rows = [[n, f"c{n}", f"P{n % 7}", 1, start + timedelta(minutes=10 * n)] for n in range(3000)]
    ranking, account = week(orders(rows[::direction]))
    assert (len(ranking), account.counted, account.outside_window) == (7, 1008, 1992)


def purchases(*paths, until=None, **options):
    return read_purchases(Inputs(paths, **options), Pseudonyms("key"), until)


def test_purchases_are_net_ordered_and_pseudonymous(orders):
    rows = [
        [2, "17850.0", "B", 1, LATER],
        [2, "17850.0", "A", 1, LATER],
        [2, "17850.0", "A", 1, LATER],
    ]
    rows += [[1, "", "B", 1, IN_WEEK], [3, "5.0", "C", 1, IN_WEEK], [4, "5.0", "C", -1, LATER]]
    found = purchases(orders(rows))
    assert found.product_ids == ["A", "B"]
    assert found.pseudonyms.tolist() == [Pseudonyms("key")("17850")]
    table = np.column_stack([found.order, found.shopper, found.product])
    assert table.tolist() == [[0, GUEST, 1], [1, 0, 0], [1, 0, 1]]
    assert purchases(orders(rows), until=Inputs().moment(LATER)).product_ids == ["B", "C"]


def test_purchases_leave_out_a_stray():
    assert "FUTURE" not in purchases(PLAIN).product_ids


def test_a_customer_map_gives_the_storefronts_ids(orders, tmp_path):
    path = orders(
        [[n, who, "A", 1, IN_WEEK] for n, who in enumerate(["Ann@x.io", "b@x.io", "007"])]
    )
    rows = [["Customer ID", "Email"], ["007", "ann@X.io"], ["8", "b@x.io"]]
    known = purchases(path, customer_map=write(tmp_path / "map.csv", rows)).pseudonyms.tolist()
    assert len(known) == 3  # The unmapped 007 is not taken for Ann.
    assert {Pseudonyms("key")("007"), Pseudonyms("key")("8")} < set(known)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["zed", 1]], "only 0 of 25"),
        ([["zed", 1], ["zed", 2]], "line 3 gives a customer a second"),
    ],
)
def test_a_bad_customer_map_is_refused_without_naming_anyone(tmp_path, rows, message):
    path = write(tmp_path / "map.csv", [["customer_id", "user_id"], *rows])
    with pytest.raises(UserError, match=message) as refusal:
        week(PLAIN, customer_map=path)
    assert "zed" not in str(refusal.value)


def test_a_map_is_read_by_the_column_that_the_orders_hold(orders, tmp_path):
    rows = [["customer_id", "email", "user_id"], ["c0", "a@x.io", "u"], ["c1", "b@x.io", "NULL"]]
    path = write(tmp_path / "map.csv", rows)
    for customers in (["c0", "c1"], ["a@x.io", "b@x.io"]):
        lines = orders([[who, who, "A", 1, IN_WEEK] for who in customers])
        known = purchases(lines, customer_map=path).pseudonyms.tolist()
        assert Pseudonyms("key")("u") in known and Pseudonyms("key")("NULL") not in known


def test_events_without_a_purchase_say_what_they_were(orders):
    path = orders(
        [["u", "A", 1773400000, "Like"]], ["USER_ID", "ITEM_ID", "TIMESTAMP", "EVENT_TYPE"]
    )
    with pytest.raises(UserError, match="not sales: Like"):
        purchases(path)


def test_purchases_keep_the_commonest_title_and_the_median_price(orders):
    rows = [
        [n, "c", "A", 1, IN_WEEK, *row] for n, row in enumerate([["x", 1], ["Mug", 2], ["Mug", 9]])
    ]
    found = purchases(
        orders([*rows, [9, "c", "B", 1, IN_WEEK, "", ""]], [*HEADER, "title", "price"])
    )
    assert found.titles == ["Mug", ""]
    np.testing.assert_equal(found.prices, [2, np.nan])


def test_a_later_return_is_not_known_before_a_cut(orders):
    path = orders([[1, "c", "A", 1, IN_WEEK], [2, "c", "A", -1, LATER], [3, "c", "B", 1, LATER]])
    with open_history(Inputs((path,)), Pseudonyms("key")) as history:
        assert history.purchases(cut=Inputs().moment(LATER)).product_ids == ["A", "B"]
        assert history.purchases().product_ids == ["B"]


def test_spending_is_net_and_leaves_guests_out(orders):
    rows = [[1, "7.0", "A", 3, IN_WEEK, "$7.50"], [2, "7", "A", -1, LATER, "-2.50"]]
    rows += [[3, "7", "B", 1, LATER, "1,000.00"], [4, "", "B", 1, LATER, 5]]
    inputs = Inputs((orders(rows, [*HEADER, "line total"]),))
    assert read_spending(inputs, 0, 2e9)[0] == {"7": Spending(orders=2, revenue=1005)}
    with pytest.raises(UserError, match="no prices"):
        read_spending(Inputs((PLAIN,)), 0, 2e9)


def test_history_starts_later_rather_than_grow_too_long(orders, monkeypatch):
    monkeypatch.setattr("understudy_models.orders.reader.HISTORY_LINES", 5)
    rows = bought({"A": 2}) + bought({"B": 2}, "2026-03-01 12:00") + bought({"C": 2}, "2026-02-01")
    inputs = Inputs((orders(rows),))
    start, end, since = map(inputs.moment, ("2026-03-09", "2026-03-16", "2026-01-01"))
    with duck_engine() as engine:
        read = Orders(engine, inputs).read_sales(start, end, None, since)
        assert set(engine.rows(f"SELECT product FROM {read.history}")) == {("A",), ("B",)}
    assert (read.summary.counted, read.summary.outside_window) == (2, 4)
