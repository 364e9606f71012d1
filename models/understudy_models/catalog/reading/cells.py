"""What the cells of a catalogue or stock feed mean."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from understudy_models.catalog.reading.amounts import parse_amount
from understudy_models.catalog.reading.formats import WORDS, CatalogFormat
from understudy_models.catalog.reading.merchant_xml import REPEATED
from understudy_models.catalog.stock import TOTAL
from understudy_models.tables.formats import header_key
from understudy_models.tables.ids import NULLS, clean_id, safe_to_show

STOCK_WORDS = WORDS["in_stock"] | WORDS["back_order"] | WORDS["sold_out"]
_YES = WORDS["yes"] | WORDS["in_stock"] | WORDS["back_order"]
_NO = WORDS["no"] | WORDS["sold_out"]
_MARKS = WORDS["mark"] | WORDS["sold_out"]
_ONE_OR_A_REAL_DATE = re.compile(r"(?!0001-|1900-|1970-01-01|9999-).*[1-9]")
_NUMBER = re.compile(r"[<>]?=? ?([-+]?[0-9][0-9,.'\s]*)(e[-+]?[0-9]{1,2})?\+?")


@dataclass(frozen=True, eq=False)
class Count:
    """What one row says of stock."""

    quantities: dict[str, float]  # By warehouse, or TOTAL.
    oversold: bool | None
    bin: str  # Or lot. Those of one warehouse add up, whatever their dates.


def count_of(
    known: CatalogFormat,
    *,
    in_stock: str,
    stock: str,
    reserved: str,
    warehouse: str,
    bin: str,
    by_warehouse: dict[str, str],
    oversell: str,
    tracked: bool,
) -> Count:
    flag, oversold = flag_in(in_stock), _allows(oversell) if tracked else True
    place = _word(warehouse)  # TOTAL if blank.
    if flag is None:
        stated = {name: quantity(cell) for name, cell in (by_warehouse or {place: stock}).items()}
        held = _number(reserved) or 0
        return Count({name: n - held for name, n in stated.items() if n is not None}, oversold, bin)
    number = _number(stock)
    least = 0.0 if known.flag_needs_quantity and number is not None else 1.0
    if flag and _word(in_stock) in WORDS["back_order"]:
        oversold = True
    elif not flag and place == TOTAL and tracked:
        oversold = bool(oversold) and not known.flag_overrules_oversell
    return Count({place: max(number or 0.0, least) if flag else 0.0}, oversold, bin)


def quantity(cell: str) -> float | None:
    """A yes, a no or a number in stock. Guessing here could put a sold-out product on a page."""
    if (number := _number(cell)) is not None:
        return number
    if cell in NULLS or not cell:
        return None
    if may_be_quantity(cell):
        return float(_word(cell) in _YES)
    raise ValueError(
        f"{safe_to_show(cell)!r} is neither yes, no nor a number; if that is the wrong column, "
        "name the right one with --catalog-column stock=HEADER (or in_stock, published, visible)"
    )


def may_be_quantity(cell: str) -> bool:
    return _number(cell) is not None or _word(cell) in _YES or _word(cell) in _NO


def flag_in(cell: str) -> bool | None:
    return None if (number := quantity(cell)) is None else number > 0


def is_marked(cell: str) -> bool:
    """Whether it says yes, or holds a date."""
    return _word(cell) in _MARKS or bool(_ONE_OR_A_REAL_DATE.match(cell))


def published_in(deleted: str, withdrawn: str, *cells: str) -> bool | None:
    """Not being deleted publishes nothing."""
    if is_marked(deleted) or is_marked(withdrawn):
        return False
    flags = set(map(flag_in, cells)) - {None}
    return all(flags) if flags else None


def price_in(cell: str) -> float | None:
    price = _number(cell) or parse_amount(cell) if 0 < len(cell) < 40 else None
    return price if price and 0 < price < 1e15 else None


def brand_in(cell: str, attributes: str) -> str:
    """Magento has it among `color=Red,manufacturer=Acme`."""
    found = re.search(r'(?:^|,)(?:brand|manufacturer)="?(.*?)"?(?=,\w+=|$)', attributes)
    return clean_id(cell) or clean_id(found[1] if found else "")


def variants_in(cell: str) -> list[str]:
    """Magento's `sku=A,size=S|sku=B,size=M`."""
    return list(map(clean_id, re.findall(r"(?:^|[|,])\s*sku=(.*?)(?=,\s*\w+=|\||$)", cell)))


def categories_in(known: CatalogFormat, *cells: str) -> list[str]:
    separator = "|".join(filter(None, [REPEATED, known.category_separator]))
    paths = []
    for path in re.split(separator, REPEATED.join(cells)):
        levels = [level.strip() for level in re.split(known.level_separator, clean_id(path))]
        paths.append(" > ".join(re.sub(r"\\([,/])", r"\1", level) for level in levels))
        if levels[0] == known.optional_root:
            paths.append(paths[-1].partition(" > ")[2])
    return list(filter(None, paths))


@lru_cache(maxsize=4096)
def _number(cell: str) -> float | None:
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).lower().removeprefix("'"))
    if not found or (number := parse_amount(found[1])) is None:
        return None
    return number * float(f"1{found[2] or ''}")


@lru_cache(maxsize=4096)
def _word(cell: str) -> str:
    return header_key(cell.rpartition("schema.org/")[2])


def _allows(cell: str) -> bool | None:
    if not cell or cell in NULLS:
        return None
    word = _word(cell)
    return word in WORDS["oversell"] or word in _YES or (_number(cell) or 0) > 0
