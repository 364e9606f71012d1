"""Reads the rows of all order files into one relation, with the same columns for any format."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from understudy_models.orders.files import Holds, OrderFile, OrderTable
from understudy_models.orders.formats import CUSTOMER_IDS
from understudy_models.orders.statuses import KINDS, SEPARATOR, State
from understudy_models.tables import cell_sql, dates
from understudy_models.tables.cell_sql import NO_TEXT
from understudy_models.tables.engine import Engine, Relation
from understudy_models.tables.formats import WORDS, header_key

QUANTITIES = ("quantity", "cancelled_quantity", "refunded_quantity", "returned_quantity")
AMOUNTS = ("price", "line_total")
_NO_TIME = "CAST(NULL AS BIGINT)"


@dataclass(frozen=True)
class TypedRows(Relation):
    """Rows with their times, ids and flags read. Numbers and statuses are still text.

    file, place         the file's number, and the row's place in it if that was asked for
    moment, updated     seconds since the epoch, or NULL; `time_cell` is text that gave no moment
    order_id, parent_order_id, line_id, customer, product, other_id, title      text, or NULL
    quantity_cell and the like, for each of QUANTITIES and AMOUNTS
    order_status, line_status       the cells of the status columns, joined
    mark                the `State` that a flag such as `cancelled_at` or `test` gives the row
    ragged              its cells do not line up with the header
    is_part             it details another line, as the size of a configurable product does
    """

    files: Sequence[OrderFile]
    # Column name -> constant SQL value, for the columns that no file has.
    constants: Mapping[str, str]
    stored: Relation

    def drop(self) -> None:
        self.stored.drop()


@dataclass(frozen=True)
class OrderCells:
    """Writes the SQL that reads the files' cells."""

    engine: Engine
    files: Sequence[OrderFile]
    spelling: dates.Spelling
    # Whether to read product titles, which is slow and not needed for ranking bestsellers.
    titles: bool = False

    def read(self, conditions: Mapping[int, str]) -> TypedRows:
        columns = [self._typed(self.files[number]) for number in conditions]
        constants = {
            name: value
            for name, value in columns[0].items()
            if value in (NO_TEXT, _NO_TIME, "''") and all(c[name] == value for c in columns)
        } | {"place": "0"}
        view, stored = keep_varying(
            self.engine, self.query(conditions), list(columns[0]), constants
        )
        return TypedRows(self.engine, view.name, self.files, constants, stored)

    def query(self, conditions: Mapping[int, str], *, numbered: bool = False) -> str:
        """Returns SQL for the parsed rows. `conditions` maps each file's index to a WHERE
        condition.
        """
        # Files with the same layout share one copy of the long SQL, so that the query is planned
        # fast.
        alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for number, condition in conditions.items():
            raw = f"SELECT *, 0 AS place FROM ({self.raw(number)})"
            if numbered:
                raw = self.engine.numbered(self.raw(number))
            typed = ", ".join(f"{v} AS {n}" for n, v in self._typed(self.files[number]).items())
            alike[typed, self._trimmed(number), condition].append(raw)
        return " UNION ALL ".join(
            f"""SELECT {typed}
            FROM (SELECT {trimmed} FROM ({" UNION ALL ".join(sources)}) WHERE {condition})"""
            for (typed, trimmed, condition), sources in alike.items()
        )

    def raw(self, number: int) -> str:
        """Returns SQL for a file's unparsed cells, in columns named like `raw_quantity`."""
        file = self.files[number]
        cells = [f"c{at} AS raw_{role}" for role, at in file.roles.items()]
        if "ordered_at" not in file.roles:
            cells.append(f"{NO_TEXT} AS raw_ordered_at")
        source = self.engine.source(file.table)
        return f"SELECT {number} AS file, ragged, {', '.join(cells)} FROM {source}"

    def seconds(self, number: int, role: str = "ordered_at", *, roughly: bool = False) -> str:
        table = self.files[number].table
        return seconds_in(self.engine, table, role, self.spelling, roughly=roughly)

    def time_cell(self) -> str:
        return cell_sql.stated(self.engine, "trim(CAST(raw_ordered_at AS STRING))")

    def _trimmed(self, number: int) -> str:
        cells = (f"trim(CAST(raw_{r} AS STRING)) AS {r}_text" for r in self.files[number].roles)
        return f"""file, place, ragged, raw_ordered_at, {self.seconds(number)} AS seconds,
            {self.seconds(number, "updated_at")} AS updated_seconds, {", ".join(cells)}"""

    def _typed(self, file: OrderFile) -> dict[str, str]:
        engine, layout = self.engine, file.table.layout

        def first(read: Callable[[Engine, str], str], *roles: str) -> str:
            found = [read(engine, f"{role}_text") for role in roles if role in file.roles]
            return f"coalesce({', '.join(found)})" if found else NO_TEXT

        def marked(*roles: str) -> str:
            marks = [cell_sql.marked(engine, f"{key}_text") for key in layout.columns_of(*roles)]
            return f"({' OR '.join(marks) or 'false'})"

        def says(role: str, words: Sequence[str]) -> str:
            return cell_sql.says(engine, f"{role}_text", words) if role in file.roles else "false"

        def joined(roles: Sequence[str]) -> str:
            cells = [f"coalesce({key}_text, '')" for key in layout.columns_of(*roles)]
            return f" || '{SEPARATOR}' || ".join(cells) or "''"

        # A partial refund also sets `refunded_at` or `returned_at`. If the row gives a refunded
        # quantity, use that rather than treating the whole line as refunded.
        refunded = f"""{marked("refunded_at", "returned_at")}
            AND NOT {marked("refunded_quantity", "returned_quantity")}"""
        undone = f"{file.holds is Holds.CANCELLED} OR {marked('cancelled_at')} OR ({refunded})"
        dropped = f"{marked('test', 'deleted')} OR {says('operation', ['d', 'delete'])}"
        if file.holds is Holds.REFUNDS and "returned_at" in file.roles:
            dropped += f" OR NOT {marked('returned_at')}"
        dated = f"seconds BETWEEN {dates.EARLIEST} AND {dates.LATEST}"
        return {
            **{name: name for name in ("file", "place", "ragged")},
            "moment": f"CASE WHEN {dated} THEN seconds END",
            "time_cell": f"CASE WHEN {dated} THEN NULL ELSE {self.time_cell()} END",
            "updated": "updated_seconds" if "updated_at" in file.roles else _NO_TIME,
            **{
                r: first(cell_sql.identifier, r) for r in ("order_id", "parent_order_id", "line_id")
            },
            "customer": first(cell_sql.customer, *CUSTOMER_IDS),
            "product": first(cell_sql.stated, "product_id", "product_fallback"),
            "other_id": first(cell_sql.stated, "other_id"),
            "title": first(cell_sql.stated, "title") if self.titles else NO_TEXT,
            **{
                f"{role}_cell": f"{role}_text" if role in file.roles else NO_TEXT
                for role in (*QUANTITIES, *AMOUNTS)
            },
            **{f"{kind}_status": joined(roles) for kind, roles in KINDS.items()},
            "is_part": marked("parent_line_id"),
            "mark": f"""CASE WHEN {dropped} THEN {State.DROPPED} WHEN {undone} THEN {State.UNDONE}
                WHEN {"completed_at" in file.roles} AND NOT {marked("completed_at")}
                    THEN {State.NOT_A_SALE}
                WHEN {says("paid", [*WORDS["no"], "unpaid"])} THEN {State.UNPAID} END""",
        }


def seconds_in(
    engine: Engine, table: OrderTable, role: str, spelling: dates.Spelling, *, roughly: bool = False
) -> str:
    layout = table.layout
    if role not in layout.positions:
        return _NO_TIME
    if layout.format.times_in_utc or header_key(layout.names[role]).endswith(("gmt", "utc")):
        spelling = replace(spelling, timezone="UTC")
    return engine.seconds(table, role, spelling, roughly=roughly)


def keep_varying(
    engine: Engine, query: str, columns: Sequence[str], constants: Mapping[str, str]
) -> tuple[Relation, Relation]:
    """Stores only the columns that are not constant, since even an empty column takes memory.

    Returns a view with all the columns, and the stored table.
    """
    varying = ", ".join(name for name in columns if name not in constants)
    stored = Relation.kept(engine, f"SELECT {varying} FROM ({query})")
    fixed = (f"{value} AS {name}" for name, value in constants.items() if name in columns)
    return Relation.of(engine, f"SELECT *, {', '.join(fixed)} FROM {stored}"), stored
