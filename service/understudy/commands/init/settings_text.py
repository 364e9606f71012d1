"""Builds the settings file's text. The possible answers to unanswered questions are written as
commented-out lines.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from understudy.commands.common.terminal import printable
from understudy.commands.init.suggestions import suggested
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import Question

_ORDERS_HELP = "The files, folders or addresses that hold the orders."
_FIRST = ("orders", "catalog", "timezone")
_LAST = ("query", "catalog_query")


def settings_text(
    inputs: Inputs,
    sources: Mapping[str, object],
    parameters: Sequence[click.Parameter],
    notes: Sequence[str],
    questions: Sequence[Question],
    folder: Path,
) -> str:
    """Returns the file's text. Each setting's name and comment come from `parameters`."""
    lines = [_comment(line) for line in notes]
    for number, question in enumerate(questions, 1):
        lines += ["", *map(_comment, _question_in_words(number, question))]
    choices = _choices(questions)
    values = vars(inputs) | dict(sources)
    by_key = {p.opts[0].removeprefix("--").replace("-", "_"): p for p in parameters if p.envvar}
    for key in (*_FIRST, *(key for key in by_key if key not in _FIRST + _LAST), *_LAST):
        parameter = by_key[key]
        value = values.get(str(parameter.name))
        is_set = value and (key in _FIRST or value != parameter.default)
        if is_set or choices[key]:
            lines += ["", _comment(getattr(parameter, "help", None) or _ORDERS_HELP)]
        if isinstance(value, Mapping):
            value = [f"{role}={header}" for role, header in value.items()]
        if not isinstance(value, list | tuple):
            lines += [f"{key} = {_string(str(value))}"] if is_set else []
            lines += [f"# {key} = {_string(choice)}  {why}" for choice, why in choices[key]]
        elif is_set or choices[key]:
            lines += [f"{key} = [", *(f"    {_string(item)}," for item in value)]
            lines += [*(f"    # {_string(choice)},  {why}" for choice, why in choices[key]), "]"]
    lines += ["", "[model.train]", "# Where training writes the models."]
    return "\n".join([*lines, f"out = {_string(str(folder / 'models'))}", ""])


def _question_in_words(number: int, question: Question) -> Iterator[str]:
    yield f"QUESTION {number}. {question.source}: {question.text}"
    if question.seen:
        yield "Values: " + ", ".join(f"{v or '(blank)'} ({n:,})" for v, n in question.seen.items())
    if question.answers:
        yield f'To answer, remove the first # from each true line marked "question {number}".'


def _choices(questions: Sequence[Question]) -> defaultdict[str, list[tuple[str, str]]]:
    """Returns, by setting, each possible answer to a question and a comment on when it applies."""
    choices = defaultdict(list)
    for number, question in enumerate(questions, 1):
        for answer in question.answers:
            for status in question.undefined if answer.per_value else [None]:
                hint = " (suggested)" if answer == suggested(question, status) else ""
                why = _comment(f"question {number}: if {answer.meaning}{hint}")
                choices[answer.setting].append((answer.value + (status or ""), why))
    return choices


def _comment(text: str) -> str:
    return f"# {printable(text)}".rstrip()


def _string(text: str) -> str:
    if "\n" in text and "'''" not in text and text.replace("\n", "").isprintable():
        return f"'''\n{text}'''"
    # A JSON string is also a valid TOML string, except that TOML forbids the DEL character.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
