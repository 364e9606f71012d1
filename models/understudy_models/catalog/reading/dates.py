"""The times in a catalogue or stock feed."""

import time

from understudy_models.catalog.reading.rows import CatalogRows
from understudy_models.errors import UserError
from understudy_models.tables import dates
from understudy_models.tables.formats import WORDS
from understudy_models.tables.ids import clean_id, safe_to_show
from understudy_models.tables.inputs import DAY, Inputs


def times_in(rows: CatalogRows, cells: list[str], inputs: Inputs) -> list[int | None]:
    """For each row. None where it has no date."""
    cleaned = {cell: clean_id(cell) for cell in dict.fromkeys(cells) if _is_date(cell)}
    read = dates.read_times(cleaned.values(), inputs, rows.source.files[0])
    times = {cell: read[date] for cell, date in cleaned.items()}
    for cell, moment in times.items():
        if moment is None:
            where = rows.where(cells.index(cell))
            raise UserError(f"{where}: {safe_to_show(cell)!r} is not understood as a date")
    return list(map(times.get, cells))


def sales_under_way(rows: CatalogRows, inputs: Inputs) -> list[bool]:
    """For each row. Where a date is unclear, the regular price stands."""

    def period(price: str, start: str, end: str, both: str) -> tuple[str, str]:
        first, _, last = both.partition("/")
        return (start or first, end or last) if price else ("", "")

    periods = rows.read(period, "sale_price", "sale_from", "sale_until", "sale_period")
    stated = {cell for cells in set(periods) for cell in cells if _is_date(cell)}
    try:
        times = dates.read_times(stated, inputs, rows.source.files[0])
    except UserError:
        times = dict.fromkeys(stated)
    now, under_way = time.time(), set()
    for first, last in set(periods):
        start, end = times.get(first, 0), times.get(last, now)
        if start is not None and end is not None and start <= now < end + DAY:
            under_way.add((first, last))
    return list(map(under_way.__contains__, periods))


def _is_date(cell: str) -> bool:
    return clean_id(cell).lower() not in WORDS["missing"] and not cell.startswith("0000-")
