"""Small exports written on the spot, and what the reader makes of them."""

import csv
import json
from pathlib import Path

from understudy_models.catalog.reading.reader import current_catalog
from understudy_models.orders.reader import Orders
from understudy_models.rankings.bestsellers import buyers, week_before
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.inputs import Inputs

SAMPLES = Path(__file__).parents[1] / "models/orders/samples"
PLAIN = SAMPLES / "orders-plain.csv"
AS_OF, EXPECTED = json.loads((SAMPLES / "expected.json").read_bytes()).values()
HEADER = ["order_id", "customer_id", "product_id", "quantity", "ordered_at"]
IN_WEEK = "2026-03-13 12:00:00"


def write(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def plain_rows():
    return list(csv.reader(PLAIN.read_text(encoding="utf-8").splitlines()))


def bought(buyers, when=IN_WEEK):
    """Lines in which each product has that many buyers of one unit."""
    return [
        [f"{product}/{n}/{when}", f"c{n}", product, 1, when]
        for product, count in buyers.items()
        for n in range(count)
    ]


def week(*paths, as_of=AS_OF, engine=None, **options):
    """The ranking and the account."""
    inputs = Inputs(paths, **options)
    catalog = current_catalog(inputs, None)
    with duck_engine() as duck:
        engine = engine or duck
        orders = Orders(engine, inputs)
        end = orders.latest() if as_of == "latest" else inputs.moment(as_of)
        read = orders.read_sales(
            week_before(end, inputs.zone), end, catalog and catalog.assortment()
        )
        return list(buyers(read.sales)), read.summary
