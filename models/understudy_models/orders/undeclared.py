"""Builds the questions for the user about unrecognized columns and statuses in order exports.

A column is asked about only if its values could change the result: they set some rows apart, as a
status does, or they look like a field, such as the quantity, that has no column yet.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from understudy_models.errors import UserError
from understudy_models.orders.files import Holds, OrderFile
from understudy_models.orders.formats import FLAG_ROLES, FORMATS, STATUS_ROLES, order_schema
from understudy_models.orders.stages.typed_rows import seconds_in
from understudy_models.orders.statuses import Seen, State, StatusColumn
from understudy_models.tables import cell_sql, dates
from understudy_models.tables.columns import MOST_CODES, Column, Kind, profile
from understudy_models.tables.engine import Engine
from understudy_models.tables.file_tables import why_not
from understudy_models.tables.formats import WORDS, header_key, words_in
from understudy_models.tables.ids import is_binary, safe_to_show
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.questions import IRRELEVANT, Answer, OpenQuestions, Question

ASSUMED_SALES = "they are sales"
_ROLES = {
    "product_id": "the product",
    "ordered_at": "the time of the order",
    "order_id": "the order's id",
    "customer_id": "the customer",
    "quantity": "the quantity",
    "price": "the price of one unit",
}
_STATES: dict[State | None, str] = {
    State.SALE: "a sale",
    State.UNPAID: "unpaid",
    State.NOT_A_SALE: "no sale",
    State.UNDONE: "undone",
}
_FLAGS = {
    "cancelled_at": "a yes, a date or an amount in it undoes the sale",
    "completed_at": "it is the time of the order, and blank if that was never completed",
    "refunded_quantity": "it counts units that were sent back",
    "line_total": "it is the line's total, and negative for a return",
}
_FLAG_NAMES = {header_key(name) for role in FLAG_ROLES for name in FORMATS[-1].columns[role]}


def status_questions(seen: Seen, inputs: Inputs) -> list[Question]:
    questions = []
    for column, values in seen.items():
        states = {value: column.state(value, inputs) for value in values}
        if unknown := [value for value, state in states.items() if state is State.UNKNOWN]:
            text = f"what do these statuses in {column.header!r} mean?{_understood(states)}"
            assumed = "they are no sales" if State.SALE in states.values() else ASSUMED_SALES
            questions.append(_about_values(column, values, unknown, text, assumed, inputs))
    return questions


def unpaid_questions(seen: Seen, unpaid: int, buyers: int, inputs: Inputs) -> list[Question]:
    text = f"{unpaid:,} of {buyers:,} buyers have not paid. Do they pay on delivery?"
    questions = [
        _about_values(column, values, words, text, "they are no sales", inputs)
        for column, values in seen.items()
        if (words := [value for value in values if column.state(value, inputs) is State.UNPAID])
    ]
    answer = Answer("they do", "column", "paid=")
    return questions or [Question(inputs.name, "paid", text, {}, [answer], [], "they do not")]


def _about_values(
    column: StatusColumn,
    values: Counter[str],
    undefined: Sequence[str],
    text: str,
    assumed: str,
    inputs: Inputs,
) -> Question:
    undefined = sorted(undefined, key=lambda value: (-values[value], value))
    seen = {safe_to_show(value): values[value] for value in undefined[:MOST_CODES]}
    undefined = [safe_to_show(value) if "@" in value else value for value in undefined]
    answers = [
        *_meanings(column.header),
        Answer("the column does not matter", "ignore", column.header),
    ]
    # Do not offer --ignore for a column that --column names, because --column would override it.
    if inputs.columns.get(column.role):
        answers.pop()
    return Question(inputs.name, column.header, text, seen, answers, undefined, assumed)


def _understood(states: Mapping[str, State | None]) -> str:
    """Lists the column's known statuses, since answering the question makes those apply too."""
    known = [
        f"{value!r} as {_STATES[state]}" for value, state in states.items() if state in _STATES
    ]
    return f" Understood are {', '.join(known)}." if known else ""


