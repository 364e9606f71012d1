"""Holds a catalogue file's cells by column, with the rows and values that were not understood."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import compress
from typing import TypeVar

from understudy_models.catalog.reading.cells import CellReader, ProductStatus
from understudy_models.catalog.reading.formats import CatalogFormat
from understudy_models.tables import dates
from understudy_models.tables.cells import is_marked
from understudy_models.tables.columns import Column
from understudy_models.tables.formats import header_key, role_of
from understudy_models.tables.ids import clean_id, safe_to_show
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.questions import Answer, Question

T = TypeVar("T")

# The key of a warehouse's stock column is this prefix plus its name, as in "stock in north".
WAREHOUSE = "stock in "


@dataclass
class CatalogRows:
    name: str
    inputs: Inputs
    format: CatalogFormat
    cells: CellReader
    # Role (such as `price`) -> header. Further columns with the same role are `price_2` and so on.
    headers: dict[str, str]
    columns: dict[str, list[str]]  # Role -> that column's cells, one for each row.
    places: list[tuple[str, int]]  # Each row's sheet and line.
    encoding_note: str
    unused: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    unreadable: dict[tuple[str, int], str] = field(default_factory=dict)  # place -> reason

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> list[str]:
        """Returns the cells of the column with this role, such as `price`, or blanks if there is
        none.
        """
        return self.columns.get(role) or [""] * len(self)

    @property
    def warehouses(self) -> list[str]:
        """The keys in `columns` of the stock columns that each belong to one warehouse."""
        return [role for role in self.columns if role.startswith(WAREHOUSE)]

    def columns_of(self, *roles: str) -> list[str]:
        return [key for key in self.columns if role_of(key) in roles]

    def header_of(self, role: str) -> str:
        """Returns the normalized header of the column with this role, or "" if the
        file has none.
        """
        return header_key(self.headers.get(role, ""))

    def read(self, meaning: Callable[..., T], *roles: str) -> list[T]:
        """Returns `meaning(*cells)` for each row, given its cells in the columns that `roles`
        names. Rows with equal cells share one cached result.
        """
        return list(map(cache(meaning), *(self[role] for role in roles)))

    def keep(self, wanted: Iterable[object]) -> None:
        if not all(mask := list(wanted)):
            self.columns = {role: list(compress(c, mask)) for role, c in self.columns.items()}
            self.places = list(compress(self.places, mask))

    def recast(self, role: str, as_role: str | None) -> None:
        column, header = self.columns.pop(role), self.headers.pop(role)
        if as_role:
            self.columns[as_role], self.headers[as_role] = column, header
        else:
            self.unused.append(header)

    def ask(
        self,
        header: str,
        text: str,
        cells: Iterable[str],
        assumed: str,
        *answers: Answer,
        undefined: Iterable[str] = (),
    ) -> None:
        seen = Column(header, Counter(cells)).shown()
        question = Question(
            self.name, header, text, seen, list(answers), sorted(undefined), assumed
        )
        self.questions.append(question)

    def report(self, cells: list[str], bad: set[str], reason: str) -> None:
        """Counts the rows that hold a `bad` cell as unreadable. The cell fills `{}` in `reason`."""
        for place, cell in zip(self.places, cells if bad else (), strict=False):
            if cell in bad:
                self.unreadable.setdefault(place, reason.format(repr(safe_to_show(cell))))

    def statuses(
        self, role: str, meaning: Callable[[str, str], ProductStatus | None]
    ) -> list[ProductStatus]:
        """Returns each row's status. For an unknown word, the user is asked and the row is off
        sale.
        """
        header = self.headers.get(role, "")
        found = {
            cell: meaning(header, cell) if header else ProductStatus.UNSTATED
            for cell in set(self[role])
        }
        self.ask_about_statuses(role, {cell for cell, status in found.items() if status is None})
        return self.read(lambda cell: found[cell] or ProductStatus.OFF_SALE, role)

    def ask_about_statuses(self, role: str, unknown: set[str]) -> None:
        if unknown:
            header = self.headers[role]
            self.ask(
                header,
                f"which values of {header!r} mean that a product is on sale?",
                filter(unknown.__contains__, self[role]),
                "those products are not on sale",
                *status_answers(header),
                undefined=sorted(unknown)[:100],
            )

    def times(self, cells: list[str]) -> dict[str, int | None]:
        """Cell -> seconds since the epoch, or None if it is no time. Blank cells are left out."""
        cleaned = {cell: clean_id(cell) for cell in dict.fromkeys(cells) if is_marked(cell)}
        read = dates.read_times(cleaned.values(), self.inputs, self.name)
        return {cell: read[date] for cell, date in cleaned.items()}

    def checked_times(self, cells: list[str]) -> list[int | None]:
        """Each row's time. A row whose cell is not a time is reported as unreadable."""
        times = self.times(cells)
        self.report(cells, {c for c in times if times[c] is None}, "{} is not understood as a date")
        return list(map(times.get, cells))

    def are_current(self, starts: list[str], ends: list[str]) -> list[bool]:
        """Whether now is in each row's period, last day included. False if a date is unclear."""
        times, now = self.times([*starts, *ends]), time.time()

        @cache
        def is_current(first: str, last: str) -> bool:
            start, end = times.get(first, 0), times.get(last, now)
            return start is not None and end is not None and start <= now < end + DAY

        return list(map(is_current, starts, ends))


def status_answers(header: str) -> list[Answer]:
    return [
        Answer("the product is on sale", "on_sale_status", f"{header}=", per_value=True),
        Answer("it is not", "off_sale_status", f"{header}=", per_value=True),
    ]
