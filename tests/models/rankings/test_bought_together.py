import random
from datetime import datetime, timedelta
from itertools import count, permutations

import pytest

from tests.support.exports import AS_OF, HEADER, write
from tests.support.purchases import above_chance
from understudy_models.orders.reader import Orders
from understudy_models.rankings import bought_together as module
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.spark import spark_engine

_numbers = count()


def order(products, *, by=None, days_ago=1, quantity=1):
    """By a new customer, unless one is named. An empty name is a guest."""
    number, when = next(_numbers), datetime.fromisoformat(AS_OF) - timedelta(days=days_ago)
    customer = f"c{number}" if by is None else by
    return [[f"o{number}", customer, product, quantity, when] for product in products]


def orders(times, products, **details):
    return [line for _ in range(times) for line in order(products, **details)]


def unrelated(**details):
    """Thirty pairs, each with three buyers."""
    return [line for n in range(30) for line in orders(3, [f"L{n}", f"R{n}"], **details)]


@pytest.fixture
def lists(tmp_path):
    def lists(lines, header=HEADER, engine=duck_engine):
        inputs = Inputs((write(tmp_path / "orders.csv", [header, *lines]),))
        end = inputs.moment(AS_OF)
        with engine() as sql:
            since = end - module.WEEKS * 7 * DAY
            read = Orders(sql, inputs).read_sales(end - 7 * DAY, end, None, history_from=since)
            return module.bought_together(read, end)

    return lists


def test_more_buyers_rank_higher_and_one_is_not_enough(lists):
    found = lists(orders(2, "AC") + orders(6, "AB") + order("AD") + orders(3, "D"))
    assert found == {"A": ["B", "C"], "B": ["A"], "C": ["A"]}


def test_the_same_buyers_separate_orders_are_not_together(lists):
    lines = [line for who in "xyz" for product in "AB" for line in order(product, by=who)]
    assert lists(lines) == {}


def test_each_guests_order_is_a_buyer(lists):
    assert lists(orders(2, "AB", by="")) == {"A": ["B"], "B": ["A"]}


def test_without_order_ids_a_customers_day_is_an_order(lists):
    lines = [line[1:] for line in orders(2, "AB") + orders(5, "CD", by="")]
    assert lists(lines, HEADER[1:]) == {"A": ["B"], "B": ["A"]}


def test_only_the_last_13_weeks_count(lists):
    lines = orders(2, "AB", days_ago=90) + orders(9, "AC", days_ago=92)
    assert lists(lines + orders(9, "AD", days_ago=-1))["A"] == ["B"]


def test_what_was_returned_was_not_bought(lists):
    lines = order("AB", by="x", days_ago=30) + order("AB", days_ago=30)
    assert lists(lines + order("B", by="x", quantity=-1) + order("Z")) == {}


def test_a_wholesalers_repeat_orders_count_once(lists):
    lines = orders(300, "AXY", by="wholesaler") + order("AX") + orders(4, "AB") + unrelated()
    found = lists(lines)
    assert found["A"] == ["B", "X"] and "Y" not in found


@pytest.mark.parametrize("before_the_gift", [[], unrelated(days_ago=30) + unrelated(days_ago=50)])
def test_a_gift_says_nothing(lists, before_the_gift):
    lines = [line for n in range(30) for line in orders(3, [f"L{n}", f"R{n}", "gift"])]
    found = lists(lines + orders(40, ["new", "L0"]) + before_the_gift + unrelated(days_ago=40))
    assert "gift" not in found and not any("gift" in others for others in found.values())
    assert found["L1"] == ["R1"] and found["new"] == ["L0"]


def test_a_bestseller_that_only_chance_puts_in_a_products_orders_is_left_out(lists):
    lines = orders(20, "AB") + orders(46, "A") + orders(2, "AZ") + orders(11, "CZ")
    lines += orders(39, "C") + orders(200, "Z") + orders(350, "X") + orders(350, "Y")
    assert lists(lines) == {"A": ["B"], "B": ["A"]}


def test_what_sells_now_comes_before_what_used_to(lists):
    assert lists(orders(5, "AB", days_ago=80) + orders(5, "AC"))["A"] == ["C", "B"]


def test_a_restocking_order_is_left_out(lists):
    assert lists(orders(2, [f"P{n}" for n in range(module.LARGEST_ORDER + 1)])) == {}


@pytest.mark.parametrize(("limit", "value"), [("MOST_PAIRS", 2), ("MOST_LINES", 4)])
def test_past_a_limit_the_latest_orders_count(lists, monkeypatch, limit, value):
    monkeypatch.setattr(module, limit, value)
    assert lists(orders(2, "AB") + orders(5, "CD", days_ago=2)) == {"A": ["B"], "B": ["A"]}


def test_past_the_limit_on_entries_every_list_is_shortened(lists, monkeypatch):
    monkeypatch.setattr(module, "MOST_ENTRIES", 8)
    assert [len(others) for others in lists(orders(2, "ABCD")).values()] == [2] * 4


def busy_shop():
    chance, products = random.Random(1), [f"P{n}" for n in range(35)]
    return [
        order(
            chance.sample(products, chance.randint(1, 4)),
            by=chance.choice(["", *map("c{}".format, range(25))]),
            days_ago=chance.uniform(0.1, 90) // 0.125 * 0.125 + 0.125,
        )
        for _ in range(400)
    ]


def test_the_lists_hold_just_the_pairs_of_several_buyers_in_any_order_of_lines(lists):
    baskets, buyers = busy_shop(), {}
    for basket in baskets:
        for one, other in permutations(basket, 2):
            buyers.setdefault((one[2], other[2]), set()).add(one[1] or one[0])
    lines = [line for basket in baskets for line in basket]
    found = lists(lines)
    pairs = {(product, other) for product, others in found.items() for other in others}
    expected = above_chance([line[2] for line in basket] for basket in baskets)
    assert pairs == expected & {pair for pair, who in buyers.items() if len(who) > 1} != set()
    random.Random(2).shuffle(lines)
    assert lists(lines) == found


@pytest.mark.slow
def test_spark_gives_the_same_lists(lists):
    pytest.importorskip("pyspark")
    lines = [line for basket in busy_shop() for line in basket] + orders(60, ["gift", "P1", "P2"])
    assert lists(lines, engine=lambda: spark_engine("local[2]", "UTC")) == lists(lines) != {}
