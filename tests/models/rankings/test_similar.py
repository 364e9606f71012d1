import random

import numpy as np
import pytest

from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.rankings.similar import Similar
from understudy_models.rankings.title_words import words

MUGS = ("Home", "Home > Mugs")


def shelf(products, *given, count=10, **more):
    return Similar(Assortment.of(products), **more).among(None).rank(given, count)[0]


@pytest.mark.parametrize(
    "titles",
    [
        ("Red Tea Glasses", "GLASS, tall", "Garden hose"),
        ("Théière en fonte", "THEIERE bleue", "Tuyau"),
        ("Кружка синяя", "КРУЖКА большая", "Шланг"),
        ("陶瓷马克杯", "大号玻璃杯", "花园水管"),
        ("도자기 머그컵", "대형머그컵", "정원 호스"),
        ("青いマグカップ", "ﾏｸﾞｶｯﾌﾟ大", "庭のホース"),
        ("แก้วกาแฟสีแดง", "แก้วกาแฟใหญ่", "ท่อน้ำ"),
        ("नीली किताब", "लाल किताब", "कुत्ता"),
    ],
)
def test_titles_match_in_any_script(titles):
    assert shelf([Product(str(n), title=t) for n, t in enumerate(titles)], "0") == ["1"]


def test_words():
    assert words("Set of 3 Men's T-Shirts, shirt") == ["set", "3", "men", "t", "shirt"]


def test_category_brand_and_price_each_count():
    products = [
        Product("given", MUGS, brand="Kiln", price=10),
        Product("same", MUGS, brand="KILN", price=11),
        Product("other brand", MUGS, brand="Acme", price=11),
        Product("dear", MUGS, brand="Acme", price=90),
        Product("rug", ("Home", "Home > Rugs"), brand="Acme", price=10),
        Product("hose", ("Garden",), brand="Kiln", price=10),
    ]
    assert shelf(products, "given") == ["same", "other brand", "dear", "rug"]


def test_titles_from_orders_fill_gaps_and_nothing_is_invented():
    products = [Product("a", title="Blue mug"), Product("b"), Product("c")]
    assert shelf(products, "a", titles={"a": "Hose", "b": "Red mug"}) == ["b"]
    assert shelf(products, "c") == shelf(products, "unknown") == shelf([], "a") == []


def test_several_products_favour_what_is_like_them_all():
    titles = {"a": "oak table", "b": "pine chair", "c": "oak chair", "d": "oak bowl", "e": "hose"}
    assert shelf([Product(i, title=t) for i, t in titles.items()], "a", "b") == ["c", "d"]


def test_a_title_that_is_already_on_the_shelf_moves_down():
    titles = ["Retro daisy tray", "Retro polka tray", "RETRO POLKA TRAY", "Retro tin tray", "Hose"]
    products = [Product(str(n), MUGS, title=t, price=5 + (n == 3)) for n, t in enumerate(titles)]
    assert shelf(products, "0")[:3] in (["2", "3", "1"], ["3", "2", "1"])


@pytest.fixture(scope="module")
def products():
    chance = random.Random(1)
    return [
        Product(f"P{n}", MUGS, title=" ".join(chance.sample("bcdefghijk", 3)), price=1 + n % 50)
        for n in range(9000)
    ]


def test_a_narrow_filter_still_fills_and_pages_agree(products):
    allowed = np.arange(len(products)) % 40 == 0
    shelves = Similar(Assortment.of(products)).among(allowed)
    ids, scores = shelves.rank(["P1"], 200, exclude=["P40"])
    assert len(set(ids)) == 200
    assert all(int(i[1:]) % 40 == 0 and i != "P40" for i in ids)
    assert scores == sorted(scores, reverse=True)
    assert all(shelves.rank(["P1"], n, ["P40"])[0] == ids[:n] for n in (1, 10, 70))


def test_a_new_product_has_a_shelf_and_is_on_others(products):
    before = Similar(Assortment.of(products))
    launched = [*products, Product("new", MUGS, title=products[7].title, price=products[7].price)]
    assert shelf(launched, "P7", previous=before)[0] == "new"
    assert shelf(launched, "new", previous=before) == shelf(launched, "new") != []


def test_demand_orders_what_is_alike_and_a_second_listing_does_not_lead():
    titles = {"85123A": "White heart holder", "85123a": "WHITE HEART HOLDER", "hose": "Hose"}
    titles |= {"old": "White heart holder", "red": "Red heart holder", "pink": "Pink heart holder"}
    index = Similar(Assortment.of(Product(i, title=title) for i, title in titles.items()))
    shelves = index.with_demand(np.array([300, 20, 900, 3, 80, 1], np.float32)).among(None)
    found = shelves.rank(["85123A"], 9)[0]
    assert found[0] == "red" and set(found) == {"red", "pink", "old"}


def test_a_product_with_no_demand_still_finds_those_launched_with_it():
    titles = {"new": "Fox night lamp", "mate": "Owl night lamp", "hit": "Tall brass desk lamp"}
    index = Similar(Assortment.of(Product(i, title=title) for i, title in titles.items()))
    shelves = index.with_demand(np.array([0, 0, 900], np.float32)).among(None)
    assert shelves.rank(["new"], 2)[0] == ["mate", "hit"]
