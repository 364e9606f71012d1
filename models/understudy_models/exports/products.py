"""From the product cells of order lines to the ids that are served."""

import re
from collections import Counter
from itertools import islice

from understudy_models.assortment import Assortment
from understudy_models.errors import UserError
from understudy_models.exports.engine import Engine
from understudy_models.exports.ids import MAYBE_UNCLEAN, clean_id
from understudy_models.exports.inputs import DAY

_READ = "FROM judged WHERE verdict = 'read'"
_JOIN = "LEFT JOIN renamed ON product = cell"
_UNKNOWN = "cell IS NOT NULL AND served IS NULL"


class Products:
    """The products of the lines that were read. Only ids that change go back to the engine."""

    def __init__(self, engine: Engine, assortment: Assortment | None, fees: str) -> None:
        self._engine, self._assortment = engine, assortment
        query = f"SELECT DISTINCT product {_READ}"
        if not (assortment or fees):
            query += f" AND regexp_like(product, {engine.text(MAYBE_UNCLEAN)})"
        is_fee = re.compile(fees).fullmatch
        self._respelled: dict[str, str] = {}
        self._renamed: dict[str, str] = {}  # To nothing, if it is no product.
        for (cell,) in engine.rows(query):
            product = served = clean_id(cell)
            if product and product != cell:
                self._respelled[cell] = product
            if fees and is_fee(product):
                served = ""
            elif assortment:
                served = assortment.served_id(product) if assortment.knows(product) else ""
            if served != (product or cell):
                self._renamed[product or cell] = served
        if self._renamed:
            engine.load("renamed", ("cell", "served"), self._renamed.items())

    def readable_lines(self) -> str:
        """A return must meet its sale, even if one of them has a space or quotes around its id."""
        if not self._respelled:
            return f"SELECT * {_READ}"
        self._engine.load("respelled", ("cell", "clean"), self._respelled.items())
        return f"""SELECT moment, order_id, customer, coalesce(clean, product) AS product, n,
            quantity, undone, status, item_status FROM (SELECT * {_READ}) AS lines
            LEFT JOIN respelled ON product = cell"""

    def served(self) -> tuple[str, str]:
        """The expression for the served id of a line of `net`, and the join that it needs."""
        if not self._renamed:
            return "product", ""
        return "coalesce(served, product)", f"{_JOIN} WHERE NOT ({_UNKNOWN})"

    def unknown(self) -> Counter[str]:
        """The lines of `net` that name no product, by what they name."""
        if all(self._renamed.values()):
            return Counter()
        query = f"SELECT product, sum(n) FROM net {_JOIN} WHERE {_UNKNOWN} GROUP BY product"
        return Counter(dict(self._engine.rows(query)))

    def check_match(self, min_match: float, column: str, examples: list[str]) -> None:
        if not self._assortment:
            return
        # Old orders are full of products that have rightly left the catalogue.
        [(total, lost)] = self._engine.rows(
            f"""SELECT sum(n), sum(CASE WHEN {_UNKNOWN} THEN n ELSE 0 END) FROM net {_JOIN}
            WHERE moment >= (SELECT max(moment) FROM net) - {28 * DAY}"""
        )
        if 100 * (total - lost) < min_match * total:
            theirs = islice(self._assortment.served_as or self._assortment.on_sale, 5)
            raise UserError(
                f"only {total - lost:,} of {total:,} recent order lines name a product in the "
                f"catalogue, which is less than --min-match ({min_match:g}%).\n"
                f"The orders ({column!r}) have: {', '.join(examples)}\n"
                f"The catalogue has: {', '.join(theirs)}\n"
                "Name columns that hold the same ids, with --column product_id=HEADER or "
                "--catalog-column product_id=HEADER."
            )
