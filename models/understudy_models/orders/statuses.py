"""What the statuses and events of an export mean."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

from understudy_models.orders.files import OrderFile
from understudy_models.orders.formats import DECLARED, FORMATS, LINE_STATUSES, ORDER_STATUSES
from understudy_models.tables.formats import StatusWords, role_of
from understudy_models.tables.ids import clean_id
from understudy_models.tables.inputs import Inputs

SEPARATOR = "\x1f"  # Joins the cells of a line's status columns into one string.
KINDS = {"order": ORDER_STATUSES, "line": LINE_STATUSES}


class State(IntEnum):
    """What a status means. Where a line's columns disagree, the highest value wins."""

    SALE = 0
    UNKNOWN = 1
    UNPAID = 2
    NOT_A_SALE = 3
    UNDONE = 4
    DROPPED = 5  # The order is a test order, or was deleted.


def progress(state: str) -> str:
    """Returns SQL that ranks how far an order got: unpaid or failed, then paid, then cancelled."""
    return f"""CASE WHEN {state} = {State.SALE} THEN {State.UNDONE}
        WHEN {state} >= {State.UNDONE} THEN {state} + 1 ELSE {state} END"""


def words_of(*statuses: str) -> list[str]:
    return [clean_id(cell) for status in statuses for cell in status.split(SEPARATOR)]


@dataclass(frozen=True)
class StatusColumn:
    """Identifies a status column, across all files with the same platform, role and header."""

    platform: str
    role: str
    header: str

    @classmethod
    def all_in(cls, file: OrderFile, roles: Sequence[str]) -> dict["StatusColumn", int]:
        """The file's status columns in these roles, each with its position."""
        layout = file.table.layout
        return {
            cls(layout.format.name, role_of(key), layout.names[key]): layout.positions[key]
            for key in layout.columns_of(*roles)
        }

    def state(self, cell: str, inputs: Inputs) -> State | None:
        """Returns what a status cell means. Returns None if the cell just repeats the header, or is
        blank and no setting gives blanks a meaning.
        """
        own = inputs.sale_status, inputs.no_sale_status, inputs.cancelled_status
        state = _vocabulary(self.platform, self.role, *own).meaning(self.header, cell)
        return State.UNKNOWN if state is None and cell not in ("", self.header) else state


Seen = Mapping[StatusColumn, Counter[str]]  # Each column's values, with their row counts.


@dataclass(frozen=True)
class Statuses:
    """What the status cells of some rows of one file say."""

    kind: str  # Whose statuses these are: "order" or "line".
    joined: str  # The status cells joined by SEPARATOR, as they appear in SQL.
    cells: Mapping[StatusColumn, str]

    @classmethod
    def of(cls, file: OrderFile, kind: str, joined: str) -> "Statuses":
        columns = StatusColumn.all_in(file, KINDS[kind])
        return cls(kind, joined, dict(zip(columns, words_of(joined), strict=False)))

    def state(self, inputs: Inputs) -> State | None:
        states = {column: column.state(cell, inputs) for column, cell in self.cells.items()}
        paid = any(c.role == "payment_status" and s is State.SALE for c, s in states.items())
        # A paid payment status overrules an order status that is still "pending".
        said = (State.SALE if paid and s is State.UNPAID else s for s in states.values())
        return max((state for state in said if state is not None), default=None)

    def is_return(self, inputs: Inputs) -> bool:
        """Whether the row's line type or event type, such as `refund`, reverses an earlier
        purchase.
        """
        return any(
            column.role in ("event_type", "line_type")
            and column.state(cell, inputs) is State.UNDONE
            for column, cell in self.cells.items()
        )


@cache
def _vocabulary(
    platform: str, role: str, sale: Sequence[str], no_sale: Sequence[str], undone: Sequence[str]
) -> StatusWords[State]:
    vocabularies = (
        DECLARED["statuses"],
        *(known.statuses for known in FORMATS if known.name == platform),
        DECLARED["statuses_by_role"].get(role, {}),
        {"sale": sale, "not_a_sale": no_sale, "undone": undone},
    )
    return StatusWords(*({State[s.upper()]: w for s, w in v.items()} for v in vocabularies))
