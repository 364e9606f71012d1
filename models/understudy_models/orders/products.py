"""Maps the product ids in order lines to the product ids that recommendations return."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from itertools import islice

from understudy_models.catalog.assortment import Assortment
from understudy_models.catalog.items import VARIANT_PREFIX
from understudy_models.errors import UserError
from understudy_models.orders.stages.lookups import Lookup
from understudy_models.orders.stages.typed_rows import TypedRows
from understudy_models.tables.engine import Relation
from understudy_models.tables.ids import MAYBE_UNCLEAN, clean_id, without_zero_decimals
from understudy_models.tables.inputs import DAY

_TIP = re.compile("tips?|gratuity|trinkgeld|pourboire|propina", re.I)
_UNKNOWN = "cell IS NOT NULL AND served IS NULL"


class ProductIds:
    """Maps order lines' product ids to recommended ids. Only ids that differ are
    loaded into SQL.
    """

    def __init__(
        self,
        rows: TypedRows,
        assortment: Assortment | None,
        whole_input: Callable[[], Collection[str]],
    ) -> None:
        self._engine, self._assortment = rows.engine, assortment
        cells = [c for (c,) in rows.engine.rows(f"SELECT DISTINCT product FROM {rows}") if c]
        clean = {c: clean_id(c) or c for c in filter(re.compile(MAYBE_UNCLEAN).search, cells)}
        if any(without_zero_decimals(product) != product for product in clean.values()):
            read = product_reader(
                whole_input(), assortment.knows if assortment else lambda _: False
            )
            clean = {cell: read(product) for cell, product in clean.items()}
        self._respelled = [(cell, product) for cell, product in clean.items() if cell != product]

        fees = "|".join({file.table.layout.format.not_products for file in rows.files})
        is_fee = re.compile(fees).fullmatch
        by_other_id = _by_other_id(rows, assortment) if assortment else {}
        renamed = {}  # Id in the orders -> id to recommend, or "" for a fee or an unknown product.
        for cell in cells:
            product = clean.get(cell, cell)
            if is_fee(product) or (not assortment and _TIP.fullmatch(product)):
                renamed[product] = ""
            elif assortment and assortment.knows(VARIANT_PREFIX + product):
                renamed[product] = assortment.served_id(VARIANT_PREFIX + product)
            elif assortment and not assortment.knows(product):
                renamed[product] = by_other_id.get(cell, "")
            elif assortment and assortment.served_id(product) != product:
                renamed[product] = assortment.served_id(product)
        self._all_known = all(renamed.values())
        self._renamed = renamed and Relation.loaded(
            rows.engine, ("cell", "served"), renamed.items()
        )

    def respelling(self) -> Lookup:
        """Adds `clean_product`, without stray quotes or spaces, so that returns match sales."""
        if not self._respelled:
            return Lookup(["product AS clean_product"], [], [])
        table = Relation.loaded(self._engine, ("written", "clean"), self._respelled)
        join = f"LEFT JOIN {table} ON product = written"
        return Lookup(["coalesce(clean, product) AS clean_product"], [join], [])

    def served(self, net: Relation) -> str:
        """Returns SQL for the net sales with recommended product ids, less fees and unknown
        products.
        """
        if not self._renamed:
            return f"SELECT * FROM {net}"
        return f"""SELECT moment, order_id, customer, coalesce(served, product) AS product, title,
            units, price FROM {net} LEFT JOIN {self._renamed} ON product = cell
            WHERE NOT ({_UNKNOWN})"""

    def unknown(self, net: Relation) -> Counter[str]:
        """The number of lines for each id that is a fee or is not in the catalogue."""
        if self._all_known:
            return Counter()
        query = f"""SELECT product, count(*) FROM {net} JOIN {self._renamed} ON product = cell
            WHERE served IS NULL GROUP BY product"""
        return Counter(dict(self._engine.rows(query)))

    def check_match(
        self, net: Relation, min_match: float, column: str, examples: list[str]
    ) -> None:
        if not self._assortment:
            return
        # Check only the last 28 days, since older orders name many discontinued products.
        [(total, lost)] = self._engine.rows(
            f"""SELECT count(*), count(CASE WHEN {_UNKNOWN} THEN 1 END)
            FROM {net} LEFT JOIN {self._renamed} ON product = cell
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
    """A function that reads `101.0` as `101` if all ids are whole numbers or `101` is an id too.

    Otherwise the `.0` stays, since it may be a size.
    """
    all_whole = all(without_zero_decimals(id_).isdigit() for id_ in ids)

    def read(product: str) -> str:
        bare = without_zero_decimals(product)
        return bare if not known(product) and (all_whole or bare in ids or known(bare)) else product

    return read


def _by_other_id(rows: TypedRows, assortment: Assortment) -> dict[str, str]:
    """Maps the orders' product ids to catalogue products by way of a second id column, `other_id`.
    An id whose lines point to several catalogue products is left out.
    """
    found = defaultdict(set)
    for product, cell in rows.engine.rows(
        f"SELECT DISTINCT product, other_id FROM {rows} WHERE other_id IS NOT NULL"
    ):
        if assortment.knows(other := clean_id(cell)):
            found[product].add(assortment.served_id(other))
    return {product: min(served) for product, served in found.items() if len(served) == 1}
