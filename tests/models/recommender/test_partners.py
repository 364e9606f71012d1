"""Each product under "Often bought together" really was."""

import random
from collections import defaultdict
from itertools import permutations

import numpy as np
import pytest

from tests.support.purchases import above_chance, aisles, planted_orders, purchases_of
from understudy_models.recommender.serve.scoring import ScoringQuery
from understudy_models.recommender.serve.shortlists import Allowed
from understudy_models.recommender.train import partners
from understudy_models.recommender.train.history import History
from understudy_models.recommender.train.training import train


def related(model, *products, count=500, **fields):
    return model.answer(ScoringQuery(None, "related", products, count, **fields)).product_ids


def pairs_of(orders):
    history = History(purchases_of(orders))
    found, ids = partners.partners(history, np.zeros((history.products, 0))), history.product_ids
    return {(p, ids[other]) for row, p in enumerate(ids) for other in found.row(row)[0]}


@pytest.mark.parametrize("at_once", [50, 4_000_000])
def test_partners_are_exactly_the_pairs_that_several_buyers_ordered_more_than_by_chance(
    orders, monkeypatch, at_once
):
    monkeypatch.setattr(partners, "_PAIRS_AT_ONCE", at_once)
    buyers = defaultdict(set)
    for number, (_, shopper, products) in enumerate(orders):
        for pair in permutations(set(products), 2):
            buyers[pair].add(("guest", number) if shopper is None else shopper)
    expected = {pair for pair, who in buyers.items() if len(who) > 1}
    assert pairs_of(orders) == expected & above_chance([products for *_, products in orders])


def test_a_bestseller_that_only_chance_puts_in_a_products_orders_is_no_partner():
    orders = [["kettle", "descaler"]] * 20 + [["kettle"]] * 46 + [["kettle", "bestseller"]] * 2
    orders += [["mug", "bestseller"]] * 11 + [["mug"]] * 39  # As often as in all orders.
    orders += [["bestseller"]] * 200 + [[f"p{n % 50}"] for n in range(700)]
    found = pairs_of([(n % 50, None, products) for n, products in enumerate(orders)])
    assert found == {("kettle", "descaler"), ("descaler", "kettle")}


def test_a_list_holds_all_partners_and_is_never_padded(orders, model):
    pairs = pairs_of(orders)
    for cart in (["3-1"], ["3-1", "4-2"], ["7-lock"]):
        assert set(related(model, *cart)) == {b for a, b in pairs if a in cart and b not in cart}


def test_a_narrow_filter_finds_the_weakest_of_many_partners():
    orders = [(n % 50, None, ["hub", f"p{n}"]) for n in range(300) for _ in range(2 + (n > 3))]
    orders += [(n % 50, None, ["x", "y"]) for n in range(1000)]
    model, rare = train(purchases_of(orders)).model, {"p0", "p1", "p2", "p3"}
    allowed = Allowed(np.array([product in rare for product in model.product_ids]))
    assert set(related(model, "hub", allowed=allowed)) == rare
    assert set(related(model, "hub", "x", allowed=allowed)) == rare


@pytest.mark.parametrize("since", [0, 70])
def test_a_gift_in_most_orders_says_nothing(since):
    orders = [(day, who, [*ids, *["9-gift"] * (day > since)]) for day, who, ids in planted_orders()]
    orders += [(89, None, ["8-new"])] * 40
    model = train(purchases_of(orders)).model
    for aisle in range(6):
        assert aisles(related(model, f"{aisle}-1")) == {aisle}
        assert aisles(related(model, f"{aisle}-1", "9-gift")) == {aisle}


def test_a_bestseller_in_most_orders_still_goes_with_its_own_accessory():
    orders = [(n % 50, n, ["machine", *["filter"] * (n % 10 == 0)]) for n in range(300)]
    orders += [(n % 50, n, ["cup", "saucer"]) for n in range(300, 500)]
    assert {("filter", "machine"), ("machine", "filter")} <= pairs_of(orders)


def test_a_wholesalers_repeats_count_as_a_few_orders():
    rng = random.Random(0)
    repeats = [(rng.uniform(0, 90), 999, ["0-1", "5-1", "4-1"]) for _ in range(200)]
    model = train(purchases_of([*planted_orders(), *repeats, (1, 998, ["0-1", "4-1"])])).model
    assert "5-1" not in related(model, "0-1")
    assert aisles(related(model, "0-1", count=3)) == {0}


def test_an_enormous_order_is_left_out_before_the_others(monkeypatch):
    monkeypatch.setattr(partners, "_MOST_PAIRS", 1000)
    enormous = [(1, who, [f"p{n}" for n in range(40)]) for who in (1, 2)]
    assert pairs_of([*enormous, (0, 3, "ab"), (0, 4, "ab")]) == {("a", "b"), ("b", "a")}
