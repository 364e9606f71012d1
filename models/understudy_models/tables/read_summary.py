"""What became of every line of a run's input. It holds no customer's id."""

import msgspec

from understudy_models.tables.questions import Question


class FilesRead(msgspec.Struct):
    """Files that were read in the same way."""

    files: list[str]
    format: str
    columns: dict[str, str]  # role -> header
    unused: list[str] = []  # The other headers.


class Unreadable(msgspec.Struct):
    file: str
    line: int
    reason: str


class ReadSummary(msgspec.Struct):
    sources: list[FilesRead] = []
    lines: int = 0  # The sum of the next eight fields.
    counted: int = 0
    cancelled: int = 0  # Includes returns, and the sales that they undo.
    not_sales: dict[str, int] = {}  # By reason: unpaid, views, tests, at price 0 and so on.
    outside_window: int = 0
    not_products: int = 0  # Postage, fees, and whatever else the catalogue does not hold.
    repeated: int = 0  # Also in another file, or in a later version of their order.
    blank: int = 0
    unreadable: int = 0
    orders: int = 0  # Of the counted lines.
    unreadable_lines: list[Unreadable] = []  # The first few.
    statuses_counted: dict[str, int] = {}
    statuses_cancelled: dict[str, int] = {}
    statuses_unpaid: dict[str, int] = {}
    statuses_unknown: dict[str, int] = {}
    not_product_examples: list[str] = []
    notes: list[str] = []  # Whatever else was set aside or assumed.
    questions: list[Question] = []  # Those to which the run assumed an answer.
    catalog: FilesRead | None = None  # The catalogue file, if one was given and used.
    catalog_note: str = ""
    served_ids: str = ""  # The columns that served ids come from, if there is a catalogue.
    customers_mapped: float | None = None  # The fraction of non-guest lines in the customer map.

    def why_none_counted(self) -> str:
        met = ", ".join(
            self.statuses_cancelled | self.statuses_unpaid | self.statuses_unknown or self.not_sales
        )
        return f" (statuses and events that are not sales: {met})" if met else ""

    def unreadable_in_words(self) -> list[str]:
        return [f"{bad.file} line {bad.line}: {bad.reason}" for bad in self.unreadable_lines]
