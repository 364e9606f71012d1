import gzip
import math

import pytest

from understudy_models.catalog.reading.reader import read_catalog
from understudy_models.catalog.table import Catalog
from understudy_models.errors import UserError
from understudy_models.tables.inputs import Inputs

MAGENTO = r"""sku,store_view_code,product_type,categories,name,product_online,visibility,price,special_price,special_price_to_date,created_at,additional_attributes,qty,allow_backorders,is_in_stock,configurable_variations
TEE-S,,simple,,Tee S,1,Not Visible Individually,22.0000,,,"2/19/18, 1:06 AM",size=S,0,0,0,
TEE-M,,simple,,Tee M,1,Not Visible Individually,20.0000,,,"2/19/18, 1:06 AM",size=M,4,0,1,
TEE,,configurable,"Default Category/Men/Tops\/Tees,Default Category/Sale",Tee,1,"Catalog, Search",,,,"2/19/18, 1:06 AM","manufacturer=Smith, Jones,x=1",0,0,1,"sku=TEE-S,size=S|sku=TEE-M,size=M"
TEE,de,configurable,,Hemd,2,,,,,,,,,,
BAG,,simple,,Bag,1,Catalog,30,25,,"2/19/18, 1:06 AM",,1,0,1,
CAP,,simple,,Cap,1,Search,30,25,1/31/19,"2/19/18, 1:06 AM",,1,0,1,
GONE,,simple,,Gone,1,Catalog,30,,,"2/19/18, 1:06 AM",,0,1,0,
"""  # noqa: E501
PRESTASHOP = """\
Product ID;Image;Name;Reference;Category;Price (tax excl.);Price (tax incl.);Quantity;Status;Position
1;;Lampe;demo_1;Maison;10,00 €;12,00 €;3;1;
2;;Tapis;demo_2;Maison;10,00 €;12,00 €;3;0;
3;;Vase;;Maison;10,00 €;12,00 €;0;1;
"""  # noqa: E501
WIX = """\
handle,fieldType,name,visible,categorySlugs,brand,price,inventory,sku,productOptionChoices1
mug,PRODUCT,Mug,TRUE,kitchen;gifts,Kiln,,,,White;Black
mug,VARIANT,,TRUE,,,30,6,M-W,White
mug,VARIANT,,FALSE,,,12,OUT_OF_STOCK,,Black
mug,MEDIA,,,,,,,,
soap,PRODUCT,Soap,TRUE,,,9,OUT_OF_STOCK,SO-1,
soap,MEDIA,,,,,,,,
"""
ETSY = """\
TITLE,DESCRIPTION,PRICE,CURRENCY_CODE,QUANTITY,TAGS,MATERIALS,SKU
Mom&#39;s box,"Oak
and pine",55.00,USD,7,"a,b",oak,"BOX-S,BOX-L"
"Ring, green",,6.15,USD,1,,,
"""
ATOM = """<?xml version="1.0" encoding="ISO-8859-1"?>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:g="http://base.google.com/ns/1.0"><title>Shop</title>
<entry><id>urn:1</id><g:id>007</g:id><title><![CDATA[Café <mug>]]></title>
  <g:shipping><g:price>1 EUR</g:price></g:shipping><g:price>1,299.00 EUR</g:price>
  <g:product_type>Home &gt; Mugs</g:product_type><g:product_type>Gifts</g:product_type>
  <g:item_group_id>mug</g:item_group_id><g:availability>preorder</g:availability></entry>
<entry><g:id>B</g:id><g:brand>Kiln</g:brand><g:availability>out of stock</g:availability>
  <g:price>9 EUR</g:price><g:sale_price>5 EUR</g:sale_price>
  <g:sale_price_effective_date>2020-02-24T13:00-0800/2020-02-29T15:30-0800</g:sale_price_effective_date>
</entry></feed>""".encode("latin-1")


@pytest.fixture
def offered(tmp_path):
    def offered(content):
        path = tmp_path / "catalog"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        assortment = Catalog.of(read_catalog(Inputs(catalog=path))).assortment()
        assert type(assortment).decode(assortment.encode()) == assortment
        return assortment

    return offered


