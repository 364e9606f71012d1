"""One parser for each kind of cell, and what a column's values look like."""

from collections import Counter

import pytest

from tests.support.exports import write
from understudy_models.tables import cell_sql
from understudy_models.tables.cells import NumberStyle, is_marked, parse_flag
from understudy_models.tables.columns import Column, Kind, profile
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.file_tables import open_tables
from understudy_models.tables.formats import Format, Schema

AMOUNTS = {
    "9.50": 9.5, "9,50": 9.5, ".5": 0.5, "$1,234.50": 1234.5, "1.234,50 EUR": 1234.5,
    "12 000원": 12000, "12,-": 12, "CHF 12.-": 12, "1'200.\u2013": 1200, "Fr. 12.50": 12.5,
    "Rs.1,20,000": 120000, "12 kr.": 12, "-$5": -5, "$-5": -5, "(5.00)": -5, "5-": -5,
    "5 (incl. VAT)": 5, "1e3": 1000, "1.234.567": 1234567, "0.500": 0.5, "\uff15": 5,
    "": None, "#DIV/0!": None, "nan": None, "1e999": None, "13.03.2026": None, "5 to 6": None,
}  # fmt: skip


def test_money():
    assert {cell: NumberStyle().money(cell) for cell in AMOUNTS} == AMOUNTS


def test_a_number_names_no_currency():
    assert [NumberStyle().number(cell) for cell in ("$5", "5 pcs", "(5)")] == [None, None, -5]


@pytest.mark.parametrize(
    ("others", "semicolons", "with_point", "with_comma"),
    [
        ([], False, 5, 5000),
        ([], True, 5000, 5000),
        (["0,05"], False, 5000, 5),
        (["12,-"], False, 5000, 5),
        (["9.50"], True, 5, 5000),
        (["9.50", "9,50"], False, 5, 5000),
    ],
)
def test_a_files_other_numbers_show_its_decimal_mark(others, semicolons, with_point, with_comma):
    style = NumberStyle.of(["5.000", "5,000", *others], semicolons=semicolons)
    assert (style.number("5.000"), style.number("5,000")) == (with_point, with_comma)


def test_flags():
    cells = ["Yes", "1.0", "FALSE", "0", "-1", "", "maybe"]
    assert list(map(parse_flag, cells)) == [True, True, False, False, None, None, None]


def test_python_and_sql_find_the_same_cells_marked():
    cells = dict.fromkeys(["yes", "2026-03-14", "9.50", "X"], True)
    cells |= dict.fromkeys(["No", "0.00", "$0", "0000-00-00", "01/01/1970", "NULL", "[]"], False)
    with duck_engine() as engine:
        engine.load("cells", ["cell"], ([cell] for cell in cells))
        in_sql = dict(engine.rows(f"SELECT cell, {cell_sql.marked(engine, 'cell')} FROM cells"))
    assert in_sql == {cell: is_marked(cell) for cell in cells} == cells


@pytest.mark.parametrize(
    ("cells", "kind", "has_gaps"),
    [
        (["EUR"] * 3, Kind.CONSTANT, False),
        (["0", ""], Kind.CONSTANT, True),
        (["N", "F"], Kind.CODES, True),
        (["5", "7", "11"], Kind.CODES, False),
        (["x", "", ""], Kind.CODES, True),
        (["Payment is still due", "Cancelled by the buyer"] * 9, Kind.CODES, False),
        (["9.50", "12.00"], Kind.NUMBERS, False),
        (["$9.50", "$0.00"], Kind.NUMBERS, True),
        (["1"] * 99 + list(map(str, range(-9, 40))), Kind.NUMBERS, True),
        (list(map(str, range(50))), Kind.IDS, False),
        ([f"RMA-{n}" for n in range(50)] + [""], Kind.IDS, True),
        ([f"ring bell {n}" for n in range(1, 50)], Kind.TEXT, False),
        (["CA", "NY", "TX"], Kind.TEXT, False),
        (["10:30", "9:15 AM"], Kind.TEXT, False),
        (["2026-03-14 10:00", "0000-00-00"], Kind.TIMES, True),
        (["Mar 14, 2026", "14.03.26", "1773394200"], Kind.TIMES, False),
    ],
)
def test_what_a_column_looks_like(cells, kind, has_gaps):
    column = Column("x", Counter(cells))
    assert (column.kind, column.has_gaps) == (kind, has_gaps)


def test_a_profile_finds_a_rare_value(tmp_path):
    rows = [["n", "flag"], *([n, "a"] for n in range(20_000)), [0, "b"], [0, ""]]
    tables = open_tables([write(tmp_path / "t.csv", rows)], Schema([Format("plain")], (), ""), None)
    with duck_engine() as engine:
        ids, flags = profile(engine, tables, [0, 1]).values()
    assert (ids.kind, flags.values) == (Kind.IDS, {"a": 20_000, "b": 1, "": 1})
