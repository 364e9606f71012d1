"""What one row of a catalogue or stock feed says."""

import html
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from understudy_models.catalog_items import Item
from understudy_models.exports.amounts import parse_amount
from understudy_models.exports.catalog_formats import WORDS, CatalogFormat
from understudy_models.exports.catalog_xml import REPEATED
from understudy_models.exports.formats import header_key
from understudy_models.exports.ids import NULLS, ROUNDED, clean_id, safe_to_show
from understudy_models.stock import TOTAL

Cells = dict[str, str]  # By role; a warehouse's own column is under WAREHOUSE and its name.

WAREHOUSE = "stock in "
STOCK_WORDS = WORDS["in_stock"] | WORDS["back_order"] | WORDS["sold_out"]
_YES = WORDS["yes"] | WORDS["in_stock"] | WORDS["back_order"]
_NO = WORDS["no"] | WORDS["sold_out"]
_NUMBER = re.compile(r"[<>]?=? ?([-+]?[0-9][0-9,.'\s]*)(e[-+]?[0-9]{1,2})?\+?")
_OPTIONS = ("option1", "option2", "option3")
_FACTS = {
    "category", "other_category", "price", "brand", "attributes", "served", "listed", "published",
    "visible", "orderable",
}  # fmt: skip


class Count(NamedTuple):
    quantities: dict[str, float]  # By warehouse, or TOTAL.
    oversold: bool | None
    when: str  # The cell.


def item_of(cells: Cells, known: CatalogFormat) -> Item:
    own_id, parent = cells["product_id"], cells.get("parent_id", "")
    # Where a product has no SKU, orders have this name in its place.
    name, options = clean_id(cells["title"]) if "title" in cells else "", ""
    title, others = " ".join(name.split()), [cells.get("other_id", "")]
    if cells.get("row_kind", "").lower() == "product":
        own_id, others = parent, [own_id]
    elif "option1" in cells:
        options = " / ".join(filter(None, map(cells.get, _OPTIONS)))
        name += f" - {options}" if name and options not in ("", "Default Title") else ""
    if known.listings:
        title = html.unescape(title)
        skus = [] if own_id == name else map(clean_id, f"{own_id},{others[0]}".split(","))
        own_id, *others = [*filter(None, skus), title]
    item_id = own_id or others[0] or (parent and f"{parent}/{options}".rstrip("/"))
    if "+" in item_id and re.match(ROUNDED, item_id):
        raise ValueError(f"a spreadsheet has rounded the id to {item_id}")
    if known.ordered_by_name or not own_id:
        others.append(name)
    item = Item(item_id, "" if parent in ("0", item_id) else parent, title=title)
    if others != [item_id]:
        item.aliases = sorted(set(others) - {"", item_id})
    for role, cell in cells.items():
        if cell and role in _FACTS:
            _take(item, role, cell, known)
    return item


def _take(item: Item, role: str, cell: str, known: CatalogFormat) -> None:
    if role in ("category", "other_category"):
        item.categories += _categories(cell, known)
    elif role == "price":
        item.price = price_in(cell)
    elif role in ("brand", "attributes"):
        item.brand = item.brand or clean_id(cell if role == "brand" else _brand_among(cell))
    elif role == "served":
        item.served = cell
    elif role == "listed":
        item.listed = _flag(cell)
    elif (shown := _flag(cell)) is not None:
        item.published = shown and item.published is not False


def variants_in(cell: str) -> list[str]:
    """Magento's `sku=A,size=S|sku=B,size=M`."""
    return list(map(clean_id, re.findall(r"(?:^|[|,])\s*sku=(.*?)(?=,\s*\w+=|\||$)", cell)))


def count_of(cells: Cells, known: CatalogFormat, warehouses: list[str]) -> Count:
    flag, oversold = _flag(cells["in_stock"]) if "in_stock" in cells else None, _oversold(cells)
    place = _word(cells["warehouse"]) if "warehouse" in cells else TOTAL
    stated = {name: quantity(cells[WAREHOUSE + name]) for name in warehouses} if warehouses else {}
    if flag is None:
        stated = stated or {place: quantity(cells.get("stock", ""))}
    else:
        number = _number(cells.get("stock", "")) or 0
        stated = {place: max(number, 0 if known.flag_needs_quantity else 1) if flag else 0}
        if flag and _word(cells["in_stock"]) in WORDS["back_order"]:
            oversold = True
        elif not flag and place == TOTAL and _tracked(cells):
            oversold = bool(oversold) and not known.flag_overrules_oversell
    quantities = {name: n for name, n in stated.items() if n is not None}
    return Count(quantities, oversold, cells.get("counted_at", ""))


@lru_cache(maxsize=4096)
def quantity(cell: str) -> float | None:
    """A yes, a no or a number in stock. Guessing here could put a sold-out product on a page."""
    if (number := _number(cell)) is not None:
        return number
    if cell in NULLS or not cell:
        return None
    if (word := _word(cell)) in _YES or word in _NO:
        return float(word in _YES)
    raise ValueError(
        f"{safe_to_show(cell)!r} is neither yes, no nor a number; if that is the wrong column, "
        "name the right one with --catalog-column stock=HEADER (or in_stock, published, visible)"
    )


@lru_cache(maxsize=65_536)
def price_in(cell: str) -> float | None:
    price = _number(cell) or parse_amount(cell) if 0 < len(cell) < 40 else None
    return price if price and 0 < price < 1e15 else None


def _flag(cell: str) -> bool | None:
    return None if (number := quantity(cell)) is None else number > 0


@lru_cache(maxsize=4096)
def _number(cell: str) -> float | None:
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).lower().removeprefix("'"))
    if not found or (number := parse_amount(found[1])) is None:
        return None
    return number * float(f"1{found[2] or ''}")


@lru_cache(maxsize=4096)
def _word(cell: str) -> str:
    return header_key(cell.rpartition("schema.org/")[2])


def _tracked(cells: Cells) -> bool:
    return cells.get("tracker") not in ("", "0")


def _oversold(cells: Cells) -> bool | None:
    if not _tracked(cells):
        return True
    if not (cell := cells.get("oversell", "")) or cell in NULLS:
        return None
    word = _word(cell)
    return word in WORDS["oversell"] or word in _YES or (_number(cell) or 0) > 0


def _brand_among(cell: str) -> str:
    """Magento's `color=Red,manufacturer=Acme`."""
    found = re.search(r'(?:^|,)(?:brand|manufacturer)="?(.*?)"?(?=,\w+=|$)', cell)
    return found[1] if found else ""


@lru_cache(maxsize=65_536)
def _categories(cell: str, known: CatalogFormat) -> list[str]:
    paths = []
    for path in re.split("|".join(filter(None, [REPEATED, known.category_separator])), cell):
        levels = [level.strip() for level in re.split(known.level_separator, clean_id(path))]
        paths.append(" > ".join(re.sub(r"\\([,/])", r"\1", level) for level in levels))
        if levels[0] == known.optional_root:
            paths.append(paths[-1].partition(" > ")[2])
    return list(filter(None, paths))