def facts(shop, product):
    return shop.title_of(product), shop.brand_of(product), shop.price_of(product)


def test_magento(offered):
    shop = offered(MAGENTO)
    assert (set(shop.on_sale), shop.served_id("TEE-S")) == ({"TEE", "BAG", "CAP"}, "TEE")
    assert facts(shop, "TEE") == ("Tee", "Smith, Jones", 20)
    assert {"Men", "Men > Tops/Tees", "Default Category > Sale"} < set(shop.categories_of("TEE"))
    assert (shop.price_of("BAG"), shop.price_of("CAP"), shop.categories_of("BAG")) == (25, 30, ())


def test_prestashop_s_product_list(offered):
    shop = offered(PRESTASHOP)
    assert (set(shop.on_sale), shop.served_id("demo_2")) == ({"1"}, "2")
    assert facts(shop, "1") == ("Lampe", "", 12)


def test_wix(offered):
    shop = offered(WIX)
    assert (set(shop.on_sale), shop.off_sale()) == ({"mug"}, ["soap"])
    assert [shop.served_id(name) for name in ("M-W", "SO-1", "Mug")] == ["mug", "soap", "mug"]
    assert (facts(shop, "mug"), shop.categories_of("mug")) == (
        ("Mug", "Kiln", 30),
        ("gifts", "kitchen"),
    )


def test_etsy(offered):
    shop = offered(ETSY)
    assert set(shop.on_sale) == {"BOX-S", "Ring, green"}
    assert shop.served_id("BOX-L") == shop.served_id("Mom's box") == "BOX-S"


@pytest.mark.parametrize("content", [ATOM, gzip.compress(ATOM)], ids=["plain", "gzip"])
def test_merchant_xml(offered, content):
    shop = offered(content)
    assert (set(shop.on_sale), shop.served_id("007")) == ({"mug"}, "mug")
    assert (facts(shop, "mug"), facts(shop, "B")) == (("Café <mug>", "", 1299), ("", "Kiln", 9))
    assert shop.leaf_categories_of("mug") == ("Gifts", "Home > Mugs")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ATOM[:-9], "not whole"),
        (b"<?xml version='1.0'?><shop/>", "no <item>"),
        (b"<rss><item><title>x</title></item></rss>", "no column for product_id"),
    ],
    ids=range(3),
)
def test_bad_xml_is_refused(offered, content, message):
    with pytest.raises(UserError, match=message):
        offered(content)


def test_a_price_that_is_none_is_unknown(offered):
    shop = offered("sku,price\nA,on request\nB,0")
    assert all(math.isnan(shop.price_of(product)) for product in "ABC")


@pytest.mark.parametrize(
    "rows",
    [
        "sku,category,deleted_at A,x, B,x,2026-01-01",
        "sku,category,deleted_at A,x,0000-00-00 B,x,2026-01-01",
        "sku,category,_fivetran_deleted,published A,x,false,1 B,x,true,1 C,x,false,0",
        "sku,category,discontinued A,x,Active B,x,Discontinued",
        "sku,published,updated_at A,0,2026-01-01 A,1,2026-02-01 B,0,2026-02-01 B,1,2026-01-01",
        "id,sku,published,updated_at 1,A,1,2026-01-01 2,A,0,2026-02-01",
        "ProductID,UnitsInStock,Discontinued A,3,0 B,3,1",
        "sku,title,out_of_stock A,a,0 B,b,1",
        "sku,post_status A,publish B,draft",
        "listing_id,state,quantity A,active,3 B,expired,3",
        "ID;Référence;Quantité;État A;r1;3;1 B;r2;3;0 C;r3;0;1",
        "sku,attribute_set_code,product_type,qty A,Default,bundle,0 B,Default,simple,0",
    ],
)
def test_other_ways_to_say_what_is_on_sale(offered, rows):
    assert list(offered("\n".join(rows.split())).on_sale) == ["A"]


