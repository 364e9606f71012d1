"""Product names and sample shoppers that `up` reads from the orders. They are never saved."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from understudy_models.catalog.assortment import Assortment
from understudy_models.orders.reader import Orders
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.inputs import DAY, Inputs

_SHOPPERS = 12
_REGULARS = f"""
    SELECT customer, list_distinct(arg_max(product, (moment, product), 6)) FROM {{sales}}
    WHERE customer IS NOT NULL AND moment >= {{since}} GROUP BY customer
    ORDER BY count(DISTINCT moment // {DAY}) DESC, count(*) DESC, customer LIMIT {_SHOPPERS}"""
# Take each product's commonest title, since exports also put stock notes in that column.
_NAMES = """
    SELECT product, coalesce(mode(nullif(trim(title), '')), product) FROM {sales}
    GROUP BY product ORDER BY count(*) DESC, product"""


@dataclass(frozen=True)
class Showcase:
    names: dict[str, str]  # Product names by product id, with the most often sold first.
    # The latest purchases of some regular customers, by customer id.
    shoppers: dict[str, list[str]]


def read_showcase(
    inputs: Inputs,
    as_of: float,
    assortment: Assortment | None = None,
    is_forgotten: Callable[[str], bool] = lambda _: False,
) -> Showcase:
    with duck_engine() as engine:
        orders = Orders(engine, replace(inputs, min_match=0, assume=True), titles=True)
        # Skip the strict checks on the order export, because the refresh and the training have
        # already run them.
        sales = orders.read_sales(0, as_of, assortment, strict=False).sales
        regulars, names = (
            engine.rows(_REGULARS.format(sales=sales, since=int(as_of - 56 * DAY))),
            dict(engine.rows(_NAMES.format(sales=sales))),
        )
    shoppers = {c: sorted(bought) for c, bought in regulars if not is_forgotten(c)}
    return Showcase(names, shoppers)
