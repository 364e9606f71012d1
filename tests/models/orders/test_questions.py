"""What is unknown is asked, in one message, and following that message once is enough."""

# ruff: noqa: E501
import random
import re
import shlex

import duckdb
import pytest

from tests.models.orders.test_platforms import EXPORTS, workbook
from tests.models.orders.test_shapes import LINES, READ, SOLD, saved
from tests.support.exports import AS_OF, HEADER, IN_WEEK, SAMPLES, bought, week, write
from tests.support.jobs import Commands
from understudy_models.errors import UserError
from understudy_models.orders.purchases import open_history, read_purchases
from understudy_models.orders.questions import order_mapping
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import OpenQuestions

# The files, and what their owner picks from the message. In each, KEPT sold and nothing else did.
ASKED = {
    "statuses as numbers": (
        f"{LINES},phase_id\n1,a,KEPT,1,@,5\n2,b,HAT,1,@,7\n3,c,CAP,1,@,-5",
        "--sale-status phase_id=5 --cancelled-status phase_id=7 --no-sale-status phase_id=-5",
    ),
    "two coded columns with the same codes": (
        f"{LINES},pay,stage\n1,a,KEPT,1,@,1,2\n2,b,HAT,1,@,2,2\n3,c,CAP,1,@,1,1",
        "--sale-status pay=1 --no-sale-status pay=2 --sale-status stage=2 --cancelled-status stage=1",
    ),
    "known words under an unknown header": (
        f"{LINES},status,läge\n1,a,KEPT,1,@,paid,shipped\n2,b,HAT,1,@,paid,void\n3,c,CAP,1,@,void,shipped",
        "--column status=status+läge",
    ),
    "a code for delivery": (
        f"{LINES},delivery_status\n1,a,KEPT,1,@,C\n2,b,HAT,1,@,X",
        "--sale-status delivery_status=C --cancelled-status delivery_status=X",
    ),
    "a word that only some platforms use for a sale": (
        f"{LINES},status\n1,a,KEPT,1,@,paid\n2,b,HAT,1,@,sent",
        "--no-sale-status status=sent",
    ),
    "two flags in another language": (
        f"{LINES},makulerad,återbetald\n1,a,KEPT,1,@,,0\n2,b,HAT,1,@,@@,0\n3,c,CAP,1,@,,9.50",
        "--column cancelled_at=makulerad --column cancelled_at=återbetald",
    ),
    "a quantity that holds a return": (
        "order_id,customer_id,sku,antal,date\n1,a,KEPT,1,@\n2,b,HAT,1,@\n3,b,HAT,-1,@@",
        "--column quantity=antal",
    ),
    "statuses under a harmless name": (
        f"{LINES},name\n1,a,KEPT,1,@,Complete\n2,b,HAT,1,@,Canceled",
        "--column status=name",
    ),
    "events under a harmless name": (
        "user_id,item_id,timestamp,category\na,KEPT,@,purchase\nb,HAT,@,view",
        "--column status=category",
    ),
    "a refund that only its total shows": (
        f"{LINES},total\n1,a,KEPT,1,@,5.00\n2,b,HAT,1,@,-5.00",
        "--column price=total",
    ),
    "a credit note beside a positive price": (
        f"{LINES},price,total\n1,a,KEPT,1,@,5,5\n2,b,HAT,1,@,5,5\n3,b,HAT,1,@@,5,-5",
        "--column line_total=total",
    ),
    "test orders far down, under a harmless name": (
        f"{LINES},source\n"
        + "".join(f"{n},a,KEPT,1,@,web\n" for n in range(1, 1100))
        + "1100,b,HAT,1,@,test",
        "--sale-status source=web --no-sale-status source=test",
    ),
    "chargebacks beside files with names of their own": (
        {
            "north.csv": f"{LINES}\n1,a,KEPT,1,@",
            "south.csv": f"{LINES}\n2,b,HAT,1,@",
            "chargebacks.csv": f"{LINES}\n2,b,HAT,1,@@",
        },
        "--table chargebacks=returns",
    ),
    "free text that says why an order was cancelled": (
        f"{LINES},cancel_reason\n1,a,KEPT,1,@,\n"
        + "".join(f"{n},b,HAT,1,@,asked in call {n}\n" for n in range(2, 14)),
        "--column cancelled_at=cancel_reason",
    ),
    "two quantities": (
        f"{LINES},units\n1,a,KEPT,1,@,1\n2,b,HAT,1,@,0",
        "--column quantity=units",
    ),
    "two products": (
        "order_id,item_id,product_code,date\n1,11,KEPT,@\n2,12,KEPT,@",
        "--column product_id=product_code",
    ),
    "two times": (
        f"{LINES},checked_out,status\n1,a,KEPT,1,2025-02-01,@,5\n2,b,HAT,1,2025-01-01,2025-01-02,5",
        "--column ordered_at=checked_out --sale-status status=5",
    ),
    "open checkouts": (
        {
            "orders.csv": "id,user_id,finished,created_at\n1,a,@,@\n2,b,,@\n3,c,,@",
            "line_items.csv": "id,order_id,variant_id,created_at\n1,1,KEPT,@\n2,2,HAT,@\n3,3,HAT,@",
        },
        "--column completed_at=finished",
    ),
    "no known header at all": (
        "Nr;Kund;Vara;Dag;Läge\n1;a;KEPT;12/03/2026;klar\n2;b;HAT;11/03/2026;makulerad",
        "--column product_id=Vara --column ordered_at=Dag --date-order dmy --column order_id=Nr "
        "--column customer_id=Kund --sale-status Läge=klar --cancelled-status Läge=makulerad",
    ),
    "no key to join on": (
        {
            "orders.csv": "ref,customer_id,status,order_date\nr1,a,paid,@\nr2,b,cancelled,@",
            "items.csv": "order_ref,sku,quantity\nr1,KEPT,1\nr2,HAT,1",
        },
        "--column order_id=order_ref --column order_id=ref",
    ),
    "a file of another kind": (
        {"orders.csv": SOLD, "återköp.csv": f"{LINES}\n2,b,HAT,1,@@"},
        "--table återköp=returns",
    ),
    "payment on delivery, and a flag": (
        f"{LINES},status,stop\n1,a,KEPT,1,@,pending,\n2,b,HAT,1,@,pending,x",
        "--sale-status status=pending --column cancelled_at=stop",
    ),
}