@pytest.mark.parametrize(("other", "price"), [("9,50", 1299), ("9.50", 1.299)])
def test_the_other_prices_tell_what_a_point_means(offered, other, price):
    assert offered(f"sku;price\nA;1.299\nB;{other}").price_of("A") == price


def test_a_last_line_of_dashes_is_no_handle(offered):
    assert list(offered("Handle,Title,Variant SKU\nmug,Mug,M\n---").on_sale) == ["mug"]


def test_squarespaces_variants_follow_their_product(offered):
    assortment = offered(
        "Product Type [Non Editable],Product URL,Title,SKU,Option Value 1,Price,Stock,Visible\n"
        "PHYSICAL,jar,Jar,JAR-S,Small,5,0,Yes\n,,,JAR-L,Large,7,Unlimited,\n"
        "PHYSICAL,cup,Cup,CUP-S,Small,5,3,No\n,,,CUP-L,Large,7,3,\n"
    )
    assert (list(assortment.on_sale), assortment.served_id("CUP-L")) == (["jar"], "cup")


@pytest.mark.parametrize(
    "header",
    [
        "Item,ID,Name,SKU,Inventory Tracking,Current Stock,Is Visible,Categories",
        "Item Type,Product ID,Product Name,Product Code/SKU,Track Inventory,Current Stock Level,"
        "Product Visible?,Category",
    ],
)
def test_bigcommerce(offered, header):
    shop = offered(
        f"{header}\nProduct,1,Card,CARD,none,0,Y,Gifts/Cards;Sale\nImage,7,,,,,,\n"
        "Product,2,Tee,TEE,variant,0,Y,\nVariant,1,,TEE-S,,0,,\nVariant,3,,TEE-M,,2,,\n"
        "Product,3,Cap,CAP,product,0,Y,\nVariant,4,,CAP-S,,5,,\n"
        "Product,4,Hat,HAT,product,5,Y,\nVariant,5,,HAT-S,,0,,\nProduct,5,Old,OLD,none,5,N,\n"
    )
    assert {shop.title_of(product) for product in shop.on_sale} == {"Card", "Tee", "Hat"}
    assert shop.served_id("TEE-M") == shop.served_id("2") != shop.served_id("3")
    assert shop.categories_of(shop.served_id("1")) == ("Gifts", "Gifts > Cards", "Sale")


def test_woocommerces_entities_are_text(offered):
    shop = offered(
        "ID,Type,Name,Published,In stock?,Categories,Brands\n"
        "1,simple,Cup &amp; saucer,1,1,Home &amp; Garden > Cups,Smith &amp; Sons"
    )
    assert facts(shop, "1")[:2] == ("Cup & saucer", "Smith & Sons")
    assert shop.categories_of("1") == ("Home & Garden", "Home & Garden > Cups")


def test_squarespaces_categories_are_paths(offered):
    shop = offered("Product Type [Non Editable],Product URL,SKU,Categories\n,a,A,/clothing/blouses")
    assert shop.categories_of("a") == ("/clothing/blouses", "clothing", "clothing > blouses")


@pytest.mark.parametrize(
    "text",
    [
        "handleId,fieldType,price,discountMode,discountValue\n"
        "a,Product,20,PERCENT,25\nb,Product,20,AMOUNT,5\nc,Product,20,PERCENT,0.0",
        "Product Type [Non Editable],Product URL,SKU,Price,Sale Price,On Sale\n"
        ",a,A,20,15,Yes\n,b,B,15,0.00,No\n,c,C,20,15,No",
        "ID;Active (0/1);Price tax included;Discount amount;Discount percent;"
        "Discount to (yyyy-mm-dd)\na;1;20;5;;\nb;1;20;;25;2199-01-01\nc;1;20;;25;2020-01-01",
        "sku;price\na;15,-\nb;CHF 15.-\nc;20,00",
    ],
    ids=["Wix", "Squarespace", "PrestaShop", "Swiss"],
)
def test_the_price_is_the_one_that_shoppers_see(offered, text):
    assert list(map(offered(text).price_of, "abc")) == [15, 15, 20]
