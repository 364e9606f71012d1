"""The product names and the shoppers that `up` shows. They are held in memory alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from heapq import nsmallest

from understudy_models.catalog.assortment import Assortment
from understudy_models.orders.reader import Orders
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.inputs import DAY, Inputs

_SHOPPERS = 12
_REGULARS = f"""
    SELECT customer, list_distinct(arg_max(product, (moment, product), 6)) FROM sales
    WHERE customer IS NOT NULL AND moment >= {{since}} GROUP BY customer
    ORDER BY count(DISTINCT moment // {DAY}) DESC, count(*) DESC, customer LIMIT {_SHOPPERS}"""
# The commonest, since a name column also holds stock notes.
_NAMES = """
    SELECT product, coalesce(mode(nullif(trim(title), '')), product) FROM sales
    GROUP BY product ORDER BY count(*) DESC, product"""


@dataclass(frozen=True)
class Showcase:
    names: dict[str, str]  # By served id, the most often sold first.
    assortment: Assortment | None
    shoppers: dict[str, list[str]]  # Regular customers, and what they bought last.

    def product(self, product_id: str) -> dict[str, str]:
        categories = self.assortment.leaf_categories_of(product_id) if self.assortment else ()
        name = self.names.get(product_id, product_id)
        return {"id": product_id, "name": name[:200], "category": ", ".join(categories)[:200]}

    def search(self, text: str, count: int) -> list[str]:
        """Products whose name or id holds every word. An exact id leads, then what sells."""
        words = text.casefold().split()
        exact = self.assortment.served_id(text.strip()) if self.assortment else text.strip()
        found = (
            product_id
            for product_id, name in self.names.items()
            if product_id == exact
            or all(map(f"{product_id} {name}".casefold().__contains__, words))
        )
        return nsmallest(count, found, key=lambda p: p != exact) if words else []


def read_showcase(
    inputs: Inputs,
    as_of: float,
    assortment: Assortment | None = None,
    is_forgotten: Callable[[str], bool] = lambda _: False,
) -> Showcase:
    with duck_engine() as engine:
        orders = Orders(engine, replace(inputs, min_match=0), titles=True)
        orders.read(0, as_of, assortment, strict=False)  # The jobs have judged the export.
        regulars, names = (
            engine.rows(_REGULARS.format(since=int(as_of - 56 * DAY))),
            dict(engine.rows(_NAMES)),
        )
    if assortment:
        names |= {p: assortment.title_of(p) or names.get(p, p) for p in assortment.facts.ids}
    shoppers = {c: sorted(bought) for c, bought in regulars if not is_forgotten(c)}
    return Showcase(names, assortment, shoppers)
