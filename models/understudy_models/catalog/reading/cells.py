"""What the statuses, quantities and categories in a catalogue's cells mean."""

import html
import re
from enum import StrEnum

from understudy_models.catalog.reading.formats import FORMATS, CatalogFormat
from understudy_models.tables.cells import NumberStyle, is_marked, parse_flag
from understudy_models.tables.formats import StatusWords
from understudy_models.tables.ids import clean_id
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.sheets import REPEATED


class ProductStatus(StrEnum):
    """What a status cell says about a product. The values are `statuses` keys in formats.toml."""

    ON_SALE = "on_sale"
    OFF_SALE = "off_sale"
    IN_STOCK = "in_stock"
    BACK_ORDER = "back_order"
    SOLD_OUT = "sold_out"
    UNSTATED = "unstated"

    @property
    def allows_sale(self) -> bool | None:
        return None if self is self.UNSTATED else self not in NOT_FOR_SALE


NOT_FOR_SALE = {ProductStatus.OFF_SALE, ProductStatus.SOLD_OUT}


class CellReader:
    """Parses a catalogue's status and quantity cells. Methods return None for an unknown value."""

    def __init__(self, known: CatalogFormat, numbers: NumberStyle, inputs: Inputs) -> None:
        self.numbers = numbers
        declared = {"on_sale": inputs.on_sale_status, "off_sale": inputs.off_sale_status}
        self._words = StatusWords(FORMATS[-1].statuses, known.statuses, declared)

    def word(self, header: str, cell: str) -> ProductStatus | None:
        meaning = self._words.meaning(header, cell.rpartition("schema.org/")[2])
        if meaning is None:
            return None if clean_id(cell) else ProductStatus.UNSTATED
        return ProductStatus(meaning)

    def status(self, header: str, cell: str) -> ProductStatus | None:
        """Parses a cell of a column such as `published`, in which a yes allows the sale."""
        return self.word(header, cell) or _status_of(parse_flag(cell))

    def mark(self, header: str, cell: str) -> ProductStatus | None:
        """Parses a cell of a column such as `deleted`, in which a yes or a date
        forbids the sale.
        """
        is_mark = parse_flag(cell) or re.search("[0-9]|^[xX]$", cell)
        unmarked = True if not is_marked(cell) else False if is_mark else None
        return self.word(header, cell) or _status_of(unmarked)

    def availability(self, header: str, cell: str) -> ProductStatus | None:
        """Parses a cell that holds either a status word or the number of units in stock."""
        number = self.quantity(cell)
        return self.status(header, cell) or _status_of(None if number is None else number > 0)

    def quantity(self, cell: str) -> float | None:
        """The number in a stock cell. A supplier's `>10` or `10+` is read as 10."""
        return self.numbers.number(cell.lstrip("<>= "))


def _status_of(allows_sale: bool | None) -> ProductStatus | None:
    if allows_sale is None:
        return None
    return ProductStatus.ON_SALE if allows_sale else ProductStatus.OFF_SALE


def text_in(known: CatalogFormat, cell: str) -> str:
    return html.unescape(clean_id(cell)) if known.html else clean_id(cell)


def brand_in(known: CatalogFormat, cell: str, attributes: str) -> str:
    """The brand's cell, or else the brand in Magento attributes: `color=Red,manufacturer=Acme`."""
    found = re.search(r'(?:^|,)(?:brand|manufacturer)="?(.*?)"?(?=,\w+=|$)', attributes)
    return text_in(known, cell) or clean_id(found[1] if found else "")


def variants_in(cell: str) -> list[str]:
    """The SKUs in Magento's list of variants, such as `sku=A,size=S|sku=B,size=M`."""
    return list(map(clean_id, re.findall(r"(?:^|[|,])\s*sku=(.*?)(?=,\s*\w+=|\||$)", cell)))


def categories_in(known: CatalogFormat, *cells: str) -> list[str]:
    separator = "|".join(filter(None, [REPEATED, known.category_separator]))
    paths = []
    for path in map(clean_id, re.split(separator, REPEATED.join(cells))):
        parts = (re.sub(r"\\([,/])", r"\1", part) for part in re.split(known.level_separator, path))
        levels = [html.unescape(part.strip()) if known.html else part.strip() for part in parts]
        paths.append(" > ".join(filter(None, levels)))
        # Also keep a path with a leading separator unchanged, such as Squarespace's
        # `/clothing/blouses`, because a storefront may ask for it in that form.
        if not levels[0]:
            paths.append(path)
        elif levels[0] == known.optional_root:
            paths.append(" > ".join(levels[1:]))
    return list(filter(None, paths))
