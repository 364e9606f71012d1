"""However a file is saved, it gives the clean file's ranking, or an error that says why not."""

import gzip
import json
import zipfile
from datetime import datetime

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exports import (
    EXPECTED,
    HEADER,
    IN_WEEK,
    PLAIN,
    SAMPLES,
    bought,
    plain_rows,
    week,
    write,
)
from understudy_models.errors import UserError


@pytest.mark.parametrize("as_of", ["2026-03-16", "latest"])
@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("orders-*")), ids=lambda path: path.name)
def test_every_sample_ranks_right(sample, as_of, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1.9e9)  # So that no stray is merely in the future.
    ranking, account = week(sample, as_of=as_of)
    assert ranking == EXPECTED
    assert (account.counted, account.outside_window, account.unreadable) == (25, 13, 0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp949"])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_encodings_and_separators(tmp_path, encoding, delimiter):
    path = write(tmp_path / "o.csv", plain_rows(), encoding, delimiter=delimiter)
    assert week(path)[0] == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "product"),
    [
        ("cp1252", "café"),
        ("cp1252", "Größe"),
        ("cp1252", "crème €5"),
        ("cp949", "머그컵"),
        ("utf-16-le", "mug"),
        ("utf-16-be", "mug"),
        ("utf-8", "玻扳查慧머그"),
    ],
)
def test_one_rare_word_keeps_its_spelling(tmp_path, encoding, product):
    rows = [HEADER, *bought({"A": 300, product: 1})]
    assert week(write(tmp_path / "o.csv", rows, encoding))[0] == ["A", product]


def test_an_encoding_can_be_named(tmp_path):
    path = write(tmp_path / "o.csv", [HEADER, *bought({"кружка": 1})], "cp1251")
    assert week(path, encoding="cp1251")[0] == ["кружка"]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "Orders\n\nMarch,2026\n" + text.replace("\n", "\n\n,,,,\n"),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\n", 9),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("Z\n", "Z,,\n"),
        lambda text: text.replace("order_id,customer_id", "ORDER ID,Customer-Id"),
        lambda text: text.replace("00123", '="00123"', 3).replace(",00123", ",'00123", 3),
        lambda text: text + text.partition("\n")[0] + "\nTotal,,,5000,\n",
    ],
)
def test_untidy_text(tmp_path, change):
    path = tmp_path / "o'[1]*.csv"
    path.write_bytes(change(PLAIN.read_text(encoding="utf-8")).encode())
    assert week(path)[0] == EXPECTED


CELLS = st.tuples(
    st.sampled_from(["1", "2", " NULL"]),
    st.sampled_from(["", "ann", '"b, c"', '"two\nlines"', '5" disk', '"Big" mug']),
    st.sampled_from(["A", " B", '"C"', '  "D"', ' "é"', ""]),
    st.sampled_from(["1", "-1"]),
    st.sampled_from([IN_WEEK, "2026-01-01 10:00:00", "soon"]),
    st.sampled_from(["", " ", "\t", "extra"]),
)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(CELLS, st.sampled_from([5, 5, 5, 0, 2, 6])), min_size=1, max_size=8),
    st.sampled_from(["", "Orders\n\n"]),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_the_quick_ways_to_read_agree_with_the_careful_one(tmp_path_factory, rows, title, encoding):
    def read(header):
        path = tmp_path_factory.getbasetemp() / "untidy.csv"
        lines = [title + header, *(",".join(cells[:width]) for cells, width in rows)]
        path.write_text("\n".join(lines), encoding=encoding)
        return week(path, max_unreadable=100)

    # Spaces in the header have the file read row by row.
    assert read(",".join(HEADER)) == read(" ,".join(HEADER))


@pytest.mark.parametrize("short_line", ["", "Total,5\n"])
@pytest.mark.parametrize("title", ["", "Orders\n"])
def test_an_unclosed_quote_far_down_swallows_no_orders(tmp_path, title, short_line):
    above, below = (f"{product},{IN_WEEK},\n" * 1100 for product in "AB")
    text = f'{title}product_id,ordered_at,note\n{short_line}{above}A,{IN_WEEK},"oops\n{below}'
    (path := tmp_path / "o.csv").write_text(text)
    with pytest.raises(UserError, match=r"line 110\d opens a quote"):
        week(path)


