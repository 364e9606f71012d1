"""The steps of `understudy init`: read the shop's data, ask about unclear columns, show the top ten
products, check the storefront's ids, and write the settings file.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import click

from understudy.commands.common.config_file import DEFAULT_FILE
from understudy.commands.common.read_summary import print_summary
from understudy.commands.common.terminal import say
from understudy.commands.init import prompts, sources
from understudy.commands.init.settings_text import settings_text
from understudy.commands.init.suggestions import unused_roles
from understudy.commands.init.trial import StorefrontIds, Trial
from understudy_models.catalog.reading.reader import catalog_questions
from understudy_models.errors import UserError
from understudy_models.orders.questions import order_mapping
from understudy_models.sources.fetch import fetched
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import Question

_HEADING = (
    "Written by `understudy init`. Edit it freely: docs/reference/settings.md lists every setting."
)


def run(
    given: Inputs,
    ids: StorefrontIds,
    out: Path,
    parameters: Sequence[click.Parameter],
    *,
    at_terminal: bool,
) -> None:
    if out.exists() or out.is_symlink():
        raise UserError(f"{out} exists, and is left as it is. Edit it, delete it or choose --out.")
    if not (folder := out.absolute().parent).is_dir():
        raise UserError(f"--out: there is no folder {folder}")
    given, platform = sources.with_platform_queries(given)
    notes = [f"The database is {platform.name}'s.", *platform.notes] if platform else []
    say(notes)

    with fetched(given) as inputs:
        inputs, questions = _work_out(inputs, ids, at_terminal)

    settings = sources.source_settings(given, folder)
    text = settings_text(inputs, settings, parameters, [_HEADING, *notes], questions, folder)
    with out.open("x", encoding="utf-8") as file:
        file.write(text)
    if questions:
        raise UserError("\n".join(_left_open(questions, out)))
    config = "" if out.absolute() == DEFAULT_FILE.absolute() else f" --config {out}"
    say(["", f"Wrote {out}. Next, serve the shop from this machine, or only publish its lists:"])
    say([f"  understudy run --config {out}", f"  understudy bestsellers refresh{config}"])


def _work_out(
    inputs: Inputs, ids: StorefrontIds, at_terminal: bool
) -> tuple[Inputs, list[Question]]:
    """Returns `inputs` with the settings that were recognized or answered, and the questions that
    remain unanswered.
    """
    inputs, questions = _settle(inputs, at_terminal)
    if not all(question.assumed for question in questions):
        return inputs, questions
    try:
        trial = Trial.of(replace(inputs, assume=True))
    except UserError as error:
        # Report the error as a question, so that the answers given so far are still saved.
        return inputs, [*questions, Question(inputs.name, "", str(error))]
    for offer in unused_roles(trial.summary.catalog) if trial.summary.catalog else []:
        if not at_terminal:
            say([f"Suggestion: {offer.text} If so, give {offer.answers[0].flag}"])
        elif (answered := prompts.ask(offer, inputs)) != inputs:
            return _work_out(answered, ids, at_terminal)
    print_summary(trial.summary)
    say(["", *trial.top_ten_in_words()])
    if questions:
        say(["This list rests on assumptions, until the open questions are answered."])
    if at_terminal:
        ids = prompts.ask_for_ids(ids)
        for question in trial.id_questions(ids):
            if (answered := prompts.ask(question, inputs)) != inputs:
                return _work_out(answered, ids, at_terminal)
    say(trial.ids_in_words(ids))
    questions += trial.id_questions(ids)
    understood = order_mapping(inputs).settings | trial.catalog_settings()
    return _with_understood(inputs, understood, questions), questions


def _settle(inputs: Inputs, at_terminal: bool) -> tuple[Inputs, list[Question]]:
    """Asks one question at a time, since an answer can make other questions unnecessary. Returns
    the updated inputs and the unanswered questions.
    """
    skipped: list[Question] = []
    while True:
        questions = [*order_mapping(inputs).questions, *catalog_questions(inputs)]
        question = next((question for question in questions if question not in skipped), None)
        if not (question and at_terminal):
            return inputs, questions
        skipped.append(question)  # Ask each question only once, even if it is left open.
        inputs = prompts.ask(question, inputs)


def _with_understood(
    inputs: Inputs, understood: Mapping[str, Iterable[str]], questions: Sequence[Question]
) -> Inputs:
    """Adds the recognized columns (such as `product_id=SKU`) and statuses as explicit settings, so
    that later jobs notice if an export stops having one of them.

    Columns with an open question are left out, or an assumed answer would become permanent. Unused
    columns are not marked as ignored, since a column that is constant today may matter later.
    """
    in_question = {question.column for question in questions}
    in_question |= {a.value.partition("=")[0] for question in questions for a in question.answers}
    for setting, values in understood.items():
        for value in values:
            name, _, headers = value.partition("=")
            is_open = not in_question.isdisjoint([name, *headers.split("+")])
            if not (is_open or _declares(inputs, setting, value)):
                inputs = inputs.answered(setting, value)
    return inputs


def _declares(inputs: Inputs, setting: str, value: str) -> bool:
    declared = getattr(inputs, setting, None) or getattr(inputs, f"{setting}s", ())
    return (value.partition("=")[0] if isinstance(declared, Mapping) else value) in declared


def _left_open(questions: Sequence[Question], out: Path) -> Iterator[str]:
    yield f"wrote {out}, with {len(questions)} open question{'s' * (len(questions) > 1)}."
    for number, question in enumerate(questions, 1):
        yield f"{number:>3}. " + "\n".join(question.in_words())
    yield "Answer in that file, or delete it and run `init` again with the flags that apply."
