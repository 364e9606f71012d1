"""What a catalogue is asked, and that one round of answers is enough."""

from dataclasses import replace

import pytest

from tests.support.exports import HEADER, bought, week, write
from understudy_models.catalog.reading.reader import catalog_questions, read_catalog
from understudy_models.catalog.table import Catalog
from understudy_models.errors import UserError
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import OpenQuestions


@pytest.fixture
def inputs(tmp_path):
    def inputs(rows, *answers):
        (path := tmp_path / "products.csv").write_text("\n".join(rows.split()), encoding="utf-8")
        given = Inputs(catalog=path)
        for answer in answers:
            given = given.answered(*answer.split(" ", 1))
        return given

    return inputs


def shop(inputs):
    return Catalog.of(read_catalog(inputs)).assortment()


def offers(question):
    for answer in question.answers:
        for value in question.undefined if answer.per_value else [""]:
            yield f"{answer.setting} {answer.value}{value}"


@pytest.mark.parametrize(
    ("rows", "answers"),
    [
        ("sku,website_published A,True B,False", ["catalog_column published=website_published"]),
        ("sku,published,sale_ok A,1,1 B,1,0 C,0,1", ["catalog_column published=published+sale_ok"]),
        ("sku,voorraad A,14 B,0", ["catalog_column stock=voorraad"]),
        ("sku,stock,voorraad A,,14 B,,0", ["catalog_column stock=stock+voorraad"]),
        ("sku,gesperrt A,nein B,ja", ["catalog_column deleted=gesperrt"]),
        ("sku,retired_on A, B,2026-01-01", ["catalog_column deleted=retired_on"]),
        ("sku,Zustand A,frei B,zu", ["on_sale_status Zustand=frei", "off_sale_status Zustand=zu"]),
        ("sku,state_id A,1 B,2", ["off_sale_status state_id=2"]),
        ("sku,web A,x B,", ["on_sale_status web=x", "off_sale_status web="]),
        ("sku,status A,active B,recalled", ["off_sale_status status=recalled"]),
        ("sku,active A,1 B,2", ["off_sale_status active=2"]),
        ("sku,stock A,3 B,leer", ["off_sale_status stock=leer"]),
        ("sku,discontinued A, B,soon", ["off_sale_status discontinued=soon"]),
        ("sku,stock,quantity A,0,1 B,2,0", ["catalog_column stock=quantity"]),
        ("sku,stock,reserved A,3,1 B,3,3", ["catalog_column reserved=reserved"]),
        (
            "sku,good_qty,defective_qty A,4,0 B,0,12",
            ["catalog_column stock=good_qty", "catalog_ignore defective_qty"],
        ),
        (
            "sku,stock_north,stock_south A,0,3 B,0,0 C,1,-1",
            ["catalog_column stock=stock_north", "catalog_column stock=stock_south"],
        ),
        ("sku,bis A,2099-01-01 B,2020-01-01", ["catalog_column available_until=bis"]),
        ("sku,ab A,2020-01-01 B,2099-01-01", ["catalog_column available_from=ab"]),
        ("sku,stock,reserviert A,300,120 B,300,300", ["catalog_column reserved=reserviert"]),
        ("sku,stock,verkaufbar A,300,120 B,300,0", ["catalog_column stock=verkaufbar"]),
        ("sku,stock,etat A,1,10 B,1,90", ["on_sale_status etat=10", "off_sale_status etat=90"]),
        ("sku,label A,new B,discontinued", ["on_sale_status label=new"]),
        ("sku,parent_id,active A,A,0 V,A,1", ["catalog_column variant_id=sku"]),
        ("sku,parent_id,active B,B,0 V,B,1 A,A,1", ["catalog_column variant_id="]),
        ("sku,website A,true B,false", ["catalog_column published=website"]),
        (
            "sku,status_id A,10 B,20",
            ["on_sale_status status_id=10", "off_sale_status status_id=20"],
        ),
        ("sku,review_status A,ok B,rejected", ["off_sale_status review_status=rejected"]),
        (
            "sku,phase A,p0 " + " ".join(f"B{n},p{1 + n % 8}" for n in range(40)),
            ["on_sale_status phase=p0", *(f"off_sale_status phase=p{n}" for n in range(1, 9))],
        ),
        (
            "sku,phase A,p B,q C,r D,s",
            ["on_sale_status phase=p", *(f"off_sale_status phase={word}" for word in "qrs")],
        ),
        (
            "ID,Type,SKU,Published,InStock?,Meta:_discontinued 1,simple,A,1,1,0 2,simple,B,1,1,1",
            ["catalog_column deleted=Meta:_discontinued"],
        ),
        ("sku,product_group A,mugs B,archive", ["on_sale_status product_group=mugs"]),
        pytest.param(
            "sku,stock,label A,1,new "
            + " ".join(f"P{n},0,new" for n in range(1100))
            + " B,1,discontinued",
            ["on_sale_status label=new"],
            id="a status far down under a harmless name",
        ),
        (
            "sku,release_date A,2020-01-01 B,2099-01-01",
            ["catalog_column available_from=release_date"],
        ),
        ("handle,title,is_live A,a,1 B,b,0", ["catalog_column published=is_live"]),
    ],
)
def test_the_answers_that_one_message_offers_give_the_right_products(inputs, rows, answers):
    with pytest.raises(OpenQuestions) as stopped:
        read_catalog(inputs(rows))
    offered = {offer for question in stopped.value.questions for offer in offers(question)}
    assert set(answers) <= offered
    assert list(shop(inputs(rows, *answers)).on_sale) == ["A"]


