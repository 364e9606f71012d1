"""Invented exports in shapes that could pass a view, a fee or a return off as a sale."""

# ruff: noqa: E501
import pytest

from tests.support.exports import IN_WEEK, week
from understudy_models.errors import UserError

LINES = "order_id,customer_id,sku,quantity,created_at"
SOLD = f"{LINES}\n1,a,KEPT,1,@\n2,b,HAT,1,@"

# In each, KEPT sold and nothing else did. `@` is a time in the week, and `@@` the day after.
READ = {
    "Google Analytics": """event_date,event_timestamp,event_name,user_id,user_pseudo_id,ecommerce.transaction_id,items.item_id,items.quantity
20260313,1773400000000000,view_item,,1.1,(not set),HAT,
20260313,1773400001000000,purchase,,1.1,T1,KEPT,1
20260313,1773400002000000,purchase,,2.2,T2,CAP,1
20260314,1773490000000000,refund,,2.2,T2,(not set),""",
    "events under `type`": "user_id,item_id,timestamp,type\na,KEPT,@,purchase\na,HAT,@,view",
    "events under `interaction`": "user_id,item_id,timestamp,interaction\na,KEPT,@,purchase\na,HAT,@,view",
    "a refund event with no order": "user_id,item_id,timestamp,event\na,KEPT,@,purchase\na,HAT,@,purchase\na,HAT,@@,refund",
    "a till's returns": f"{LINES},transaction_type\n1,a,KEPT,1,@,Sale\n2,b,HAT,1,@,Sale\n3,b,HAT,1,@,Return",
    "shipping as a line": f"{LINES},order_item_type\n1,a,KEPT,1,@,line_item\n1,a,Flat rate,1,@,shipping\n1,a,,,@,Shipping Line",
    "shipping beside products": f"{LINES},type\n1,a,KEPT,1,@,product\n1,a,DHL,1,@,shipping",
    "tips": f"{LINES}\n1,a,KEPT,1,@\n1,a,TIP,1,@\n1,a,Gratuity,1,@",
    "a flag for paid": f"{LINES},is_paid\n1,a,KEPT,1,@,true\n2,b,HAT,1,@,false",
    "post_status": f"{LINES},post_status\n1,a,KEPT,1,@,wc-completed\n2,b,HAT,1,@,wc-cancelled",
    "a date of cancellation": f"{LINES},Cancel Date\n1,a,KEPT,1,@,\n2,b,HAT,1,@,@@",
    "states of addresses": f"{LINES},state,returnStatus,is_refundable\n1,a,KEPT,1,@,OK,NO_RETURN,true",
    "a change feed": f"{LINES},__op\n1,a,KEPT,1,@,c\n2,b,HAT,1,@,c\n2,b,HAT,1,@,d",
    "an edited order with line ids": f"""{LINES},line_item_id,updated_at
1,a,KEPT,1,@,11,@
1,a,HAT,1,@,12,@
1,a,KEPT,1,@,11,@@""",
    "Shopify": """Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Lineitem fulfillment status,Refunded Amount
#1,a,partially_refunded,@,1,Mug,KEPT,pending,9.00
#1,a,,@,1,Hat,HAT,restocked,""",
    "Magento, joined": """item_id,order_id,parent_item_id,created_at,sku,qty_ordered,status
1,1,,@,KEPT,1,complete
2,2,,@,HAT,1,closed""",
    "BigCommerce": {
        "orders.csv": """id,customer_id,date_created,date_modified,status_id,status,payment_status,refunded_amount,is_deleted
1,4,"Fri, 13 Mar 2026 10:00:00 +0000","Fri, 13 Mar 2026 10:00:00 +0000",10,Completed,captured,3.0000,false
2,5,"Fri, 13 Mar 2026 10:00:00 +0000","Fri, 13 Mar 2026 10:00:00 +0000",13,Disputed,captured,0.0000,false""",
        "order_products.csv": """id,order_id,sku,type,quantity,is_refunded,quantity_refunded,refund_amount,return_id
1,1,KEPT,physical,2,true,1,3.0000,7
2,2,HAT,physical,1,false,0,0.0000,0""",
    },
    "WooCommerce's tables": {
        "wc_order_stats.csv": """order_id,parent_id,date_created,num_items_sold,returning_customer,status,customer_id
1,0,@,2,1,wc-completed,4
2,0,@,1,0,wc-on-hold,5
3,1,@@,-1,,wc-completed,4""",
        "wc_order_product_lookup.csv": """order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty,product_net_revenue
1,1,KEPT,0,4,@,1,9
2,1,CAP,0,4,@,1,9
3,2,HAT,0,5,@,1,9
4,3,CAP,0,4,@@,-1,-9""",
    },
    "Odoo, where `sent` is a quotation": """order_id,order_partner_id,product_id,product_uom_qty,date_order,state
1,a,KEPT,1,@,sale
2,b,HAT,1,@,sent
3,c,CAP,1,@,cancel""",
    "items with the time at which they were loaded": {
        "orders.csv": "order_id,customer_id,created_at\n1,a,@\n2,b,2025-11-01",
        "order_items.csv": "order_id,sku,created_at\n1,KEPT,@@\n2,HAT,@@",
    },
    "whole francs": "order_id;sku;price;ordered_at\n1;KEPT;12,-;@\n2;GIFT;0,-;@",
    "a point between thousands": 'order_id,sku,quantity,price,ordered_at\n1,KEPT,5.000,"0,05",@\n1,KEPT,-5,"0,05",@@',
    "parts with no suffix": {
        "unload/0000_part_00": f"{LINES}\n1,a,KEPT,1,@",
        "unload/manifest": "{}",
    },
    "a folder of returns": {
        "orders/2026-03-13.csv": SOLD,
        "returns/2026-03-14.csv": f"{LINES}\n2,b,HAT,1,@@",
    },
    "a shop's name on its returns": {
        "shop_orders.csv": SOLD,
        "shop_returns_march.csv": f"{LINES}\n2,b,HAT,1,@@",
    },
    "a dump with its products": {
        "orders.csv": f"{LINES}\n1,a,KEPT,1,@",
        "products.csv": "id,sku,quantity,created_at\n1,NEW,40,@",
        "customers.csv": "id,email,created_at\n1,a,@",
    },
    "daily orders and items": {
        "13/orders.csv": "id,customer_id,status,created_at,updated_at\n1,a,pending,@,@\n2,b,paid,@,@",
        "13/order_items.csv": "order_id,sku,quantity\n1,KEPT,1\n2,HAT,1",
        "14/orders.csv": "id,customer_id,status,created_at,updated_at\n1,a,paid,@,@@\n2,b,refunded,@,@@",
        "14/order_items.csv": "order_id,sku,quantity\n1,KEPT,1\n2,HAT,1",
    },
    "orders with their total quantity": {
        "orders.csv": "order_id,customer_id,status,created_at,quantity\n1,a,paid,@,1\n2,b,cancelled,@,1",
        "items.csv": "order_id,sku,quantity\n1,KEPT,1\n2,HAT,1",
    },
    "a later export of orders alone": {
        "lines.csv": f"{LINES},status,updated_at\n1,a,KEPT,1,@,pending,@\n2,b,HAT,1,@,paid,@",
        "orders.csv": "order_id,status,updated_at\n1,paid,@@\n2,cancelled,@@",
    },
}
REFUSED = {
    "state": f"{LINES},state\n1,a,KEPT,1,@,complete\n2,b,HAT,1,@,canceled",
    "Bestellstatus": f"{LINES},Bestellstatus\n1,a,KEPT,1,@,versendet\n2,b,HAT,1,@,Storniert",
    "kind": f"{LINES},kind\n1,a,KEPT,1,@,purchase\n2,b,HAT,1,@,view",
    "returnflag": f"{LINES},returnflag\n1,a,KEPT,1,@,N\n2,b,HAT,1,@,R",
    "Retoure": f"{LINES},Retoure\n1,a,KEPT,1,@,nein\n2,b,HAT,1,@,ja",
    "reversed_on": f"{LINES},reversed_on\n1,a,KEPT,1,@,\n2,b,HAT,1,@,@@",
    "paid": f"{LINES},paid\n1,a,KEPT,1,@,no\n2,b,HAT,1,@,no\n3,c,CAP,1,@,yes",
    "orders_with_returns": {"orders.csv": SOLD, "orders_with_returns.csv": f"{LINES}\n3,a,A,1,@"},
    "quick_look": "user_id,item_id,timestamp,type\na,KEPT,@,purchase\nb,HAT,@,quick_look",
    "chargebacks.csv": {"orders.csv": SOLD, "chargebacks.csv": f"{LINES}\n2,b,HAT,1,@@"},
}


