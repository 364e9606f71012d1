"""Invented exports under each platform's headers, in one table or several."""

# ruff: noqa: E501
import json

import openpyxl
import pytest

from tests.support.exports import HEADER, IN_WEEK, bought, week, write
from understudy_models.errors import UserError

# In each, KEPT sold and nothing else did.
EXPORTS = {
    "Wix": {
        "Orders.csv": """Order number,Date created,Time,Contact email,Item,SKU,Qty,Quantity refunded,Price,Payment status,Fulfillment status,Refunded amount
1,"Mar 13, 2026",9:00:00 AM,a@x.io,Mug,KEPT,2,1,9.5,Partially refunded,Fulfilled,9.5
1,"Mar 13, 2026",9:00:00 AM,a@x.io,Cup,CUP,1,1,9.5,Partially refunded,Fulfilled,9.5
2,"Mar 13, 2026",9:00:00 AM,b@x.io,Hat,HAT,1,0,9.5,Unpaid,Unfulfilled,0
3,"Mar 13, 2026",9:00:00 AM,c@x.io,Cap,CAP,1,0,9.5,Paid,Canceled,0"""
    },
    "Etsy": {
        "items.csv": """Sale Date,Item Name,Buyer,Quantity,Price,Transaction ID,Listing ID,Order ID,SKU
03/12/26,Mug,Ann (ann),1,9.50,900,555,700,KEPT"""
    },
    "Squarespace": {
        "orders.csv": """Order ID,Email,Financial Status,Amount Refunded,Created at,Lineitem quantity,Lineitem name,Lineitem sku
1,a@x.io,PAID,0,2026-01-13 10:00:00 -0500,1,Old,OLD
1,a@x.io,,,,1,Older,OLDER
2,b@x.io,REFUNDED,9,2026-03-13 10:00:00 -0500,1,Hat,HAT
2,b@x.io,,,,1,Cap,CAP
3,c@x.io,PAID,2,2026-03-13 10:00:00 -0500,1,Mug,KEPT"""
    },
    "Magento": {
        "sales_order.csv": """entity_id,state,status,customer_id,increment_id,customer_email,created_at,total_refunded
1,complete,complete,NULL,000000101,a@x.io,2026-03-13 10:00:00,2.0000
2,closed,closed,7,000000102,b@x.io,2026-03-13 10:00:00,9.0000
3,new,pending,8,000000103,c@x.io,2026-03-13 10:00:00,NULL""",
        "sales_order_item.csv": """item_id,order_id,parent_item_id,created_at,updated_at,sku,qty_ordered,qty_refunded,amount_refunded,price
1,1,NULL,2026-03-13 10:00:00,2026-03-13 10:00:00,KEPT,1.0000,0.0000,2.0000,9.0000
2,1,1,2026-03-13 10:00:00,2026-03-13 10:00:01,CHILD,1.0000,0.0000,0.0000,9.0000
3,2,NULL,2026-03-13 10:00:00,2026-03-13 10:00:00,HAT,1.0000,0.0000,0.0000,9.0000
4,3,NULL,2026-03-13 10:00:00,2026-03-13 10:00:00,CAP,1.0000,0.0000,0.0000,9.0000""",
    },
    "PrestaShop": {
        "ps_orders.csv": """id_order;reference;id_customer;current_state;date_add
1;XKBKNABJK;2;5;2026-03-13 10:00:00
2;OHSATSERP;3;6;2026-03-13 10:00:00
3;UOYEVOLI;4;10;2026-03-13 10:00:00
4;FFATNOMMJ;5;5;2026-01-13 10:00:00""",
        "ps_order_detail.csv": """id_order_detail;id_order;product_id;product_quantity;product_quantity_refunded;unit_price_tax_incl
1;1;KEPT;1;0;23.900000
2;1;CUP;1;1;23.900000
3;2;HAT;1;0;23.900000
4;3;CAP;1;0;23.900000
5;4;OLD;1;0;23.900000""",
    },
    "plain": {
        "orders.csv": """id,order_number,user_id,financial_status,created_at,updated_at
1,1001,a,paid,2026-03-13,2026-03-13
2,1002,b,paid,2026-03-13,2026-03-13
2,1002,b,refunded,2026-03-13,2026-03-14
3,1003,c,paid,2026-03-13,2026-03-13""",
        "order_items.csv": "id,order_id,sku,quantity\n1,1,KEPT,2\n2,2,HAT,1\n3,3,CAP,1\n4,1,CUP,1",
        "returns.csv": "order_id,sku,quantity\n1,KEPT,1\n3,CAP,1\n1,CUP,",
    },
    "Amazon": {
        "report.csv": """amazon-order-id,purchase-date,last-updated-date,order-status,sku,item-status,quantity,item-price
1,2026-03-13T10:00:00Z,2026-03-13T10:00:00Z,Shipped,KEPT,Shipped,1,9.50
1,2026-03-13T10:00:00Z,2026-03-13T10:00:00Z,Shipped,KEPT,Cancelled,1,
2,2026-03-13T10:00:00Z,2026-03-13T10:00:00Z,Pending,HAT,Unshipped,1,"""
    },
}