def test_gzip_is_known_by_its_content(tmp_path):
    (path := tmp_path / "orders").write_bytes(gzip.compress(PLAIN.read_bytes()))
    assert week(path)[0] == EXPECTED


@pytest.mark.parametrize("kind", ["VARCHAR", "TIMESTAMP", "TIMESTAMPTZ", "DATE", "TIMESTAMP_NS"])
def test_parquet(tmp_path, kind):
    duckdb.sql(
        f"""COPY (SELECT * REPLACE (ordered_at::{kind} AS ordered_at, quantity::INT AS quantity)
        FROM read_csv('{PLAIN}', all_varchar = true)) TO '{tmp_path}/o.parquet'"""
    )
    assert week(tmp_path)[0] == EXPECTED


def test_json_lines_with_a_broken_line(tmp_path):
    header, *rows = plain_rows()
    lines = [json.dumps(dict(zip(header, r, strict=True)) | {"quantity": int(r[3])}) for r in rows]
    (path := tmp_path / "o.jsonl").write_text("\n".join(lines))
    assert week(path)[0] == EXPECTED
    path.write_text("\n".join([*lines[:2], "", '{"order_id": ', *lines[2:]]))
    ranking, account = week(path)
    assert (ranking, [bad.line for bad in account.unreadable_lines]) == (EXPECTED, [4])


def test_naver_workbook_with_a_cover_sheet_and_title_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["안내"])
    sheet = book.create_sheet()
    sheet["B2"] = "주문 내역"
    sheet.append(
        [None, "상품주문번호", "주문번호", "구매자ID", "상품번호", "수량", "주문일시", "주문상태"]
    )
    when = datetime(2026, 3, 13, 9)
    for line, (order, product, status) in enumerate(
        [
            (1, 77, "구매확정"),
            (1, 77, "구매확정"),
            (1, 88, "취소철회"),
            (2, 88, "배송중"),
            (3, 99, "취소"),
        ]
    ):
        sheet.append([None, line, order, None, product, 1, when, status])
    sheet.append([None, 9, 4, None, 77, 1, "soon", ""])
    sheet.append([])
    for line in range(9):
        sheet.append([None, line, 5, None, 66, 1, datetime(2020, 1, 1), ""])
    book.save(tmp_path / "o.xlsx")
    ranking, account = week(tmp_path / "o.xlsx")
    assert (ranking, account.sources[0].format) == (["88", "77"], "Naver")
    assert [bad.line for bad in account.unreadable_lines] == [9]


def test_woocommerce_advanced_export(tmp_path):
    header = ["Order Number", "Email (Billing)", "SKU", "Quantity", "Order Date", "Order Status"]
    rows = [[*row, "Completed"] for row in plain_rows()[1:]]
    assert week(write(tmp_path / "o.csv", [header, *rows]))[0] == EXPECTED


def test_personalize_counts_purchases_and_not_views(tmp_path):
    rows = [["u1", "A", 1773400000, "Purchase"], ["u1", "C", 1773400000, "OrderCompleted"]]
    rows += [["u2", "B", 1773400000, event] for event in ("ViewProduct", "begin_checkout")]
    path = write(tmp_path / "o.csv", [["USER_ID", "ITEM_ID", "TIMESTAMP", "EVENT_TYPE"], *rows])
    assert week(path)[0] == ["A", "C"]


def test_shopify_later_rows_follow_their_order(tmp_path):
    (path := tmp_path / "o.csv").write_text(
        "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku\n"
        "#1,a@x.io,refunded,2026-03-13 10:00:00 -0500,1,Hat,HAT\n#1,,,,1,Cap,CAP\n"
        "#2,b@x.io,paid,2026-03-13 10:00:00 -0500,1,Hat,HAT\n#2,,,,1,Blue mug,\n"
        "#3,B@x.io,paid,2026-03-14 10:00:00 -0500,2,Hat,HAT\n#3,,,,1,Blue mug,\n"
        "#4,c@x.io,paid,2026-01-13 10:00:00 -0500,1,Hat,HAT\n#4,,,,1,Cap,CAP\n"
    )
    ranking, account = week(path)
    assert ranking == ["HAT", "Blue mug"]
    assert (account.counted, account.cancelled, account.outside_window) == (4, 2, 2)