def offered(message):
    """The flags of a message, with each VALUE filled in."""
    values = []
    for line in message.splitlines():
        if "For each VALUE of" in line:
            values = re.findall("'(.*?)'", line)
        elif found := re.search(": (--.*)", line):
            flag, value = shlex.split(found[1])
            yield from ((flag, value.replace("VALUE", one)) for one in values or [""])


@pytest.mark.parametrize("name", ASKED)
def test_following_the_message_once_is_enough(name, tmp_path, redis_server):
    files, answers = ASKED[name]
    commands, folder, words = Commands(redis_server), saved(tmp_path / "in", files), answers.split()
    with pytest.raises(OpenQuestions) as stopped:
        commands.refresh(folder)
    assert set(zip(words[::2], words[1::2], strict=True)) <= set(offered(str(stopped.value)))
    assert commands.refresh(folder, *words)["product_ids"] == ["KEPT"]


def test_a_dry_run_goes_on_and_shows_what_it_assumed(tmp_path, redis_server):
    folder = saved(tmp_path / "in", f"{LINES},status,phase\n1,a,A,1,@,5,x\n2,b,B,1,@,7,y")
    words = "bestsellers", "refresh", folder, "--as-of", AS_OF, "--dry-run"
    said = Commands(redis_server).run(*words).stderr
    assert "Assumed for now: it does not matter" in said
    assert "Assumed for now: they are sales" in said
    report = Commands(redis_server).report(*words)
    assert report["product_ids"] == ["A", "B"]
    assert [question["column"] for question in report["account"]["questions"]] == [
        "phase",
        "status",
    ]


def test_one_message_asks_about_events_catalogue_and_orders(tmp_path, redis_server):
    files = {
        "orders.csv": f"{LINES},phase\n1,a,A,1,@,5\n2,b,B,1,@,7",
        "catalog.csv": "sku,title,stock,synlig\nA,Mug,1,True\nB,Hat,1,False",
        "events.csv": "visitor_id,product_id,event_type,timestamp\nv,A,view,@\nv,B,titt,@",
    }
    orders, catalog, events = (saved(tmp_path, files) / name for name in files)
    commands = Commands(redis_server)
    with pytest.raises(OpenQuestions) as stopped:
        commands.refresh(orders, "--catalog", catalog)
    assert [question.column for question in stopped.value.questions] == ["synlig", "phase"]
    with pytest.raises(OpenQuestions) as stopped:
        commands.run(
            "model",
            "train",
            orders,
            "--catalog",
            catalog,
            "--events",
            events,
            "--out",
            tmp_path / "m",
        )
    assert [q.column for q in stopped.value.questions] == ["event_type", "synlig", "phase"]