@pytest.mark.parametrize(
    "rows",
    [
        "sku,stock,Colour,Weight,Country,Material A,1,red,300,DE,oak B,0,blue,0,FR,ash",
        "sku,stock,rating,num_reviews,is_featured,min_stock A,1,4,0,1,5 B,0,5,12,0,0",
        "sku,stock,unit_cost,supplier_id,last_sold A,1,2.5,1,2026-01-01 B,0,3,2,2026-02-01",
        "id,sku,name,regular_price,price,stock,tenant 1,A,a,9,8,1,x 2,B,b,9,7,0,x",
        "sku,parent_id,active A,A,0 V,A,1 W,B,0",
        "sku,stock,quantity A,3,2 B,0,0",
        "sku,on_hand,reserved A,3,1 B,3,3",
        "sku,stock,release_date,incoming_date A,1,03/04/2020, B,0,05/06/2021,2099-01-01",
        "ID,Type,SKU,Published,InStock?,Meta:_wrap 1,simple,A,1,1,no 2,simple,B,1,0,yes",
        "sku,Visible,is_visible,Stock,qty A,,yes,,1 B,,no,,1 C,,yes,,0",
        "sku,published,active A,1,1 B,1,0 C,0,1",
        "sku,stock,track_inventory A,0,false B,0,true",
        "sku,stock_status,manage_stock A,instock,no B,outofstock,no",
    ],
)
def test_an_ordinary_catalogue_is_asked_nothing(inputs, rows):
    assert list(shop(inputs(rows)).on_sale) == ["A"]


def test_a_run_that_publishes_nothing_assumes_and_keeps_the_questions(inputs):
    given = inputs("sku,status,frei A,active,1 B,recalled,0")
    file = read_catalog(replace(given, assume=True))
    assert [question.column for question in file.questions] == ["frei", "status"]
    assert catalog_questions(given) == file.questions
    assert list(Catalog.of(file).assortment().on_sale) == ["A"]


def test_a_partial_file_is_asked_about_a_column_in_which_its_rows_agree(inputs):
    with pytest.raises(OpenQuestions, match="website_published"):
        read_catalog(inputs("sku,title,website_published NEW,New,False"), whole=False)


def test_a_feed_whose_rows_disagree_is_asked_how_they_combine(inputs):
    rows = "sku,qty,Zeit A,0,2026-03-02 A,4,2026-03-01"
    with pytest.raises(OpenQuestions, match="counted_at=Zeit"):
        read_catalog(inputs(rows), whole=False)
    for answer, in_stock in (("counted_at=Zeit", False), ("counted_at=", True)):
        feed = read_catalog(inputs(rows, f"catalog_column {answer}"), whole=False)
        assert feed.levels["A"].in_stock is in_stock


def test_a_column_of_the_settings_may_be_missing_from_a_feed_but_not_from_the_catalogue(inputs):
    given = inputs(
        "sku,stock_north A,3",
        "catalog_column title=Name",
        "catalog_column stock=stock_north+stock_south",
    )
    assert read_catalog(given, whole=False).levels["A"].warehouses == {"north": 3}
    with pytest.raises(UserError, match="no column 'Name'"):
        read_catalog(given)


@pytest.mark.parametrize(
    ("rows", "answer"),
    [
        ("sku,price,currency A,10,GBP A,1900,JPY", "catalog_currency GBP"),
        ("sku,price,discount A,20,50 B,20,25", "catalog_column discount_percent=discount"),
        ("sku,price,Rabatt A,12.5,2.5 B,20,0", "catalog_column discount_amount=Rabatt"),
        ("sku,price A,10GBP A,8EUR", "catalog_currency GBP"),
        ("sku,price,country A,10,GB A,12,IE", "catalog_column price=price"),
    ],
)
def test_several_prices_for_one_product_are_asked_about(inputs, rows, answer):
    [question] = catalog_questions(inputs(rows))
    assert answer in offers(question)
    assert shop(inputs(rows, answer)).price_of("A") == 10


@pytest.mark.parametrize("header", ["product_id,parent_id", "variant_id,product_id"])
def test_variants_and_products_that_are_both_numbered_from_1_stay_apart(inputs, tmp_path, header):
    rows = f"{header} 1,1 2,1 3,2 4,3 5,4"
    [question] = catalog_questions(inputs(rows))
    by_variant, by_product = (inputs(rows, answer) for answer in offers(question))
    orders = write(tmp_path / "orders.csv", [HEADER, *bought({4: 3, 1: 2, 3: 1})])
    for given, ranking in ((by_variant, "312"), (by_product, "413")):
        assert set(shop(given).on_sale) == set("1234")
        settings = {"catalog": given.catalog, "catalog_columns": given.catalog_columns}
        assert week(orders, **settings)[0] == list(ranking)


def test_a_tree_within_one_table_is_no_overlap(inputs):
    assert list(shop(inputs("product_id,parent_id 1, 2,1 3,2")).on_sale) == ["1"]


@pytest.mark.parametrize("bad", ["4.1E+12,3,", ",3,", "X,3,,surplus", "X,?!,", "P0,3,soon"])
def test_one_bad_row_in_a_hundred_is_reported_and_puts_nothing_on_sale(inputs, bad):
    good = [f"P{n},3," for n in range(99)]
    file = read_catalog(inputs(" ".join(["sku,stock,added_at", bad, *good])))
    assert len(Catalog.of(file).assortment().on_sale) == 99
    assert "1 unreadable" in file.notes[-1] and "products.csv line 2" in file.notes[-1]


def test_binary_ids_are_refused(inputs):
    with pytest.raises(UserError, match="binary"):
        read_catalog(inputs(r"sku,stock \xff00,1"))