def test_online_retail_fees_are_not_products(tmp_path):
    header = ["InvoiceNo", "CustomerID", "StockCode", "Quantity", "InvoiceDate"]
    rows = [header, *bought({"POST": 5, "gift_0001_20": 3, "POSTER": 1})]
    ranking, account = week(write(tmp_path / "o.csv", rows))
    assert (ranking, account.not_products) == (["POSTER"], 8)


def test_any_other_format_is_mapped_by_column(tmp_path):
    path = write(tmp_path / "o.csv", [["a", "b", "c", "d", "e"], *plain_rows()[1:]])
    with pytest.raises(UserError, match=r"(?s)--column product_id=c.*--column ordered_at=e"):
        week(path)
    assert week(path, columns=dict(zip(HEADER, "ABCDE", strict=True)))[0] == EXPECTED
    with pytest.raises(UserError, match="no column named 'nope'"):
        week(PLAIN, columns={"quantity": "nope"})


def test_magento_is_told_that_it_has_no_products(tmp_path):
    rows = [["ID", "Purchase Point", "Purchase Date", "Status"], [1, "Main", "Mar 13, 2026", "ok"]]
    with pytest.raises(UserError, match=r"for product_id.*holds no products.*'Purchase Date'"):
        week(write(tmp_path / "o.csv", rows))


def test_a_folder_of_overlapping_exports_counts_each_order_once(tmp_path):
    write(tmp_path / "1.csv", [HEADER, *bought({"A": 3, "B": 2})])
    cancelled = [[*row, "cancelled"] for row in bought({"A": 2})]
    write(tmp_path / "2.csv", [[*HEADER, "status"], *cancelled, *bought({"B": 2})])
    (tmp_path / "_SUCCESS").touch()
    ranking, account = week(tmp_path, tmp_path / "1.csv")
    assert (ranking, account.counted, account.repeated) == (["B", "A"], 3, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(PLAIN.read_bytes())[:-40], "cut short"),
        (b"PAR1 and no more", "cut short"),
        (bytes(range(256)) * 9, "not Parquet|no column"),
        (PLAIN.read_bytes().replace(b"1002,c2,NA", b'1002,c2,"NA'), "line 9 opens a quote"),
        (b"x" * 3_000_000, "a line of over"),
        (b"sku,SKU,date\nA,B,2026-03-13\n", "two columns named"),
        (b'[{"customer": "ann", "sku": "A"}]', "one JSON array"),
        (b'{"product": {"sku": "A"}, "date": "2026-03-13"}', "'product' holds lists or objects"),
    ],
    ids=range(9),
)
def test_a_damaged_file_is_refused_by_name(tmp_path, content, message):
    (path := tmp_path / "o.csv").write_bytes(content)
    with pytest.raises(UserError, match=f"o.csv.*({message})"):
        week(path)


def test_a_zip_archive_is_not_taken_for_a_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "o.zip", "w") as archive:
        archive.write(PLAIN, "o.csv")
    with pytest.raises(UserError, match="unpack it"):
        week(tmp_path / "o.zip")


def test_decimal_ids_lose_their_scale(tmp_path):
    duckdb.sql(
        f"""COPY (SELECT i AS order_id, (i // 6 * i)::DECIMAL(38, 9) AS customer_id,
            (101 + i // 6)::DECIMAL(38, 9) AS product_id, DATE '2026-03-13' AS ordered_at
        FROM range(9) AS lines(i)) TO '{tmp_path}/o.parquet'"""
    )
    assert week(tmp_path)[0] == ["101", "102"]


def test_a_parquet_list_is_no_product(tmp_path):
    duckdb.sql(f"COPY (SELECT ['A'] AS sku, '2026-03-13' AS date) TO '{tmp_path}/o.parquet'")
    with pytest.raises(UserError, match="'sku' holds lists"):
        week(tmp_path)


def test_daily_files_with_totals_and_an_empty_day(tmp_path):
    for day in range(10, 15):
        rows = [HEADER, *bought({"A": 2}, f"2026-03-{day}"), ["Total", "", "", 2, ""]]
        write(tmp_path / f"{day}.csv", rows)
    (tmp_path / "15.csv").touch()
    ranking, account = week(tmp_path)
    assert (ranking, account.counted, account.blank) == (["A"], 10, 5)
