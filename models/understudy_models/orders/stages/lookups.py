"""Parses each distinct status and number of the orders once in Python, for SQL to join back."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from understudy_models.orders.stages.typed_rows import AMOUNTS, QUANTITIES, TypedRows
from understudy_models.orders.statuses import KINDS, Seen, State, StatusColumn, Statuses
from understudy_models.tables.cells import NumberStyle
from understudy_models.tables.engine import Relation
from understudy_models.tables.inputs import Inputs

# Matches numbers that a plain SQL cast reads correctly, whichever decimal mark the file uses.
_PLAIN_NUMBER = "^-?[0-9]+([.]([0-9]{1,2}|[0-9]{4,}))?$"


@dataclass(frozen=True)
class Lookup:
    """SQL fragments that add parsed columns to the order rows: the expressions and their joins."""

    columns: list[str]
    joins: list[str]
    notes: list[str]


class _Group(NamedTuple):
    """Rows of one file that have the same statuses."""

    file: int
    statuses: tuple[Statuses, Statuses]  # The order's statuses, then the line's statuses.
    rows: int
    in_window: bool


class StatusesFound:
    def __init__(self, rows: TypedRows, start: float, end: float) -> None:
        self._rows = rows
        in_window = f"mark IS NULL AND moment >= {int(start)} AND moment < {int(end)}"
        self._found: list[_Group] = []
        for number, of_order, of_line, count, due in rows.engine.rows(
            f"""SELECT file, order_status, line_status, count(*),
                bool_or(coalesce({in_window}, time_cell IS NULL))
            FROM {rows} WHERE NOT ragged GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
        ):
            file = rows.files[number]
            both = Statuses.of(file, "order", of_order), Statuses.of(file, "line", of_line)
            self._found.append(_Group(number, both, count, due))

    def seen(self) -> Seen:
        seen: dict[StatusColumn, Counter[str]] = defaultdict(Counter)
        for _, both, rows, _ in self._found:
            for statuses in both:
                for column, cell in statuses.cells.items():
                    seen[column][cell] += rows
        return seen

    def any_unknown(self, inputs: Inputs) -> bool:
        """Whether any line in the time window is excluded only because its status is unknown."""
        return any(
            in_window and max(statuses.state(inputs) or 0 for statuses in both) == State.UNKNOWN
            for _, both, _, in_window in self._found
        )

    def order_states(self, inputs: Inputs) -> set[State]:
        return {state for *_, state in self._states("order", inputs)}

    def lookup(self, inputs: Inputs) -> Lookup:
        """Returns SQL that adds `order_state` and `line_state` (NULL if blank), and `is_return`."""
        lookup = Lookup([], [], [])
        for kind in KINDS:
            state, is_return = "CAST(NULL AS INT)", "false"
            if entries := {
                (str(number), statuses.joined, str(int(state)), str(statuses.is_return(inputs)))
                for number, statuses, state in self._states(kind, inputs)
            }:
                table = Relation.loaded(self._rows.engine, ("n", "said", "state", "back"), entries)
                state, is_return = f"{kind}s.state", f"coalesce({kind}s.back, false)"
                lookup.joins.append(
                    f"""LEFT JOIN (SELECT CAST(n AS INT) AS n, coalesce(said, '') AS said,
                        CAST(state AS INT) AS state, back = 'True' AS back FROM {table}) AS {kind}s
                    ON file = {kind}s.n AND {kind}_status = {kind}s.said"""
                )
            lookup.columns.append(f"{state} AS {kind}_state")
        # Only a line's status can mark a return, so use the value from the loop's last pass,
        # "line".
        lookup.columns.append(f"{is_return} AS is_return")
        return lookup

    def _states(self, kind: str, inputs: Inputs) -> Iterator[tuple[int, Statuses, State]]:
        for number, both, _, _ in self._found:
            for statuses in both:
                if statuses.kind == kind and (state := statuses.state(inputs)) is not None:
                    yield number, statuses, state


def numbers_in(rows: TypedRows) -> Lookup:
    """Returns SQL that adds parsed numbers, such as `quantity_number`, to the order rows. The
    decimal mark is inferred separately for semicolon-separated files.
    """
    numbers = [str(n) for n, file in enumerate(rows.files) if file.table.sheet.delimiter == ";"]
    semicolons = f"CAST(file IN ({', '.join(numbers or ['-1'])}) AS STRING)"
    unusual: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for role in (*QUANTITIES, *AMOUNTS):
        if f"{role}_cell" not in rows.constants:
            # Fetch only the numbers that SQL cannot cast. Plain decimals all become 0.5, which is
            # enough to show that the file uses a decimal point.
            unusual[role].update(
                rows.engine.rows(
                    f"""SELECT DISTINCT style, CASE WHEN regexp_like(cell, '{_PLAIN_NUMBER}')
                        THEN '0.5' ELSE cell END
                    FROM (SELECT DISTINCT {semicolons} AS style, {role}_cell AS cell FROM {rows})
                    WHERE NOT regexp_like(cell, '^(-?[0-9]+)?$')"""
                )
            )
    styles = {
        style: NumberStyle.of(
            (cell for cells in unusual.values() for its, cell in cells if its == style),
            semicolons=style == "true",
        )
        for style in ("true", "false")
    }
    lookup = Lookup([], [], [])
    for role in (*QUANTITIES, *AMOUNTS):
        value = f"{role}_cell"
        read = NumberStyle.money if role in AMOUNTS else NumberStyle.number
        if found := {(s, c): read(styles[s], c) for s, c in unusual[role] if c != "0.5"}:
            entries = ((*key, "?" if n is None else repr(n)) for key, n in found.items())
            table = Relation.loaded(rows.engine, ("style", "cell", "number"), entries)
            lookup.joins.append(
                f"LEFT JOIN {table} ON {table}.style = {semicolons} AND {table}.cell = {value}"
            )
            value = f"coalesce({table}.number, {value})"
            if odd := sorted((c, n) for (_, c), n in found.items() if n != read(NumberStyle(), c)):
                lookup.notes.append(f"numbers such as {odd[0][0]} were read as {odd[0][1]:g}")
        lookup.columns.append(
            f"try_cast(try_cast({value} AS DOUBLE) AS DECIMAL(15, 3)) AS {role}_number"
        )
    return lookup
