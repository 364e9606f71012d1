"""Classifies a column by its values, only to decide whether to ask the user about the column."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING

from understudy_models.tables.cells import NumberStyle, is_marked
from understudy_models.tables.formats import WORDS
from understudy_models.tables.ids import clean_id, safe_to_show

if TYPE_CHECKING:  # Reading a small stock feed must not wait for DuckDB to load.
    from understudy_models.tables.engine import Engine
    from understudy_models.tables.file_tables import Table

MOST_CODES = 30  # A column with more distinct values than this is not taken for a status column.
_BUCKETS = 8192
_TIME = (
    r"([a-z]+,? )?[0-9]{1,4}[-/.년年] ?[0-9]{1,2}[-/.월月] ?[0-9]{1,4}([^0-9].*)?"
    r"|(?=.*[0-9]).*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*[0-9]{2}.*"
    r"|1[3-9][0-9]{8}([0-9]{3})*([.][0-9]+)?|20[0-9]{2}[01][0-9][0-3][0-9]([0-9]{4,6})?"
)
_CLOCK_OR_URL = "[0-9]{1,2}:[0-9:.]+ ?([ap]m)?|https?://.*"
_CODE_OR_WORDS = r"[A-Za-z0-9_-]+|.*[^\W\d]{4}.*"


class Kind(Enum):
    CONSTANT = auto()  # One value, or empty.
    TEXT = auto()  # Free text, e-mail addresses, links, times of day, or states of the US.
    TIMES = auto()
    NUMBERS = auto()  # Amounts with fractions, or many different counts.
    IDS = auto()  # Many different codes.
    CODES = auto()  # A few different values, as a status or a flag has.


@dataclass(frozen=True)
class Column:
    name: str
    # Value -> number of rows. Holds only a sample if the column has thousands of distinct values.
    cells: Mapping[str, int]

    @cached_property
    def values(self) -> Counter[str]:
        """The counts by cleaned value, in which `NULL`, `N/A` and the like become ""."""
        found: Counter[str] = Counter()
        for cell, count in self.cells.items():
            found[clean_id(cell)] += count
        return found

    @cached_property
    def kind(self) -> Kind:
        filled = [value for value in self.values if value]
        rows = self.values.total() - self.values[""]
        many = len(filled) > MOST_CODES or (len(filled) >= 10 and 2 * len(filled) > rows)
        if self.is_mostly(_TIME):
            return Kind.TIMES
        if len(self.values) <= 1 or (len(filled) == 1 and not is_marked(filled[0])):
            return Kind.CONSTANT
        if self.is_mostly("-?[0-9]+([.]0)?", 1):
            is_spread = 10 * max(self.values[value] for value in filled) <= rows
            return Kind.CODES if not many else Kind.IDS if is_spread else Kind.NUMBERS
        if self.is_numeric:
            return Kind.NUMBERS
        is_prose = (many and self.is_mostly(".* .*", 0.5)) or (
            len(filled) == rows > 5 and self.is_mostly(".* .* .*", 0.5)
        )
        is_place = len(filled) > 2 and set(filled).issubset(WORDS["states"])
        if is_prose or is_place or self.is_mostly(f"{_CLOCK_OR_URL}|.+@.+"):
            return Kind.TEXT
        return Kind.IDS if many else Kind.CODES

    @cached_property
    def is_numeric(self) -> bool:
        """Whether all values are numbers or amounts. `9,50 €` is an amount, but `c12` is a code."""
        style, marked = NumberStyle(), list(filter(is_marked, self.values))
        return bool(marked) and all(
            style.number(value) is not None
            or (style.money(value) is not None and not re.fullmatch(_CODE_OR_WORDS, value))
            for value in marked
        )

    @property
    def has_gaps(self) -> bool:
        """Whether some rows differ from the rest by being blank, zero, negative or a no."""
        if self.has_negatives or "" in self.values:
            return True
        return self.kind is not Kind.IDS and not all(map(is_marked, self.values))

    @property
    def has_negatives(self) -> bool:
        return any(value.startswith("-") for value in self.values)

    def is_mostly(self, pattern: str, share: float = 0.9) -> bool:
        """Whether at least `share` of the column's distinct non-blank values match the regex."""
        matches = re.compile(pattern, re.IGNORECASE | re.DOTALL).fullmatch
        found = [bool(matches(value[:100])) for value in self.values if is_marked(value)]
        return bool(found) and sum(found) >= share * len(found)

    def shown(self) -> dict[str, int]:
        """The commonest values, safe to print."""
        limit = MOST_CODES if self.kind is Kind.CODES else 3
        commonest = sorted(self.values.items(), key=lambda item: (-item[1], item[0]))[:limit]
        return {safe_to_show(value): count for value, count in commonest}


def profile(
    engine: "Engine", tables: Sequence["Table"], positions: Sequence[int], where: str = "true"
) -> dict[int, Column]:
    """Counts the values of the columns at `positions` in one pass over tables that share a header.
    The SQL condition `where` refers to the columns as c0, c1 and so on.

    Values are grouped by a hash, so that a column of a million different ones costs little memory.
    """
    if not positions:
        return {}
    header = tables[0].layout.header
    texts = ", ".join(f"coalesce(CAST(c{at} AS STRING), '') AS c{at}" for at in positions)
    rows = " UNION ALL ".join(
        f"SELECT {texts} FROM {engine.source(table)} WHERE NOT ragged AND ({where})"
        for table in tables
    )
    cells: dict[int, Counter[str]] = {at: Counter() for at in positions}
    for name, lowest, highest, count in engine.rows(
        f"""SELECT name, min(cell), max(cell), count(*)
        FROM ({rows}) UNPIVOT (cell FOR name IN ({", ".join(f"c{at}" for at in positions)}))
        GROUP BY name, abs(xxhash64(cell, 0) % {_BUCKETS})"""
    ):
        at = int(name.removeprefix("c"))
        cells[at][lowest] += count - 1
        cells[at][highest] += 1
    for at, found in cells.items():
        found.pop(header[at], None)  # Files that were joined end to end repeat their header.
    return {at: Column(header[at].strip(), +found) for at, found in cells.items()}
