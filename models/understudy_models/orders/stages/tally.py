"""Counts the outcome of each order line, and stops the run if too many are unreadable."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from understudy_models.errors import UserError
from understudy_models.orders.files import Holds, OrderFile
from understudy_models.orders.stages.lines import UNREADABLE, Lines
from understudy_models.orders.statuses import State, words_of
from understudy_models.tables.ids import safe_to_show
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.read_summary import FilesRead, ReadSummary

_NO_SALE = {
    State.UNKNOWN: "of unknown status",
    State.UNPAID: "unpaid",
    State.NOT_A_SALE: "not purchases",
    State.DROPPED: "test or deleted",
}


def tally(lines: Lines, files: Sequence[OrderFile], total: int) -> ReadSummary:
    """Counts order lines by outcome, before returns are subtracted. Possible sales are counted
    under `cancelled` for now, and the caller moves those that turn out to be net sales.
    """
    verdicts: Counter[str] = Counter()
    not_sales: Counter[str] = Counter()
    statuses: dict[State, Counter[str]] = defaultdict(Counter)
    for verdict, state, free, is_return, order_status, line_status, count in lines.engine.rows(
        f"""SELECT verdict, state, free, quantity < 0, order_status, line_status, count(*)
        FROM {lines} GROUP BY 1, 2, 3, 4, 5, 6"""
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
        sources=files_read(files),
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
    # Allow an unreadable footer line in each file. In short files, footers alone would exceed
    # --max-unreadable.
    footers = min(max(3, files), total / 10) if limit else 0
    if summary.unreadable > max(total * limit / 100, footers):
        raise UserError(
            f"{summary.unreadable:,} of {total:,} lines are unreadable, which is more than "
            f"--max-unreadable ({limit:g}%). Check the columns, or name them with --column.\n"
            + "\n".join(summary.unreadable_in_words())
        )


def buyers_paid_and_unpaid(lines: Lines, summary: ReadSummary) -> tuple[int, int]:
    """Returns the numbers of buyers with paid and with unpaid orders. Buyers are counted rather
    than orders, so that one visitor's many unpaid orders cannot stop the job with a question.
    """
    if _NO_SALE[State.UNPAID] not in summary.not_sales:
        return 0, 0
    buyers = dict(
        lines.engine.rows(
            f"""SELECT state, count(DISTINCT coalesce(customer, order_id)) + count(*)
                - count(coalesce(customer, order_id))
            FROM {lines} WHERE verdict = 'read' AND quantity > 0 AND NOT free
            AND state IN ({State.SALE}, {State.UNPAID}) GROUP BY state"""
        )
    )
    return buyers.get(State.SALE, 0), buyers.get(State.UNPAID, 0)


def commonest(counts: Counter[str], limit: int) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:limit])


def files_read(files: Sequence[OrderFile]) -> list[FilesRead]:
    found: dict[str, FilesRead] = {}
    for file in files:
        alike = file.table.source([])
        alike.unused = file.table.layout.unused
        if file.holds is not Holds.LINES:
            alike.format += f"; {file.holds.value}"
        found.setdefault(repr(alike), alike).files.append(file.table.name)
    return list(found.values())
