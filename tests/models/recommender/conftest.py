import pytest

from tests.support.purchases import planted_orders, purchases_of
from understudy_models.recommender.train.training import train


@pytest.fixture(scope="package")
def orders():
    """Besides the planted tastes: a rare pair, and a shopper who has nothing in common."""
    rare = [(day, None, ["7-lock", "7-key"]) for day in (3, 40)]
    return [*planted_orders(), *rare, (50, 2**64 - 1, ["8-alone"]), (60, 1000, ["2-1", "2-2"])]


@pytest.fixture(scope="package")
def trained(orders):
    return train(purchases_of(orders))


@pytest.fixture(scope="package")
def model(trained):
    return trained.model
