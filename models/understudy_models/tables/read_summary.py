"""A summary of how many order lines were counted or left out, and why. It holds no customer ids."""

import msgspec

from understudy_models.tables.questions import Question


class FilesRead(msgspec.Struct):
    """Files that were read in the same way."""

    files: list[str]
    format: str
    # Role, such as `quantity` -> the header of the column that was used for it.
    columns: dict[str, str]
    unused: list[str] = []  # The headers of the columns that were not used.


class Unreadable(msgspec.Struct):
    file: str
    line: int
    reason: str


class ReadSummary(msgspec.Struct):
    sources: list[FilesRead] = []
    lines: int = 0  # The number of order lines read, which is the sum of the next eight fields.
    counted: int = 0
    cancelled: int = 0  # Includes returns, and the sales that they undo.
    # Reason (unpaid, test, at price 0 and so on) -> the number of lines that were not sales.
    not_sales: dict[str, int] = {}
    outside_window: int = 0
    not_products: int = 0  # Postage, fees, and whatever else the catalogue does not hold.
    # Lines skipped because another file, or a later version of their order, repeats them.
    repeated: int = 0
    blank: int = 0
    unreadable: int = 0
    orders: int = 0  # The number of orders that the `counted` lines belong to.
    unreadable_lines: list[Unreadable] = []  # The first few unreadable lines, as examples.
    statuses_counted: dict[str, int] = {}
    statuses_cancelled: dict[str, int] = {}
    statuses_unpaid: dict[str, int] = {}
    statuses_unknown: dict[str, int] = {}
    not_product_examples: list[str] = []
    notes: list[str] = []  # Messages for the user about anything else that was skipped or assumed.
    # Questions about unclear input that the user has not answered, so an answer was assumed.
    questions: list[Question] = []
    catalog: FilesRead | None = None  # The catalogue file, if one was given and used.
    catalog_note: str = ""
    # Names the catalogue columns from which recommended product ids are taken, if any.
    served_ids: str = ""
    customers_mapped: float | None = None  # The fraction of non-guest lines in the customer map.

    def why_none_counted(self) -> str:
        met = ", ".join(
            self.statuses_cancelled | self.statuses_unpaid | self.statuses_unknown or self.not_sales
        )
        return f" (statuses and events that are not sales: {met})" if met else ""

    def unreadable_in_words(self) -> list[str]:
        return [f"{bad.file} line {bad.line}: {bad.reason}" for bad in self.unreadable_lines]
