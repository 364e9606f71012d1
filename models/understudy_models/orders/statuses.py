"""What the statuses and events of an export mean."""

import re
from collections.abc import Container, Mapping, Sequence
from enum import IntEnum

from understudy_models.orders.files import OrderFile
from understudy_models.orders.formats import (
    LINE_STATUSES,
    ORDER_STATUSES,
    STATUSES,
    TYPES,
    OrderFormat,
)
from understudy_models.tables.engine import Engine
from understudy_models.tables.formats import header_key
from understudy_models.tables.ids import clean_id
from understudy_models.tables.inputs import Inputs

SEPARATOR = "\x1f"  # Between the cells of a line's several status columns.
STATUS_ROLES = (*ORDER_STATUSES, *LINE_STATUSES)
_KINDS = {"order": ORDER_STATUSES, "line": LINE_STATUSES}
_TYPES = {kind: set(map(header_key, words)) for kind, words in TYPES.items()}
_UNDONE_WITH_REASON = re.compile(r"(cancell?ed|refunded|returned)[\W_]+(by|due|to)[\W_]", re.I)
_MAY_UNDO = re.compile("cancel|refund|return|void|disput|fraud", re.I)


class State(IntEnum):
    """Where the columns of a line disagree, the greatest holds."""

    SALE = 0
    UNKNOWN = 1
    UNPAID = 2
    NOT_A_SALE = 3
    UNDONE = 4
    DROPPED = 5  # A test, or deleted.


class Vocabulary:
    """The user's words come before the format's, and those before everybody's."""

    def __init__(self, known: OrderFormat, inputs: Inputs) -> None:
        own = {"sale": inputs.sale_status, "undone": inputs.cancelled_status}
        self._states = {
            header_key(word) or word: State[state.upper()]
            for words in ({"not_a_sale": TYPES["browsing"]}, STATUSES, known.statuses, own)
            for state, listed in words.items()
            for word in listed
        }

    def of_word(self, word: str) -> State:
        otherwise = State.UNDONE if _UNDONE_WITH_REASON.match(word) else State.UNKNOWN
        return self._states.get(header_key(word) or word, otherwise)

    def of_cells(self, cells: Mapping[str, str]) -> State | None:
        """Of a line's status cells, by role. Blank ones say nothing."""
        paid = self.of_word(cells.get("payment_status", "")) is State.SALE
        return max((self._of_cell(role, word, paid) for role, word in cells.items()), default=None)

    def _of_cell(self, role: str, word: str, paid: bool) -> State:
        state = self.of_word(word)
        if role == "event_type" and state is State.UNKNOWN:
            return State.NOT_A_SALE
        if role == "charge":
            return State.NOT_A_SALE
        if state >= State.NOT_A_SALE:
            return state
        if role in ("fulfillment_status", "line_type"):  # These can only speak against a sale.
            return State.SALE
        if role == "item_status" and word.lower() == "pending":  # It is not sent yet.
            return State.SALE
        return State.SALE if paid and not _MAY_UNDO.search(word) else state


def progress(state: str) -> str:
    """SQL for how far an order got: unpaid or failed, then paid, then undone."""
    return f"""CASE WHEN {state} = {State.SALE} THEN {State.UNDONE}
        WHEN {state} >= {State.UNDONE} THEN {state} + 1 ELSE {state} END"""


def status_columns(roles: Container[str]) -> str:
    """SQL for `order_status` and `line_status`: the raw cells of each kind, joined."""
    columns = []
    for kind, slots in _KINDS.items():
        cells = [f"coalesce(CAST(raw_{role} AS STRING), '')" for role in slots if role in roles]
        joined = f" || '{SEPARATOR}' || ".join(cells) or "''"
        columns.append(f"{joined} AS {kind}_status")
    return ", ".join(columns)


def words_of(*statuses: str) -> list[str]:
    return [clean_id(cell) for status in statuses for cell in status.split(SEPARATOR)]


class StatusTables:
    """Reads each distinct status once, here, and hands its state back to the engine."""

    def __init__(
        self,
        engine: Engine,
        files: Sequence[OrderFile],
        found: Sequence[tuple[int, str, str]],
        inputs: Inputs,
    ) -> None:
        self._files = files
        formats = {file.table.layout.format.name: file.table.layout.format for file in files}
        by_name = {name: Vocabulary(known, inputs) for name, known in formats.items()}
        self._words = [by_name[file.table.layout.format.name] for file in files]
        self._states = {
            "order": self._read("order", {(file, status) for file, status, _ in found}),
            "line": self._read("line", {(file, status) for file, _, status in found}),
        }
        for kind, states in self._states.items():
            if states:
                rows = ((str(file), status, str(state)) for (file, status), state in states.items())
                engine.load(f"{kind}_states", ("file", "status", "state"), rows)
        self.any_order_state = bool(self._states["order"])
        # A column that only ever says "returned" speaks of single lines.
        self.speak_for_orders = any(known.order_on_first_row for known in formats.values()) or any(
            state < State.UNDONE for state in self._states["order"].values()
        )

    def joined(self, rows: str) -> str:
        """Typed rows with their `order_state` and `line_state`, NULL where the cells are blank."""
        columns, joins = [], []
        for kind, states in self._states.items():
            columns.append(f"{f'{kind}s.state' if states else 'CAST(NULL AS INT)'} AS {kind}_state")
            if states:
                joins.append(
                    f"""LEFT JOIN (SELECT CAST(file AS INT) AS file, status,
                        CAST(state AS INT) AS state FROM {kind}_states) AS {kind}s
                    ON typed.file = {kind}s.file AND {kind}_status = {kind}s.status"""
                )
        return f"SELECT typed.*, {', '.join(columns)} FROM ({rows}) AS typed {' '.join(joins)}"

    def _read(self, kind: str, found: set[tuple[int, str]]) -> dict[tuple[int, str], State]:
        said = {}
        for file, status in found:
            roles = (role for role in _KINDS[kind] if role in self._files[file].roles)
            said[file, status] = {r: w for r, w in zip(roles, words_of(status), strict=False) if w}
        if not any(
            self._is_event(file, cells.get("event_type")) for (file, _), cells in said.items()
        ):
            for cells in said.values():
                cells.pop("event_type", None)
        types = {header_key(cells.get("line_type", "")) for cells in said.values()}
        for cells in said.values():
            if (word := cells.get("line_type")) and types & _TYPES["browsing"]:
                cells.setdefault("event_type", word)
            elif word and types & _TYPES["goods"] and header_key(word) in _TYPES["charges"]:
                cells["charge"] = word
        states = {key: self._words[key[0]].of_cells(cells) for key, cells in said.items()}
        return {key: state for key, state in states.items() if state is not None}

    def _is_event(self, file: int, word: str | None) -> bool:
        """Of a log, that is, and not the `event` for which a shop sells tickets."""
        names = self._files[file].table.layout.names
        return word is not None and (
            "type" in names["event_type"].lower()
            or "quantity" not in names
            or self._words[file].of_word(word) is not State.UNKNOWN
        )