def _meanings(header: str) -> list[Answer]:
    return [
        Answer("it is a sale", "sale_status", f"{header}=", per_value=True),
        Answer("it undoes a sale", "cancelled_status", f"{header}=", per_value=True),
        Answer("it is unpaid, a cart or the like", "no_sale_status", f"{header}=", per_value=True),
    ]


def _is_amount(header: str) -> bool:
    """Whether the header names an amount paid, as `Grand Total` does and `Discount
    Total` does not.
    """
    subjects = set(words_in(header)).difference(WORDS["harmless_qualifiers"])
    return bool(subjects) and subjects <= {"total", "subtotal", "price"}


def _any_negative(positions: Sequence[int]) -> str:
    tests = (f"regexp_like(CAST(c{at} AS STRING), '^ *-.*[1-9]')" for at in positions)
    return f"coalesce({' OR '.join(['false', *tests])}, false)"


@dataclass(frozen=True)
class ColumnJudge:
    engine: Engine
    files: Sequence[OrderFile]
    spelling: dates.Spelling
    inputs: Inputs

    def statuses(self) -> Seen:
        """Counts the values of each status column over the whole export, whatever the
        rows' dates.
        """
        seen: dict[StatusColumn, Counter[str]] = defaultdict(Counter)
        for alike in self._by_header():
            columns = StatusColumn.all_in(alike[0], STATUS_ROLES)
            found = profile(self.engine, [file.table for file in alike], list(columns.values()))
            for column, at in columns.items():
                seen[column] += found[at].values
        return seen

    def questions(self, seen: Seen, left_out: State) -> list[Question]:
        """The questions about columns. Rows whose state is `left_out` or higher are ignored."""
        questions: list[Question] = []
        for alike in self._by_header():
            file, tables = alike[0], [file.table for file in alike]
            layout = file.table.layout
            source = tables[0].name + (f" and {len(tables) - 1} more" if tables[1:] else "")
            where = " AND ".join(["true", *self._may_count(file, seen, left_out)])
            unclear = sorted({*layout.undeclared, *self._suspect_columns(alike, where)})
            wanted = range(len(layout.header)) if file.missing else unclear
            columns = profile(self.engine, tables, wanted, where)
            questions += self._about_missing(source, file, columns)
            for at in unclear:
                questions += self._about_column(source, alike, at, columns[at])
            if any(map(is_binary, file.table.sample("product_id"))):
                name = layout.names["product_id"]
                text = (
                    f"{name!r} holds bytes. How does the storefront spell these ids? Convert "
                    "them in --query, for example with BIN_TO_UUID() or lower(hex())."
                )
                questions.append(Question(source, name, text))
        return questions

    def _by_header(self) -> Iterable[list[OrderFile]]:
        groups = defaultdict(list)
        for file in self.files:
            groups[file.holds, *file.table.layout.header].append(file)
        return groups.values()

    def _suspect_columns(self, alike: Sequence[OrderFile], where: str) -> Iterator[int]:
        """Yields the columns whose names look irrelevant, but which hold statuses or negative
        amounts that may be the only sign of a refund.
        """
        file, tables = alike[0], [file.table for file in alike]
        layout = file.table.layout
        if layout.format.known_by and layout.format.harmless:
            return
        for at, column in profile(self.engine, tables, file.table.harmless_codes(), where).items():
            states = self._as_statuses(column.values)
            is_status = State.UNDONE in states or states >= {State.SALE, State.NOT_A_SALE}
            if is_status or _FLAG_NAMES.intersection(map(header_key, column.values)):
                yield at
        amounts = [at for at in layout.harmless if _is_amount(layout.header[at])]
        if amounts and file.holds in (Holds.LINES, Holds.ORDERS):
            signed = [file.roles[r] for r in layout.columns_of("quantity", "price", "line_total")]
            unexplained = f"{where} AND {_any_negative(amounts)} AND NOT {_any_negative(signed)}"
            found = profile(self.engine, tables, amounts, unexplained)
            yield from (at for at in amounts if found[at].has_negatives)

    def _as_statuses(self, words: Iterable[str]) -> set[State | None]:
        return {StatusColumn("plain", "status", "").state(word, self.inputs) for word in set(words)}

    def _may_count(self, file: OrderFile, seen: Seen, left_out: State) -> Iterator[str]:
        # The payment status can overrule an "unpaid" order status, so do not filter out unpaid
        # rows.
        if "payment_status" in file.roles:
            left_out = State.NOT_A_SALE
        for column, at in StatusColumn.all_in(file, STATUS_ROLES).items():
            words = [
                w for w in seen.get(column, ()) if (column.state(w, self.inputs) or 0) >= left_out
            ]
            if words:
                yield "NOT " + cell_sql.says(self.engine, f"CAST(c{at} AS STRING)", words)
        for role in file.table.layout.columns_of("cancelled_at", "test", "deleted"):
            yield "NOT " + cell_sql.marked(self.engine, f"CAST(c{file.roles[role]} AS STRING)")

    def _about_missing(
        self, source: str, file: OrderFile, columns: dict[int, Column]
    ) -> Iterator[Question]:
        layout = file.table.layout
        # If the file has no header, its first row is a customer's order and must not be printed.
        is_header = not any(Column("", {name: 1}).kind is Kind.TIMES for name in layout.header)
        has_times = any(column.kind is Kind.TIMES for column in columns.values())
        if file.missing and (
            layout.format.advice
            or not is_header
            or not (has_times or layout.positions.keys() - {"customer_id"})
        ):
            raise UserError(why_not(source, [file.table], order_schema(self.inputs)))
        for role in file.missing:
            free = [
                column
                for at, column in columns.items()
                if column.name and at not in {p for r, p in file.roles.items() if r != "line_id"}
            ]
            fitting = [c for c in free if (c.kind is Kind.TIMES) == (role == "ordered_at")] or free
            answers = [Answer(f"it is {c.name!r}", "column", f"{role}={c.name}") for c in fitting]
            text = f"has no column for {role}. Which is {_ROLES[role]}?"
            if role == "order_id":
                text = f"orders and their items cannot be joined, because it {text}"
            yield Question(source, "", text, answers=answers)
            if role == "ordered_at" and not self.inputs.date_order:
                cells = [value for column in fitting for value in column.values.items()]
                try:
                    dates.shared_order({source: cells})
                except OpenQuestions as ambiguous:
                    yield from ambiguous.questions

    def _about_column(
        self, source: str, alike: Sequence[OrderFile], at: int, column: Column
    ) -> Iterator[Question]:
        file, name = alike[0], column.name
        rivals = file.table.layout.rivals
        if contested := [role for role in rivals if at in rivals[role] and role != "ordered_at"]:
            roles = [role for role in contested if self._competes(role, file, column)]
        else:
            roles = [role for role in _ROLES if self._could_be(role, file, column)]
        roles = [r for r in roles if r not in file.roles or self._differs(alike, r, at)]
        as_status = StatusColumn(file.table.layout.format.name, "status", name)
        codes = sorted(column.values) if column.kind in (Kind.CODES, Kind.CONSTANT) else []
        is_varied = 2 * len(codes) > column.values.total()
        if "order_id" in roles and is_varied and column.is_mostly(".*[0-9]{3}.*"):
            # These are order numbers, which in a tiny file are few enough to look like status
            # codes.
            codes = []
        states = {code: as_status.state(code, self.inputs) for code in codes}
        undefined = [code for code, state in states.items() if state is State.UNKNOWN]
        # A column with one value matters only if that value means no sale, such as `view`.
        if column.kind is Kind.CONSTANT:
            sets_rows_apart = bool({State.NOT_A_SALE, State.UNDONE} & set(states.values()))
        else:
            # True for a header such as `cancel_reason`.
            is_reason = State.UNDONE in self._as_statuses(words_in(name))
            is_remark = column.kind is Kind.TEXT and not is_reason
            sets_rows_apart = column.kind is Kind.CODES or (column.has_gaps and not is_remark)
        if not (set(roles) - set(file.missing) or (sets_rows_apart and not contested)):
            return
        answers = [Answer(f"it is {_ROLES[role]}", "column", f"{role}={name}") for role in roles]
        if codes:
            answers += _meanings(name) if undefined else [self._add(file, "status", name)]
        if column.is_numeric and column.has_negatives and "price" in file.roles:
            answers.append(Answer(_FLAGS["line_total"], "column", f"line_total={name}"))
        if column.has_gaps:
            answers.append(self._add(file, "cancelled_at", name))
            if column.kind is Kind.TIMES:
                answers.append(Answer(_FLAGS["completed_at"], "column", f"completed_at={name}"))
            elif column.is_numeric and file.holds is Holds.LINES:
                role = "refunded_quantity"
                answers.append(Answer(_FLAGS[role], "column", f"{role}={name}"))
        answers.append(Answer(IRRELEVANT, "ignore", name))
        text = f"the column {name!r} could change the result. What is it?{_understood(states)}"
        if taken := [role for role in roles if role in file.roles]:
            first = file.table.layout.names[taken[0]]
            text = f"{name!r} and {first!r} differ, and either could be {_ROLES[taken[0]]}."
        yield Question(source, name, text, column.shown(), answers, undefined, IRRELEVANT)

    def _add(self, file: OrderFile, role: str, name: str) -> Answer:
        """Returns an answer whose setting adds the column `name` to a role, such as `status`. The
        setting repeats the role's default columns, which it would otherwise replace.
        """
        layout = file.table.layout
        others = [] if self.inputs.columns.get(role) else layout.columns_of(role)
        value = "+".join([*(layout.names[key] for key in others), name])
        return Answer(_FLAGS.get(role, "it is a status"), "column", f"{role}={value}")

    def _competes(self, role: str, file: OrderFile, rival: Column) -> bool:
        """Whether to ask about a second column that fits the role. A SKU or product name does not
        compete with a column that is called `product_id`.
        """
        if role == "product_id":
            names = header_key(file.table.layout.names[role]), header_key(rival.name)
            return names[0] != "productid" and names[1] != "product"
        return role in ("quantity", "price", "customer_id")

    def _could_be(self, role: str, file: OrderFile, column: Column) -> bool:
        """Whether the column's values suit `role`, such as `quantity`, and no column is settled on
        yet.
        """
        layouts = [
            other.table.layout
            for other in self.files
            if (other is file or {file.holds, other.holds} == {Holds.LINES, Holds.ORDERS})
            and role in other.roles
        ]
        if role == "ordered_at":
            return column.kind is Kind.TIMES and not any(role in x.settled for x in layouts)
        if layouts or role in self.inputs.columns or column.kind in (Kind.CONSTANT, Kind.TIMES):
            return False
        is_whole = column.is_mostly("-?[0-9]+([.,]0+)?")
        if role == "quantity":
            is_money = column.is_mostly(".*[.,][0-9]{2}[^0-9]*") and not is_whole
            return column.is_numeric and not is_money and file.holds is not Holds.ORDERS
        # A price column changes which lines are sales only if some prices are zero or negative.
        if role == "price":
            return column.is_numeric and column.has_gaps and file.holds is not Holds.ORDERS
        is_id = is_whole or column.kind in (Kind.CODES, Kind.IDS)
        return is_id or (role == "customer_id" and column.is_mostly(".+@.+"))

    def _differs(self, alike: Sequence[OrderFile], role: str, at: int) -> bool:
        """Whether the column at index `at` differs on any row from the column that now has `role`.
        Times within a day of each other count as equal.
        """
        other = cell_sql.stated(self.engine, "trim(CAST(raw_other AS STRING))")
        for file in alike:
            table = file.table.with_roles({role: file.roles[role], "other": at})
            same = f"trim(CAST(raw_{role} AS STRING)) = {other}"
            if role == "ordered_at":
                times = [seconds_in(self.engine, table, r, self.spelling) for r in (role, "other")]
                same = f"abs({times[0]} - {times[1]}) <= {DAY}"
            if self.engine.rows(
                f"""SELECT 1 FROM (SELECT c{file.roles[role]} AS raw_{role}, c{at} AS raw_other
                    FROM {self.engine.source(table)} WHERE NOT ragged)
                WHERE {other} IS NOT NULL AND NOT coalesce({same}, false) LIMIT 1"""
            ):
                return True
        return False
