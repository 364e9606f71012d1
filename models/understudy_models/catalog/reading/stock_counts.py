"""What the rows of a catalogue or stock feed say of each item's stock."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from understudy_models.catalog.reading.cells import Count, count_of
from understudy_models.catalog.reading.dates import times_in
from understudy_models.catalog.reading.formats import WORDS, looks_like_a_time
from understudy_models.catalog.reading.rows import WAREHOUSE, CatalogRows
from understudy_models.catalog.stock import NOT_STATED, TOTAL, Level
from understudy_models.errors import UserError
from understudy_models.tables.formats import header_key
from understudy_models.tables.inputs import DAY, Inputs

# Small whole numbers give the rows an order, but only within their file.
_SEQUENCE, _SEQUENCE_ENDS = "[0-9]{1,7}", 10**7


class StockRead(NamedTuple):
    levels: dict[str, Level]  # By item, where stated.
    totals: dict[str, float]
    notes: list[str]


def stock_in(rows: CatalogRows, row_ids: list[str], inputs: Inputs, *, is_feed: bool) -> StockRead:
    if is_feed and "stock" not in inputs.catalog_columns:
        _refuse_movements(rows)
    counts, rows_of = _counts(rows), _rows_of_repeated(row_ids)
    restated = [some for r in rows_of.values() if _restate(some := [counts[row] for row in r])]
    disagree = any(
        len({n > 0 for c in some for n in c.quantities.values()}) > 1 for some in restated
    )
    times: list[int | None] = [None] * len(rows)
    notes = []
    if "counted_at" in rows:
        if disagree:
            times = _times(rows, inputs)
        elif is_feed or restated:  # They can do without.
            with suppress(UserError):
                times = _times(rows, inputs)
    elif restated and "counted_at" not in inputs.catalog_columns:
        if is_feed and disagree:
            _refuse_a_likely_log(rows)
        notes.append(
            f"{len(restated):,} ids have several rows, which were added up; if the file is a log, "
            "name its time with --catalog-column counted_at=HEADER"
        )
    of_one_row = cache(lambda count, at: _summed([(count, at)]))
    summed = dict(zip(row_ids, map(of_one_row, counts, times), strict=True))
    written = rows["counted_at"]
    for item_id, its_rows in rows_of.items():
        # Times are whole seconds, so their text tells the order within one.
        its_rows.sort(key=lambda row: (times[row] or 0, written[row].removesuffix("Z")))
        summed[item_id] = _summed((counts[row], times[row]) for row in its_rows)
    summed.pop("", None)
    levels = {i: level for i, (level, _) in summed.items() if level is not NOT_STATED}
    return StockRead(levels, {i: n for i, (_, n) in summed.items() if n is not None}, notes)


def _counts(rows: CatalogRows) -> list[Count]:
    places, has_tracker = [r.removeprefix(WAREHOUSE) for r in rows.warehouses], "tracker" in rows

    def count(
        in_stock: str,
        stock: str,
        reserved: str,
        warehouse: str,
        bin: str,
        oversell: str,
        tracker: str,
        default: str,
        *own: str,
    ) -> Count:
        # Magento's own 0 does not apply where the shop's default does, which is to track.
        untracked = has_tracker and tracker in ("", "0") and default != "1"
        return count_of(
            rows.format,
            in_stock=in_stock,
            stock=stock,
            reserved=reserved,
            warehouse=warehouse,
            bin=bin,
            by_warehouse=dict(zip(places, own, strict=True)),
            oversell=oversell,
            tracked=not untracked,
        )

    roles = "in_stock", "stock", "reserved", "warehouse", "bin", "oversell", "tracker"
    return rows.read(count, *roles, "tracker_by_default", *rows.warehouses)


def _rows_of_repeated(row_ids: list[str]) -> dict[str, list[int]]:
    uses, rows_of = Counter(row_ids), defaultdict(list)
    if len(uses) < len(row_ids):
        for row, item_id in enumerate(row_ids):
            if item_id and uses[item_id] > 1:
                rows_of[item_id].append(row)
    return rows_of


def _restate(counts: list[Count]) -> bool:
    """Whether two of them are about one place."""
    places = [(place, count.bin) for count in counts for place in count.quantities]
    return len(set(places)) < len(places)


def _times(rows: CatalogRows, inputs: Inputs) -> list[int | None]:
    def moment(date: str, clock: str) -> str:
        return f"{date} {clock}" if date and ":" in clock and ":" not in date else date

    if all(re.fullmatch(_SEQUENCE, cell) for cell in rows["counted_at"]):
        return [int(cell) + 1 for cell in rows["counted_at"]]
    return times_in(rows, rows.read(moment, "counted_at", "counted_time"), inputs)


def _refuse_movements(rows: CatalogRows) -> None:
    kinds = [header for header in rows.unused if header_key(header) in WORDS["movement"]]
    if kinds and rows.header_of("stock") in WORDS["bare_quantity"]:
        raise UserError(
            f"{rows.source.files[0]} has a column {kinds[0]!r}, so its quantities look like "
            "movements. Name the column of what is left in stock with --catalog-column stock=HEADER"
        )


def _refuse_a_likely_log(rows: CatalogRows) -> None:
    if header := next(filter(looks_like_a_time, rows.unused), None):
        raise UserError(
            f"{rows.source.files[0]} has rows that disagree on whether an id is in stock. If the "
            f"latest counts, pass --catalog-column 'counted_at={header}'; if they add up, pass "
            "--catalog-column counted_at="
        )


def _summed(stated: Iterable[tuple[Count, int | None]]) -> tuple[Level, float | None]:
    """With the total. Of dated rows for one place, the last counts. Undated ones add up."""
    bins: dict[str, dict[str, float]] = defaultdict(dict)  # By warehouse.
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
