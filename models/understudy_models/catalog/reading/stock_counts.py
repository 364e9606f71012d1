"""What the rows of a catalogue or stock feed say of each item's stock."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from understudy_models.catalog.reading.cells import ProductStatus
from understudy_models.catalog.reading.formats import WORDS
from understudy_models.catalog.reading.rows import WAREHOUSE, CatalogRows
from understudy_models.catalog.stock import NOT_STATED, TOTAL, Level
from understudy_models.errors import UserError
from understudy_models.tables.cells import parse_flag
from understudy_models.tables.formats import header_key
from understudy_models.tables.inputs import DAY
from understudy_models.tables.questions import Answer

# A small whole number in the `counted_at` column is not a time but a sequence number, which orders
# the rows within one file.
_SEQUENCE, _SEQUENCE_ENDS = "[0-9]{1,7}", 10**7


@dataclass(frozen=True, eq=False)
class Count:
    """What one row says of stock."""

    quantities: dict[str, float]  # Warehouse name, or TOTAL for all warehouses -> units in stock.
    oversold: bool | None
    # The storage bin or lot that was counted. A warehouse's bins are summed, whatever their dates.
    bin: str


class StockRead(NamedTuple):
    levels: dict[str, Level]  # Item id -> stock level, for items whose stock the file gives.
    totals: dict[str, float]


def stock_in(rows: CatalogRows, row_ids: list[str], *, is_feed: bool) -> StockRead:
    counts, rows_of = _counts(rows), _rows_of_repeated(row_ids)
    restated = [some for r in rows_of.values() if _restate(some := [counts[row] for row in r])]
    disagree = any(
        len({n > 0 for c in some for n in c.quantities.values()}) > 1 for some in restated
    )
    times: list[int | None] = [None] * len(rows)
    if "counted_at" in rows and (is_feed or restated):
        times = _times(rows, needed=disagree)
    elif is_feed and disagree and "counted_at" not in rows.inputs.catalog_columns:
        _ask_about_repeats(rows)
    of_one_row = cache(lambda count, at: _summed([(count, at)]))
    summed = dict(zip(row_ids, map(of_one_row, counts, times), strict=True))
    written = rows["counted_at"]
    for item_id, its_rows in rows_of.items():
        # Parsed times are whole seconds, so order counts within one second by their timestamp text.
        its_rows.sort(key=lambda row: (times[row] or 0, written[row].removesuffix("Z")))
        summed[item_id] = _summed((counts[row], times[row]) for row in its_rows)
    summed.pop("", None)
    levels = {i: level for i, (level, _) in summed.items() if level is not NOT_STATED}
    return StockRead(levels, {i: n for i, (_, n) in summed.items() if n is not None})


def _counts(rows: CatalogRows) -> list[Count]:
    known, cells = rows.format, rows.cells
    stock_roles = rows.warehouses or ["stock"]
    quantities = {role: _quantities(rows, role) for role in stock_roles}
    flags = (
        rows.statuses("in_stock", cells.availability)
        if "in_stock" in rows
        else rows.statuses("sold_out", cells.mark)
    )

    @cache
    def count(
        flag: ProductStatus,
        reserved: str,
        warehouse: str,
        bin: str,
        oversold: bool | None,
        *own: str,
    ) -> Count:
        # A blank warehouse cell gives TOTAL, which means all warehouses.
        place = header_key(warehouse)
        if flag is ProductStatus.UNSTATED:
            held = cells.quantity(reserved) or 0
            stated = {
                role.removeprefix(WAREHOUSE) if role != "stock" else place: number - held
                for role, cell in zip(stock_roles, own, strict=True)
                if (number := quantities[role][cell]) is not None
            }
            return Count(stated, oversold, bin)
        number = cells.quantity(own[0]) if "stock" in rows else None
        least = 0.0 if known.flag_needs_quantity and number is not None else 1.0
        if flag is ProductStatus.BACK_ORDER:
            oversold = True
        elif not flag.allows_sale and place == TOTAL:
            oversold = bool(oversold) and not known.flag_overrules_oversell
        return Count({place: max(number or 0.0, least) if flag.allows_sale else 0.0}, oversold, bin)

    def oversells(cell: str, tracker: str, by_default: str, flag: str) -> bool | None:
        untracked = parse_flag(tracker) is False or header_key(tracker) in WORDS["untracked"]
        untracked |= known.blank_is_untracked and "tracker" in rows and not tracker
        # Magento ignores a product's `manage_stock` of 0 when the product uses the shop's default,
        # which is to track stock.
        if untracked and by_default != "1" and not (flag and known.is_plain):
            return True
        status = cells.availability(rows.headers.get("oversell", ""), cell)
        return header_key(cell) in WORDS["oversell"] if status is None else status.allows_sale

    oversold = rows.read(oversells, "oversell", "tracker", "tracker_by_default", "in_stock")
    others = (rows[role] for role in ("reserved", "warehouse", "bin"))
    return list(map(count, flags, *others, oversold, *(rows[role] for role in stock_roles)))


def _quantities(rows: CatalogRows, role: str) -> dict[str, float | None]:
    """Cell -> quantity. A cell that is neither a number nor a known word counts as 0."""
    found, unknown = dict[str, float | None](), set()
    for cell in set(rows[role]):
        status = rows.cells.status(rows.headers.get(role, ""), cell)
        if (number := rows.cells.quantity(cell)) is not None:
            found[cell] = number
        elif status is None:
            found[cell] = 0.0
            unknown.add(cell)
        else:
            found[cell] = None if status.allows_sale is None else float(status.allows_sale)
    if "in_stock" not in rows and unknown:
        if 100 * sum(map(unknown.__contains__, rows[role])) > rows.inputs.max_unreadable * len(
            rows
        ):
            rows.ask_about_statuses(role, unknown)
        else:
            rows.report(rows[role], unknown, "{} is not a quantity, and counts as 0")
    return found


def _rows_of_repeated(row_ids: list[str]) -> dict[str, list[int]]:
    uses, rows_of = Counter(row_ids), defaultdict(list)
    if len(uses) < len(row_ids):
        for row, item_id in enumerate(row_ids):
            if item_id and uses[item_id] > 1:
                rows_of[item_id].append(row)
    return rows_of


def _restate(counts: list[Count]) -> bool:
    """Whether two of the counts are for the same warehouse and bin."""
    places = [(place, count.bin) for count in counts for place in count.quantities]
    return len(set(places)) < len(places)


def _times(rows: CatalogRows, *, needed: bool) -> list[int | None]:
    """Returns the time of each row's stock count. An unreadable time is reported only if `needed`,
    that is, if rows disagree on whether an item is in stock.
    """

    def moment(date: str, clock: str) -> str:
        return f"{date} {clock}" if date and ":" in clock and ":" not in date else date

    if all(re.fullmatch(_SEQUENCE, cell) for cell in rows["counted_at"]):
        return [int(cell) + 1 for cell in rows["counted_at"]]
    moments = rows.read(moment, "counted_at", "counted_time")
    if needed:
        return rows.checked_times(moments)
    with suppress(UserError):
        return list(map(rows.times(moments).get, moments))
    return [None] * len(rows)


def _ask_about_repeats(rows: CatalogRows) -> None:
    answers = [
        Answer(meaning.format(repr(header)), "catalog_column", f"{role}={header}")
        for header in rows.unused[:5]
        for role, meaning in (
            ("counted_at", "the latest by {} counts"),
            ("warehouse", "{} is the warehouse"),
        )
    ]
    if answers:
        text = "several rows for one id disagree on whether it is in stock. How do they combine?"
        add_up = Answer("they add up", "catalog_column", "counted_at=")
        rows.ask("", text, (), "they add up", *answers, add_up)


def _summed(stated: Iterable[tuple[Count, int | None]]) -> tuple[Level, float | None]:
    """Combines one item's rows into its stock level and total quantity. Of dated rows for the same
    warehouse and bin, only the last is used. Undated rows are summed.
    """
    bins: dict[str, dict[str, float]] = defaultdict(dict)  # Warehouse -> bin -> units in stock.
    dated, oversold, soon = {}, None, time.time() + DAY
    for count, at in stated:
        for place, n in count.quantities.items():
            bins[place][count.bin] = n if at else n + bins[place].get(count.bin, 0)
            if at and _SEQUENCE_ENDS < at < soon:
                dated[place] = at
        if count.oversold is not None:
            oversold = count.oversold or (bool(oversold) and not at)
    quantities = {place: sum(each.values()) for place, each in bins.items()}
    if not quantities:
        return NOT_STATED if oversold is None else Level(None, oversold), None
    total = sum(quantities.values())
    return Level(total > 0, oversold, {} if TOTAL in quantities else quantities, dated), total
