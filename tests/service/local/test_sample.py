from collections import Counter

from understudy.local.preview.products import Products
from understudy.local.preview.showcase import read_showcase
from understudy.local.sample import write_sample
from understudy.state.snapshot import Shop
from understudy_models.orders.purchases import read_purchases
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.tables.inputs import DAY, Inputs

NOW = 1_700_000_000


def test_the_sample_is_the_same_every_time_and_ends_now(tmp_path):
    first = write_sample(tmp_path, NOW).orders[0].read_bytes()
    browsing = (tmp_path / "events.csv").read_bytes()
    inputs = write_sample(tmp_path, NOW)
    assert inputs.events[0].read_bytes() == browsing
    assert inputs.orders[0].read_bytes() == first
    assert NOW - DAY / 4 < read_purchases(inputs, Pseudonyms()).time.max() < NOW


def test_the_samples_regulars_have_tastes(tmp_path):
    showcase = read_showcase(write_sample(tmp_path, NOW), NOW)
    tastes = [Counter(product[:3] for product in bought) for bought in showcase.shoppers.values()]
    in_favourites = sum(count for taste in tastes for _, count in taste.most_common(2))
    assert in_favourites > 0.8 * sum(taste.total() for taste in tastes) > 0


def test_names_come_from_the_orders_and_shoppers_as_the_model_knows_them(tmp_path):
    orders = tmp_path / "orders.csv"
    orders.write_text(
        "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,CustomerID\n"
        "1,23084,,1,2023-11-10 10:00,17850.0\n"
        "3,23084,mailout,1,2023-11-10 11:00,\n"
        "4,23084,RABBIT NIGHT LIGHT,1,2022-01-01 11:00,\n"
        "2,23084,RABBIT NIGHT LIGHT ,1,2023-11-11 10:00,\n"
    )
    showcase = read_showcase(Inputs((orders,)), NOW)
    assert (showcase.names, showcase.shoppers) == (
        {"23084": "RABBIT NIGHT LIGHT"},
        {"17850": ["23084"]},
    )


def test_a_search_finds_the_exact_id_and_then_what_sells_most(tmp_path):
    orders = tmp_path / "orders.csv"
    sold = ["A,A mug", "MUG,Cup", *["Z,White mug"] * 2, *["T,Tea"] * 3]
    lines = [f"{n},{product},2023-11-10 10:00" for n, product in enumerate(sold)]
    orders.write_text("\n".join(["order_id,product_id,title,ordered_at", *lines]))
    products = Products("unix:///unused", "default")
    products.sold = read_showcase(Inputs((orders,)), NOW).names
    assert products.search("MUG", 2, Shop()) == ["MUG", "Z"]