def saved(folder, files):
    for name, text in ({"orders.csv": files} if isinstance(files, str) else files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("@@", "2026-03-14 12:00:00").replace("@", IN_WEEK))
    return folder


@pytest.mark.parametrize("shape", READ)
def test_only_what_was_sold_counts(tmp_path, shape):
    ranking, summary = week(saved(tmp_path, READ[shape]))
    assert (ranking, summary.counted, summary.unreadable) == (["KEPT"], 1, 0)


@pytest.mark.parametrize("cause", REFUSED)
def test_what_may_undo_a_sale_and_is_not_understood_is_named(tmp_path, cause):
    with pytest.raises(UserError, match=cause):
        week(saved(tmp_path, REFUSED[cause]))


def test_a_guest_of_an_event_log_is_known_by_their_cookie(tmp_path):
    rows = ["user_id,user_pseudo_id,item_id,timestamp", *[",1.1,HAT,@"] * 3, "a,,MUG,@", "b,,MUG,@"]
    assert week(saved(tmp_path, "\n".join(rows)))[0] == ["MUG", "HAT"]


def test_a_time_whose_header_says_utc_is_not_the_shops(tmp_path):
    path = saved(tmp_path, "sku,Order Date (UTC)\nLATE,2026-03-15 20:00\nKEPT,2026-03-08 20:00")
    assert week(path, timezone="Asia/Seoul")[0] == ["KEPT"]


def test_a_catalogue_of_skus_knows_lines_that_also_have_a_product_id(tmp_path):
    files = {
        "items.csv": "item_id,order_id,parent_item_id,created_at,product_id,sku,qty_ordered\n1,1,,@,50,MUG,1",
        "catalog.csv": "sku,name\nMUG,Mug",
    }
    saved(tmp_path, files)
    assert week(tmp_path / "items.csv", catalog=tmp_path / "catalog.csv")[0] == ["MUG"]
