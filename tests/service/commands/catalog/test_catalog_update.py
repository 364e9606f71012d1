import time

import pytest

from tests.support.exports import AS_OF
from tests.support.gateway import Gateway, ids
from tests.support.processes import free_port
from understudy.commands.bestsellers.releases import live_assortment
from understudy.state.products import changing
from understudy_models.errors import UserError

SALES = {"A1": 6, "B": 5, "C": 4, "D": 3, "E": 2, "POST": 9}
STOCK = "product_id,in_stock"


@pytest.fixture
def catalog(file):
    rows = ["A1,A,C++,1", "A2,A,,1", "B,,a:b,0", "C,,{x},1", "D,,家电 > TV,1", "E,,C++,1"]
    return file("product_id,parent_id,category,in_stock", *rows)


@pytest.fixture
def shop(commands, orders, catalog):
    assert commands.refresh(orders(SALES), "--catalog", catalog)["product_ids"] == list("ACDE")
    return commands


def test_odd_categories_work_like_any_other(shop):
    expected = {"C++": ["A", "E"], "a:b": [], "{x}": ["C"], "家电": ["D"], "家电 > TV": ["D"]}
    assert {category: shop.shown("--category", category) for category in expected} == expected


def test_a_product_returns_to_its_place_with_its_stock(shop, file):
    report = shop.update(file(STOCK, "B,1", "C,0"))
    assert (report["put_on_sale"], report["taken_off_sale"]) == (["B"], ["C"])
    assert (shop.shown(), shop.shown("--category", "a:b")) == (list("ABDE"), ["B"])


def test_an_update_can_be_previewed_and_undone(shop, file):
    update = file(STOCK, "A,0")
    assert "1 taken off sale: A" in shop.run("catalog", "update", update, "--dry-run").stdout
    assert shop.shown() == list("ACDE")
    shop.update(update)
    assert shop.shown() == list("CDE")
    shop.run("catalog", "rollback")
    assert shop.shown() == list("ACDE")


def test_a_stock_feed_does_not_become_the_catalogue_of_an_emptied_redis(shop, file, redis_server):
    redis_server.client.flushall()
    with pytest.raises(UserError, match="understudy restore"):
        shop.update(file(STOCK, "C,1"))
    assert redis_server.client.keys() == []


def test_stock_outlives_refreshes_with_the_same_catalogue_and_rollbacks(
    shop, file, orders, catalog
):
    shop.update(file(STOCK, "C,0"))
    assert shop.refresh(orders(SALES))["product_ids"] == list("ADE")
    header, *rows = catalog.read_text(encoding="utf-8").splitlines()
    again = file(header, *reversed(rows))
    assert shop.refresh(orders(SALES), "--catalog", again)["product_ids"] == list("ADE")
    shop.update(again)
    shop.update(again, "--full")
    shop.run("bestsellers", "rollback")
    assert shop.shown() == list("ADE")


@pytest.fixture(params=["refresh", "--full", "update"])
def load_export(request, shop, file, orders):
    def load(**stock):
        rows = ["A1,x,3,A", "A2,x,3,A", *(f"{name},x,{stock.get(name, 3)}," for name in "BCDE")]
        export = file("sku,category,stock,parent_id", *rows)
        if request.param == "refresh":
            return shop.refresh(orders(SALES), "--catalog", export)["account"]["catalog_note"]
        return "".join(shop.update(export, *["--full"] * (request.param == "--full"))["notes"])

    return load


@pytest.fixture
def hours_pass(monkeypatch):
    def hours_pass(hours):
        monkeypatch.setattr(changing, "redis_time", lambda _: time.time() + hours * 3600)

    return hours_pass


@pytest.mark.parametrize("sold_out", ["sku,stock C,0", "sku,price,stock C,9.50,0"])
def test_an_export_overrules_only_what_was_said_over_a_day_ago(
    shop, file, load_export, hours_pass, sold_out
):
    load_export()
    shop.update(file(*sold_out.split()))
    hours_pass(23)
    load_export(D=0)
    assert shop.shown() == list("ABE")
    hours_pass(25)
    load_export(E=0)
    assert shop.shown() == list("ABCD")
    shop.run("catalog", "rollback")
    assert shop.shown() == list("ABE")


def test_an_export_undoes_no_restocking_either_and_says_so(shop, file, load_export):
    shop.update(file(STOCK, "B,1"))
    assert "1 products keep the stock that a feed has stated" in load_export(B=0, C=0)
    assert shop.shown() == list("ABDE")


def test_an_export_that_is_the_first_to_sell_a_product_out_wins(shop, file, load_export):
    shop.update(file("sku,stock", "C,3"))
    for more in ({}, {"E": 9}):
        load_export(C=0, **more)
        assert shop.shown() == list("ABDE")
    shop.update(file("sku,stock", "C,1"))
    load_export(C=0)
    assert shop.shown() == list("ABCDE")


