"""The jobs take their sources from the settings file when the command line names none."""

import pytest

from tests.support.processes import understudy
from tests.support.shop import write_orders

HEADER = "order_id,customer_id,product_id,ordered_at\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "web orders.csv").write_text(HEADER + "1,a,MUG,2026-03-14\n2,b,MUG,2026-03-14\n")
    (tmp_path / "till.csv").write_text(HEADER + "3,c,TEE,2026-03-14\n")
    (tmp_path / "products.csv").write_text("sku,title,stock\nMUG,Mug,1\nTEE,Tee,1\nHAT,Hat,1\n")
    (tmp_path / "understudy.toml").write_text(
        'orders = ["web orders.csv", "till.csv"]\ncatalog = "products.csv"\n'
        'catalog_query = "SELECT sku, title, stock FROM products"\n'
    )
    return tmp_path


def test_a_refresh_needs_no_arguments(commands):
    assert commands.refresh()["product_ids"] == ["MUG", "TEE"]


def test_orders_on_the_command_line_replace_those_of_the_file(commands):
    assert commands.refresh("till.csv")["product_ids"] == ["TEE"]


def test_a_named_file_replaces_the_one_in_the_working_directory(commands):
    result = commands.run("bestsellers", "refresh", "--config", "/dev/null")
    assert result.exit_code == 2
    assert "ORDERS" in result.output


def test_an_update_without_a_file_loads_the_whole_catalogue(commands, folder):
    commands.refresh()
    (folder / "products.csv").write_text("sku,title,stock\nTEE,Tee,1\nHAT,Hat,1\n")
    commands.update()
    assert commands.shown() == ["TEE"]


def test_an_update_with_a_file_applies_that_file_alone(commands, folder):
    commands.refresh()
    (folder / "stock.csv").write_text("sku,stock\nTEE,0\n")
    commands.update("stock.csv")
    assert commands.shown() == ["MUG"]


def test_an_update_with_no_source_says_what_to_give(commands):
    result = commands.run("catalog", "update", "--config", "/dev/null")
    assert result.exit_code == 2
    assert "set `catalog`" in result.output


@pytest.mark.slow
def test_training_needs_no_arguments(folder):
    write_orders(folder / "orders.csv")
    (folder / "understudy.toml").write_text('orders = ["orders.csv"]\n[model.train]\nout = "m"\n')
    understudy("model", "train", "--approve")
    assert "(live)" in understudy("model", "history", "m").stdout
