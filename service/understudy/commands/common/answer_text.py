"""Formats one widget's answer as lines for a terminal."""

from collections.abc import Mapping

from understudy.client import Answer


def in_words(answer: Answer, names: Mapping[str, str]) -> list[str]:
    facts = [f"source: {answer.source}"]
    if answer.fallback_reason:
        facts.append(f"reason: {answer.fallback_reason}")
    if answer.list_as_of:
        facts.append(f"week to {answer.list_as_of:%Y-%m-%d %H:%M} UTC{', stale' * answer.stale}")
    lines = [f"{answer.title or 'Nothing to show'}  ({', '.join(facts)})"]
    width = max(map(len, answer.product_ids), default=0)
    for place, product_id in enumerate(answer.product_ids):
        score = answer.scores[place] if answer.scores else None
        note = (
            "  promoted" * (product_id in answer.promoted) if score is None else f"  {score:7.3f}"
        )
        line = f"{place + 1:4}. {product_id:{width}}{note}  {names.get(product_id, '')}"
        lines.append(line.rstrip())
    return lines
