"""Prints which files and columns a job read, and how many order lines were counted, cancelled or
left out.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from understudy.commands.common.terminal import say

if TYPE_CHECKING:
    from understudy_models.tables.questions import Question
    from understudy_models.tables.read_summary import FilesRead, ReadSummary


def files_in_words(source: "FilesRead") -> list[str]:
    more = f" and {len(source.files) - 1} more" if source.files[1:] else ""
    roles = {"user_id" if r == "customer_id" else r: name for r, name in source.columns.items()}
    columns = ", ".join(f"{role} = {name!r}" for role, name in roles.items())
    return [f"Read {source.files[0]}{more} ({source.format})", f"  {columns}"]


def assumptions_in_words(questions: "Sequence[Question]") -> list[str]:
    lines = ["A run that publishes would stop and ask:"] if questions else []
    for number, question in enumerate(questions, 1):
        first, *rest = question.in_words()
        lines += [f"{number:>3}. {first}", *rest, f"     Assumed for now: {question.assumed}."]
    return lines


def print_summary(summary: "ReadSummary") -> None:
    """Prints the summary on standard error, so that standard output can be JSON."""
    lines = files_in_words(summary.catalog) if summary.catalog else []
    lines += filter(None, [summary.catalog_note])
    for source in summary.sources:
        lines += files_in_words(source)
        if source.unused:
            lines.append(f"  columns not used: {', '.join(source.unused)}")
    if all(
        source.columns.keys().isdisjoint(("customer_id", "email")) for source in summary.sources
    ):
        lines.append("  no column became user_id, so every order is a guest's")
    usual = {
        "counted": summary.counted,
        "cancelled or returned": summary.cancelled,
        "outside the window": summary.outside_window,
        "unreadable": summary.unreadable,
    }
    rare = summary.not_sales | {
        f"not products ({', '.join(summary.not_product_examples)})": summary.not_products,
        "repeated or replaced": summary.repeated,
        "blank or totals": summary.blank,
    }
    counts = usual | {what: count for what, count in rare.items() if count}
    lines.append(
        f"  {summary.lines:,} lines: " + ", ".join(f"{n:,} {w}" for w, n in counts.items())
    )
    lines += [f"  {line}" for line in summary.unreadable_in_words()]
    for what, statuses in (
        ("counted", summary.statuses_counted),
        ("cancelled", summary.statuses_cancelled),
        ("unpaid", summary.statuses_unpaid),
        ("unknown, and left out (see --sale-status)", summary.statuses_unknown),
    ):
        if statuses:
            lines.append(
                f"  statuses {what}: " + ", ".join(f"{s} ({n:,})" for s, n in statuses.items())
            )
    lines += [f"  {note}" for note in summary.notes]
    if summary.served_ids:
        lines.append(f"  product ids are served as the catalogue's {summary.served_ids}")
    if summary.customers_mapped is not None:
        lines.append(
            f"  the customer map covers {summary.customers_mapped:.0%} of customers' lines"
        )
    say([*lines, *assumptions_in_words(summary.questions)], err=True)