def test_updates_outlive_the_same_catalogue_and_a_new_one_for_a_day(
    shop, file, orders, catalog, hours_pass
):
    shop.update(file("sku,published,category", "C,false,", "NEW,true,x"))
    sales = orders(SALES | {"NEW": 1})
    shop.update(file("sku,published", *(f"{name},true" for name in "ABCDE")), "--full")
    assert "C" not in shop.shown()
    shop.run("catalog", "rollback")
    hours_pass(25)
    assert shop.refresh(sales, "--catalog", catalog)["product_ids"] == [*"ADE", "NEW"]
    later = file("sku,published", *(f"{name},true" for name in "ABCD"), "A1,false")
    assert shop.refresh(sales, "--catalog", later)["product_ids"] == list("CD")
    report = shop.update(file("sku,category", "E,x"))
    assert (report["put_on_sale"], report["deleted"]) == ([], ["E"])
    assert shop.update(file("sku,published", "E,true"))["put_on_sale"] == ["E"]


def test_a_refresh_says_what_it_made_of_the_catalogue(shop, file, orders, catalog):
    def said(path):
        words = ["refresh", orders(SALES), "--catalog", path, "--as-of", AS_OF]
        return shop.run("bestsellers", *words).stderr

    assert "in_stock = 'in_stock'" in said(catalog)
    other = file("sku", "A1", *"BCDE")
    assert "no column says what is in stock" in said(other)
    assert "stay as they are" in said(other)


def test_a_full_file_drops_what_it_lacks(shop, file):
    path = file("product_id,published", *(f"{name},1" for name in "ABCD"))
    shop.update(path)
    assert shop.shown() == list("ACDE")
    shop.update(path, "--full")
    assert shop.shown() == list("ACD")


def test_a_partial_file_that_states_nothing_is_refused(shop, file):
    with pytest.raises(UserError, match="would change nothing"):
        shop.update(file("Handle,SKU,Lager", "hat,C,1", "x,NEW,0"))


def test_prices_change_products_but_add_none(shop, file, redis_server):
    report = shop.update(file("sku,price,stock", "C,9.50,0", "NEW,1,1"))
    assert (report["taken_off_sale"], report["unknown"]) == (["C"], ["NEW"])
    assert live_assortment(redis_server.client, "default").price_of("C") == 9.5
    assert shop.update(file("sku,price,stock", "C,9.50,2"))["stock_only"]
    shop.run("catalog", "rollback")
    assert shop.shown() == list("ACDE")


@pytest.mark.parametrize(
    ("rows", "flags", "seen"),
    [
        (["A,1"], ["--full"], "shrink from 5 products to 1"),
        ([f"{name},1" for name in "VWXYZ"], ["--full"], "only 0 of the live list"),
        ([f"{name},0" for name in "ABCDE"], [], "0 products would be on sale"),
        ([f"{name},1" for name in "ABCDE"], ["--full"], "looks like a stock feed"),
        ([f"X{n},1" for n in range(20)], [], "none of the file's 20"),
    ],
)
def test_a_wrong_or_truncated_file_is_refused_until_approved(shop, file, rows, flags, seen):
    with pytest.raises(UserError, match=seen):
        shop.update(path := file(STOCK, *rows), *flags)
    assert shop.shown() == list("ACDE")
    assert seen in "".join(shop.update(path, *flags, "--approve")["findings"])


def test_a_partial_file_is_not_taken_for_the_first_catalogue(commands, orders, file):
    commands.refresh(orders(SALES))
    with pytest.raises(UserError, match="only 1 of"):
        commands.update(file("sku,category", "B,x"))
    with pytest.raises(UserError, match="a stock feed cannot be one"):
        commands.update(file(STOCK, *(f"{name},1" for name in SALES)))


def test_a_refused_refresh_publishes_no_catalogue(shop, orders, file):
    sold_out = file(STOCK, *(f"{name},{name == 'E'}" for name in "ABCDE"))
    with pytest.raises(UserError, match="no sales"):
        shop.refresh(orders(SALES), "--catalog", sold_out, as_of="2026-05-01")
    assert shop.shown() == list("ACDE")


def test_the_gateway_follows_updates_and_blocked_variants(shop, file, tmp_path):
    no_model = f"grpc://127.0.0.1:{free_port()}"
    with Gateway(tmp_path, shop.url, no_model) as gateway:
        gateway.until(lambda answer: ids(answer) == list("ACD"), count=3)
        shop.update(file("product_id,published", "C,false"))
        gateway.until(lambda answer: ids(answer) == list("ADE"), count=3)
        shop.run("block", "A2")
        answer = gateway.until(lambda answer: ids(answer) == list("DE"), count=3)
    assert answer.list_as_of.ToJsonString().startswith(AS_OF)
