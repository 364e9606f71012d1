"""Questions to the user about unclear input, each with the settings that would answer it."""

import shlex
from collections.abc import Iterator, Sequence

import msgspec

from understudy_models.errors import UserError

IRRELEVANT = "it does not matter"


class Answer(msgspec.Struct, frozen=True):
    meaning: str  # The answer in words, to follow "if" in a message, such as "it is the quantity".
    setting: str  # The name of the setting that gives this answer, such as `sale_status`.
    value: str
    # If true, the user gives this answer for one value in `Question.undefined` at a time, by
    # appending that value to `value`.
    per_value: bool = False

    @property
    def flag(self) -> str:
        value = self.value + ("VALUE" if self.per_value else "")
        return f"--{self.setting.replace('_', '-')} {shlex.quote(value)}"


class Question(msgspec.Struct, frozen=True):
    source: str
    column: str  # Empty if the question concerns no single column.
    text: str
    seen: dict[str, int] = {}  # The commonest values, each with its number of rows.
    answers: list[Answer] = []
    undefined: list[str] = []  # Statuses in the file that no setting or platform explains.
    # The answer that a preview assumes. If empty, even a preview stops until the user answers.
    assumed: str = ""

    def in_words(self) -> Iterator[str]:
        yield f"{self.source}: {self.text}"
        if self.seen:
            values = (f"{value or '(blank)'} ({count:,})" for value, count in self.seen.items())
            yield f"     Values: {', '.join(values)}"
        if per_value := [answer for answer in self.answers if answer.per_value]:
            yield f"     For each VALUE of {', '.join(map(repr, self.undefined))}:"
            yield from (f"       if {answer.meaning}: {answer.flag}" for answer in per_value)
        for answer in self.answers:
            if not answer.per_value:
                yield f"     If {answer.meaning}: {answer.flag}"


class OpenQuestions(UserError):
    """Stops a run, with all the open questions in one message."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = list(questions)
        # The `status` CLI command shows this error's first line, so that line quotes no cell
        # values.
        topics = dict.fromkeys(repr(q.column) if q.column else q.source for q in questions)
        count = "1 question" if len(questions) == 1 else f"{len(questions)} questions"
        lines = [f"{count} about the input must be answered first ({', '.join(topics)})."]
        for number, question in enumerate(questions, 1):
            lines.append(f"{number:>3}. " + "\n".join(question.in_words()))
        lines.append(
            "Run the command again with the flags that apply, or add their values to the lists "
            "of the same names in the settings file. `understudy init` writes that file for you."
        )
        super().__init__("\n".join(lines))


def settle(questions: Sequence[Question], *, assume: bool) -> None:
    """Raises OpenQuestions, unless there are none, or `assume` is set and each has a default
    answer.
    """
    if not all(assume and question.assumed for question in questions):
        raise OpenQuestions(questions)
