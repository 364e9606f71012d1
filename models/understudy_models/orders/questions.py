"""Reports which columns and statuses of the orders are understood, and the open questions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from understudy_models.catalog.reading.reader import catalog_questions
from understudy_models.orders.files import Holds, OrderFile
from understudy_models.orders.reader import Orders
from understudy_models.orders.statuses import Seen, State
from understudy_models.sources.fetch import fetched
from understudy_models.tables import dates
from understudy_models.tables.engine import duck_engine
from understudy_models.tables.formats import role_of
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import OpenQuestions, Question


@dataclass(frozen=True)
class OrderMapping:
    # Settings that name the recognized columns and statuses, so that a later change in the export's
    # format is noticed.
    settings: dict[str, list[str]]
    questions: list[Question]


def order_mapping(inputs: Inputs) -> OrderMapping:
    """Examines all the orders in `inputs`, which must already be local files."""
    with duck_engine() as engine:
        orders = Orders(engine, replace(inputs, assume=True, customer_map=None))
        try:
            read = orders.read_sales(0, dates.LATEST, None, strict=False)
            questions, seen = read.summary.questions, read.statuses
        except OpenQuestions as stopped:
            questions, seen = stopped.questions, {}
    settings = {
        "column": list(_columns(orders.export.files)),
        "sale_status": list(_words(seen, State.SALE, inputs)),
        "cancelled_status": list(_words(seen, State.UNDONE, inputs)),
        "no_sale_status": list(_words(seen, State.NOT_A_SALE, inputs)),
    }
    return OrderMapping(settings, questions)


@contextmanager
def asking_together(inputs: Inputs) -> Iterator[None]:
    """If the block stops with questions for the user, adds the questions about the catalogue and
    the orders, so that the user can answer them all at once.
    """
    try:
        yield
    except OpenQuestions as stopped:
        with fetched(inputs) as local:
            more = catalog_questions(local) + (
                order_mapping(local).questions if local.orders else []
            )
        new = [question for question in more if question not in stopped.questions]
        raise OpenQuestions(stopped.questions + new) from None


def _columns(files: Sequence[OrderFile]) -> Iterator[str]:
    """Yields a `ROLE=HEADER` setting for each recognized column. A role that only some order-line
    files have is left out, because naming it would make the other files fail.
    """
    headers: dict[str, dict[str, None]] = defaultdict(dict)
    for file in files:
        for key, header in file.table.layout.names.items():
            if file.holds in (Holds.LINES, Holds.ORDERS) or role_of(key) in headers:
                headers[role_of(key)][header] = None
    lent = {role for file in files if file.holds is Holds.ORDERS for role in file.roles}
    for role, names in headers.items():
        if role in lent or all(role in f.roles for f in files if f.holds is Holds.LINES):
            yield f"{role}={'+'.join(names)}"


def _words(seen: Seen, state: State, inputs: Inputs) -> Iterator[str]:
    for column, values in seen.items():
        meant = (value for value in sorted(values) if column.state(value, inputs) is state)
        yield from (f"{column.header}={value}" for value in meant)