def test_evaluate_goes_on_and_shows_what_it_assumed(tmp_path, redis_server):
    rows = [
        [
            f"{day}/{n}",
            f"c{n}",
            f"P{(n + day * day) % 37}",
            1,
            f"2026-{1 + day // 28:02}-{1 + day % 28:02}",
            n % 2,
        ]
        for day in range(0, 80, 3)
        for n in range(40)
    ]
    path = write(tmp_path / "o.csv", [[*HEADER, "phase"], *rows])
    result = Commands(redis_server).run("model", "evaluate", path)
    assert result.exit_code == 0
    assert "Assumed for now: it does not matter" in result.stderr


def test_a_missing_key_is_not_called_a_missing_product(tmp_path):
    with pytest.raises(OpenQuestions, match="cannot be joined") as stopped:
        week(saved(tmp_path, ASKED["no key to join on"][0]))
    assert "no column for product_id" not in str(stopped.value)


def test_ordinary_columns_raise_no_question(tmp_path):
    choose = random.Random(1).choice
    further = {
        "Billing Country": lambda n: choose(["FR", "DE"]),
        "State": lambda n: choose(["CA", "NY", "TX", "WA"]),
        "Payment Method": lambda n: choose(["card", "paypal"]),
        "Discount Code": lambda n: choose(["", "", "SPRING"]),
        "Hälsning": lambda n: choose(["", f"for my friend {n + 1}"]),
        "cart_token": lambda n: f"t{n}x",
        "nettobelopp": lambda n: choose(["9.50", "12.25"]),
        "Shipped At": lambda n: choose(["", "2026-03-20"]),
        "created_at": lambda n: "2026-03-20",
        "qty": lambda n: 1,
        "variant_id": lambda n: choose([0, 7]),
        "is_gift": lambda n: "no",
        "unused": lambda n: "",
    }
    rows = [
        [*row, *(cell(n) for cell in further.values())] for n, row in enumerate(bought({"A": 60}))
    ]
    ranking, summary = week(write(tmp_path / "o.csv", [[*HEADER, *further], *rows]))
    assert (ranking, summary.sources[0].unused) == (["A"], list(further))


def test_negative_amounts_that_need_no_explanation_raise_no_question(tmp_path):
    rows = "1,a,KEPT,1,@,5,4,-1\n2,b,HAT,1,@,5,5,0\n3,b,HAT,-1,@@,5,-5,0"
    assert week(saved(tmp_path, f"{LINES},price,total,discount_total\n{rows}"))[0] == ["KEPT"]


def test_the_order_numbers_of_a_tiny_file_are_not_offered_as_statuses(tmp_path):
    with pytest.raises(OpenQuestions, match="order_id=Beleg") as stopped:
        week(saved(tmp_path, "Beleg,customer_id,sku,ordered_at\n1001,a,A,@\n1002,b,B,@"))
    assert "-status" not in str(stopped.value)


def test_a_column_that_says_view_throughout_is_asked_about(tmp_path):
    with pytest.raises(OpenQuestions, match="'view' as no sale"):
        week(saved(tmp_path, f"{LINES},kind\n1,a,A,1,@,view\n2,b,B,1,@,view"))


def test_a_flag_on_one_line_far_down_is_found(tmp_path):
    rows = [*([*row, ""] for row in bought({"A": 3000})), [1, "c", "B", 1, IN_WEEK, "x"]]
    with pytest.raises(OpenQuestions, match="'zrušeno'"):
        week(write(tmp_path / "o.csv", [[*HEADER, "zrušeno"], *rows]))


def test_customers_under_an_unknown_header_are_asked_about(tmp_path):
    rows = [[n, f"k{n % 50 + 1}", "A", IN_WEEK] for n in range(200)]
    with pytest.raises(OpenQuestions, match="--column customer_id=kund"):
        week(write(tmp_path / "o.csv", [["order_id", "kund", "sku", "ordered_at"], *rows]))