@pytest.mark.parametrize("platform", EXPORTS)
def test_a_platforms_export(tmp_path, platform):
    for name, text in EXPORTS[platform].items():
        (tmp_path / name).write_text(text)
    ranking, summary = week(tmp_path)
    assert (ranking, summary.counted, summary.unreadable) == (["KEPT"], 1, 0)
    assert summary.sources[0].format.startswith(platform)


def test_an_etsy_listing_without_a_sku_is_found_by_its_title(tmp_path):
    (orders := tmp_path / "items.csv").write_text(EXPORTS["Etsy"]["items.csv"].removesuffix("KEPT"))
    rows = [
        ["TITLE", "DESCRIPTION", "PRICE", "CURRENCY_CODE", "QUANTITY", "TAGS", "MATERIALS", "SKU"],
        ["Mug", "", 9, "USD", 3, "", "", "M-1"],
    ]
    assert week(orders, catalog=write(tmp_path / "listings.csv", rows))[0] == ["M-1"]


def test_items_without_their_orders_are_unreadable(tmp_path):
    write(tmp_path / "orders.csv", [["order_id", "created_at"], [0, IN_WEEK]])
    write(tmp_path / "items.csv", [["order_id", "sku"], *([n, "A"] for n in range(9))])
    with pytest.raises(UserError, match=r"items.csv line 3: its order is not among the orders"):
        week(tmp_path)


def test_a_column_may_be_named_in_either_of_two_files(tmp_path):
    write(tmp_path / "orders.csv", [["Nr", "Datum"], [1, IN_WEEK]])
    write(tmp_path / "items.csv", [["Nr", "Artikel"], [1, "A"]])
    columns = {"order_id": "Nr", "ordered_at": "Datum", "product_id": "Artikel"}
    assert week(tmp_path, columns=columns)[0] == ["A"]


def test_a_list_of_customers_is_not_taken_for_orders(tmp_path):
    write(tmp_path / "orders.csv", [HEADER, *bought({"A": 1})])
    write(tmp_path / "members.csv", [["id", "email", "created_at"], [1, "a@x.io", IN_WEEK]])
    with pytest.raises(UserError, match=r"members.csv: .*What does it hold"):
        week(tmp_path)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SOLD = [HEADER, [1, "a", "A", 1, IN_WEEK], [2, "b", "B", 1, IN_WEEK]]


@pytest.mark.parametrize(
    "returns",
    [
        [["Order ID"], [1]],
        [["Order ID", "Returned"], [1, "Yes"], [2, "No"]],
        [["Order ID", "SKU", "Status"], [1, "A", "approved"], [2, "B", "rejected"]],
        [HEADER, ["R1", "a", "A", 1, "2026-03-14"]],
        [HEADER, ["R1", "a", "A", -1, "2026-03-14"]],
    ],
)
def test_a_sheet_of_returns(tmp_path, returns):
    path = workbook(tmp_path / "o.xlsx", Orders=SOLD, Returns=returns, People=[["Region"], ["N"]])
    ranking, summary = week(path)
    assert (ranking, summary.notes) == (["B"], [f"not used: {path} [People]"])


@pytest.mark.parametrize("name", ["Refunds", "Refund log"])
def test_a_sheet_that_may_undo_sales_and_is_not_understood(tmp_path, name):
    path = workbook(tmp_path / "o.xlsx", Orders=SOLD, **{name: [["Order ID", "Amount"], [1, 2]]})
    with pytest.raises(UserError, match=rf"(?s)\[{name}\]: .*--ignore"):
        week(path)
    assert week(path, ignore=(name,))[0] == ["A", "B"]


@pytest.mark.parametrize(("amounts", "leader"), [(["1.250", "9,50"], "A"), ([1.125, 9], "B")])
def test_a_workbook_with_decimal_commas_has_points_between_thousands(tmp_path, amounts, leader):
    rows = [["sku", "date", "quantity", "price"], ["A", IN_WEEK, *amounts], ["B", IN_WEEK, 2, 9]]
    assert week(workbook(tmp_path / "o.xlsx", Orders=rows))[0][0] == leader


def test_folders_give_the_columns_that_files_lack(tmp_path):
    for status, day, product in (("paid", 13, "A"), ("cancelled", 13, "B"), ("paid", 1, "C")):
        (folder := tmp_path / f"status={status}/year=2026/month=3/day={day}").mkdir(parents=True)
        write(folder / "part.csv", [["order_id", "sku"], [product, product]])
    assert week(tmp_path)[0] == ["A"]


def test_a_json_key_that_first_appears_far_down(tmp_path):
    lines = [{"sku": "A", "date": IN_WEEK, "note": "x" * 30}] * 21_000
    lines.append({"sku": "B", "date": IN_WEEK, "cancelled_at": IN_WEEK})
    (path := tmp_path / "o.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert week(path)[0] == ["A"]
