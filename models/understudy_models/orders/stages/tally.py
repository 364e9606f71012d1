"""Counts what became of the lines of a window, and refuses one that is too doubtful to rank."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from understudy_models.errors import UserError
from understudy_models.orders.files import Holds, OrderFile
from understudy_models.orders.stages.lines import UNREADABLE
from understudy_models.orders.statuses import State, words_of
from understudy_models.tables.engine import Engine
from understudy_models.tables.ids import safe_to_show
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.read_summary import FilesRead, ReadSummary

MOST_UNKNOWN = 5  # percent of lines
_NO_SALE = {
    State.UNKNOWN: "of unknown status",
    State.UNPAID: "unpaid",
    State.NOT_A_SALE: "not purchases",
    State.DROPPED: "test or deleted",
}


def tally(engine: Engine, lines: str, files: Sequence[OrderFile], total: int) -> ReadSummary:
    """All that may be sales are under `cancelled`, until netting has shown which were kept."""
    verdicts: Counter[str] = Counter()
    not_sales: Counter[str] = Counter()
    statuses: dict[State, Counter[str]] = defaultdict(Counter)
    for verdict, state, free, is_return, order_status, line_status, count in engine.rows(
        f"""SELECT verdict, state, free, quantity < 0, order_status, line_status, count(*)
        FROM ({lines}) GROUP BY 1, 2, 3, 4, 5, 6"""
    ):
        verdicts[verdict] += count
        if verdict == "part":
            not_sales["parts of another line"] += count
        elif verdict == "read":
            if is_return and state < State.NOT_A_SALE:
                state = State.UNDONE
            elif words := list(filter(None, words_of(order_status, line_status))):
                statuses[state][" / ".join(map(safe_to_show, words))] += count
            if state in _NO_SALE or (free and state == State.SALE):
                not_sales[_NO_SALE.get(state, "at price 0")] += count
    return ReadSummary(
        sources=_files_read(files),
        lines=total,
        cancelled=verdicts["read"] + verdicts["part"] - not_sales.total(),
        not_sales=commonest(not_sales, 20),
        outside_window=total - verdicts.total() + verdicts["outside"],
        repeated=verdicts["repeated"],
        blank=verdicts["blank"],
        unreadable=sum(verdicts[verdict] for verdict in UNREADABLE),
        statuses_counted=commonest(statuses[State.SALE], 20),
        statuses_cancelled=commonest(statuses[State.UNDONE] + statuses[State.NOT_A_SALE], 20),
        statuses_unpaid=commonest(statuses[State.UNPAID], 20),
        statuses_unknown=commonest(statuses[State.UNKNOWN], 20),
    )


def check_unreadable(summary: ReadSummary, inputs: Inputs, files: int) -> None:
    total, limit = summary.lines - summary.blank, inputs.max_unreadable
    # In short files, a footer each is already more than the share.
    footers = min(max(3, files), total / 10) if limit else 0
    if summary.unreadable > max(total * limit / 100, footers):
        raise UserError(
            f"{summary.unreadable:,} of {total:,} lines are unreadable, which is more than "
            f"--max-unreadable ({limit:g}%). Check the columns, or name them with --column.\n"
            + "\n".join(summary.unreadable_in_words())
        )


def check_sales(engine: Engine, lines: str, summary: ReadSummary) -> None:
    advice = (
        "Name each status that is a sale with --sale-status, and others with --cancelled-status."
    )
    unknown = summary.not_sales.get(_NO_SALE[State.UNKNOWN], 0)
    total = unknown + summary.cancelled + summary.not_sales.get(_NO_SALE[State.UNPAID], 0)
    if unknown > max(total * MOST_UNKNOWN / 100, min(3, total / 10)):
        raise UserError(
            f"{unknown:,} of {total:,} lines have a status that is not known to mean a sale: "
            f"{in_words(summary.statuses_unknown)}. {advice}"
        )
    read = f"FROM ({lines}) WHERE verdict = 'read' AND quantity > 0 AND NOT free"
    if _NO_SALE[State.UNPAID] in summary.not_sales:
        # By buyers, so that one visitor cannot stop the refresh with orders that they never pay.
        buyers = dict(
            engine.rows(
                f"""SELECT state, count(DISTINCT coalesce(customer, order_id)) + count(*)
                    - count(coalesce(customer, order_id))
                {read} AND state IN ({State.SALE}, {State.UNPAID}) GROUP BY state"""
            )
        )
        if (unpaid := buyers.get(State.UNPAID, 0)) > buyers.get(State.SALE, 0):
            raise UserError(
                f"{unpaid:,} of {sum(buyers.values()):,} buyers have orders that are unpaid: "
                f"{in_words(summary.statuses_unpaid) or 'see the column `paid`, or --ignore it'}. "
                f"Do they pay on delivery? {advice}"
            )
    for header, count in engine.rows(
        f"""SELECT suspect, count(*) {read} AND suspect IS NOT NULL AND state = {State.SALE}
        AND lower(order_status) NOT LIKE '%partial%' GROUP BY suspect ORDER BY suspect"""
    ):
        raise UserError(
            f"the column {header!r} looks as if it undoes sales, says so on {count:,} lines that "
            "would count, and is not understood. Give it a role with --column ROLE=HEADER (status, "
            "event_type, refunded_quantity, or cancelled_at for a yes or a date), or pass "
            f"--ignore {header!r}."
        )


def commonest(counts: Counter[str], limit: int) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:limit])


def in_words(counts: dict[str, int]) -> str:
    return ", ".join(f"{word} ({count:,})" for word, count in counts.items())


def _files_read(files: Sequence[OrderFile]) -> list[FilesRead]:
    found: dict[str, FilesRead] = {}
    for file in files:
        alike = file.table.source([])
        alike.unused = file.table.layout.unused
        if file.holds is not Holds.LINES:
            alike.format += f"; {file.holds.value}"
        found.setdefault(repr(alike), alike).files.append(file.table.name)
    return list(found.values())