def test_a_summary_sheet_is_not_counted_unasked(tmp_path):
    summary = [["sku", "date"], ["A", IN_WEEK]]
    path = workbook(tmp_path / "o.xlsx", Sheet1=[HEADER, *bought({"B": 1})], Sheet2=summary)
    with pytest.raises(OpenQuestions, match="--ignore Sheet2"):
        week(path)


def test_binary_product_ids_are_never_ranked(tmp_path):
    for ids, path in (
        ("unhex('ff00')", tmp_path / "a.parquet"),
        ("'MUG'::BLOB", tmp_path / "b.parquet"),
    ):
        duckdb.sql(f"COPY (SELECT {ids} AS sku, '{IN_WEEK}' AS ordered_at) TO '{path}'")
    with pytest.raises(OpenQuestions, match="'sku' holds bytes"):
        week(tmp_path / "a.parquet", assume=True)
    assert week(tmp_path / "b.parquet")[0] == ["MUG"]


def pinned(*paths):
    inputs = Inputs(paths)
    mapping = order_mapping(inputs)
    assert not mapping.questions
    for setting, values in mapping.settings.items():
        for value in values:
            inputs = inputs.answered(setting, value)
    return {name: value for name, value in vars(inputs).items() if name != "orders"}


@pytest.mark.parametrize(
    "files", [*EXPORTS.values(), *(f for f in READ.values() if isinstance(f, dict))]
)
def test_writing_down_what_is_understood_changes_nothing(tmp_path, files):
    for name, text in files.items():  # An e-mail address is no time.
        saved(tmp_path, {name: text.replace("@x.io", "")})
    ranking, summary = week(tmp_path, **pinned(tmp_path))
    assert (ranking, summary.counted) == (["KEPT"], 1)


def test_files_of_several_platforms_can_be_written_down_too():
    paths = SAMPLES / "orders-shopify.csv", SAMPLES / "orders-amazon.txt"
    assert week(*paths, **pinned(*paths))[0] == week(*paths)[0]


def test_what_appears_or_vanishes_is_noticed(tmp_path):
    def read(columns, *rows):
        lines = (f"{n},c{n},A,1,@,{row}" for n, row in enumerate(rows))
        return week(saved(tmp_path, "\n".join([f"{LINES},{columns}", *lines])), **settings)[1]

    settings = pinned(saved(tmp_path, f"{LINES},status,city\n1,a,A,1,@,paid,X\n2,b,A,1,@,void,Y"))
    settings["ignore"] = ("city",)
    summary = read("status,country", "paid,FR", "paid,DE")
    assert summary.sources[0].unused == ["country"]
    assert [note.rpartition(": ")[2] for note in summary.notes] == ["city", "status=void"]
    with pytest.raises(UserError, match="no column named 'status'"):
        read("city", "X")
    with pytest.raises(OpenQuestions, match="'limbo'"):
        read("status", "paid", "limbo")
    with pytest.raises(OpenQuestions, match="'order_status'"):
        read("status,order_status", "paid,shipped", "paid,void")


WOOCOMMERCE = {
    "wc_order_stats.csv": """order_id,parent_id,date_created,num_items_sold,status,customer_id
1,0,@,2,wc-completed,7
2,1,@@,-1,wc-completed,NULL
3,0,@,1,wc-trash,8
4,0,@,1,wc-completed,9""",
    "wc_order_product_lookup.csv": """order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty
1,1,KEPT,0,7,@,1
2,1,HAT,0,7,@,1
3,2,HAT,0,NULL,@@,-1
4,3,CAP,0,8,@,1
5,4,KEPT,0,9,@,1""",
}


def test_woocommerce_customers_are_not_wordpress_users(tmp_path):
    pseudonyms = Pseudonyms("key")
    with open_history(Inputs((saved(tmp_path, WOOCOMMERCE),)), pseudonyms) as history:
        alone = history.purchases()
    assert alone.product_ids == ["KEPT"]  # The refund names no customer.
    assert pseudonyms("7") not in alone.pseudonyms.tolist()
    assert "wc_customer_lookup" in history.summary.notes[0]

    saved(tmp_path, {"wp_wc_customer_lookup.csv": "customer_id,user_id,email\n7,8,\n8,3,\n9,NULL,"})
    known = read_purchases(Inputs((tmp_path,)), pseudonyms).pseudonyms.tolist()
    assert set(known) & set(map(pseudonyms, "3789")) == {pseudonyms("8")}
