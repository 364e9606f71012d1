import pytest

from tests.support.exports import HEADER, PLAIN, bought, week, write
from understudy_models.catalog.families import LIST_DEPTH, by_category
from understudy_models.catalog.reading.reader import read_catalog
from understudy_models.catalog.table import Catalog
from understudy_models.errors import UserError
from understudy_models.tables.inputs import Inputs

SHOPIFY = """\
Handle,Title,Type,Published,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Inventory Policy,Image Src,Status
shoe,Shoe,Footwear,TRUE,S,SHOE-S,0,deny,1.jpg,active
shoe,,,,M,'0042,3,deny,,
hat,Hat,Hats,TRUE,Default Title,HAT,0,deny,1.jpg,active
hat,,,,,,,,2.jpg,
coat,Coat,Coats,TRUE,S,COAT-S,5,deny,,draft
coat,,,,M,COAT-M,5,deny,,
card,Gift card,,TRUE,10,,,deny,,active
vase,Vase,,TRUE,Default Title,VASE,-2,continue,,active
"""  # noqa: E501
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Visibility in catalog,In stock?,Categories,Parent
1,variable,SHOE,Shoe,1,visible,1,"Clothes > Shoes, Sale\\, final",
2,variation,SHOE-S,Shoe - S,1,visible,0,,SHOE
3,variation,,Shoe - M,1,visible,1,,id:1
4,simple,HAT,Hat,-1,visible,1,Clothes,
5,simple,CAP,Cap,1,hidden,1,Clothes,
6,simple,,Mug,1,visible,backorder,,
"""
GOOGLE = """\
id\titem_group_id\tproduct_type\tavailability
a1\ta\tHome>Mugs\tin stock
b1\tb\tHome\tout_of_stock
c\t\tHome\tin_stock
"""


@pytest.fixture
def read(tmp_path):
    def read(text, live=None, **options):
        (path := tmp_path / "catalog.csv").write_text(text, encoding="utf-8")
        return read_catalog(Inputs(catalog=path, **options), live.serve_column if live else "")

    return read


def test_shopify(read):
    offered = Catalog.of(read(SHOPIFY)).assortment()
    assert set(offered.on_sale) == {"shoe", "card", "vase"}
    assert "Footwear" in offered.categories_of("shoe")
    names = ["0042", "Shoe - M", "COAT-M", "Gift card - 10"]
    assert [offered.served_id(name) for name in names] == ["shoe", "shoe", "coat", "card"]


def test_woocommerce(read):
    offered = Catalog.of(read(WOOCOMMERCE)).assortment()
    assert set(offered.on_sale) == {"SHOE", "6"}
    assert {offered.served_id(other) for other in ("1", "2", "3", "SHOE-S")} == {"SHOE"}
    categories = list(offered.categories_of("SHOE"))
    assert categories == ["Clothes", "Clothes > Shoes", "Sale, final"]


def test_google_merchant(read):
    offered = Catalog.of(read(GOOGLE)).assortment()
    assert set(offered.on_sale) == {"a", "c"}
    assert {"Home", "Home > Mugs"} <= set(offered.categories_of("a"))


def test_the_served_column_is_chosen_once(read):
    live = Catalog.of(read(WOOCOMMERCE, serve_column="ID"))
    assert live.assortment().served_id("SHOE-S") == live.assortment().served_id("SHOE") == "1"
    assert set(Catalog.of(read(WOOCOMMERCE, live)).assortment().on_sale) == {"1", "6"}
    assert set(live.patched(read("sku,published\nSHOE,0", live)).assortment().on_sale) == {"6"}
    with pytest.raises(UserError, match="--serve-column"):
        Catalog.of(read("sku\nSHOE", live))


@pytest.mark.parametrize(
    ("updates", "on_sale"),
    [
        (["Handle,Status\nshoe,draft\ncoat,active"], {"coat", "card", "vase"}),
        (["Handle,Status\nshoe,draft", SHOPIFY], {"shoe", "card", "vase"}),
        (["product_id,title\nNEW,New"], {"shoe", "card", "vase", "NEW"}),
    ],
)
def test_partial_files_change_only_what_they_state(read, updates, on_sale):
    catalog = Catalog.of(read(SHOPIFY))
    for text in updates:
        catalog = Catalog.decode(catalog.patched(read(text), 1).encode())
    assert set(catalog.assortment().on_sale) == on_sale
    assert catalog.assortment().served_id("0042") == "shoe"


@pytest.mark.parametrize(
    "text",
    [
        "sku,price,stock\nA,1.50,0\nB,2,1\n---\nTotal,3.50,1",
        "sku,Stock Qty\nA,0\nB,1\nTotal,1",
        "sku,is_active,stock_quantity\nA,false,1\nB,true,1\nC,true,0",
        "sku,product_online,qty,is_in_stock\nA,2,5,1\nB,1,0,1\nC,1,5,0",
        "상품번호,판매상태,재고수량\nA,판매중지,5\nB,판매중,5",
        "sku,stock\nA,0\nB,\\N\n,5",
        "sku,stock,added_at\nA,0,NULL\nB,n/a,0000-00-00 00:00:00",
        "sku,parent_id,stock\nA,NULL,0\nB,NULL,1\nC,nan,0",
        "sku,stock\nA,0.0E+01\nB,\uff11\uff12\nB,1.2E+03",
        "sku,published\nB,true\nB,false",
    ],
)
def test_catalogues_as_databases_and_shops_write_them(read, text):
    assert set(Catalog.of(read(text)).assortment().on_sale) == {"B"}


@pytest.mark.parametrize("place", [1, 9])
def test_a_draft_that_shares_a_sku_does_not_hide_the_product(read, place):
    rows = SHOPIFY.splitlines()
    rows.insert(place, "copy,Copy,,FALSE,Default Title,VASE,0,deny,,draft")
    offered = Catalog.of(read("\n".join(rows))).assortment()
    assert (offered.served_id("VASE"), "vase" in offered.on_sale) == ("vase", True)
    assert "copy" not in offered.on_sale


def test_new_arrivals_are_dated_and_newest_first_and_wait_for_their_stock(read):
    text = "product_id,category,in_stock,added_at\nA,x,1,13/01/2026\nB,y,1,02/02/2026\n"
    text += "C,x,0,03/03/2026\nD,x,1,\nE,x,1,01/01/2199"
    arrivals = Catalog.of(read(text)).assortment().new_arrivals
    assert arrivals == {"": ["C", "B", "A"], "x": ["C", "A"], "y": ["B"]}


def test_parents_of_parents_and_loops(read):
    offered = Catalog.of(read("product_id,parent_id\nA,B\nB,C\nX,Y\nY,X")).assortment()
    assert set(offered.on_sale) == {"C", "X"}


def test_lists_are_deep_in_what_is_on_sale_and_keep_the_place_of_what_is_not(read):
    ranking = [f"P{n}" for n in range(3 * LIST_DEPTH)]
    rows = "".join(f"{product},{n % 2},c\n" for n, product in enumerate(ranking))
    catalog = Catalog.of(read("product_id,in_stock,category\n" + rows))
    assert by_category(ranking, catalog.assortment())["c"] == ranking[: 2 * LIST_DEPTH]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("product_id,in_stock\nA,maybe", "For each VALUE of 'maybe'"),
        ("product_id,in_stock\nA,1\n,1\nB,1", "line 3: the product has no id"),
        ("product_id,added_at\nA,soon", "line 2: 'soon' is not understood"),
        ("product_id,added_at\nA,03/04/2026", "--date-order"),
        ("product_id,in_stock\n", "holds no products"),
        ("product_id,title\nA,x,y", "line 2: its cells do not line up"),
        (PLAIN.read_text(encoding="utf-8"), "holds orders"),
    ],
    ids=range(7),
)
def test_a_bad_catalogue_is_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_three_sizes_of_a_shoe_are_one_entry_that_beats_a_hat(tmp_path):
    rows = [["product_id", "parent_id"], *([f"S{size}", "SHOE"] for size in "123"), ["HAT", ""]]
    catalog = write(tmp_path / "c.csv", rows)
    shoes = [[n, f"s{n}", f"S{n % 3 + 1}", 1, "2026-03-13"] for n in range(9)]
    orders = write(tmp_path / "o.csv", [HEADER, *shoes, *bought({"HAT": 5, "POSTAGE": 10})])
    ranking, account = week(orders, catalog=catalog)
    assert (ranking, account.not_product_examples) == (["SHOE", "HAT"], ["POSTAGE"])


def test_a_poor_match_is_refused_with_examples_of_both_sides(tmp_path):
    catalog = write(tmp_path / "c.csv", [["product_id"], ["blue-mug"], ["NA"]])
    with pytest.raises(UserError, match=r"(?s)only 3 of 25.*00123, MUG-7.*blue-mug"):
        week(PLAIN, catalog=catalog)
