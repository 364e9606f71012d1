"""From the product cells of order lines to the ids that are served."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import islice

from understudy_models.catalog.assortment import Assortment
from understudy_models.errors import UserError
from understudy_models.orders.formats import OrderFormat
from understudy_models.tables.engine import Engine
from understudy_models.tables.ids import MAYBE_UNCLEAN, clean_id, without_zero_decimals
from understudy_models.tables.inputs import DAY

_TIP = re.compile("tips?|gratuity|trinkgeld|pourboire|propina", re.I)
_UNKNOWN = "cell IS NOT NULL AND served IS NULL"


class Products:
    """Only ids that change go back to the engine."""

    def __init__(
        self,
        engine: Engine,
        assortment: Assortment | None,
        formats: Collection[OrderFormat],
        whole_input: Callable[[], Collection[str]],
    ) -> None:
        self._engine, self._assortment, self._whole_input = engine, assortment, whole_input
        self._is_fee = re.compile("|".join({known.not_products for known in formats})).fullmatch
        self._renamed: dict[str, str] = {}  # To nothing, if it is no product.

    def respell(self, tables: Iterable[str]) -> bool:
        """Looks at the products of these tables. Leaves `respelled` if any needs cleaning."""
        engine, assortment = self._engine, self._assortment
        query = " UNION ".join(f"SELECT DISTINCT product FROM {table}" for table in tables)
        cells = [cell for (cell,) in engine.rows(query) if cell]
        clean = {
            cell: clean_id(cell) or cell for cell in filter(re.compile(MAYBE_UNCLEAN).search, cells)
        }
        if any(without_zero_decimals(product) != product for product in clean.values()):
            read = product_reader(
                self._whole_input(), assortment.knows if assortment else lambda _: False
            )
            clean = {cell: read(product) for cell, product in clean.items()}
        by_other_id = self._by_other_id(assortment) if assortment else {}
        for cell in cells:
            product = clean.get(cell, cell)
            if self._is_fee(product) or (not assortment and _TIP.fullmatch(product)):
                self._renamed[product] = ""
            elif assortment and not assortment.knows(product):
                self._renamed[product] = by_other_id.get(cell, "")
            elif assortment and assortment.served_id(product) != product:
                self._renamed[product] = assortment.served_id(product)
        if self._renamed:
            engine.load("renamed", ("cell", "served"), self._renamed.items())
        if changed := [(cell, product) for cell, product in clean.items() if cell != product]:
            engine.load("respelled", ("cell", "clean"), changed)
        return bool(changed)

    def _by_other_id(self, assortment: Assortment) -> dict[str, str]:
        """The products whose lines, by their other id, all name one product of the catalogue."""
        found = defaultdict(set)
        for product, cell in self._engine.rows(
            "SELECT DISTINCT product, other_id FROM lines WHERE other_id IS NOT NULL"
        ):
            if assortment.knows(other := clean_id(cell)):
                found[product].add(assortment.served_id(other))
        return {product: min(served) for product, served in found.items() if len(served) == 1}

    def served(self) -> tuple[str, str]:
        """The expression for the served id of a line of `net`, and the join that it needs."""
        if not self._renamed:
            return "product", ""
        return (
            "coalesce(served, product)",
            f"LEFT JOIN renamed ON product = cell WHERE NOT ({_UNKNOWN})",
        )

    def unknown(self, net: str) -> Counter[str]:
        """The lines that name no product, by what they name."""
        if all(self._renamed.values()):
            return Counter()
        query = f"""SELECT product, count(*) FROM {net} JOIN renamed ON product = cell
            WHERE served IS NULL GROUP BY product"""
        return Counter(dict(self._engine.rows(query)))

    def check_match(self, net: str, min_match: float, column: str, examples: list[str]) -> None:
        if not self._assortment:
            return
        # Old orders are full of products that have rightly left the catalogue.
        [(total, lost)] = self._engine.rows(
            f"""SELECT count(*), count(CASE WHEN {_UNKNOWN} THEN 1 END)
            FROM {net} LEFT JOIN renamed ON product = cell
            WHERE moment >= (SELECT max(moment) FROM {net}) - {28 * DAY}"""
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


def product_reader(ids: Collection[str], known: Callable[[str], bool]) -> Callable[[str], str]:
    """`101.0` is `101` among whole numbers alone, or beside a `101`. Else it may be a size."""
    all_whole = all(without_zero_decimals(id_).isdigit() for id_ in ids)

    def read(product: str) -> str:
        bare = without_zero_decimals(product)
        return bare if not known(product) and (all_whole or bare in ids or known(bare)) else product

    return read
