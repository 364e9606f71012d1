"""Asks `init`'s questions at the terminal."""

from collections.abc import Sequence

import click

from understudy.commands.common.terminal import printable, say
from understudy.commands.init.suggestions import suggested
from understudy.commands.init.trial import StorefrontIds
from understudy_models.tables.inputs import Inputs
from understudy_models.tables.questions import Answer, Question


def ask_for_ids(given: StorefrontIds) -> StorefrontIds:
    def example(known: str | None, kind: str) -> str:
        if known is not None:
            return known
        question = f"The id of {kind}, as the storefront sends it (Enter skips this check)"
        return str(click.prompt(question, "", show_default=False)).strip()

    return StorefrontIds(example(given.product, "a product"), example(given.user, "a past buyer"))


def ask(question: Question, inputs: Inputs) -> Inputs:
    """Asks one question at the terminal. Returns `inputs` with the answer added as a setting, or
    unchanged if the user did not answer.
    """
    say(["", f"{question.source}: {question.text}"])
    if question.seen:
        seen = (f"{value or '(blank)'} ({count:,})" for value, count in question.seen.items())
        say([f"  Values: {', '.join(seen)}"])
    for status in question.undefined:
        answer = _choose(f"What is {status!r}?", question.answers, suggested(question, status))
        if answer and not answer.per_value:
            return inputs.answered(answer.setting, answer.value)
        if answer:
            inputs = inputs.answered(answer.setting, answer.value + status)
    if not question.undefined and question.answers:
        answer = _choose("Which is true?", question.answers, suggested(question))
        return inputs.answered(answer.setting, answer.value) if answer else inputs
    return inputs


def _choose(prompt: str, answers: Sequence[Answer], suggestion: Answer | None) -> Answer | None:
    say(f"  {number:>2}  {answer.meaning}" for number, answer in enumerate(answers, 1))
    say(["   0  I do not know yet"])
    default = answers.index(suggestion) + 1 if suggestion else None
    number = click.prompt(printable(prompt), default, type=click.IntRange(0, len(answers)))
    return answers[number - 1] if number else None
