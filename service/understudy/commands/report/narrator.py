"""The report as sentences. A language model picks and orders facts that Understudy wrote.

The model's own words are never shown, because no check could prove them free of invented figures.
"""

import re
import secrets
import time
from collections.abc import Sequence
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
important first. Answer with their labels, such as F1, and nothing else."""
_LABEL = re.compile(r"\bF\d+\b")


@dataclass(frozen=True)
class Narration:
    source: str
    text: str | None = None
    verdict: Verdict | None = None
    fallback_reason: Reason | None = None
    fallback_detail: str | None = None


def narrate(model: LanguageModel, facts: Sequence[Fact], log: EventLog) -> Narration:
    """Asks the language model to choose and order the facts. If the call fails, the result has no
    text, and gives the reason.
    """
    started, request_id = time.monotonic(), secrets.token_hex(10)
    by_label = {f"F{number}": fact for number, fact in enumerate(facts, 1)}
    listed = "\n".join(f"{label}: {fact.text}" for label, fact in by_label.items())
    try:
        verdict, shown = _review(complete(model, _PROMPT.format(facts=listed)), by_label)
        narration = Narration(model.name, "\n".join(fact.text for fact in shown), verdict)
    except ChatFailure as failure:
        reason, detail = failure.reason, str(failure)
        rejected = Verdict.REJECTED if reason is Reason.REJECTED else None
        narration = Narration(RULE_FALLBACK, None, rejected, reason, detail)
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


def _review(answer: str, facts: dict[str, Fact]) -> tuple[Verdict, list[Fact]]:
    """Returns a verdict on the language model's answer, and the facts to show: those that the
    answer names, then any essential facts that it omits.
    """
    labels = _LABEL.findall(answer.upper())
    chosen = [facts[label] for label in dict.fromkeys(labels) if label in facts]
    if not chosen:
        raise ChatFailure(Reason.REJECTED, "it chose none of the facts")
    has_words = any(map(str.isalpha, _LABEL.sub("", answer.upper())))
    verdict = Verdict.REVISED if has_words or len(chosen) < len(labels) else Verdict.OK
    return verdict, chosen + [f for f in facts.values() if f.essential and f not in chosen]
