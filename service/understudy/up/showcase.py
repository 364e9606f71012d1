"""The product names and the shoppers that `up` shows. They are held in memory alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from understudy_models.exports.engine import duck_engine
from understudy_models.exports.file_tables import Table, open_tables
from understudy_models.exports.formats import Schema, header_key
from understudy_models.exports.ids import clean_id
from understudy_models.exports.inputs import DAY, Inputs
from understudy_models.exports.orders import Orders

_SHOPPERS = 12
_MOST_ROWS = 1_000_000  # Names are a courtesy: a product that comes later is shown by its id.
_NAME_HEADERS = ("Lineitem name", "Item name", "Product name", "Title", "Description", "상품명")
_IDS = ("product_id", "parent_id", "other_id", "served", "product_fallback")
_REGULARS = f"""
    SELECT customer, list_distinct(arg_max(product, (moment, product), 6)) FROM sales
    WHERE customer IS NOT NULL GROUP BY customer
    ORDER BY count(DISTINCT moment // {DAY}) DESC, count(*) DESC, customer LIMIT {_SHOPPERS}"""


@dataclass(frozen=True)
class Showcase:
    names: dict[str, str]  # by any id of a product
    categories: dict[str, str]
    shoppers: dict[str, list[str]]  # Regular customers, and what they bought last.


def read_showcase(
    inputs: Inputs, as_of: float, is_forgotten: Callable[[str], bool] = lambda _: False
) -> Showcase:
    inputs = replace(inputs, max_unreadable=100, min_match=0)  # The jobs have judged the export.
    with duck_engine() as engine:
        Orders(engine, inputs).read(as_of - 56 * DAY, as_of, None)
        shoppers = {
            c: sorted(bought) for c, bought in engine.rows(_REGULARS) if not is_forgotten(c)
        }
    if inputs.catalog:
        chosen = {**inputs.catalog_columns, "served": inputs.serve_column or ""}
        paths, schema = [inputs.catalog], Schema("catalog", ("product_id",), "", chosen)
    else:
        paths, schema = [*inputs.orders], Schema("orders", ("product_id",), "", inputs.columns)
    showcase = Showcase({}, {}, shoppers)
    rows = chain.from_iterable(map(_described, open_tables(paths, schema, inputs.encoding)))
    for ids, name, category in islice(rows, _MOST_ROWS):
        for product_id in map(clean_id, ids):
            if name and product_id and product_id not in showcase.names:
                showcase.names[product_id], showcase.categories[product_id] = (
                    name[:200],
                    category[:200],
                )
    return showcase


def _described(table: Table) -> Iterator[tuple[Sequence[str], str, str]]:
    positions, keys = table.layout.positions, list(map(header_key, table.layout.header))
    known = (keys.index(key) for key in map(header_key, _NAME_HEADERS) if key in keys)
    name, category = positions.get("title", next(known, None)), positions.get("category")
    ids = [positions[role] for role in _IDS if role in positions]
    if name is not None:
        for row in (row for _, row in table.rows() if row):
            yield (
                [row[at] for at in ids],
                row[name].strip(),
                "" if category is None else row[category],
            )
