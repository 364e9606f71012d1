"""The report in words. A language model chooses, orders and comments on facts, and words none."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from understudy.commands.report.chat import ChatFailure, LanguageModel, complete
from understudy.commands.report.facts import Fact
from understudy.core.outcomes import Reason, Verdict
from understudy.runtime.event_log import EventLog

RULE_FALLBACK = "rule_fallback"
_PROMPT = """\
These are facts about the product recommendations of an online shop.

{facts}

Choose up to six facts that matter most to the team that runs the recommendations, the most \
important first. Answer with a line for each and nothing else. Start the line with the fact's \
label, such as F1. After the label and a colon, you may add a short sentence in English on what \
the team should do. Do not repeat the fact, and use no numbers, in digits or in words."""

# A label, perhaps within Markdown's list marks or emphasis, and then the comment.
_CHOICE = re.compile(r"\W*(?:\d+[.)]\W*)?(?P<label>F\d+)\b[\W_]*(?P<comment>.*)", re.IGNORECASE)
# Only these characters may stand in a comment, which rules out every script's numerals.
_PLAIN_WORDS = re.compile(r"[A-Za-z_ .,;:!?'()\-\u2013\u2014\u2019]{0,300}")
_NUMBER_WORD = re.compile(
    r"\b(zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(twen|thir|for|fif|six|seven|eigh|nine)ty|dozen|hundred|thousand|\w+llion|per ?cent"
    r"|half|halve[ds]|twice|thrice|(doubl|tripl|quadrupl)\w+|\w+fold"
    r"|third|quarter|fifth|ninth|eighth|twelfth)(th)?s?\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Statement:
    fact: str
    comment: str | None  # The language model's own words.


@dataclass(frozen=True)
class Narration:
    source: str
    text: str | None = None
    statements: Sequence[Statement] = ()
    verdict: Verdict | None = None
    fallback_reason: Reason | None = None
    fallback_detail: str | None = None


def narrate(model: LanguageModel, facts: Sequence[Fact], log: EventLog) -> Narration:
    """If the model fails, the narration has no text, and says why."""
    started, request_id = time.monotonic(), secrets.token_hex(10)
    by_label = {f"F{number}": fact for number, fact in enumerate(facts, 1)}
    listed = "\n".join(f"{label}: {fact.text}" for label, fact in by_label.items())
    try:
        verdict, statements = _review(complete(model, _PROMPT.format(facts=listed)), by_label)
        text = "\n".join(_lines(statements, model.name))
        narration = Narration(model.name, text, statements, verdict)
    except ChatFailure as failure:
        reason, detail = failure.reason, str(failure)
        rejected = Verdict.REJECTED if reason is Reason.REJECTED else None
        narration = Narration(RULE_FALLBACK, None, (), rejected, reason, detail)
        log.emit("fallback_started", request_id=request_id, reason=reason, detail=detail)
    log.emit(
        "run_completed",
        request_id=request_id,
        source=narration.source,
        status="STATUS_COMPLETED" + "_WITH_FALLBACK" * bool(narration.fallback_reason),
        duration_ms=round((time.monotonic() - started) * 1000),
        verdict=narration.verdict,
    )
    return narration


def _review(answer: str, facts: dict[str, Fact]) -> tuple[Verdict, list[Statement]]:
    """Keeps each line that chooses a new fact, and its comment if that holds no figure."""
    verdict, comments = Verdict.OK, dict[str, str | None]()
    for line in filter(str.strip, answer.splitlines()):
        choice = _CHOICE.match(line)
        if not choice or (label := choice["label"].upper()) not in facts or label in comments:
            verdict = Verdict.REVISED
            continue
        comment = re.sub("[*`]", "", choice["comment"]).strip()
        if not _PLAIN_WORDS.fullmatch(comment) or _NUMBER_WORD.search(comment):
            verdict, comment = Verdict.REVISED, ""
        comments[label] = comment or None
    if not comments:
        raise ChatFailure(Reason.REJECTED, "it chose none of the facts")
    omitted = [label for label, fact in facts.items() if fact.essential and label not in comments]
    shown = [*comments, *omitted]
    return verdict, [Statement(facts[label].text, comments.get(label)) for label in shown]


def _lines(statements: Sequence[Statement], author: str) -> Iterator[str]:
    for statement in statements:
        yield statement.fact
        if statement.comment:
            yield f'  Unchecked comment by {author}: "{statement.comment}"'
